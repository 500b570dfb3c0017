//! What a proposal would do, as the cluster stands.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{Departure, Proposal};
use crate::{
    analysis::{self, BlastRadius, Scenario},
    console::enforcer::Enforcer,
    gate::{SnapshotLedger, outcome, plan, plan_fleet, selected_and_held},
    model::{CRD_NAME, Cause, Cluster, Kind, Labels, Node, Rule, Str, Taint, Time, after, age, count, some_of, stamp},
    ops::{changed_meanwhile, replace},
    report::{Remark, Tone},
};

const NAMES_SHOWN: usize = 20;

#[derive(Clone, Debug, Default)]
pub struct Preview {
    pub remarks: Vec<Remark>,
    /// Why it cannot be done now.
    pub refusal: Option<String>,
    /// What must be typed to confirm it.
    pub password: Option<Str>,
    /// The nodes whose taints it changes.
    pub nodes: BTreeSet<Str>,
    /// By rule.
    radii: BTreeMap<Str, Arc<BlastRadius>>,
}

impl Preview {
    /// Whether it does anything that `earlier` did not show.
    pub fn exceeds(&self, earlier: &Self) -> bool {
        !self.nodes.is_subset(&earlier.nodes)
            || self.password.is_some() && earlier.password.is_none()
            || self.radii.iter().any(|(rule, now)| earlier.radii.get(rule).is_none_or(|then| now.grew_since(then)))
    }

    /// "This has grown", with the nodes that are new in it.
    pub fn growth(&self, earlier: &Self) -> String {
        let new = some_of(self.nodes.difference(&earlier.nodes), 4);
        if new.is_empty() { "This has grown".into() } else { format!("This has grown by {new}") }
    }

    fn say(&mut self, label: &str, text: impl Into<String>, tone: Tone) {
        self.remarks.push(Remark::new(label, text, tone));
    }

    fn name<'a>(&mut self, label: &str, names: impl IntoIterator<Item = &'a Str>, tone: Tone) {
        let names: Vec<_> = names.into_iter().collect();
        let listed = if names.is_empty() { String::new() } else { format!(": {}", some_of(&names, NAMES_SHOWN)) };
        self.say(label, count(names.len(), "node") + &listed, if names.is_empty() { Tone::Plain } else { tone });
    }

    fn change<'a>(&mut self, label: &str, names: impl IntoIterator<Item = &'a Str> + Clone, tone: Tone) {
        self.nodes.extend(names.clone().into_iter().cloned());
        self.name(label, names, tone);
    }

    /// Any danger means typing the name of the first rule that has one.
    fn weigh(&mut self, radius: BlastRadius, prefix: &str) {
        for danger in radius.dangers() {
            self.say("danger", format!("{prefix}{danger}"), Tone::Bad);
            self.password.get_or_insert_with(|| radius.rule.clone());
        }
        self.radii.insert(radius.rule.clone(), Arc::new(radius));
    }

    fn show_enforcing(&mut self, cluster: &Cluster, rule: &Rule, now: Time) {
        let radius = analysis::blast_radius(cluster, rule, Scenario::Now, now);
        let remarks = radius.remarks();
        self.nodes.extend(radius.to_add.iter().cloned());
        self.weigh(radius, "");
        self.remarks.extend(remarks);
        self.say("if all fail", analysis::blast_radius(cluster, rule, Scenario::AllFail, now).summary(), Tone::Quiet);
    }

    fn warn_if_unenforced(&mut self, cluster: &Cluster, consequence: &str, now: Time) {
        if matches!(Enforcer::of(cluster, now), Enforcer::Nobody) {
            self.say("enforcer", format!("nobody is enforcing, so {consequence}"), Tone::Warning);
        }
    }

    /// `key` may also be a bootstrap annotation's.
    fn show_label(&mut self, nodes: &[Arc<Node>], key: &str) {
        let values: BTreeSet<_> = nodes.iter().filter_map(|node| node.labels.get(key)).collect();
        match values.is_empty() {
            true => self.say("annotation", key, Tone::Plain),
            false => self.say("label", format!("{key}={}", some_of(values, NAMES_SHOWN)), Tone::Plain),
        }
        self.name("on", nodes.iter().map(|node| &node.name), Tone::Warning);
    }

    /// What the rules make of the nodes without that label or annotation.
    fn show_removal(&mut self, cluster: &Cluster, nodes: &[Arc<Node>], key: &str, now: Time) {
        let without =
            |all: &Labels| all.iter().filter(|(k, _)| **k != *key).map(|(k, v)| (k.as_str(), v.as_str())).collect();
        let ledger = SnapshotLedger::new(cluster, cluster.rules.values());
        let mut changes: BTreeMap<String, Vec<&Str>> = BTreeMap::new();
        for node in nodes {
            let after =
                Node { labels: without(&node.labels), annotations: without(&node.annotations), ..Node::clone(node) };
            let plan = plan(&after, cluster.rules.values(), &ledger, now);
            for (verb, rule) in
                plan.hold.iter().map(|rule| ("holds", rule)).chain(plan.release.iter().map(|rule| ("releases", rule)))
            {
                changes
                    .entry(format!("{} ({}) {verb}", rule.name, rule.spec.taint.effect))
                    .or_default()
                    .push(&node.name);
                self.nodes.insert(node.name.clone());
            }
        }
        for (change, nodes) in changes {
            self.say("then", format!("{change} {}", some_of(nodes, NAMES_SHOWN)), Tone::Bad);
        }
        if nodes.iter().any(|node| node.labels.contains(key)) {
            let text = "New pods that need it go elsewhere. DaemonSet pods that need it are removed; other pods stay.";
            self.say("", text, Tone::Plain);
        }
    }

    fn show_hosting(&mut self, cluster: &Cluster, now: Time) {
        match Enforcer::of(cluster, now) {
            Enforcer::Holder(lease) => {
                let text = format!("{} holds the Lease; this console stands by until it lets go", lease.holder_name());
                self.say("enforcer", text, Tone::Plain);
            }
            Enforcer::Unseen(manager, at) => {
                let text = format!(
                    "{manager} wrote a rule's status {} ago and holds no Lease that you can see; if it still runs, \
                     two controllers will act at once",
                    age(now - at)
                );
                self.say("danger", text, Tone::Bad);
            }
            Enforcer::Unknown => self.say("enforcer", "unknown: the Leases cannot be read", Tone::Warning),
            Enforcer::Nobody => self.say("enforcer", "nobody is enforcing the rules", Tone::Warning),
        }
        let rules: Vec<_> = cluster.rules.values().cloned().collect();
        let plans = plan_fleet(cluster, &rules, now);
        self.change("holds", plans.iter().filter(|(_, p)| !p.hold.is_empty()).map(|(n, _)| &n.name), Tone::Warning);
        self.name("releases", plans.iter().filter(|(_, p)| !p.release.is_empty()).map(|(n, _)| &n.name), Tone::Good);
        let acts =
            |rule: &&Arc<Rule>| plans.iter().any(|(_, plan)| plan.hold.iter().any(|holder| holder.name == rule.name));
        for rule in rules.iter().filter(acts) {
            self.weigh(analysis::blast_radius(cluster, rule, Scenario::Now, now), &format!("{}: ", rule.name));
        }
        self.say("", "Enforcement lasts while this console runs.", Tone::Quiet);
    }
}

