//! A problem worth a person's attention.

use serde::Serialize;

use crate::model::{Remark, Severity, Since, Str, Taint, Time, Tone, some_of};

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Finding {
    /// Kebab-case, and part of the JSON contract.
    pub kind: &'static str,
    pub severity: Severity,
    /// One line.
    pub message: String,
    pub nodes: Vec<Str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rule: Option<Str>,
    /// The key of the label or annotation that it is about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label: Option<Str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub evidence: Option<Evidence>,
    /// A command or a piece of YAML, safe to paste.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fix: Option<String>,
    /// The taint that it is about, where that is no rule's: its key and effect.
    #[serde(skip)]
    pub taint: Option<Taint>,
    /// The facts behind it, without the fix.
    #[serde(skip)]
    pub details: Vec<Remark>,
    #[serde(skip)]
    pub since: Option<Since>,
}

/// What shows who wrote something. Ordered from weakest to strongest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Evidence {
    None,
    ManagedFields,
    AuditLog,
}

impl Finding {
    pub fn new(kind: &'static str, severity: Severity, message: impl Into<String>) -> Self {
        Self {
            kind,
            severity,
            message: message.into(),
            nodes: vec![],
            rule: None,
            label: None,
            evidence: None,
            fix: None,
            taint: None,
            details: vec![],
            since: None,
        }
    }

    /// Its nodes and the facts behind it, as the console and the text reports both show them.
    pub fn facts(&self, now: Time) -> Vec<Remark> {
        let age = self.since.map(|since| format!(", for {}", since.age(now))).unwrap_or_default();
        let nodes = self.nodes.first().map(|_| Remark::plain("nodes", some_of(&self.nodes, 6) + &age));
        nodes.into_iter().chain(self.details.iter().cloned()).collect()
    }
}

/// A fix as remarks, one for each of its lines.
pub fn fix_remarks(fix: &str) -> impl Iterator<Item = Remark> {
    Remark::block("fix", fix.lines().map(|line| (line, Tone::Code)))
}
