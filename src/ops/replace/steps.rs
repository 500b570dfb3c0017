//! The writes and the waits that a replacement is made of.

use std::time::Duration;

use chrono::Utc;
use serde_json::{Map, Value, json};
use tokio::time::{Instant, sleep};

use super::{ReplaceError, StepError};
use crate::{
    cluster::{Api, Call, Optional, Store, paths},
    gate::{Standing, evaluate},
    model::{Cluster, Kind, Labels, Rule, Str, Subject, What, some_of},
    ops::{WriteError, deletion, guarded_write, patch_at},
};

type Result<T> = std::result::Result<T, StepError>;

/// A wait fails after this long without progress.
const PATIENCE: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(50);

pub struct Steps<'a> {
    pub api: &'a Api,
    pub store: &'a Store,
    /// The rule in whose timeline the progress goes.
    pub subject: Str,
}

impl Steps<'_> {
    pub fn note(&self, text: String) {
        self.store.record(Subject::Rule(self.subject.clone()), || What::Notice(text));
    }

    /// Records a failure, and adds what can be done about it.
    pub fn stopped(&self, twin: &Rule, cause: StepError) -> ReplaceError {
        let error = ReplaceError::Stopped { twin: twin.name.clone(), cause };
        self.store.record(Subject::Rule(self.subject.clone()), || What::Failure(error.to_string()));
        error
    }

    /// From the server, since the store may lag.
    pub async fn read(&self, name: &str) -> Result<Option<Rule>> {
        self.api.get(&paths::rule(name)).await.optional().map_err(|error| StepError::request("read", name, error))
    }

    pub async fn create(&self, manifest: &Value) -> Result<Rule> {
        let name = manifest["metadata"]["name"].as_str().unwrap_or_default();
        let failed = |error| StepError::request("create", name, error);
        let reply = self.api.send(super::create(manifest)).await.map_err(failed)?;
        self.note(format!("replacing: created {name}"));
        for warning in &reply.warnings {
            self.note(format!("the server warns of {name}: {warning}"));
        }
        reply.json().map_err(failed)
    }

    pub async fn patch(&self, old: &Rule, new: &Rule) -> Result<()> {
        let changes = |old: &Labels, new: &Labels| -> Map<_, _> {
            let differing = old.keys().chain(new.keys()).filter(|key| old.get(key) != new.get(key));
            differing.map(|key| (key.to_string(), json!(new.get(key)))).collect()
        };
        let (labels, annotations) = (changes(&old.labels, &new.labels), changes(&old.annotations, &new.annotations));
        let mut patch = json!({"metadata": {"labels": labels, "annotations": annotations}});
        if old.spec.dry_run != new.spec.dry_run {
            patch["spec"] = json!({"dryRun": new.spec.dry_run});
        }
        self.write(old, "change", |current| patch_at(&paths::rule(&old.name), &current.version, patch.clone())).await
    }

    /// Finds out whether the rule has changed, or may not be deleted, before anything is written.
    pub async fn rehearse_deletion(&self, rule: &Rule) -> Result<()> {
        self.write(rule, "delete", |current| deletion(current, &["All"])).await
    }

    /// Deletes `outgoing` once `heir` has taken over its nodes, and waits until it is gone.
    pub async fn retire(&self, outgoing: &Rule, heir: &Rule) -> Result<()> {
        if !outgoing.deleting {
            let current = self.read(&outgoing.name).await?.ok_or_else(|| StepError::deleted(&outgoing.name))?;
            check_unchanged(outgoing, &current).map_err(StepError::Interference)?;
            // Without a finalizer no enforcer has taken it up, and its deletion lifts no taint.
            if current.is_enforcing() && current.has_finalizer() {
                self.note(format!("replacing: waiting for {} to take over", heir.name));
                self.wait(|cluster| handover(cluster, outgoing, heir)).await?;
            }
            let stands = |found: &Rule| found.uid == heir.uid && !found.deleting;
            match self.read(&heir.name).await?.filter(stands) {
                None => return Err(StepError::deleted(&heir.name)),
                Some(heir) if heir.spec.dry_run != outgoing.spec.dry_run => {
                    let how = format!("only one of {} and {} is a dry run", outgoing.name, heir.name);
                    return Err(StepError::Interference(how));
                }
                Some(_) => self.write(outgoing, "delete", |current| deletion(current, &[])).await?,
            }
            self.note(format!("replacing: {} has taken over, so {} is being deleted", heir.name, outgoing.name));
        }
        while let Some(left) = self.read(&outgoing.name).await?.filter(|found| found.uid == outgoing.uid) {
            sleep(POLL).await;
            self.wait(|cluster| {
                cluster.rules.get(&left.name).filter(|rule| rule.uid == left.uid)?;
                let held = cluster.nodes.values().filter(|node| left.holds(node)).count();
                Some((held, format!("{} is still there: nobody has removed its finalizer", left.name)))
            })
            .await?;
        }
        Ok(())
    }

    /// Sends `call`, if the rule still asks what `seen` asks.
    async fn write(&self, seen: &Rule, verb: &'static str, call: impl Fn(&Rule) -> Call) -> Result<()> {
        let decide = |current: Rule| {
            check_unchanged(seen, &current).map_err(WriteError::Stale)?;
            Ok(Some(call(&current)))
        };
        match guarded_write(self.api, &paths::rule(&seen.name), decide).await {
            Ok(_) => Ok(()),
            Err(WriteError::Stale(how)) => Err(StepError::Interference(how)),
            Err(error) if error.is_not_found() => Err(StepError::deleted(&seen.name)),
            Err(error) => Err(StepError::request(verb, &seen.name, error)),
        }
    }

    /// `pending` says how much is left and what it is, or `None` when the wait is over.
    async fn wait(&self, pending: impl Fn(&Cluster) -> Option<(usize, String)>) -> Result<()> {
        let (mut least, mut progressed) = (usize::MAX, Instant::now());
        loop {
            let cluster = self.store.snapshot();
            let live = cluster.is_live(&[Kind::Nodes, Kind::Rules]);
            let blind = || Some((usize::MAX, "the view of nodes and rules is not live".into()));
            let Some((left, what)) = (if live { pending(&cluster) } else { blind() }) else { return Ok(()) };
            if left < least {
                (least, progressed) = (left, Instant::now());
            } else if progressed.elapsed() > PATIENCE {
                return Err(StepError::Stalled { seconds: PATIENCE.as_secs(), pending: what });
            }
            sleep(POLL).await;
        }
    }
}

