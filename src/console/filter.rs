//! What the text after `/` lets through.

use crate::model::Selector;

#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// Lower-case words, each with whether it must be there or must not.
    words: Vec<(String, bool)>,
    pub selector: Option<Selector>,
    /// Why the text is no label selector, though it looks like one.
    pub mistake: Option<String>,
}

impl Filter {
    pub fn words(text: &str) -> Self {
        let words = text.split_whitespace().map(|word| match word.strip_prefix('!') {
            Some(word) => (word.to_lowercase(), false),
            None => (word.to_lowercase(), true),
        });
        Self { words: words.filter(|(word, _)| !word.is_empty()).collect(), ..Self::default() }
    }

    /// For rows that have labels. A selector starts with `-l`, or has `=`, `in (` or `notin (` in it.
    pub fn words_or_selector(text: &str) -> Self {
        let text = text.trim();
        let selector = text.strip_prefix("-l ").or_else(|| text.contains(['=', '(']).then_some(text));
        match selector.map(Selector::parse) {
            Some(parsed) => Self { mistake: parsed.clone().err(), selector: parsed.ok(), words: vec![] },
            None => Self::words(text),
        }
    }

    /// `describe` adds the row's text to the buffer, and runs only if there are words to look for.
    pub fn admits(&self, describe: impl FnOnce(&mut String)) -> bool {
        if self.words.is_empty() {
            return self.mistake.is_none();
        }
        let mut text = String::with_capacity(256);
        describe(&mut text);
        let text = text.to_lowercase();
        self.words.iter().all(|(word, wanted)| text.contains(word) == *wanted)
    }

    pub fn admits_parts<'a>(&self, parts: impl IntoIterator<Item = &'a str>) -> bool {
        self.admits(|text| text.extend(parts.into_iter().flat_map(|part| [part, " "])))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_word_must_be_there_unless_negated() {
        for (text, expected) in
            [("", true), ("GPU held", true), ("gpu open", false), ("!held", false), ("gpu !", true), ("1h", false)]
        {
            assert_eq!(Filter::words(text).admits_parts(["gpu-1", "Held"]), expected, "{text}");
        }
    }

    #[test]
    fn tells_selectors_from_words() {
        for (text, selector, mistake) in [
            ("pool=gpu", true, false),
            ("pool in (a,b)", true, false),
            ("-l !gpu", true, false),
            ("pool in (a", false, true),
            ("gpu", false, false),
        ] {
            let filter = Filter::words_or_selector(text);
            assert_eq!((filter.selector.is_some(), filter.mistake.is_some()), (selector, mistake), "{text}");
        }
    }
}
