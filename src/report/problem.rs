//! A problem of the lint in words: one line, and what to do about it.

use std::fmt;

use crate::{
    lint::{
        Excerpt, FieldHint, Flaw, Found, MachineRole, Problem, SelectorFault, SettingKind, TaintKeyFault, TalosSetting,
        schema::Form, written, yaml::SyntaxHint,
    },
    model::{HOLD_AFTER, MAX_HELD, READINESS_PREFIX, RELEASE_AFTER, RULE_KIND, count, printable},
};

const LABEL_SYNTAX: &str = "use at most 63 letters, digits, '-', '_' and '.', with a letter or digit at each end";
const KEY_SYNTAX: &str = "write a name of at most 63 letters, digits, '-', '_' and '.', after an optional domain/";

/// Texts are raw: whoever shows them makes them printable.
impl Problem {
    pub fn message(&self) -> String {
        message(&self.flaw, short(&self.field))
    }

    pub fn fix(&self) -> Option<String> {
        fix(&self.flaw, short(&self.field))
    }
}

/// The message and then the fix.
impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.fix() {
            Some(fix) => write!(f, "{}; {fix}", self.message()),
            None => f.write_str(&self.message()),
        }
    }
}

/// "rule.yaml: line 3: the message; the fix".
pub fn problem_line(file: &str, problem: &Problem) -> String {
    let line = problem.place.as_ref().map(|place| format!(" line {}:", place.line)).unwrap_or_default();
    printable(&format!("{file}:{line} {problem}")).into_owned()
}

/// The last part of a field's path.
fn short(field: &str) -> &str {
    match field.strip_suffix(']').and_then(|field| field.rsplit_once('[')) {
        Some((_, key)) if key.parse::<usize>().is_err() => key,
        _ if field.is_empty() => "the rule",
        _ => field.rsplit('.').next().unwrap_or(field),
    }
}

