//! What can be wrong in a rule file, with its evidence. A problem's `field` says where.

use std::fmt;

use serde::Serialize;

use super::{hints::FieldHint, schema::Form, talos::TalosSetting, yaml::SyntaxHint};
use crate::model::{MalformedBrake, Status, Str, clip};

/// The `facts` of a problem in JSON.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "flaw", rename_all = "kebab-case", rename_all_fields = "camelCase")]
pub enum Flaw {
    // Of the YAML.
    Syntax {
        cause: String,
        hint: SyntaxHint,
    },
    StrayTab,
    TooDeep {
        limit: usize,
    },
    AliasCycle,
    AliasesTooLarge,

    // Of the form of a field.
    WrongForm {
        wanted: Form,
        found: Found,
    },
    KeyNotText,
    /// `api` for `apiVersion` and `kind`. `dry_run` if the text asks for a dry run in place of a mode.
    NotAChoice {
        text: Excerpt,
        choices: Vec<&'static str>,
        meant: Option<&'static str>,
        api: bool,
        dry_run: bool,
    },
    EmptyText,
    TextTooLong {
        most: usize,
    },
    NotATime {
        text: Excerpt,
    },
    EmptyList,
    TooManyItems {
        items: usize,
        most: usize,
    },
    /// `forgiven` if it was read as `meant` all the same.
    UnquotedValue {
        text: String,
        meant: String,
        is_number: bool,
        forgiven: bool,
    },
    UnquotedKey {
        key: String,
        read_as: bool,
    },
    DuplicateItem {
        list: String,
        key: Excerpt,
    },
    DuplicateKey {
        key: Excerpt,
        top_level: bool,
    },
    UnknownField {
        parent: String,
        name: Excerpt,
        hint: FieldHint,
    },
    /// `empty` if the key is there, with nothing after it.
    MissingField {
        parent: String,
        name: &'static str,
        empty: bool,
        choices: Vec<&'static str>,
    },
    NoValue {
        key: String,
    },

    // Of what a rule means.
    NoName,
    InvalidName {
        name: Excerpt,
        valid: String,
    },
    InvalidLabel {
        cause: String,
        in_key: bool,
    },
    InvalidAnnotationKey {
        key: Excerpt,
    },
    AnnotationsTooLarge,
    MalformedBrake(MalformedBrake),
    NeverHolds,
    UnknownAnnotation {
        key: Excerpt,
        meant: Option<&'static str>,
    },
    AnnotationAsLabel {
        key: Str,
    },
    BootstrapConflict {
        feature: &'static str,
    },
    ConditionCase {
        condition: Str,
        known: &'static str,
    },
    HoldsHealthyNodes {
        condition: Str,
        healthy: Status,
    },
    UnlikelyCondition {
        condition: Excerpt,
    },
    RequiresUnknown {
        condition: Excerpt,
    },
    TaintKey {
        fault: TaintKeyFault,
        valid: String,
    },
    TaintValue {
        value: Excerpt,
        valid: String,
    },
    /// `unbraked` if it is also continuous, with no `nodegate/max-held`.
    NoExecute {
        unbraked: bool,
    },
    MalformedSelector {
        cause: String,
        fault: SelectorFault,
    },
    SelectsEveryNode,
    ImpossibleSelector {
        label: Str,
    },
    DuplicateRule {
        name: Str,
        same_file: bool,
    },
    /// `dry_run` if either of the two is one.
    Conflict {
        rule: Str,
        dry_run: bool,
    },

    // Of a Talos machine config.
    KubeletProtectedLabel(TalosSetting),
    TalosProtectedLabel(TalosSetting),
    TalosReadinessTaint(TalosSetting),
    TalosTaint(TalosSetting),

    // Only in the editor.
    TooLargeToEdit {
        limits: &'static str,
    },
    NoRule,
    Server {
        message: String,
        refuses: bool,
        name_taken: bool,
    },
    /// A finding that one field is to blame for.
    Cluster {
        message: String,
    },
}

