//! "Did you mean".

use super::clip;

/// The choice that `word` is most likely a typo for, or a part of. Case and punctuation make no difference.
pub fn suggest<'a>(word: &str, choices: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let letters = |word: &str| clip(word, 100).to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
    let word = letters(word);
    let scored = choices.into_iter().filter_map(|choice| {
        let meant = letters(choice);
        let distance = keystrokes(&word, &meant);
        let part = word.len().min(meant.len()) >= 4 && (meant.contains(&word) || word.contains(&meant));
        (part || distance <= (meant.len() / 4).clamp(1, 2)).then_some((distance, choice))
    });
    scored.min().map(|(_, choice)| choice)
}

/// How many letters must be added, dropped, changed or swapped to turn one word into the other.
pub fn keystrokes(one: &str, other: &str) -> usize {
    strsim::osa_distance(one, other)
}
