//! Finds the lines that an API server's warnings and refusals are about.

use crate::{
    lint::{Flaw, Problem, yaml},
    model::Severity,
};

const ROOTS: [&str; 2] = ["spec.", "metadata."];

/// The rule that was sent starts on `line`, from 1.
pub fn problems(text: &str, line: usize, answer: &Result<Vec<String>, String>) -> Vec<Problem> {
    let (severity, messages) = match answer {
        Ok(warnings) => (Severity::Warning, warnings.iter().map(String::as_str).collect()),
        Err(refusal) => (Severity::Error, causes(refusal)),
    };
    let problems = messages.into_iter().map(|message| {
        let field = field_in(message);
        let name_taken = field == "metadata.name" && message.ends_with("already exists");
        Problem::new(severity, Flaw::Server { message: message.into(), refuses: answer.is_err(), name_taken })
            .field(field)
    });
    placed(text, line, problems)
}

/// Each problem at its field, in the rule that starts on `line`.
pub fn placed(text: &str, line: usize, problems: impl IntoIterator<Item = Problem>) -> Vec<Problem> {
    let listed =
        |document: yaml::Yaml| document.get("items").map_or(vec![document.clone()], |list| list.items().to_vec());
    let rule = yaml::documents(text).flatten().flat_map(listed).find(|document| document.place.line >= line);
    let place = |problem: Problem| match &rule {
        Some(rule) if !problem.field.is_empty() => {
            let place = rule.locate(&problem.field);
            problem.at(place)
        }
        _ => problem,
    };
    problems.into_iter().map(place).collect()
}

/// A refusal reads `KIND "NAME" is invalid: [FIELD: CAUSE, FIELD: CAUSE]`, with no brackets around a single cause.
fn causes(refusal: &str) -> Vec<&str> {
    let Some((_, list)) = refusal.split_once(" is invalid: ") else { return vec![refusal] };
    let list = list.strip_prefix('[').and_then(|list| list.strip_suffix(']')).unwrap_or(list);
    let starts_cause = |rest: &str| ROOTS.iter().chain(&["<nil>"]).any(|root| rest.starts_with(root));
    let ends = list.match_indices(", ").map(|(at, _)| at).filter(|at| starts_cause(&list[at + 2..]));
    let mut start = 0;
    let causes = ends.chain([list.len()]).map(|end| &list[std::mem::replace(&mut start, end + 2)..end]);
    // What the server adds when it stops short of the CEL rules.
    causes.filter(|cause| !cause.contains("some validation rules were not checked")).collect()
}

fn field_in(message: &str) -> &str {
    let mut words = message.split([' ', '"', ':', ',']).map(|word| word.trim_start_matches('['));
    let named = words.find(|word| ROOTS.iter().any(|root| word.starts_with(root)));
    let known = [("already exists", "metadata.name"), ("NoExecute", "spec.taint.effect")];
    named.or_else(|| known.iter().find(|(clue, _)| message.contains(clue)).map(|(_, field)| *field)).unwrap_or_default()
}
