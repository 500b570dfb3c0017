//! Explanations that the console and the text reports both show.

use std::iter;

use crate::model::Severity;

/// How a piece of text should strike the reader. Themes give each a style.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Tone {
    #[default]
    Plain,
    Quiet,
    Good,
    Warning,
    Bad,
    /// Something to copy: a command or a piece of YAML.
    Code,
}

impl From<Severity> for Tone {
    fn from(severity: Severity) -> Self {
        match severity {
            Severity::Info => Self::Plain,
            Severity::Warning => Self::Warning,
            Severity::Error => Self::Bad,
        }
    }
}

/// A labelled line. The label is a short word, or empty to continue the line above.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Remark {
    pub label: String,
    /// Raw: whoever shows it makes it printable and wraps it.
    pub text: String,
    pub tone: Tone,
}

impl Remark {
    pub fn new(label: impl Into<String>, text: impl Into<String>, tone: Tone) -> Self {
        Self { label: label.into(), text: text.into(), tone }
    }

    pub fn plain(label: impl Into<String>, text: impl Into<String>) -> Self {
        Self::new(label, text, Tone::Plain)
    }

    /// Lines under one label, which only the first of them carries.
    pub fn block(
        label: &str,
        lines: impl IntoIterator<Item = (impl Into<String>, Tone)>,
    ) -> impl Iterator<Item = Self> {
        let labels = iter::once(label).chain(iter::repeat(""));
        labels.zip(lines).map(|(label, (text, tone))| Self::new(label, text, tone))
    }
}

/// A fix as remarks, one for each of its lines.
pub fn fix_remarks(fix: &str) -> impl Iterator<Item = Remark> {
    Remark::block("fix", fix.lines().map(|line| (line, Tone::Code)))
}
