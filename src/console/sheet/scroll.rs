//! Where a reader is in wrapped lines: how far down, and on which of the rows that open.

use crate::report::{Link, Remark};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Scroll {
    /// The first line in view.
    pub top: usize,
    /// Counted among the lines that have a link.
    link: usize,
}

fn linked(lines: &[Remark]) -> Vec<usize> {
    lines.iter().enumerate().filter(|(_, line)| line.link.is_some()).map(|(at, _)| at).collect()
}

impl Scroll {
    pub const END: Self = Self { top: usize::MAX, link: usize::MAX };

    /// One step goes to the next row that opens, if that is near, and otherwise scrolls, so that no line is jumped over.
    pub fn step(&mut self, rows: isize, lines: &[Remark], height: usize) {
        let links = linked(lines);
        let next =
            self.link.checked_add_signed(rows).filter(|_| matches!(rows, -1 | 1) && self.line(lines, height).is_some());
        match next.and_then(|next| Some((next, *links.get(next)?))) {
            Some((next, line)) if (self.top.saturating_sub(1)..=self.top + height).contains(&line) => {
                *self = Self { link: next, top: self.top.clamp((line + 1).saturating_sub(height.max(1)), line) };
            }
            _ if matches!(rows, -1 | 1) => self.top = self.top.saturating_add_signed(rows),
            _ => {
                *self = Self { top: self.top.saturating_add_signed(rows), link: self.link.saturating_add_signed(rows) }
            }
        }
        self.settle(lines, height);
    }

    /// Keeps the lines in view, and the mark on a row in view where there is one.
    pub fn settle(&mut self, lines: &[Remark], height: usize) {
        self.top = self.top.min(lines.len().saturating_sub(height));
        let links = linked(lines);
        let [first, end] = [self.top, self.top + height].map(|edge| links.partition_point(|line| *line < edge));
        if first < end {
            self.link = self.link.clamp(first, end - 1);
        }
    }

    pub fn is_at_end(&self, lines: &[Remark], height: usize) -> bool {
        self.top.saturating_add(height) >= lines.len()
    }

    /// The marked line, if it is in view.
    pub fn line(&self, lines: &[Remark], height: usize) -> Option<usize> {
        let line = lines.iter().enumerate().filter(|(_, line)| line.link.is_some()).nth(self.link)?.0;
        (self.top..self.top.saturating_add(height)).contains(&line).then_some(line)
    }

    pub fn link<'a>(&self, lines: &'a [Remark], height: usize) -> Option<&'a Link> {
        lines[self.line(lines, height)?].link.as_ref()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn stepping_down_shows_every_line_and_marks_every_link(opens in prop::collection::vec(any::<bool>(), 1..40), height in 1..12usize) {
            let line = |opens: &bool| Remark::gap().linked(opens.then(|| Link::Node("a".into())));
            let lines: Vec<_> = opens.iter().map(line).collect();
            let (mut scroll, mut marked) = (Scroll::default(), Vec::new());
            scroll.settle(&lines, height);
            for _ in 0..2 * lines.len() {
                marked.extend(scroll.line(&lines, height));
                let before = scroll.top;
                scroll.step(1, &lines, height);
                prop_assert!(scroll.top - before <= 1);
            }
            marked.dedup();
            prop_assert_eq!(marked, linked(&lines));
            prop_assert!(scroll.is_at_end(&lines, height));
        }
    }
}
