//! What the reports share: exit codes, the text of remarks and findings, and writing to a pipe that may close.

use std::{
    io::{ErrorKind, Write},
    process::ExitCode,
};

use color_eyre::eyre::{Result, WrapErr};
use unicode_width::UnicodeWidthStr;

use crate::{
    analysis::Finding,
    model::{Cluster, Remark, Severity, Time, printable, some_of},
};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum FailOn {
    Error,
    Warning,
    Never,
}

impl FailOn {
    pub fn exit_code(self, severities: impl IntoIterator<Item = Severity>) -> ExitCode {
        let level = match self {
            Self::Error => Severity::Error,
            Self::Warning => Severity::Warning,
            Self::Never => return ExitCode::SUCCESS,
        };
        ExitCode::from(u8::from(severities.into_iter().any(|severity| severity >= level)))
    }
}

/// A reader that has seen enough, such as `head`, is no error.
pub fn print(output: impl AsRef<[u8]>) -> Result<()> {
    let mut stdout = std::io::stdout().lock();
    match stdout.write_all(output.as_ref()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome.wrap_err("cannot write the output"),
    }
}

pub fn print_json(value: &impl serde::Serialize) -> Result<()> {
    print(serde_json::to_string_pretty(value)? + "\n")
}

/// The time that a report speaks of: for saved files, when they were saved.
pub fn now(cluster: &Cluster) -> Time {
    cluster.saved_at.unwrap_or_else(chrono::Utc::now)
}

/// Printable lines, indented, with the labels in a column. Nothing is wrapped, so that a fix can be copied.
pub fn remarks_text(remarks: &[Remark]) -> String {
    table(remarks.iter().map(|remark| [format!("  {:9}", remark.label), remark.text.clone()]))
}

/// Each finding as a headline, its evidence and its fix, with a blank line after it.
pub fn findings_text(findings: &[Finding], now: Time) -> String {
    let mut text = String::new();
    for finding in findings {
        let rule = finding.rule.as_ref().map(|rule| format!(" (rule {rule})")).unwrap_or_default();
        let headline = format!("{}: {}{rule}: {}", finding.severity, finding.kind, finding.message);
        let mut remarks = Vec::new();
        if !finding.nodes.is_empty() {
            let age = finding.since.map(|since| format!(", for {}", since.age(now))).unwrap_or_default();
            remarks.push(Remark::plain("nodes", some_of(&finding.nodes, 6) + &age));
        }
        remarks.extend(finding.details.iter().cloned());
        remarks.extend(finding.fix.iter().flat_map(|fix| crate::analysis::fix_remarks(fix)));
        text += &format!("{}\n{}\n", printable(&headline), remarks_text(&remarks));
    }
    text
}

/// Printable rows with their columns aligned.
pub fn table<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows: Vec<_> = rows.into_iter().map(|row| row.map(|cell| printable(&cell).into_owned())).collect();
    let widths: [usize; N] = std::array::from_fn(|i| rows.iter().map(|row| row[i].width()).max().unwrap_or(0));
    let mut text = String::new();
    for row in &rows {
        let padded = row
            .iter()
            .zip(widths)
            .take(N - 1)
            .map(|(cell, width)| cell.clone() + &" ".repeat(width + 2 - cell.width()));
        text += padded.chain(row.last().cloned()).collect::<String>().trim_end();
        text.push('\n');
    }
    text
}
