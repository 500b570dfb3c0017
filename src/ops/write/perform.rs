//! Carrying out a write that was confirmed.

use std::{sync::Arc, time::Duration};

use color_eyre::eyre::{Report, Result, bail};
use futures::{StreamExt, stream};
use serde_json::json;
use tokio::{task::spawn_blocking, time::timeout};

use super::{Preview, Write, remedy};
use crate::{
    analysis::{Edit, simulate},
    cluster::{Api, Store},
    model::{Brakes, EXEMPT, Kind, Rule, Str, Subject, What, after, some_of},
    ops::{self, install::install_crd, replace, trust},
};

const WRITES_IN_FLIGHT: usize = 8;
/// How long an enforcer gets to notice that a rule no longer enforces, before its taints are lifted.
const NOTICE: Duration = Duration::from_secs(10);

pub enum Outcome {
    /// With what to tell the user.
    Done(String),
    /// It would now do more than was confirmed, so nothing was written.
    Grew(Preview),
    Failed(String),
}

impl Write {
    pub async fn perform(self, confirmed: Preview, api: &Api, store: &Store) -> Outcome {
        let (write, cluster, now) = (self.clone(), store.snapshot(), store.now());
        let outcome = match spawn_blocking(move || write.preview(&cluster, now)).await {
            Ok(Preview { refusal: Some(refusal), .. }) => Err(refusal),
            Ok(fresh) if fresh.exceeds(&confirmed) => return Outcome::Grew(fresh),
            Ok(_) => self.write(&confirmed, api, store).await.map_err(|error| format!("{error:#}")),
            Err(error) => Err(error.to_string()),
        };
        store.record(Subject::Cluster, || outcome.clone().map_or_else(What::Failure, What::Write));
        outcome.map_or_else(Outcome::Failed, Outcome::Done)
    }

    async fn write(&self, confirmed: &Preview, api: &Api, store: &Store) -> Result<String> {
        let set_dry_run = |rule, on: bool| ops::patch_rule(api, rule, json!({"spec": {"dryRun": on}}));
        Ok(match self {
            Self::Enforce(rule) => {
                set_dry_run(rule, false).await?;
                format!("{} is enforcing", rule.name)
            }
            Self::DryRun { rule, lift: false } => {
                set_dry_run(rule, true).await?;
                format!("{} is a dry run; its taints stay", rule.name)
            }
            Self::DryRun { rule, lift: true } => {
                let before = store.snapshot().rules.get(&rule.name).unwrap_or(rule).clone();
                set_dry_run(rule, true).await?;
                let noticed = store.until(|cluster| {
                    let unenforced = cluster.live_lease(store.now()).is_none();
                    let observed = |rule: &Rule| unenforced || rule.record.observed_generation >= Some(rule.generation);
                    cluster.rules.get(&rule.name).is_none_or(|rule| rule.spec.dry_run && observed(rule))
                });
                _ = timeout(NOTICE, noticed).await;
                format!("{} is a dry run; {}", rule.name, lift(api, store, &before, confirmed).await?)
            }
            Self::Delete(rule) => {
                let before = store.snapshot().rules.get(&rule.name).unwrap_or(rule).clone();
                ops::delete_rule(api, rule).await?;
                if before.has_finalizer() {
                    format!("{} goes once an enforcer has lifted its taints", rule.name)
                } else if confirmed.nodes.is_empty() {
                    format!("deleted {}", rule.name)
                } else {
                    let gone =
                        store.until(|cluster| cluster.rules.get(&rule.name).is_none_or(|now| now.uid != rule.uid));
                    _ = timeout(NOTICE, gone).await;
                    format!("deleted {}; {}", rule.name, lift(api, store, &before, confirmed).await?)
                }
            }
            Self::Create(rule, _) => {
                ops::apply_rule(api, rule, false).await?;
                format!("created {} as a dry run", rule.name)
            }
            Self::Amend { old, new } | Self::Replace { old, new, .. } => {
                replace::start(api, store, old, new, matches!(self, Self::Replace { regate: true, .. })).await?;
                format!("{} {}", if matches!(self, Self::Amend { .. }) { "changed" } else { "replaced" }, old.name)
            }
            Self::Resume(twin) => {
                replace::resume(api, store, twin).await?;
                "finished the replacement".into()
            }
            Self::Exempt(rules, span) => {
                let now = store.now();
                for (rule, nodes) in rules {
                    if rule.brakes.malformed.iter().any(|brake| brake.annotation == EXEMPT) {
                        bail!("{EXEMPT} on {} is malformed; mend it first, so that nothing in it is lost", rule.name);
                    }
                    let mut exempt = rule.brakes.exempt.clone();
                    exempt.extend(nodes.iter().map(|node| (node.clone(), after(now, *span))));
                    exempt.retain(|_, until| now < *until);
                    let patch = json!({"metadata": {"annotations": {EXEMPT: Brakes::exempt_annotation(&exempt)}}});
                    ops::patch_rule(api, rule, patch).await?;
                }
                let rules = some_of(rules.iter().map(|(rule, _)| &rule.name), 3);
                if span.is_zero() {
                    format!("ended the exemption from {rules}")
                } else {
                    format!("exempt from {rules} for {}", super::span_text(*span))
                }
            }
            Self::Cordon(nodes, on) => {
                let writes = nodes.iter().map(|node| (&node.name, ops::cordon(api, node, *on)));
                on_each(if *on { "cordoned" } else { "uncordoned" }, writes.collect()).await?
            }
            Self::RemoveTaints(nodes) => {
                let writes = nodes.iter().map(|(node, taints)| (&node.name, ops::remove_taints(api, node, taints)));
                on_each("removed orphan taints from", writes.collect()).await?
            }
            Self::RemoveLabel(nodes, key) => {
                let writes = nodes.iter().map(|node| (&node.name, trust::remove_label(api, node, key)));
                on_each(&format!("removed {key} from"), writes.collect()).await?
            }
            Self::Vouch(nodes, key) => {
                let writes = nodes.iter().map(|node| (&node.name, trust::vouch(api, node, key)));
                on_each(&format!("vouched for {key} on"), writes.collect()).await?
            }
            Self::Remedy(own) => remedy::perform(own, api, &store.snapshot()).await?,
            Self::InstallCrd => format!("the CRD was {}", install_crd(api).await?),
        })
    }
}

