//! What a row of a view stands for.

use std::sync::Arc;

use crate::{
    analysis::FindingId,
    model::{Entry, Key, Rule, Str, Subject},
};

/// Something that can be selected, named so that it is still itself after it has changed.
#[derive(Clone, Debug, PartialEq)]
pub enum Item {
    Finding(FindingId),
    Rule(Str),
    Node(Str),
    Pod(Key),
    Label(Str),
    Entry(Arc<Entry>),
    /// Anything else, by a key that only its view understands.
    Other(Str),
}

impl Item {
    /// An object is explained and acted on in the same way from every view. Any other item is its view's business.
    pub fn is_object(&self) -> bool {
        matches!(self, Self::Rule(_) | Self::Node(_) | Self::Pod(_))
    }
}

pub fn stance(rule: &Rule) -> &'static str {
    if rule.deleting {
        "deleting"
    } else if rule.spec.dry_run {
        "dry run"
    } else {
        "enforcing"
    }
}

pub fn subject_name(subject: &Subject) -> &str {
    match subject {
        Subject::Node(name) | Subject::Rule(name) => name,
        Subject::Cluster => "",
    }
}
