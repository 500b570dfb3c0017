//! Something wrong in a text, with its place and its mend.

use std::{fmt, ops::Range};

use serde::Serialize;

use crate::model::Severity;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Problem {
    /// Kebab-case, and part of the JSON contract.
    pub kind: &'static str,
    pub severity: Severity,
    /// One line. Raw: whoever shows it makes it printable.
    pub message: String,
    /// What to do about it.
    #[serde(rename = "fix", skip_serializing_if = "Option::is_none")]
    pub mend: Option<String>,
    /// As the API server spells it: `spec.conditions[0].type`. Empty for the text as a whole.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub field: String,
    /// `None` when there is no text.
    #[serde(flatten)]
    pub place: Option<Place>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refused_by: Option<Refuser>,
    /// Its line is known to belong to a rule. Any other may hold a secret, and is never shown.
    #[serde(skip)]
    pub quotable: bool,
}

/// Who would turn the rule away.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Refuser {
    /// Or kubectl, on the way there.
    ApiServer,
    Webhook,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Place {
    /// In bytes.
    #[serde(skip)]
    pub span: Range<usize>,
    /// From 1.
    pub line: usize,
    /// From 1, in characters.
    pub column: usize,
}

impl Problem {
    pub fn new(kind: &'static str, severity: Severity, message: impl Into<String>) -> Self {
        let (message, field) = (message.into(), String::new());
        Self { kind, severity, message, mend: None, field, place: None, refused_by: None, quotable: false }
    }

    pub fn error(kind: &'static str, message: impl Into<String>) -> Self {
        Self::new(kind, Severity::Error, message)
    }

    pub fn warning(kind: &'static str, message: impl Into<String>) -> Self {
        Self::new(kind, Severity::Warning, message)
    }

    pub fn mend(self, mend: impl Into<String>) -> Self {
        Self { mend: Some(mend.into()), ..self }
    }

    pub fn field(self, field: impl Into<String>) -> Self {
        Self { field: field.into(), ..self }
    }

    pub fn at(self, place: &Place) -> Self {
        Self { place: Some(place.clone()), ..self }
    }

    pub fn refused_by(self, refuser: Refuser) -> Self {
        Self { refused_by: Some(refuser), ..self }
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }
}

/// The message and then the mend.
impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.message)?;
        self.mend.iter().try_for_each(|mend| write!(f, "; {mend}"))
    }
}