fn message(flaw: &Flaw, field: &str) -> String {
    const ALL_OR_NONE: &str = "and with it every other label, annotation and taint here";
    let worker = |role: &Option<_>| if role.is_some() { "a worker" } else { "machine.type is not stated; a worker" };
    match flaw {
        Flaw::Syntax { cause, .. } => format!("this is not valid YAML: {cause}"),
        Flaw::StrayTab => "kubectl refuses a line that starts with a tab".into(),
        Flaw::TooDeep { limit } => format!("this is nested more than {limit} deep"),
        Flaw::AliasCycle => "this alias contains itself".into(),
        Flaw::AliasesTooLarge => "aliases add more than 1 MiB to this text".into(),
        Flaw::WrongForm { wanted, found } => {
            let wanted = match wanted {
                Form::Bool => "a boolean",
                Form::List => "a list",
                Form::Text => "text",
                Form::Fields | Form::Map | Form::Unchecked => "a map",
            };
            let found = match found {
                Found::Null => "empty",
                Found::Scalar(text) => &text.to_string(),
                Found::List => "a list",
                Found::Map | Found::Template => "a map",
            };
            format!("{field} must be {wanted}, but is {found}")
        }
        Flaw::KeyNotText => "a key must be text".into(),
        Flaw::NotAChoice { text, .. } => format!("{field} cannot be {text}"),
        Flaw::EmptyText | Flaw::EmptyList | Flaw::MissingField { empty: true, .. } => format!("{field} is empty"),
        Flaw::TextTooLong { .. } => format!("{field} is too long"),
        Flaw::NotATime { text } => format!("{text} is not a time"),
        Flaw::TooManyItems { items, .. } => format!("{field} has {}", count(*items, "item")),
        Flaw::UnquotedValue { text, meant, is_number, forgiven } => {
            let here = if *forgiven { format!("read as {meant:?} here, but ") } else { String::new() };
            let taken_for = if *is_number { "a number" } else { "a boolean" };
            format!("{here}kubectl takes an unquoted {text} for {taken_for}, and the rule is refused")
        }
        Flaw::UnquotedKey { key, read_as } => format!("kubectl turns the unquoted key {key} into {read_as}"),
        Flaw::DuplicateItem { list, key } => format!("{key} is in {} twice", short(list)),
        Flaw::DuplicateKey { key, .. } => format!("{key} comes again below, and kubectl keeps only the last"),
        Flaw::UnknownField { parent, name, .. } => format!("{} has no field {name}", short(parent)),
        Flaw::MissingField { parent, name, .. } => format!("{} has no {name}", short(parent)),
        Flaw::NoValue { key } => format!("{} has no value, so it may be dropped without a word", Excerpt::of(key)),
        Flaw::NoName => "the rule has no name".into(),
        Flaw::InvalidName { name, .. } => {
            format!("{name} cannot be a name, which takes lower-case letters, digits, '-' and '.'")
        }
        Flaw::InvalidLabel { cause, .. } => cause.clone(),
        Flaw::InvalidAnnotationKey { key } => format!("{key} is not a valid annotation key"),
        Flaw::AnnotationsTooLarge => "the annotations are over 256 KiB".into(),
        Flaw::MalformedBrake(brake) => brake.to_string(),
        Flaw::NeverHolds => format!("with {MAX_HELD} at zero, the rule taints no node"),
        Flaw::UnknownAnnotation { key, .. } => format!("{key} has no effect"),
        Flaw::AnnotationAsLabel { key } => format!("{key} has no effect as a label"),
        Flaw::BootstrapConflict { feature } => format!("the webhook refuses {feature} with bootstrap-only"),
        Flaw::ConditionCase { condition, known } => format!("nodes report {known}, not {condition}"),
        Flaw::HoldsHealthyNodes { condition, healthy } => {
            format!("a healthy node reports {condition}={healthy}, so this holds the healthy nodes")
        }
        Flaw::UnlikelyCondition { condition } => {
            format!("no reporter is likely to write a condition called {condition}")
        }
        Flaw::RequiresUnknown { condition } => format!("a node passes only while {condition} is Unknown"),
        Flaw::TaintKey { fault: TaintKeyFault::Prefix, .. } => {
            format!("the taint key must start with {READINESS_PREFIX}")
        }
        Flaw::TaintKey { fault: TaintKeyFault::Slashes, .. } => "the taint key may have only one /".into(),
        Flaw::TaintKey { fault: TaintKeyFault::Name, .. } => {
            "the taint key must end in a name of at most 63 letters, digits, '-', '_' and '.'".into()
        }
        Flaw::TaintValue { value, .. } => {
            format!("no node can carry the taint value {value}, so the rule would hold nothing")
        }
        Flaw::NoExecute { unbraked: true } => {
            "with NoExecute and continuous, one faulty reporter can evict the pods of every selected node".into()
        }
        Flaw::NoExecute { unbraked: false } => {
            "NoExecute evicts the running pods of a held node, unless they tolerate the taint".into()
        }
        Flaw::MalformedSelector { cause, .. } => format!("{cause}, so the rule would select no node"),
        Flaw::SelectsEveryNode => {
            "an empty nodeSelector selects every node, the control plane too, and the webhook refuses it".into()
        }
        Flaw::ImpossibleSelector { label } => format!("no node can pass every test of the label {label}"),
        Flaw::DuplicateRule { name, same_file: true } => format!("an earlier document has a rule {name}"),
        Flaw::DuplicateRule { name, same_file: false } => format!("an earlier file has a rule {name}"),
        Flaw::Conflict { rule, .. } => {
            format!("the rule {rule} has the same taint key and effect, and may select the same nodes")
        }
        Flaw::KubeletProtectedLabel(TalosSetting { key, .. }) => {
            format!("the kubelet will not start with the protected label {key} in --node-labels")
        }
        Flaw::TalosProtectedLabel(TalosSetting { key, role, .. }) => {
            format!("{} will be refused the protected label {key}, {ALL_OR_NONE}", worker(role))
        }
        Flaw::TalosReadinessTaint(TalosSetting { key, role: Some(MachineRole::Worker), .. }) => {
            format!(
                "Talos will keep trying to put {key} back on a released node; a worker is refused that, {ALL_OR_NONE}"
            )
        }
        Flaw::TalosReadinessTaint(TalosSetting { key, .. }) => {
            format!("Talos puts {key} back whenever the controller releases the node")
        }
        Flaw::TalosTaint(TalosSetting { key, role, kind: SettingKind::RegistrationTaint, .. }) => {
            format!("{} gets the taint {key} only when it registers, and is refused it later", worker(role))
        }
        Flaw::TalosTaint(TalosSetting { key, role, .. }) => {
            format!("{} will be refused the taint {key} (from Talos 1.14: unless it registers with it)", worker(role))
        }
        Flaw::TooLargeToEdit { limits } => format!("the editor takes at most {limits}"),
        Flaw::NoRule => "there is no rule here".into(),
        Flaw::Server { message, refuses: true, .. } => format!("the server refuses it: {message}"),
        Flaw::Server { message, refuses: false, .. } => format!("the server warns: {message}"),
        Flaw::Cluster { message } => message.clone(),
    }
}