/// Takes the rule's taint off the nodes that were confirmed, unless another rule has come to want it.
async fn lift(api: &Api, store: &Store, rule: &Arc<Rule>, confirmed: &Preview) -> Result<String> {
    let (cluster, taints) = (store.snapshot(), [rule.spec.taint.clone()]);
    if !cluster.is_live(&[Kind::Nodes, Kind::Rules]) {
        bail!("{} no longer enforces, but the connection was lost, so its taints stay", rule.name);
    }
    if cluster.rules.get(&rule.name).is_some_and(|rule| rule.is_enforcing()) {
        bail!("{} is enforcing again, so its taints stay", rule.name);
    }
    // The rule as it was, since a dry run that is deleted lifts only what it can show to be its own.
    let impact = simulate(&cluster, &[Edit::PutRule(rule.clone()), Edit::DeleteRule(rule.name.clone())], store.now());
    let nodes = impact
        .released()
        .into_iter()
        .filter(|name| confirmed.nodes.contains(*name))
        .filter_map(|name| cluster.nodes.get(name));
    on_each("released", nodes.map(|node| (&node.name, ops::remove_taints(api, node, &taints))).collect()).await
}

/// One object's failure stops no other's write.
pub(super) async fn on_each<E: Into<Report>>(
    did: &str,
    writes: Vec<(&Str, impl Future<Output = Result<(), E>>)>,
) -> Result<String> {
    let (names, writes): (Vec<_>, Vec<_>) = writes.into_iter().unzip();
    let outcomes: Vec<_> = stream::iter(writes).buffered(WRITES_IN_FLIGHT).collect().await;
    let (mut done, mut failed) = (Vec::new(), Vec::new());
    for (name, outcome) in names.into_iter().zip(outcomes) {
        match outcome {
            Ok(()) => done.push(name),
            Err(error) => failed.push((name, error.into())),
        }
    }
    let names = some_of(failed.iter().map(|(name, _)| name), 3);
    match (failed.first(), done.is_empty()) {
        (None, true) => Ok("no node needed a write".into()),
        (None, false) => Ok(format!("{did} {}", some_of(done, 3))),
        (Some((_, cause)), true) => bail!("cannot change {names}: {cause}"),
        (Some((_, cause)), false) => bail!("{did} {}, but cannot change {names}: {cause}", some_of(done, 3)),
    }
}
