//! Finds the rules in texts, and gathers all that is wrong with them.

use foldhash::{HashMap, HashSet};

use super::{
    Flaw, Problem, ProblemKind, Refuser,
    admission::conflict,
    semantics, structure,
    talos::Talos,
    yaml::{self, Yaml},
};
use crate::model::{Effect, RULE_GROUP, RULE_KIND, Rule, Severity, Str, clip, keystrokes};

/// How many problems are kept for one text.
pub const PROBLEM_LIMIT: usize = 1000;

#[derive(Clone, Debug, Default)]
pub struct Reading {
    /// Those that an API server would store. They may still have errors.
    pub rules: Vec<Rule>,
    /// In the order of the text.
    pub problems: Vec<Problem>,
    /// How many documents were meant as rules, whether or not they could be read.
    pub found: usize,
    /// For each of those, its first line and its index in `rules`.
    pub outline: Vec<(usize, Option<usize>)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strictness {
    AsKubectl,
    /// An unquoted `True` or `1` is the text that was meant, with a warning.
    AsMeant,
}

impl Strictness {
    /// For what kubectl gets wrong or refuses, though its meaning is plain.
    pub(super) fn of_harmless_slip(self) -> Severity {
        if self == Self::AsMeant { Severity::Warning } else { Severity::Error }
    }
}

/// The rules in YAML or JSON, read as they were meant. Other kinds are passed over.
pub fn read_rules(text: &str) -> Reading {
    Linter::new(Strictness::AsMeant).read(text)
}

/// Reads texts one after another, and holds each rule against those before it.
pub struct Linter {
    strictness: Strictness,
    /// Counts the texts.
    current: usize,
    /// With the text that each came from.
    names: HashMap<Str, usize>,
    by_taint: HashMap<(Str, Effect), Vec<(usize, Rule)>>,
}

impl Linter {
    pub fn new(strictness: Strictness) -> Self {
        Self { strictness, current: 0, names: HashMap::default(), by_taint: HashMap::default() }
    }

    pub fn read(&mut self, text: &str) -> Reading {
        self.current += 1;
        let mut reading = Reading::default();
        let mut talos = Talos::default();
        for document in yaml::documents(text) {
            match document {
                Ok(document) => {
                    talos.visit(&document);
                    let before = reading.found;
                    self.visit(&document, &mut reading);
                    if reading.found > before {
                        let severity = self.strictness.of_harmless_slip();
                        reading
                            .problems
                            .extend(yaml::stray_tab(text, &document).map(|tab| Problem { severity, ..tab }));
                    }
                }
                Err(problem) => reading.problems.push(Problem { quotable: is_within_rule(text, &problem), ..*problem }),
            }
        }
        if self.strictness == Strictness::AsKubectl {
            reading.problems.extend(talos.problems());
        }
        reading.problems.sort_by_key(|problem| problem.place.as_ref().map(|place| place.span.start));
        reading
    }

    fn visit(&mut self, document: &Yaml, reading: &mut Reading) {
        if is_meant_as_rule(document) {
            reading.found += 1;
            let (rule, problems) = self.rule(document);
            reading.outline.push((document.place.line, rule.is_some().then_some(reading.rules.len())));
            reading.rules.extend(rule);
            let room = PROBLEM_LIMIT.saturating_sub(reading.problems.len());
            // Past the limit, one more error is kept if there is one, so that the verdict stands.
            let beyond = if reading.problems.len() <= PROBLEM_LIMIT { &problems[..] } else { &[] };
            let error = beyond.iter().skip(room).find(|problem| problem.is_error()).cloned();
            let kept = problems.into_iter().take(room).chain(error);
            reading.problems.extend(kept.map(|problem| Problem { quotable: true, ..problem }));
        } else if let Some(list) = document.get("items") {
            for item in list.items() {
                self.visit(item, reading);
            }
        }
    }

