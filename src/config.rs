//! The user's settings.

use std::path::PathBuf;

use color_eyre::eyre::{Result, bail, eyre};
use etcetera::BaseStrategy;
use serde::{Deserialize, de::DeserializeOwned};

use crate::{
    cluster::{Access, read_text},
    model::{Knowledge, Known, KnownAgents, KnownConditions, KnownTaint, Span, Str, matches_pattern, some_of},
};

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
    /// Node labels that have a column of their own.
    pub label_columns: Vec<Str>,
    // These add to what is known of other tools.
    patience: Option<Span>,
    taints: Vec<KnownTaint>,
    agents: KnownAgents,
    conditions: KnownConditions,
}

impl Config {
    pub fn folder() -> Option<PathBuf> {
        Some(etcetera::choose_base_strategy().ok()?.config_dir().join("nodegate"))
    }

    /// The defaults when there is no file.
    pub fn load() -> Result<Self> {
        Self::load_with(parse_toml)
    }

    /// For a command with no screen, which a mistake in one of the console's settings must not stop.
    pub fn load_headless() -> Result<Self> {
        Self::load_with(parse_headless)
    }

    fn load_with(parse: fn(&str, &str) -> Result<Self>) -> Result<Self> {
        match Self::folder().map(|folder| folder.join("config.toml")).filter(|path| path.exists()) {
            Some(path) => parse(&path.display().to_string(), &read_text(&path)?),
            None => Ok(Self::default()),
        }
    }

    pub fn knowledge(&self) -> Knowledge {
        let Self { patience, taints, agents, conditions, .. } = self.clone();
        Knowledge::with(Known { patience, taints, agents, conditions })
    }

    /// `readonly` is the flag of that name.
    pub fn access(&self, context: &str, readonly: bool) -> Access {
        let readonly = readonly || self.readonly_contexts.iter().any(|pattern| matches_pattern(pattern, context));
        if readonly { Access::ReadOnly } else { Access::ReadWrite }
    }
}

/// Warns of a faulty line that is about a console setting, and reads on without it. Any other fault is an error,
/// since it may be meant to keep a context read-only.
fn parse_headless(origin: &str, text: &str) -> Result<Config> {
    const CONSOLE_SETTINGS: [&str; 4] = ["theme", "keymap", "mouse", "ascii"];
    let mut text = text.to_owned();
    loop {
        let error = match toml::from_str(&text) {
            Ok(config) => return Ok(config),
            Err(error) => error,
        };
        let offset = text.floor_char_boundary(error.span().unwrap_or_default().start);
        let report = mistake(origin, &text, offset, error.message());
        let start = text[..offset].rfind('\n').map_or(0, |at| at + 1);
        let end = text[offset..].find('\n').map_or(text.len(), |length| offset + length);
        let is_console_setting =
            |key: &str| CONSOLE_SETTINGS.iter().any(|setting| strsim::damerau_levenshtein(key.trim(), setting) <= 2);
        // With a further `=` or a list, the line may hold another setting too.
        let parts: Vec<_> = text[start..end].split(['=', ':', '[']).collect();
        if !matches!(parts[..], [key] | [key, _] if is_console_setting(key)) {
            return Err(report);
        }
        tracing::warn!("{report}");
        text.replace_range(start..end, "");
    }
}

/// The built-in themes or keymaps. The first is the default.
pub struct Presets {
    pub kind: &'static str,
    pub files: &'static [(&'static str, &'static str)],
}

impl Presets {
    /// The origin and text of each file that makes up `name`, lowest first. A name that ends in `.toml` is a path.
    pub(crate) fn layers(&self, name: &str) -> Result<Vec<(String, String)>> {
        let built_in = self.files.iter().enumerate().filter(|(i, (preset, _))| *i == 0 || *preset == name);
        let mut layers: Vec<_> = built_in.map(|(_, (preset, text))| (preset.to_string(), text.to_string())).collect();
        let own = if name.ends_with(".toml") {
            PathBuf::from(name)
        } else {
            let own = Config::folder().ok_or_else(|| eyre!("cannot find your home folder"));
            match own.map(|folder| folder.join(format!("{}s/{name}.toml", self.kind))) {
                Ok(own) if own.exists() => own,
                _ if self.names().any(|preset| preset == name) => return Ok(layers),
                own => {
                    let (kind, names) = (self.kind, some_of(self.names(), usize::MAX));
                    bail!("there is no {kind} {name:?}: it is none of {names}, and {} does not exist", own?.display())
                }
            }
        };
        layers.push((own.display().to_string(), read_text(&own)?));
        Ok(layers)
    }

    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        self.files.iter().map(|(name, _)| *name)
    }
}

pub(crate) fn parse_toml<T: DeserializeOwned>(origin: &str, text: &str) -> Result<T> {
    toml::from_str(text).map_err(|error| mistake(origin, text, error.span().unwrap_or_default().start, error.message()))
}

/// An error that names the file and the line of the byte at `offset`.
pub(crate) fn mistake(origin: &str, text: &str, offset: usize, cause: &str) -> color_eyre::Report {
    let line = text.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1;
    eyre!("{origin}:{line}: {}", cause.trim().replace("unknown variant", "unknown name"))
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
    fn only_the_consoles_settings_are_forgiven_without_a_screen() {
        for typo in ["tehme = 'x'", "theme = dark", "theme = 'é", "mouse = 'yes'\nascii: true", "keymap ="] {
            let text = format!("{typo}\nreadonly-contexts = ['prod']");
            assert_eq!(parse_headless("config.toml", &text).unwrap().readonly_contexts, ["prod"], "{typo}");
        }
        for fault in [
            "readonly-context = ['prod']",
            "readonly-contexts = 'prod'",
            "readonly-contexts = ['a'",
            "theme = 'mono', readonly-contexts = ['prod']",
            "theme = 'mono' trusted-prefixes ['a']",
        ] {
            let error = parse_headless("config.toml", &format!("tehme = 'x'\n{fault}")).unwrap_err();
            assert!(error.to_string().starts_with("config.toml:2: "), "{error}");
        }
    }

    #[test]
    fn a_mistake_names_its_line() {
        let error = parse_toml::<Config>("config.toml", "\u{feff}mouse = true\r\ntehme = 'x'\r\n").unwrap_err();
        assert!(error.to_string().starts_with("config.toml:2: unknown field `tehme`"), "{error}");
    }
}