fn check_unchanged(seen: &Rule, current: &Rule) -> std::result::Result<(), String> {
    if current.same_intent(seen) && current.labels == seen.labels {
        return Ok(());
    }
    Err(format!("somebody changed {} meanwhile", seen.name))
}

/// What is left before `outgoing` can go with no node that fails both rules losing its taint.
fn handover(cluster: &Cluster, outgoing: &Rule, heir: &Rule) -> Option<(usize, String)> {
    // The finalizer shows that an enforcer has seen the rule, and it adds no taint before that.
    let Some(heir) = cluster.rules.get(&heir.name).filter(|seen| seen.uid == heir.uid && seen.has_finalizer()) else {
        return Some((usize::MAX, format!("no enforcer has taken up {}", heir.name)));
    };
    let now = Utc::now();
    let uncovered = cluster.nodes.values().filter(|node| {
        let owed = |standing| matches!(standing, Standing::Unmet | Standing::HoldDue(_) | Standing::RuleBroken);
        outgoing.holds(node) && evaluate(heir, node, now).is_some_and(|verdict| !verdict.held && owed(verdict.standing))
    });
    let names: Vec<_> = uncovered.map(|node| &node.name).collect();
    let what = format!("{} has not tainted {}; check its brakes", heir.name, some_of(&names, 3));
    (!names.is_empty()).then_some((names.len(), what))
}
