//! Sheets, broken into the lines of a screen.

use std::sync::Arc;

use textwrap::{Options, WordSplitter};
use unicode_width::UnicodeWidthStr;

use super::Sheet;
use crate::{console::filter::Filter, model::printable, report::Remark};

const WIDEST_LABEL: usize = 16;
const NARROWEST_COLUMN: usize = 24;

/// Printable remarks that each fit on a line, with their labels padded to one width. A link is on the first line.
pub fn wrap<'a>(remarks: impl Iterator<Item = &'a Remark> + Clone, width: usize) -> Vec<Remark> {
    let widest = remarks.clone().map(|remark| remark.label.width()).max().unwrap_or(0);
    let label_column = if widest == 0 { 0 } else { widest.min(WIDEST_LABEL).min(width / 3) + 2 };
    let mut lines = Vec::new();
    for remark in remarks {
        let column = if remark.hang.is_some() { 0 } else { label_column };
        // With too little left beside a table's columns, its last one goes on under the others.
        let indent =
            remark.hang.map_or(0, |hang| if hang + NARROWEST_COLUMN <= width { hang } else { 4.min(width / 2) });
        let indent = " ".repeat(indent);
        let options = Options::new(width.saturating_sub(column).max(1)).word_splitter(WordSplitter::NoHyphenation);
        let (mut label, mut link) = (printable(&remark.label).into_owned(), remark.link.clone());
        if !label.is_empty() && label.width() >= column {
            lines.push(Remark::plain(std::mem::take(&mut label), ""));
        }
        for line in textwrap::wrap(&printable(&remark.text), options.subsequent_indent(&indent)) {
            let padding = " ".repeat(column.saturating_sub(label.width()));
            let line = Remark::new(std::mem::take(&mut label) + &padding, line, remark.tone);
            lines.push(Remark { hang: remark.hang, link: link.take(), ..line });
        }
    }
    lines
}

/// A sheet as it was last wrapped. A rule's YAML can have 100,000 lines, too many to wrap for every frame.
#[derive(Debug, Default)]
pub struct Wrapped {
    pub sheet: Arc<Sheet>,
    pub lines: Vec<Remark>,
    width: usize,
    filter: String,
}

impl Wrapped {
    pub fn replace(&mut self, sheet: Arc<Sheet>) {
        self.set(sheet, self.width, "");
    }

    pub fn set(&mut self, sheet: Arc<Sheet>, width: usize, filter: &str) {
        if (&self.sheet, self.width, self.filter.as_str()) != (&sheet, width, filter) {
            let words = Filter::words(filter);
            let lines =
                wrap(sheet.remarks.iter().filter(|remark| words.admits_parts([&*remark.label, &remark.text])), width);
            *self = Self { sheet, lines, width, filter: filter.into() };
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn loses_nothing_and_fits(label in "[a-z]{0,12}", text in "[a-z節 -]{0,200}", width in 12..120usize) {
            let lines = wrap([Remark::plain(&label, &text)].iter(), width);
            prop_assert!(lines.iter().all(|line| line.label.width() + line.text.width() <= width));
            let shown: String = lines.iter().flat_map(|line| [&*line.label, &line.text]).collect();
            prop_assert_eq!(shown.replace(' ', ""), (label + &text).replace(' ', ""));
        }
    }
}
