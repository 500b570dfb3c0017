//! Orders the choices of a picker, or the completions of the editor, by how well they match what was typed.

/// A way for a name to match. Case never matters.
#[derive(Clone, Copy)]
pub enum Match {
    Exact,
    Prefix,
    /// At the start of the name, or of its part after the domain, as in `example.com/DiskReady`.
    PrefixOfKey,
    Inside,
    /// The letters are there in order, with others between them.
    Scattered,
    Typo,
    InNote,
}

impl Match {
    fn holds(self, typed: &str, name: &str, note: &str) -> bool {
        match self {
            Self::Exact => name == typed,
            Self::Prefix => name.starts_with(typed),
            Self::PrefixOfKey => {
                name.starts_with(typed) || name.rsplit_once('/').is_some_and(|(_, key)| key.starts_with(typed))
            }
            Self::Inside => name.contains(typed),
            Self::Scattered => {
                let mut letters = name.chars();
                typed.chars().all(|wanted| letters.any(|letter| letter == wanted))
            }
            Self::Typo => typed.len() > 3 && strsim::jaro_winkler(typed, name) > 0.9,
            Self::InNote => note.to_lowercase().contains(typed),
        }
    }
}

/// Those that match in the first of `ways`, then those that match in the second, and so on. The rest are left out.
pub fn best_first<'a, T>(
    candidates: &'a [T],
    typed: &str,
    ways: &[Match],
    name_and_note: impl Fn(&T) -> (&str, &str),
) -> Vec<&'a T> {
    let typed = typed.to_lowercase();
    let mut ranked = Vec::new();
    for candidate in candidates {
        let (name, note) = name_and_note(candidate);
        let name = name.to_lowercase();
        if let Some(rank) = ways.iter().position(|way| way.holds(&typed, &name, note)) {
            ranked.push((rank, candidate));
        }
    }
    ranked.sort_by_key(|(rank, _)| *rank);
    ranked.into_iter().map(|(_, candidate)| candidate).collect()
}
