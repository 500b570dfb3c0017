//! Checks a rule against the lint and the cluster's other rules.

use std::sync::Arc;

use tokio::{sync::Mutex, time::Instant};

use super::{AdmissionRequest, AdmissionResponse, raw::ReadError, reviewed_rule};
use crate::{
    cluster::{Api, ApiError, list, paths},
    lint::{Problem, admission},
    model::{Rule, clip, count, printable},
};

/// How many errors, and how many warnings, are spelled out.
const MOST_LINES: usize = 20;
const LONGEST_LINE: usize = 4096;

pub struct Validator {
    api: Api,
    /// The latest list of rules, and when it was asked for. Reviews queue for this lock, so one list runs at a time.
    listed: Mutex<Option<(Instant, Arc<[Rule]>)>>,
}

/// A write that needs checking.
struct RuleWrite {
    rule: Rule,
    stored: Option<Rule>,
}

impl Validator {
    pub fn new(api: Api) -> Self {
        Self { api, listed: Mutex::default() }
    }

    pub async fn admit(&self, request: &AdmissionRequest<'_>) -> AdmissionResponse {
        // Read before the wait and again after it, so that a waiting review holds no more than its text.
        if let Err(answer) = change(request) {
            return answer;
        }
        let rules = match self.fresh_rules().await {
            Ok(rules) => rules,
            Err(error) => return refusal(format!("cannot check for conflicts with other rules: {error}")),
        };
        match change(request) {
            Ok(RuleWrite { rule, stored }) => {
                verdict(&admission(&rule, rules.iter().filter(|other| other.name != rule.name).chain(&stored)))
            }
            Err(answer) => answer,
        }
    }

    /// Not from the watch, which may lack the rule that the same `kubectl apply` created a moment ago.
    async fn fresh_rules(&self) -> Result<Arc<[Rule]>, ApiError> {
        let arrived = Instant::now();
        let mut listed = self.listed.lock().await;
        if let Some((asked, rules)) = &*listed
            && *asked > arrived
        {
            return Ok(rules.clone());
        }
        *listed = None;
        let asked = Instant::now();
        let rules = list::<Rule>(&self.api, paths::RULES.into(), drop).await?.objects;
        Ok(listed.insert((asked, rules.into())).1.clone())
    }
}

/// The error is the answer to a review that needs no look at the other rules.
fn change(request: &AdmissionRequest) -> Result<RuleWrite, AdmissionResponse> {
    let read = |object| {
        reviewed_rule::read(object).map_err(|error| match error {
            // It must stay possible to stop a stored rule, and to lift its finalizer.
            ReadError::TooMany(..) if request.old_object.is_some() => AdmissionResponse {
                warnings: vec![format!("the rule was not checked, because {error}")],
                ..AdmissionResponse::default()
            },
            _ => refusal(format!("cannot read the rule: {error}")),
        })
    };
    let Some(object) = request.object else { return Err(AdmissionResponse::default()) };
    let (rule, stored) = (read(object)?, request.old_object.map(read).transpose()?);
    // Finalizers come and go even while rules cannot be listed.
    if rule.deleting || stored.as_ref().is_some_and(|stored| stored.same_intent(&rule)) {
        return Err(AdmissionResponse::default());
    }
    Ok(RuleWrite { rule, stored })
}

fn refusal(cause: String) -> AdmissionResponse {
    AdmissionResponse { refusal: Some(cause), ..AdmissionResponse::default() }
}

fn verdict(problems: &[Problem]) -> AdmissionResponse {
    let (errors, warnings): (Vec<_>, Vec<_>) = problems.iter().partition(|problem| problem.is_error());
    let refusal = if errors.is_empty() { None } else { Some(lines(&errors).join(". ")) };
    AdmissionResponse { refusal, warnings: lines(&warnings), ..AdmissionResponse::default() }
}

fn lines(problems: &[&Problem]) -> Vec<String> {
    let line = |problem: &&Problem| {
        let text = match problem.field.as_str() {
            "" => problem.to_string(),
            field => format!("{field}: {problem}"),
        };
        printable(clip(&text, LONGEST_LINE)).into_owned()
    };
    let mut lines: Vec<_> = problems.iter().take(MOST_LINES).map(line).collect();
    if problems.len() > MOST_LINES {
        lines.push(format!("`nodegate lint` shows {}", count(problems.len() - MOST_LINES, "more problem")));
    }
    lines
}
