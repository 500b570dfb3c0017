//! How each kind of text looks.

use std::collections::BTreeMap;

use color_eyre::eyre::Result;
use ratatui::{
    style::{Modifier, Style},
    text::Span,
};
use serde::Deserialize;
use strum::EnumCount;
use toml::Spanned;

use crate::config::{Presets, mistake, parse_toml};
use crate::{
    model::{Severity, printable},
    report::Tone,
};

pub const THEMES: Presets = Presets {
    kind: "theme",
    files: &[
        ("default", include_str!("../../themes/default.toml")),
        ("colorblind", include_str!("../../themes/colorblind.toml")),
        ("mono", include_str!("../../themes/mono.toml")),
        ("catppuccin", include_str!("../../themes/catppuccin.toml")),
        ("gruvbox", include_str!("../../themes/gruvbox.toml")),
        ("solarized-light", include_str!("../../themes/solarized-light.toml")),
    ],
};

/// What a piece of text is for. `themes/default.toml` describes each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, EnumCount)]
#[serde(rename_all = "kebab-case")]
pub enum Ink {
    Text,
    Quiet,
    Strong,
    Accent,
    Border,
    Selection,
    Badge,
    Good,
    Waiting,
    Warning,
    Bad,
    Code,
    YamlKey,
    YamlValue,
}

impl From<Tone> for Ink {
    fn from(tone: Tone) -> Self {
        match tone {
            Tone::Plain => Self::Text,
            Tone::Quiet => Self::Quiet,
            Tone::Good => Self::Good,
            Tone::Warning => Self::Warning,
            Tone::Bad => Self::Bad,
            Tone::Code => Self::Code,
        }
    }
}

impl From<Severity> for Ink {
    fn from(severity: Severity) -> Self {
        match severity {
            Severity::Info => Self::Quiet,
            Severity::Warning => Self::Warning,
            Severity::Error => Self::Bad,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Theme([Style; Ink::COUNT]);

impl Theme {
    /// The default theme, under the built-in one of this name, under the user's file of this name.
    pub fn load(name: &str) -> Result<Self> {
        let mut theme = Self::default();
        for (origin, text) in THEMES.layers(name)? {
            theme.overlay(&origin, &text)?;
        }
        Ok(theme)
    }

    pub fn overlay(&mut self, origin: &str, text: &str) -> Result<()> {
        for (ink, words) in parse_toml::<BTreeMap<Ink, Spanned<String>>>(origin, text)? {
            self.0[ink as usize] =
                parse_style(words.get_ref()).map_err(|cause| mistake(origin, text, words.span().start, &cause))?;
        }
        Ok(())
    }

    pub fn style(&self, ink: Ink) -> Style {
        self.0[ink as usize]
    }

    /// Takes off whatever style a cell has.
    pub fn blank(&self) -> Style {
        Style::reset().patch(self.style(Ink::Text))
    }

    /// All text reaches the screen through here, and so stays text.
    pub fn span(&self, ink: impl Into<Ink>, text: impl AsRef<str>) -> Span<'static> {
        Span::styled(printable(text.as_ref()).into_owned(), self.style(ink.into()))
    }
}

/// Reads words such as `bold red on #202020`.
fn parse_style(text: &str) -> Result<Style, String> {
    let colour = |word: &str| {
        word.parse().map_err(|_| {
            format!(
                "{word:?} is not a colour (red, light-red, 208, #ff8800) or bold, dim, italic, underlined, reversed"
            )
        })
    };
    let mut style = Style::new();
    let mut words = text.split_whitespace();
    while let Some(word) = words.next() {
        style = match Modifier::from_name(&word.to_uppercase()) {
            Some(modifier) => style.add_modifier(modifier),
            None if word == "on" => style.bg(colour(words.next().ok_or("\"on\" needs a background colour after it")?)?),
            None => style.fg(colour(word)?),
        };
    }
    Ok(style)
}

#[cfg(test)]
mod tests {
    use ratatui::style::Color;

    use super::*;

    fn over_default(text: &str) -> Result<Theme> {
        let mut theme = Theme::default();
        theme.overlay("default", THEMES.files[0].1)?;
        theme.overlay("mine.toml", text).map(|()| theme)
    }

    #[test]
    fn every_preset_loads_and_only_mono_has_no_colour() {
        for (name, text) in THEMES.files {
            let coloured = over_default(text).unwrap().0.iter().any(|style| style.fg.or(style.bg).is_some());
            assert_eq!(coloured, *name != "mono", "{name}");
        }
    }

    #[test]
    fn a_file_changes_only_what_it_names() {
        let theme = over_default("bad = 'bold light-red on #102030'").unwrap();
        assert_eq!(theme.style(Ink::Bad), Style::new().bold().fg(Color::LightRed).bg(Color::Rgb(16, 32, 48)));
        assert_eq!(theme.style(Ink::Good), Style::new().fg(Color::Green));
    }

    #[test]
    fn mistakes_name_their_line() {
        for (text, expected) in [
            ("\nbad = 'rde'", "mine.toml:2: \"rde\" is not a colour"),
            ("bad = 'red on'", "mine.toml:1: \"on\" needs"),
            ("good = ''\nevil = 'red'", "mine.toml:2: unknown name `evil`"),
        ] {
            let error = over_default(text).unwrap_err().to_string();
            assert!(error.starts_with(expected), "{error}");
        }
    }
}