    fn rule(&mut self, document: &Yaml) -> (Option<Rule>, Vec<Problem>) {
        let (mut json, mut problems) = structure::check(document, self.strictness);
        if let Some(metadata) = json.get_mut("metadata").and_then(|metadata| metadata.as_object_mut())
            && let Some(prefix) = metadata.get("generateName").and_then(|prefix| prefix.as_str())
        {
            let name = format!("{prefix}xxxxx");
            metadata.entry("name").or_insert(name.into());
        }
        let Ok(rule) = serde_json::from_value::<Rule>(json) else { return (None, problems) };
        let refuses = |problem: &Problem| problem.is_error() && problem.refused_by == Some(Refuser::ApiServer);
        // What was left out of a field that could not be read would only be reported a second time.
        let unread =
            problems.iter().filter(|problem| !matches!(problem.kind(), ProblemKind::Unquoted | ProblemKind::Duplicate));
        let unread: HashSet<_> = unread.flat_map(|problem| enclosing(&problem.field)).collect();
        let mut more = semantics::check(&rule);
        let storable = !problems.iter().chain(&more).any(refuses);
        more.retain(|problem| !unread.contains(&*problem.field));
        drop(unread);
        if storable {
            more.extend(self.among_others(&rule));
        }
        let placed = more.into_iter().take(PROBLEM_LIMIT).map(|problem| {
            let place = document.locate(&problem.field);
            problem.at(place)
        });
        problems.extend(placed);
        (storable.then_some(rule), problems)
    }

    /// Separate files may be meant for separate clusters, so what is an error within one is less between two.
    fn among_others(&mut self, rule: &Rule) -> Option<Problem> {
        if let Some(text) = self.names.insert(rule.name.clone(), self.current) {
            let same_file = text == self.current;
            let severity = if same_file { Severity::Error } else { Severity::Info };
            let flaw = Flaw::DuplicateRule { name: rule.name.clone(), same_file };
            return Some(Problem::new(severity, flaw).field("metadata.name"));
        }
        let sharing = self.by_taint.entry((rule.spec.taint.key.clone(), rule.spec.taint.effect.clone())).or_default();
        let conflicts = sharing.iter().rev().take(PROBLEM_LIMIT).filter_map(|(text, other)| {
            let problem = conflict(rule, other)?;
            Some(if *text == self.current { problem } else { Problem { severity: Severity::Warning, ..problem } })
        });
        let worst = conflicts.max_by_key(|problem| problem.severity);
        sharing.push((self.current, rule.clone()));
        worst
    }
}

/// A field and all those around it.
fn enclosing(field: &str) -> impl Iterator<Item = &str> {
    clip(field, 400).match_indices(['.', '[']).map(|(at, _)| &field[..at]).chain([field])
}

/// Published rules come with wrong groups and kinds, and passing over those would call them clean.
fn is_meant_as_rule(document: &Yaml) -> bool {
    let text = |field| document.get(field).and_then(Yaml::text).unwrap_or_default();
    let kind = clip(text("kind"), 64).to_lowercase();
    let has = |field| document.get("spec").is_some_and(|spec| spec.get(field).is_some());
    let of_ours = kind.is_empty() || kind.contains("readiness") || text("apiVersion").starts_with(RULE_GROUP);
    // With no space after any colon, a whole rule is one piece of text.
    document.text().is_some_and(|text| text.contains("kind:") && text.contains(RULE_KIND))
        || keystrokes(&kind, &RULE_KIND.to_lowercase()) <= 2
        || of_ours && (has("enforcementMode") || has("taint") && has("conditions"))
}

/// Whether the document with this mistake in its syntax has called itself a rule by then.
fn is_within_rule(text: &str, problem: &Problem) -> bool {
    let before = &text[..problem.place.as_ref().map_or(0, |place| place.span.start)];
    let kind = before.lines().rev().find(|line| line.starts_with("kind:") || line.starts_with("---"));
    kind.is_some_and(|line| line.contains(RULE_KIND))
}
