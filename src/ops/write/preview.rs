//! What a write would do, as the cluster stands.

use std::{collections::BTreeSet, sync::Arc};

use super::{Write, remedy};
use crate::{
    analysis::{self, Edit, EnforcedBy, Impact, Scenario, simulate},
    gate::selected_and_held,
    model::{CRD_NAME, Cause, Cluster, Kind, Node, Rule, Str, Taint, Time, after, count, some_of, stamp},
    ops::{changed_meanwhile, replace},
    report::{Link, Remark, Tone, why_unread},
};

#[derive(Clone, Debug, Default)]
pub struct Preview {
    pub remarks: Vec<Remark>,
    /// Why it cannot be done now.
    pub refusal: Option<String>,
    /// What must be typed to confirm it.
    pub confirm_text: Option<Str>,
    /// The nodes that it holds, and those that a rule lets go of for good.
    pub nodes: BTreeSet<Str>,
    pub impact: Arc<Impact>,
}

impl Preview {
    pub const NAMES_SHOWN: usize = 20;

    /// Starts with the dangers of `edits`. Any danger means typing the name of the first rule that has one. It is
    /// refused unless the `needed` kinds are current.
    pub fn of(cluster: &Cluster, edits: &[Edit], needed: &[Kind], now: Time) -> Self {
        let impact = Arc::new(if edits.is_empty() { Impact::default() } else { simulate(cluster, edits, now) });
        let mut preview = Self { impact: impact.clone(), refusal: not_current(cluster, needed), ..Self::default() };
        preview.nodes.extend(impact.held().into_iter().cloned());
        if edits.iter().any(|edit| matches!(edit, Edit::DeleteRule(_) | Edit::RemoveKey { .. })) {
            preview.nodes.extend(impact.released().into_iter().cloned());
        }
        let is_about_one_rule =
            matches!(edits, [Edit::PutRule(_) | Edit::ReplaceRule { .. }]) && impact.rules.len() == 1;
        for radius in &impact.rules {
            for danger in radius.dangers() {
                let text = if is_about_one_rule { danger.to_string() } else { format!("{}: {danger}", radius.rule) };
                preview.say("danger", text, Tone::Bad);
                preview.confirm_text.get_or_insert_with(|| radius.rule.clone());
            }
        }
        preview
    }

    /// Whether it does anything that `earlier` did not show.
    pub fn exceeds(&self, earlier: &Self) -> bool {
        !self.nodes.is_subset(&earlier.nodes)
            || self.confirm_text.is_some() && earlier.confirm_text.is_none()
            || self.impact.grew_since(&earlier.impact)
    }

    /// "This has grown", with the nodes that are new in it.
    pub fn growth(&self, earlier: &Self) -> String {
        let new = some_of(self.nodes.difference(&earlier.nodes), 4);
        if new.is_empty() { "This has grown".into() } else { format!("This has grown by {new}") }
    }

    pub fn say(&mut self, label: &str, text: impl Into<String>, tone: Tone) {
        self.remarks.push(Remark::new(label, text, tone));
    }

    pub fn name<'a>(&mut self, label: &str, names: impl IntoIterator<Item = &'a Str>, tone: Tone) {
        let names: Vec<_> = names.into_iter().collect();
        let listed =
            if names.is_empty() { String::new() } else { format!(": {}", some_of(&names, Preview::NAMES_SHOWN)) };
        let remark =
            Remark::new(label, count(names.len(), "node") + &listed, if names.is_empty() { Tone::Plain } else { tone });
        self.remarks.push(remark.linked(Link::nodes(format!("Nodes: {label}"), names)));
    }

    /// The blast radius of the rule that is written, and what it would be at worst.
    fn show_enforcing(&mut self, cluster: &Cluster, edits: &[Edit], now: Time) {
        let impact = self.impact.clone();
        let Some(radius) = impact.rules.first() else { return };
        self.remarks.extend(radius.remarks());
        let all_fail = [edits, &[Edit::FailAll(radius.rule.clone())]].concat();
        if let Some(worst) = simulate(cluster, &all_fail, now).rules.first() {
            self.say("if all fail", worst.summary(), Tone::Quiet);
        }
    }

    /// What rules do because of a change that is not about them.
    fn show_consequences(&mut self) {
        let impact = self.impact.clone();
        for radius in &impact.rules {
            for (verb, nodes) in [("holds", &radius.to_add), ("releases", &radius.to_remove)] {
                if !nodes.is_empty() {
                    let nodes = some_of(nodes, Self::NAMES_SHOWN);
                    self.say("then", format!("{} ({}) {verb} {nodes}", radius.rule, radius.taint.effect), Tone::Bad);
                }
            }
        }
        self.remarks.extend(impact.pod_remarks());
    }

    fn warn_if_unenforced(&mut self, cluster: &Cluster, consequence: &str, now: Time) {
        if matches!(EnforcedBy::of(cluster, now), EnforcedBy::Nobody) {
            self.say("enforcer", format!("nobody is enforcing, so {consequence}"), Tone::Warning);
        }
    }

    /// `key` may also be a bootstrap annotation's.
    fn show_label(&mut self, nodes: &[Arc<Node>], key: &str) {
        let values: BTreeSet<_> = nodes.iter().filter_map(|node| node.labels.get(key)).collect();
        if values.is_empty() {
            self.say("annotation", key, Tone::Plain);
        } else {
            self.say("label", format!("{key}={}", some_of(values, Self::NAMES_SHOWN)), Tone::Plain);
        }
        self.name("on", nodes.iter().map(|node| &node.name), Tone::Warning);
    }
}