/// The nodes that lose the rule's taint when the rule lets go of them all.
pub(super) fn let_go(cluster: &Cluster, rule: &Rule, now: Time) -> Vec<Str> {
    outcome(cluster, &Rule { deleting: true, ..rule.clone() }, now).to_remove
}

impl Proposal {
    pub fn preview(&self, cluster: &Cluster, now: Time) -> Preview {
        let mut preview = Preview { refusal: self.refusal(cluster), ..Preview::default() };
        let current = |rule: &Arc<Rule>| cluster.rules.get(&rule.name).unwrap_or(rule).clone();
        match self {
            Self::Enforce(rule) => {
                preview.show_enforcing(cluster, &current(rule), now);
                preview.warn_if_unenforced(cluster, "no taint changes until somebody does", now);
            }
            Self::DryRun { rule, lift: true } => {
                preview.change("lifts", &let_go(cluster, &current(rule), now), Tone::Good)
            }
            Self::DryRun { rule, lift: false } => {
                preview.name("stay held", &let_go(cluster, &current(rule), now), Tone::Warning);
                preview.say(
                    "",
                    "A dry run writes to no node: its taints stay, even when the conditions are met.",
                    Tone::Plain,
                );
            }
            Self::Delete(rule) => {
                let released = let_go(cluster, &current(rule), now);
                preview.change("releases", &released, Tone::Warning);
                let staying = selected_and_held(cluster, rule).1.saturating_sub(released.len());
                if staying > 0 {
                    let text = format!("{}, whose taint this rule does not own alone", count(staying, "node"));
                    preview.say("stay held", text, Tone::Plain);
                }
                if current(rule).has_finalizer() {
                    preview.warn_if_unenforced(cluster, "the rule and its taints stay until somebody does", now);
                } else if !released.is_empty() {
                    preview.say(
                        "",
                        "No controller has taken up this rule, so this console lifts the taints.",
                        Tone::Plain,
                    );
                }
            }
            Self::Create(rule, warnings) => {
                warnings.iter().for_each(|warning| preview.say("server", warning, Tone::Warning));
                preview.say("dry run", "It changes no node until you enforce it.", Tone::Good);
                preview.say("then", analysis::blast_radius(cluster, rule, Scenario::Now, now).summary(), Tone::Plain);
            }
            Self::Amend { old, new } | Self::Replace { old, new, .. } => {
                preview.remarks.extend(replace::diff(old, new));
                preview.remarks.extend(replace::caveats(cluster, old, new, now));
                if self.rolls_out().is_some() {
                    let regate = matches!(self, Self::Replace { regate: true, .. });
                    preview.show_enforcing(cluster, &replace::successor(cluster, old, new, regate), now);
                } else if old.is_enforcing() {
                    preview.name("stay held", &let_go(cluster, &current(old), now), Tone::Warning);
                }
            }
            Self::Resume(twin) => {
                preview.say("", format!("{} stands in for a rule that was being replaced.", twin.name), Tone::Plain);
                preview.say(
                    "",
                    "This carries out the steps that are left. No held node is let go meanwhile.",
                    Tone::Plain,
                );
            }
            Self::Exempt(rules, span) => {
                for (rule, nodes) in rules {
                    preview.name(&rule.name, nodes, Tone::Warning);
                }
                let text = match span.is_zero() {
                    true => "A node that still fails is held again.".into(),
                    false => {
                        format!("Pods may land there until {}, whatever the conditions say.", stamp(after(now, *span)))
                    }
                };
                preview.say("", text, Tone::Plain);
                match Enforcer::of(cluster, now) {
                    Enforcer::Holder(lease) if !lease.held_by_nodegate() => {
                        let text =
                            format!("{} is not nodegate, and takes no notice of exemptions", lease.holder_name());
                        preview.say("enforcer", text, Tone::Bad);
                    }
                    _ => preview.warn_if_unenforced(cluster, "no taint changes until somebody does", now),
                }
            }
            Self::Cordon(nodes, on) => {
                preview.name(
                    if *on { "cordons" } else { "uncordons" },
                    nodes.iter().map(|node| &node.name),
                    Tone::Warning,
                );
                let text = if *on {
                    "No new pod is scheduled there; running pods stay."
                } else {
                    "Pods may be scheduled there again."
                };
                preview.say("", text, Tone::Plain);
            }
            Self::RemoveTaints(nodes) => {
                let taints: BTreeSet<_> = nodes.iter().flat_map(|(_, taints)| taints).map(Taint::to_string).collect();
                preview.say("removes", some_of(taints, NAMES_SHOWN), Tone::Plain);
                preview.name("from", nodes.iter().map(|(node, _)| &node.name), Tone::Warning);
                preview.say("", "A node may be waiting for the label that a rule selects it by.", Tone::Plain);
            }
            Self::RemoveLabel(nodes, key) => {
                preview.show_label(nodes, key);
                preview.show_removal(cluster, nodes, key, now);
            }
            Self::Vouch(nodes, key) => {
                preview.show_label(nodes, key);
                preview.say("", "You become its writer. It is never missing meanwhile.", Tone::Plain);
            }
            Self::InstallCrd => preview.say("creates", format!("CustomResourceDefinition {CRD_NAME}"), Tone::Plain),
            Self::Probe(node) => {
                let text =
                    format!("Asks the server, as node {}, for a dry run that sets a protected label.", node.name);
                preview.say("", text + " Nothing is stored, but the attempt shows in the audit log.", Tone::Plain);
            }
            Self::Host => preview.show_hosting(cluster, now),
            Self::Leave { to, enforcing, writing } => {
                if *enforcing {
                    let rules = cluster.rules.values().filter(|rule| rule.is_enforcing()).map(|rule| &rule.name);
                    let until = if *to == Departure::Suspend { "you come back or another" } else { "another" };
                    preview.say("rules", some_of(rules, NAMES_SHOWN), Tone::Warning);
                    let text = format!(
                        "This console is their enforcer. Until {until} takes over, held nodes stay held and failing nodes stay open."
                    );
                    preview.say("", text, Tone::Plain);
                }
                if *writing {
                    preview.say("writes", "A change that you confirmed has not finished yet.", Tone::Warning);
                }
            }
        }
        preview
    }

