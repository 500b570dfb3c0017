//! The writes and the waits that a replacement is made of.

use std::time::Duration;

use chrono::Utc;
use color_eyre::eyre::{Result, WrapErr, bail, eyre};
use serde_json::{Map, Value, json};
use tokio::time::{Instant, sleep};

use crate::{
    cluster::{Api, Call, Optional, Store, backoff, paths},
    gate::{Standing, evaluate},
    model::{Cluster, Kind, Labels, Rule, Str, Subject, What, some_of},
    ops::{deletion, patch_at},
};

/// A wait fails after this long without progress.
const PATIENCE: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(50);
/// The enforcer's status writes void our preconditions now and then.
const ATTEMPTS: u32 = 10;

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
    pub fn report(&self, twin: &Rule, outcome: Result<()>) -> Result<()> {
        outcome.map_err(|error| {
            let text = format!("the replacement stopped: {error:#}; resume it from {}", twin.name);
            self.store.record(Subject::Rule(self.subject.clone()), || What::Failure(text.clone()));
            eyre!(text)
        })
    }

    /// From the server, since the store may lag.
    pub async fn read(&self, name: &str) -> Result<Option<Rule>> {
        self.api.get(&paths::rule(name)).await.optional().wrap_err_with(|| format!("cannot read {name}"))
    }

    pub async fn create(&self, manifest: &Value) -> Result<Rule> {
        let name = manifest["metadata"]["name"].as_str().unwrap_or_default();
        let reply = self.api.send(super::create(manifest)).await.wrap_err_with(|| format!("cannot create {name}"))?;
        self.note(format!("replacing: created {name}"));
        reply.warnings.iter().for_each(|warning| self.note(format!("the server warns of {name}: {warning}")));
        Ok(reply.json()?)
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
        self.write(rule, "delete", |current| deletion(current, &["All"])).await.wrap_err("nothing was written")
    }

    /// Deletes `outgoing` once `heir` has taken over its nodes, and waits until it is gone.
    pub async fn retire(&self, outgoing: &Rule, heir: &Rule) -> Result<()> {
        if !outgoing.deleting {
            // Without a finalizer no enforcer has taken it up, and its deletion lifts no taint.
            let current = self.unchanged(outgoing).await?;
            if current.is_enforcing() && current.has_finalizer() {
                self.note(format!("replacing: waiting for {} to take over", heir.name));
                self.wait(|cluster| handover(cluster, outgoing, heir)).await?;
            }
            let stands = |found: &Rule| found.uid == heir.uid && !found.deleting;
            match self.read(&heir.name).await?.filter(stands) {
                None => bail!("somebody deleted {}", heir.name),
                Some(heir) if heir.spec.dry_run != outgoing.spec.dry_run => {
                    bail!("only one of {} and {} is a dry run", outgoing.name, heir.name)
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

    /// The rule as it is now, if it still asks what `seen` asks.
    async fn unchanged(&self, seen: &Rule) -> Result<Rule> {
        let current = self.read(&seen.name).await?.ok_or_else(|| eyre!("somebody deleted {}", seen.name))?;
        if !current.same_intent(seen) || current.labels != seen.labels {
            bail!("somebody changed {} meanwhile", seen.name);
        }
        Ok(current)
    }

    async fn write(&self, seen: &Rule, verb: &str, call: impl Fn(&Rule) -> Call) -> Result<()> {
        let mut attempt = 1;
        loop {
            match self.api.send(call(&self.unchanged(seen).await?)).await {
                Err(error) if error.is_conflict() && attempt < ATTEMPTS => sleep(backoff(attempt, POLL * 10)).await,
                answer => return answer.map(drop).wrap_err_with(|| format!("cannot {verb} {}", seen.name)),
            }
            attempt += 1;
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
                bail!("after {} s, {what}", PATIENCE.as_secs());
            }
            sleep(POLL).await;
        }
    }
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