fn fix(flaw: &Flaw, field: &str) -> Option<String> {
    Some(match flaw {
        Flaw::TooDeep { .. }
        | Flaw::AliasCycle
        | Flaw::AliasesTooLarge
        | Flaw::NoExecute { unbraked: false }
        | Flaw::Server { name_taken: false, .. }
        | Flaw::Cluster { .. } => return None,
        Flaw::Syntax { hint, .. } => syntax_fix(*hint).into(),
        Flaw::StrayTab => "remove the tab".into(),
        Flaw::KeyNotText | Flaw::WrongForm { wanted: Form::Text, found: Found::Template } => {
            syntax_fix(SyntaxHint::Template).into()
        }
        Flaw::WrongForm { wanted: Form::Bool, .. } => "write true or false, with no quotes".into(),
        Flaw::WrongForm { wanted: Form::List, .. } => "start each item on a line of its own, with `- `".into(),
        Flaw::WrongForm { wanted: Form::Text, .. } => "write one value".into(),
        Flaw::WrongForm { found: Found::List, .. } => "remove the `- `".into(),
        Flaw::WrongForm { .. } => "write `key: value` lines, indented under it, with a space after each colon".into(),
        Flaw::NotAChoice { meant: Some(meant), .. } => format!("write {}", written(meant)),
        Flaw::NotAChoice { choices, dry_run, .. } => {
            let choices: Vec<_> = choices.iter().copied().map(written).collect();
            format!(
                "write {}{}",
                choices.join(" or "),
                if *dry_run { ", and add `dryRun: true` beside it" } else { "" }
            )
        }
        Flaw::EmptyText => "give it a value".into(),
        Flaw::TextTooLong { most } => format!("use at most {most} characters"),
        Flaw::NotATime { .. } => format!("remove {field}"),
        Flaw::EmptyList => missing_field_fix(field, &[]),
        Flaw::MissingField { name, choices, .. } => missing_field_fix(name, choices),
        Flaw::TooManyItems { most, .. } => format!("keep at most {most}, or split the rule"),
        Flaw::UnquotedValue { meant: text, .. } | Flaw::UnquotedKey { key: text, .. } => format!("write {text:?}"),
        Flaw::DuplicateKey { top_level: true, .. } => "put a line of --- between documents".into(),
        Flaw::DuplicateKey { .. } | Flaw::DuplicateItem { .. } => "keep one of them".into(),
        Flaw::UnknownField { hint, .. } => unknown_field_fix(hint),
        Flaw::NoValue { key } => format!("for an empty value, write `{}: \"\"`", written(key)),
        Flaw::NoName => "add `name: my-rule` under metadata".into(),
        Flaw::InvalidName { valid, .. } | Flaw::TaintKey { valid, .. } | Flaw::TaintValue { valid, .. } => {
            format!("write {valid}")
        }
        Flaw::InvalidLabel { in_key: true, .. } | Flaw::InvalidAnnotationKey { .. } => KEY_SYNTAX.into(),
        Flaw::InvalidLabel { in_key: false, .. } => LABEL_SYNTAX.into(),
        Flaw::AnnotationsTooLarge => "shorten them".into(),
        Flaw::MalformedBrake(_) => "mend or remove it: until then the rule adds no taint".into(),
        Flaw::NeverHolds => "raise it, or use `dryRun: true`".into(),
        Flaw::UnknownAnnotation { meant, .. } => annotation_fix(*meant),
        Flaw::AnnotationAsLabel { .. } => "move it to annotations".into(),
        Flaw::BootstrapConflict { .. } => "remove it, or write `enforcementMode: continuous`".into(),
        Flaw::ConditionCase { known, .. } => format!("write {known}"),
        Flaw::HoldsHealthyNodes { healthy, .. } => format!("write \"{healthy}\""),
        Flaw::UnlikelyCondition { .. } => "copy the type from `kubectl describe node`".into(),
        Flaw::RequiresUnknown { .. } => r#"write "True" or "False""#.into(),
        Flaw::NoExecute { unbraked: true } => format!("add the annotation `{MAX_HELD}: \"10%\"`, or write NoSchedule"),
        Flaw::MalformedSelector { fault, .. } => match fault {
            SelectorFault::Key => KEY_SYNTAX.into(),
            SelectorFault::Value => LABEL_SYNTAX.into(),
            SelectorFault::NeedsValues => "add values, or write Exists or DoesNotExist".into(),
            SelectorFault::TakesNoValues => "remove the values, or write In or NotIn".into(),
            SelectorFault::Operator { meant } => format!("write {}", meant.unwrap_or("one of those")),
        },
        Flaw::SelectsEveryNode => "name the nodes, such as `matchLabels: {kubernetes.io/os: linux}`".into(),
        Flaw::ImpossibleSelector { .. } => "all tests must pass at once; for one of several values, use one In".into(),
        Flaw::DuplicateRule { .. } => "rename one, if both go to one cluster".into(),
        Flaw::Conflict { dry_run: true, .. } => "only one of the two can be enforced".into(),
        Flaw::Conflict { dry_run: false, .. } => "use another key, or selectors that exclude each other".into(),
        Flaw::TalosReadinessTaint(TalosSetting { kind: SettingKind::Taint, .. }) => {
            "move it to machine.kubelet.extraConfig.registerWithTaints".into()
        }
        Flaw::TalosReadinessTaint(_) => {
            "move it to the kubelet's registerWithTaints (machine.kubelet.extraConfig, or a KubeletConfig's config)"
                .into()
        }
        Flaw::KubeletProtectedLabel(setting) | Flaw::TalosProtectedLabel(setting) | Flaw::TalosTaint(setting) => {
            talos_fix(setting)
        }
        Flaw::TooLargeToEdit { .. } => "put the rule in a file of its own".into(),
        Flaw::NoRule => format!("a rule has the line `kind: {RULE_KIND}`"),
        Flaw::Server { name_taken: true, .. } => "choose another name, or edit that rule".into(),
    })
}