    fn refusal(&self, cluster: &Cluster) -> Option<String> {
        let needed: &[Kind] = match self {
            Self::Leave { .. } | Self::InstallCrd => &[],
            Self::Cordon(..) | Self::RemoveLabel(..) | Self::Vouch(..) | Self::Probe(_) => &[Kind::Nodes],
            Self::RemoveTaints(_) if cluster.feed(Kind::Rules).cause() == Some(Cause::Absent) => &[Kind::Nodes],
            _ => &[Kind::Nodes, Kind::Rules],
        };
        if let Some(kind) = needed.iter().find(|kind| !cluster.feed(**kind).is_live()) {
            let cause =
                cluster.feed(*kind).outage.as_ref().map_or("the cluster is still loading", |outage| &outage.message);
            let stale =
                cluster.feed(*kind).listed.then(|| format!("the {} on screen are not current: ", kind.resource()));
            return Some(stale.unwrap_or_default() + cause);
        }
        if let Self::RemoveTaints(nodes) = self {
            let mut taints = nodes.iter().flat_map(|(node, taints)| taints.iter().map(move |taint| (node, taint)));
            let owned = taints.find(|(node, taint)| analysis::orphan_reason(cluster, node, taint).is_none());
            return owned.map(|(node, taint)| format!("a rule now owns {taint} on {}", node.name));
        }
        if let Self::Replace { old, new, .. } = self
            && let Some(obstacle) = replace::obstacle(cluster, old, new)
        {
            return Some(obstacle);
        }
        let mut seen = self.seen_rules().into_iter();
        let changed = seen.find(|seen| !cluster.rules.get(&seen.name).is_some_and(|rule| rule.same_intent(seen)))?;
        Some(changed_meanwhile(&format!("rule {}", changed.name)))
    }
}
