//! Explanations that the console and the text reports both show.

use std::{iter, sync::Arc};

use unicode_width::UnicodeWidthStr;

use crate::model::{Key, Severity, Str, printable};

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
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Remark {
    pub label: String,
    /// Raw: whoever shows it makes it printable and wraps it.
    pub text: String,
    pub tone: Tone,
    /// Set for a row of a table, which starts at the margin and has no label: the column under which it wraps.
    pub hang: Option<usize>,
    /// What it opens to in the console.
    pub link: Option<Link>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Link {
    Node(Str),
    Pod(Key),
    List(Arc<Listing>),
}

/// What a count stands for.
#[derive(Debug, PartialEq, Eq)]
pub struct Listing {
    pub title: String,
    pub entries: Entries,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Entries {
    Nodes(Vec<Str>),
    Pods(Vec<Key>),
    Rows(Vec<Remark>),
}

impl Link {
    /// To the node itself if there is only one.
    pub fn nodes<'a>(title: impl Into<String>, names: impl IntoIterator<Item = &'a Str>) -> Option<Self> {
        match Vec::from_iter(names.into_iter().cloned()) {
            names if names.len() <= 1 => names.into_iter().next().map(Self::Node),
            names => Some(Self::list(title, Entries::Nodes(names))),
        }
    }

    pub fn pods<'a>(title: impl Into<String>, keys: impl IntoIterator<Item = &'a Key>) -> Option<Self> {
        match Vec::from_iter(keys.into_iter().cloned()) {
            keys if keys.len() <= 1 => keys.into_iter().next().map(Self::Pod),
            keys => Some(Self::list(title, Entries::Pods(keys))),
        }
    }

    pub fn list(title: impl Into<String>, entries: Entries) -> Self {
        Self::List(Arc::new(Listing { title: title.into(), entries }))
    }
}

impl Remark {
    pub fn new(label: impl Into<String>, text: impl Into<String>, tone: Tone) -> Self {
        Self { label: label.into(), text: text.into(), tone, hang: None, link: None }
    }

    pub fn plain(label: impl Into<String>, text: impl Into<String>) -> Self {
        Self::new(label, text, Tone::Plain)
    }

    /// A line that starts at the margin.
    pub fn line(text: impl Into<String>, tone: Tone) -> Self {
        Self { hang: Some(0), ..Self::new("", text, tone) }
    }

    pub fn gap() -> Self {
        Self::line("", Tone::Plain)
    }

    pub fn linked(self, link: impl Into<Option<Link>>) -> Self {
        Self { link: link.into(), ..self }
    }

    /// Lines under one label, which only the first of them carries.
    pub fn block(
        label: &str,
        lines: impl IntoIterator<Item = (impl Into<String>, Tone)>,
    ) -> impl Iterator<Item = Self> {
        let labels = iter::once(label).chain(iter::repeat(""));
        labels.zip(lines).map(|(label, (text, tone))| Self::new(label, text, tone))
    }

    /// Rows with their columns aligned. The last column wraps.
    pub fn table<const N: usize>(rows: impl IntoIterator<Item = Row<N>>) -> Vec<Self> {
        /// One long name must not push the rest of every row off the screen.
        const WIDEST: usize = 48;
        let printable_row = |row: Row<N>| Row { cells: row.cells.map(|cell| printable(&cell).into_owned()), ..row };
        let rows: Vec<_> = rows.into_iter().map(printable_row).collect();
        let width = |i: usize| rows.iter().map(|row| row.cells[i].width()).filter(|width| *width <= WIDEST).max();
        let widths: Vec<_> = (0..N - 1).map(|i| width(i).unwrap_or(WIDEST) + 2).collect();
        let rows = rows.into_iter().map(|Row { cells, tone, link }| {
            let mut text = String::new();
            for (cell, width) in cells.iter().zip(&widths) {
                text += cell;
                text += &" ".repeat(width.saturating_sub(cell.width()).max(2));
            }
            text += &cells[N - 1];
            Self { hang: Some(widths.iter().sum()), link, ..Self::new("", text.trim_end(), tone) }
        });
        rows.collect()
    }
}

pub struct Row<const N: usize> {
    pub cells: [String; N],
    pub tone: Tone,
    pub link: Option<Link>,
}

impl<const N: usize> Row<N> {
    pub fn heading(titles: [&str; N]) -> Self {
        Self { cells: titles.map(String::from), tone: Tone::Quiet, link: None }
    }
}

impl Tone {
    /// So that a row's state shows without colour.
    pub fn shape(self) -> &'static str {
        match self {
            Self::Bad => "✕",
            Self::Warning => "▲",
            Self::Good => "●",
            Self::Plain | Self::Quiet | Self::Code => "·",
        }
    }
}

/// A fix as remarks, one for each of its lines.
pub fn fix_remarks(fix: &str) -> impl Iterator<Item = Remark> {
    Remark::block("fix", fix.lines().map(|line| (line, Tone::Code)))
}

/// Printable lines, with the labels in a column. Nothing is wrapped, so that a fix can be copied.
pub fn remarks_text(remarks: &[Remark], indent: &str) -> String {
    let column = remarks.iter().map(|remark| printable(&remark.label).width()).fold(9, usize::max) + 2;
    let mut text = String::new();
    for remark in remarks {
        let label = printable(&remark.label);
        let padding = if remark.hang.is_some() { 0 } else { column - label.width() };
        text += format!("{indent}{label}{}{}", " ".repeat(padding), printable(&remark.text)).trim_end();
        text.push('\n');
    }
    text
}
