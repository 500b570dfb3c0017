//! Checks a rule against the lint and the cluster's other rules.

use super::{Answer, Question};
use crate::{
    cluster::{Api, list, paths},
    gate::lint::{Problem, admission},
    model::{Rule, printable},
};

pub async fn admit(api: &Api, question: &Question<'_>) -> Answer {
    let problems = match problems(api, question).await {
        Ok(problems) => problems,
        Err(cause) => return Answer { refusal: Some(cause), ..Answer::default() },
    };
    let line = |problem: &Problem| match problem.field.as_str() {
        "" => printable(&problem.to_string()).into_owned(),
        field => printable(&format!("{field}: {problem}")).into_owned(),
    };
    let (errors, warnings): (Vec<_>, Vec<_>) = problems.iter().partition(|problem| problem.is_error());
    let errors: Vec<_> = errors.into_iter().map(line).collect();
    Answer {
        refusal: (!errors.is_empty()).then(|| errors.join(". ")),
        warnings: warnings.into_iter().map(line).collect(),
        ..Answer::default()
    }
}

async fn problems(api: &Api, question: &Question<'_>) -> Result<Vec<Problem>, String> {
    let read =
        |text: &str| serde_json::from_str::<Rule>(text).map_err(|error| format!("cannot read the rule: {error}"));
    let Some(object) = question.object else { return Ok(vec![]) };
    let (rule, stored) = (read(object.get())?, question.old_object.map(|old| read(old.get())).transpose()?);
    // Finalizers come and go even while rules cannot be listed.
    if rule.deleting || stored.as_ref().is_some_and(|stored| stored.same_intent(&rule)) {
        return Ok(vec![]);
    }
    // Not from the watch, which may lack the rule that the same `kubectl apply` created a moment ago.
    let listed = list::<Rule>(api, paths::RULES.into(), drop).await;
    let (rules, _) = listed.map_err(|error| format!("cannot check for conflicts with other rules: {error}"))?;
    Ok(admission(&rule, rules.iter().filter(|other| other.name != rule.name).chain(&stored)))
}
