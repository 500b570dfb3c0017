//! Something wrong in a text, and its place. `report` has its words.

use std::ops::Range;

use serde::Serialize;

use super::{Flaw, ProblemKind};
use crate::model::Severity;

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Problem {
    #[serde(rename = "facts")]
    pub flaw: Flaw,
    pub severity: Severity,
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
    pub fn new(severity: Severity, flaw: Flaw) -> Self {
        Self { flaw, severity, field: String::new(), place: None, refused_by: None, quotable: false }
    }

    pub fn error(flaw: Flaw) -> Self {
        Self::new(Severity::Error, flaw)
    }

    pub fn warning(flaw: Flaw) -> Self {
        Self::new(Severity::Warning, flaw)
    }

    pub fn kind(&self) -> ProblemKind {
        self.flaw.kind()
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
