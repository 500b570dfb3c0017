//! A problem of the lint in words.

use crate::{lint::Problem, model::printable};

/// "rule.yaml: line 3: the message; the fix".
pub fn problem_line(file: &str, problem: &Problem) -> String {
    let line = problem.place.as_ref().map(|place| format!(" line {}:", place.line)).unwrap_or_default();
    printable(&format!("{file}:{line} {problem}")).into_owned()
}