fn not_current(cluster: &Cluster, needed: &[Kind]) -> Option<String> {
    let kind = needed.iter().find(|kind| !cluster.feed(**kind).is_live())?;
    let feed = cluster.feed(*kind);
    let cause = why_unread(cluster, *kind).unwrap_or("the cluster is still loading".into());
    Some(if feed.listed { format!("the {} on screen are not current: {cause}", kind.resource()) } else { cause })
}

/// The nodes that would lose the rule's taint if the rule went.
fn held_by(cluster: &Cluster, rule: &Rule, now: Time) -> Vec<Str> {
    simulate(cluster, &[Edit::DeleteRule(rule.name.clone())], now).released().into_iter().cloned().collect()
}

impl Write {
    pub fn preview(&self, cluster: &Cluster, now: Time) -> Preview {
        let edits = self.edits(now);
        let mut preview = Preview::of(cluster, &edits, self.needs(cluster), now);
        preview.refusal = preview.refusal.or_else(|| self.obstacle(cluster, now));
        let impact = preview.impact.clone();
        match self {
            Self::Enforce(_) => {
                preview.show_enforcing(cluster, &edits, now);
                preview.warn_if_unenforced(cluster, "no taint changes until somebody does", now);
            }
            Self::DryRun { lift: true, .. } => preview.name("lifts", impact.released(), Tone::Good),
            Self::DryRun { rule, lift: false } => {
                preview.name("stay held", &held_by(cluster, rule, now), Tone::Warning);
                let text = "A dry run writes to no node: its taints stay, even when the conditions are met.";
                preview.say("", text, Tone::Plain);
            }
            Self::Delete(rule) => {
                let released = impact.released();
                preview.name("releases", released.iter().copied(), Tone::Warning);
                let staying = selected_and_held(cluster, rule).1.saturating_sub(released.len());
                if staying > 0 {
                    let text = format!("{}, whose taint this rule does not own alone", count(staying, "node"));
                    preview.say("stay held", text, Tone::Plain);
                }
                if cluster.rules.get(&rule.name).unwrap_or(rule).has_finalizer() {
                    preview.warn_if_unenforced(cluster, "the rule and its taints stay until somebody does", now);
                } else if !released.is_empty() {
                    let text = "No controller has taken up this rule, so this console lifts the taints.";
                    preview.say("", text, Tone::Plain);
                }
            }
            Self::Create(rule, warnings) => {
                for warning in warnings {
                    preview.say("server", warning, Tone::Warning);
                }
                preview.say("dry run", "It changes no node until you enforce it.", Tone::Good);
                preview.say("then", analysis::blast_radius(cluster, rule, Scenario::Now, now).summary(), Tone::Plain);
            }
            Self::Amend { old, new } | Self::Replace { old, new, .. } => {
                preview.remarks.extend(replace::diff(old, new));
                preview.remarks.extend(replace::caveats(cluster, old, new, now));
                if self.rolls_out().is_some() {
                    preview.show_enforcing(cluster, &edits, now);
                } else if old.is_enforcing() {
                    preview.name("stay held", &held_by(cluster, old, now), Tone::Warning);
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
                if span.is_zero() {
                    preview.say("", "A node that still fails is held again.", Tone::Plain);
                } else {
                    let text =
                        format!("Pods may land there until {}, whatever the conditions say.", stamp(after(now, *span)));
                    preview.say("", text, Tone::Plain);
                }
                // Under nodegate/max-held, a node that is let go makes room to hold another.
                if !impact.held().is_empty() {
                    preview.show_consequences();
                }
                match EnforcedBy::of(cluster, now) {
                    EnforcedBy::Holder(lease) if !lease.held_by_nodegate() => {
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
                preview.say("removes", some_of(taints, Preview::NAMES_SHOWN), Tone::Plain);
                preview.name("from", nodes.iter().map(|(node, _)| &node.name), Tone::Warning);
                preview.say("", "A node may be waiting for the label that a rule selects it by.", Tone::Plain);
            }
            Self::RemoveLabel(nodes, key) => {
                preview.show_label(nodes, key);
                preview.show_consequences();
                if nodes.iter().any(|node| node.labels.contains(key)) {
                    let text =
                        "New pods that need it go elsewhere. DaemonSet pods that need it are removed; other pods stay.";
                    preview.say("", text, Tone::Plain);
                }
            }
            Self::Vouch(nodes, key) => {
                preview.show_label(nodes, key);
                preview.say("", "You become its writer. It is never missing meanwhile.", Tone::Plain);
            }
            Self::Remedy(own) => remedy::show(own, &mut preview, cluster),
            Self::InstallCrd => preview.say("creates", format!("CustomResourceDefinition {CRD_NAME}"), Tone::Plain),
        }
        preview
    }

    /// The kinds that must be current.
    fn needs(&self, cluster: &Cluster) -> &'static [Kind] {
        let has_no_rules = cluster.feed(Kind::Rules).cause() == Some(Cause::Absent);
        match self {
            Self::InstallCrd => &[],
            Self::Remedy(_) => &[Kind::Nodes, Kind::DaemonSets, Kind::Pods],
            Self::Cordon(..) | Self::Vouch(..) => &[Kind::Nodes],
            Self::RemoveTaints(_) | Self::RemoveLabel(..) if has_no_rules => &[Kind::Nodes],
            _ => &[Kind::Nodes, Kind::Rules],
        }
    }

    fn obstacle(&self, cluster: &Cluster, now: Time) -> Option<String> {
        if let Self::Remedy(own) = self {
            return remedy::obstacle(own, cluster, now);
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
