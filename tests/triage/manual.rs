//! The manual's tables name every kind that the code has, and no other.

use std::collections::BTreeSet;

use nodegate::{analysis::FindingKind, lint::ProblemKind};
use strum::IntoEnumIterator;

/// The words in backticks in the first column of the page's tables of kinds.
fn kinds_in(page: &str) -> BTreeSet<&str> {
    let tables = page.split("\n\n").filter(|block| block.starts_with("| Kind |"));
    let cells = tables.flat_map(str::lines).filter_map(|row| row.split('|').nth(1));
    cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).collect()
}

#[test]
fn the_manual_lists_every_kind_of_finding() {
    let listed = &kinds_in(include_str!("../../docs/triage.md")) | &kinds_in(include_str!("../../docs/labels.md"));
    assert_eq!(listed, FindingKind::iter().map(FindingKind::name).collect());
}

#[test]
fn the_manual_lists_every_kind_of_lint_problem() {
    // These have no name that a user sees.
    let of_the_editor = [ProblemKind::NoRule, ProblemKind::Server, ProblemKind::Cluster];
    let kinds = ProblemKind::iter().filter(|kind| !of_the_editor.contains(kind));
    assert_eq!(kinds_in(include_str!("../../docs/rules.md")), kinds.map(<&str>::from).collect());
}
