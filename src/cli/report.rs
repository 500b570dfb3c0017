//! What the reports share: exit codes, the text of remarks and findings, and writing to a pipe that may close.

use std::{
    io::{ErrorKind, Write},
    process::ExitCode,
};

use color_eyre::eyre::{Report, Result, WrapErr, eyre};
use serde_json::{Value, json};
use unicode_width::UnicodeWidthStr;

use super::globals::Source;
use crate::{
    analysis::Finding,
    model::{Cluster, Kind, Node, Outage, Severity, Str, Time, printable, stamp, suggest},
    report::{FindingReport, Remark, describe, fix_remarks, remarks_text as aligned, why_unread},
};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

/// For a report that people also file.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum DocumentFormat {
    Text,
    Json,
    /// A record for a review or a post-mortem
    Markdown,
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

impl Source {
    /// In words, with fixes that reach this cluster.
    pub fn describe(&self, findings: Vec<Finding>, now: Time) -> Vec<FindingReport> {
        findings.into_iter().map(|finding| self.destination.address_finding(describe(finding, now))).collect()
    }
}

pub fn require(cluster: &Cluster, kind: Kind) -> Result<()> {
    match (&cluster.feed(kind).outage, cluster.replay) {
        (None, _) => Ok(()),
        (Some(outage), None) => Err(eyre!("{}", outage.message)),
        (Some(Outage { since, message, .. }), Some(_)) => Err(eyre!(
            "at that moment, and since {}, the recorder could not read {}: {message}",
            stamp(*since),
            kind.resource()
        )),
    }
}

/// Why each kind that is missing could not be read, by its resource name.
pub fn unread(cluster: &Cluster) -> Value {
    Kind::ALL.iter().filter_map(|kind| Some((kind.resource(), why_unread(cluster, *kind)?))).collect()
}

/// An error that offers the nearest of the names that there are.
pub fn no_such<'a>(noun: &str, name: &str, names: impl Iterator<Item = &'a Str>) -> Report {
    match suggest(name, names.map(Str::as_str)) {
        Some(near) => eyre!("there is no {noun} {name}; did you mean {near}?"),
        None => eyre!("there is no {noun} {name}"),
    }
}

/// The time that a report speaks of: for saved files, when they were saved.
pub fn now(cluster: &Cluster) -> Time {
    cluster.saved_at.unwrap_or_else(chrono::Utc::now)
}

/// Printable lines, indented, with the labels in a column. Nothing is wrapped, so that a fix can be copied.
pub fn remarks_text(remarks: &[Remark]) -> String {
    aligned(remarks, "  ")
}

pub fn taints_json(cluster: &Cluster, node: &Node) -> Value {
    let taints = node.taints.iter().map(|taint| {
        let (class, owner) = (cluster.class_of(taint), cluster.owner_of(node, taint));
        json!({"key": taint.key, "value": taint.value, "effect": taint.effect, "class": class, "owner": owner})
    });
    taints.collect()
}

pub fn remarks_json(remarks: &[Remark]) -> Value {
    let remarks = remarks.iter().filter(|remark| !remark.text.is_empty());
    remarks.map(|remark| json!({"label": remark.label, "text": remark.text})).collect()
}

/// The texts that are not empty, with a blank line between them.
pub fn paragraphs(texts: impl IntoIterator<Item = String>) -> String {
    let texts = texts.into_iter().filter(|text| !text.is_empty());
    texts.map(|text| text.trim_end().to_owned() + "\n").collect::<Vec<_>>().join("\n")
}

/// Each finding as a headline, its evidence and its fix, with a blank line after it.
pub fn findings_text(findings: &[FindingReport], now: Time) -> String {
    let mut text = String::new();
    for finding in findings {
        let mut remarks = finding.remarks(now);
        remarks.extend(finding.fix.iter().flat_map(|fix| fix_remarks(fix)));
        text += &format!("{}\n{}\n", printable(&finding.headline()), remarks_text(&remarks));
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