/// The `kind` of a problem in JSON.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::IntoStaticStr, strum::EnumIter)]
#[strum(serialize_all = "kebab-case")]
pub enum ProblemKind {
    Syntax,
    StrayTab,
    TooLarge,
    WrongApi,
    WrongType,
    UnknownField,
    MissingField,
    InvalidValue,
    Unquoted,
    Duplicate,
    NoValue,
    MalformedBrake,
    NeverHolds,
    UnknownAnnotation,
    BootstrapConflict,
    SuspectCondition,
    TaintKey,
    TaintValue,
    NoExecute,
    MalformedSelector,
    EmptySelector,
    ImpossibleSelector,
    Conflict,
    KubeletProtectedLabel,
    TalosProtectedLabel,
    TalosReadinessTaint,
    TalosTaint,
    NoRule,
    Server,
    Cluster,
}

impl Flaw {
    pub fn kind(&self) -> ProblemKind {
        use ProblemKind as Kind;
        match self {
            Self::Syntax { .. } => Kind::Syntax,
            Self::StrayTab => Kind::StrayTab,
            Self::TooDeep { .. } | Self::AliasCycle | Self::AliasesTooLarge | Self::TooLargeToEdit { .. } => {
                Kind::TooLarge
            }
            Self::WrongForm { .. } | Self::KeyNotText => Kind::WrongType,
            Self::NotAChoice { api: true, .. } => Kind::WrongApi,
            Self::NotAChoice { api: false, .. }
            | Self::EmptyText
            | Self::TextTooLong { .. }
            | Self::NotATime { .. }
            | Self::EmptyList
            | Self::TooManyItems { .. }
            | Self::InvalidName { .. }
            | Self::InvalidLabel { .. }
            | Self::InvalidAnnotationKey { .. }
            | Self::AnnotationsTooLarge => Kind::InvalidValue,
            Self::UnquotedValue { .. } | Self::UnquotedKey { .. } => Kind::Unquoted,
            Self::DuplicateItem { .. } | Self::DuplicateKey { .. } | Self::DuplicateRule { .. } => Kind::Duplicate,
            Self::UnknownField { .. } => Kind::UnknownField,
            Self::MissingField { .. } | Self::NoName => Kind::MissingField,
            Self::NoValue { .. } => Kind::NoValue,
            Self::MalformedBrake(_) => Kind::MalformedBrake,
            Self::NeverHolds => Kind::NeverHolds,
            Self::UnknownAnnotation { .. } | Self::AnnotationAsLabel { .. } => Kind::UnknownAnnotation,
            Self::BootstrapConflict { .. } => Kind::BootstrapConflict,
            Self::ConditionCase { .. }
            | Self::HoldsHealthyNodes { .. }
            | Self::UnlikelyCondition { .. }
            | Self::RequiresUnknown { .. } => Kind::SuspectCondition,
            Self::TaintKey { .. } => Kind::TaintKey,
            Self::TaintValue { .. } => Kind::TaintValue,
            Self::NoExecute { .. } => Kind::NoExecute,
            Self::MalformedSelector { .. } => Kind::MalformedSelector,
            Self::SelectsEveryNode => Kind::EmptySelector,
            Self::ImpossibleSelector { .. } => Kind::ImpossibleSelector,
            Self::Conflict { .. } => Kind::Conflict,
            Self::KubeletProtectedLabel(_) => Kind::KubeletProtectedLabel,
            Self::TalosProtectedLabel(_) => Kind::TalosProtectedLabel,
            Self::TalosReadinessTaint(_) => Kind::TalosReadinessTaint,
            Self::TalosTaint(_) => Kind::TalosTaint,
            Self::NoRule => Kind::NoRule,
            Self::Server { .. } => Kind::Server,
            Self::Cluster { .. } => Kind::Cluster,
        }
    }
}

/// What a field holds, in place of what it should.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Found {
    Null,
    Scalar(Excerpt),
    List,
    Map,
    /// `{{ x }}`, which YAML reads as a map whose key is a map.
    Template,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum TaintKeyFault {
    Prefix,
    Slashes,
    Name,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum SelectorFault {
    Key,
    Value,
    NeedsValues,
    TakesNoValues,
    Operator { meant: Option<&'static str> },
}

/// The start of a user's text, which may be of any length. It is shown in quotes.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Excerpt {
    text: String,
    cut: bool,
}

impl Excerpt {
    pub fn of(whole: &str) -> Self {
        let text = clip(whole, 80);
        Self { text: text.into(), cut: text.len() < whole.len() }
    }
}

impl fmt::Display for Excerpt {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:?}{}", self.text, if self.cut { "..." } else { "" })
    }
}
