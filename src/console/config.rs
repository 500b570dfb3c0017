//! The user's settings.

use std::path::{Path, PathBuf};

use color_eyre::eyre::{Result, eyre};
use etcetera::BaseStrategy;
use serde::{Deserialize, de::DeserializeOwned};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Config {
    pub theme: Option<String>,
    pub keymap: Option<String>,
    pub mouse: bool,
    /// Unset: decided by the locale.
    pub ascii: Option<bool>,
    /// Contexts that are always opened read-only. `*` stands for any text.
    pub readonly_contexts: Vec<String>,
    /// Label prefixes that count as protected, beside those that Kubernetes protects.
    pub trusted_prefixes: Vec<String>,
}

impl Config {
    pub fn folder() -> Option<PathBuf> {
        Some(etcetera::choose_base_strategy().ok()?.config_dir().join("nodegate"))
    }

    /// The defaults when there is no file.
    pub fn load() -> Result<Self> {
        match Self::folder().map(|folder| folder.join("config.toml")).filter(|path| path.exists()) {
            Some(path) => parse_toml(&path.display().to_string(), &read_settings(&path)?),
            None => Ok(Self::default()),
        }
    }

    pub fn is_readonly(&self, context: &str) -> bool {
        self.readonly_contexts.iter().any(|pattern| matches_pattern(pattern, context))
    }
}

fn matches_pattern(pattern: &str, text: &str) -> bool {
    let Some((head, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, tail) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inner = text.strip_prefix(head).and_then(|text| text.strip_suffix(tail));
    inner.and_then(|text| middle.split('*').try_fold(text, |text, part| Some(text.split_once(part)?.1))).is_some()
}

pub(super) fn read_settings(path: &Path) -> Result<String> {
    std::fs::read_to_string(path).map_err(|error| eyre!("cannot read {}: {error}", path.display()))
}

pub(super) fn parse_toml<T: DeserializeOwned>(origin: &str, text: &str) -> Result<T> {
    toml::from_str(text).map_err(|error| mistake(origin, text, error.span().unwrap_or_default().start, error.message()))
}

/// An error that names the file and the line of the byte at `offset`.
pub(super) fn mistake(origin: &str, text: &str, offset: usize, cause: &str) -> color_eyre::Report {
    let line = text.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1;
    eyre!("{origin}:{line}: {}", cause.trim())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_stands_for_any_text() {
        for (pattern, text, expected) in [
            ("prod", "prod", true),
            ("prod", "prod-eu", false),
            ("prod-*", "prod-eu", true),
            ("*prod*", "arn:aws:eks/prod-1", true),
            ("a*b*c", "acb", false),
            ("aa*aa", "aaa", false),
        ] {
            assert_eq!(matches_pattern(pattern, text), expected, "{pattern} on {text}");
        }
    }

    #[test]
    fn a_mistake_names_its_line() {
        let error = parse_toml::<Config>("config.toml", "\u{feff}mouse = true\r\ntehme = 'x'\r\n").unwrap_err();
        assert!(error.to_string().starts_with("config.toml:2: unknown field `tehme`"), "{error}");
    }
}