pub(super) fn annotation_fix(meant: Option<&str>) -> String {
    meant.map_or("remove it".into(), |meant| format!("write nodegate/{meant}"))
}

fn syntax_fix(hint: SyntaxHint) -> &'static str {
    match hint {
        SyntaxHint::MarkdownFence => "remove the Markdown fence",
        SyntaxHint::NoBreakSpace => "replace the no-break spaces (U+00A0) with plain ones",
        SyntaxHint::Template => "if this is a template, lint what it renders: helm template . | nodegate lint -",
        SyntaxHint::Tab => "indent with spaces, not tabs",
        SyntaxHint::Encoding => "save the file as UTF-8",
        SyntaxHint::OpenQuote => "close the quote",
        SyntaxHint::OpenBracket => "close the bracket",
        SyntaxHint::Comment => "put a space before the #",
        SyntaxHint::Colon => "write it as `key: value`, with a space after the colon",
        SyntaxHint::Indentation => "check the indentation and the colons, on this line and the one above",
    }
}

fn unknown_field_fix(hint: &FieldHint) -> String {
    match hint {
        FieldHint::NoBreakSpace => syntax_fix(SyntaxHint::NoBreakSpace).into(),
        FieldHint::Typo(meant) => format!("write {meant}"),
        FieldHint::Label(key, value) => {
            format!("put it under matchLabels: `matchLabels: {{{}: {}}}`", written(key), written(value))
        }
        FieldHint::Wait => format!("remove it; the annotations {HOLD_AFTER} and {RELEASE_AFTER} make a rule wait"),
        FieldHint::Misplaced("") => "it belongs at the top, with no indentation".into(),
        FieldHint::Misplaced(home) => format!("it belongs under {home}; check its indentation"),
        FieldHint::Known(fields) => format!("remove it; the fields here are {}", fields.join(", ")),
    }
}

fn missing_field_fix(name: &str, choices: &[&str]) -> String {
    let example = match name {
        "metadata" => "{name: my-rule}".into(),
        "conditions" => r#"[{type: example.com/AgentReady, requiredStatus: "True"}]"#.into(),
        "taint" => format!("{{key: {READINESS_PREFIX}agent, effect: NoSchedule}}"),
        "nodeSelector" => "{matchLabels: {kubernetes.io/os: linux}}".into(),
        "operator" => "In".into(),
        _ => match &choices.iter().copied().map(written).collect::<Vec<_>>()[..] {
            [] => return format!("give it a {name}"),
            [only] => only.clone(),
            [first, rest @ ..] => return format!("add `{name}: {first}` (or {})", rest.join(", ")),
        },
    };
    format!("add `{name}: {example}`")
}

/// Valid keys and values need no quoting.
fn talos_fix(TalosSetting { kind, key, value, effect, .. }: &TalosSetting) -> String {
    let value = value.as_deref().unwrap_or("VALUE");
    let command = match effect {
        None => format!("kubectl label node NODE {key}={value}"),
        Some(effect) if value.is_empty() => format!("kubectl taint node NODE {key}:{effect}"),
        Some(effect) => format!("kubectl taint node NODE {key}={value}:{effect}"),
    };
    match kind {
        SettingKind::RegistrationTaint => format!("for a node that has joined already, run: {command}"),
        _ => format!("remove it here, and run as an administrator: {command}"),
    }
}
