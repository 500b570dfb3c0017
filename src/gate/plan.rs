//! The one write that brings a node in line with all rules.

use std::sync::Arc;

use chrono::SubsecRound;
use serde_json::{Value, json};

use super::{Standing, Verdict, evaluate};
use crate::model::{HELD_BY, Mode, Node, Rule, Taint, Time};

/// What a plan needs to know beyond the node itself.
pub trait Ledger {
    /// Whether the rule was holding the node when it last enforced on it.
    fn remembers(&self, rule: &Rule, node: &Node) -> bool;
    /// Whether `nodegate/max-held` leaves room for one more node.
    fn has_room(&self, rule: &Rule) -> bool;
}

/// Each list names the rules behind one kind of change.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Plan {
    /// Their taints go on. Rules that share a taint are all listed.
    pub hold: Vec<Arc<Rule>>,
    /// Their taints come off.
    pub release: Vec<Arc<Rule>>,
    /// Their bootstrap annotations go on.
    pub complete: Vec<Arc<Rule>>,
    /// They would hold the node but for `nodegate/max-held`.
    pub spared: Vec<Arc<Rule>>,
    /// When time alone can change the plan.
    pub recheck: Option<Time>,
}

/// One rule's say on its taint. Among rules that share a taint, the greatest wins.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Vote {
    Abstain,
    Release,
    /// Neither add it nor lift it.
    Keep,
    Hold,
}

fn vote(verdict: Verdict) -> Vote {
    match verdict.standing {
        Standing::Met | Standing::Exempt(_) => Vote::Release,
        Standing::Unmet => Vote::Hold,
        Standing::ReleaseDue(_) | Standing::HoldDue(_) | Standing::RuleBroken => Vote::Keep,
        Standing::Bootstrapped => Vote::Abstain,
    }
}

pub fn plan<'a>(node: &Node, rules: impl IntoIterator<Item = &'a Arc<Rule>>, ledger: &impl Ledger, now: Time) -> Plan {
    let mut plan = Plan::default();
    let mut votes = Vec::new();
    for rule in rules {
        let verdict = if rule.is_enforcing() { evaluate(rule, node, now) } else { None };
        let held = node.taint(&rule.spec.taint).is_some();
        let vote = match verdict {
            Some(verdict) => vote(verdict),
            None if !held || rule.spec.dry_run && !rule.deleting => continue,
            // What is left: the rule is being deleted, or the node is outside its selector.
            None if ledger.remembers(rule, node) || put_there(rule, node) => Vote::Release,
            None if !rule.spec.dry_run && rule.selects(node) => Vote::Release,
            None => continue,
        };
        if let Some(verdict) = verdict {
            plan.recheck = plan.recheck.into_iter().chain(verdict.recheck).min();
            let finishes = verdict.standing == Standing::Met && !verdict.bootstrapped;
            if finishes && rule.spec.enforcement_mode == Mode::BootstrapOnly {
                plan.complete.push(rule.clone());
            }
        }
        if vote == Vote::Hold && !held && !ledger.has_room(rule) {
            plan.spared.push(rule.clone());
        } else {
            votes.push((rule, vote, held));
        }
    }
    for &(rule, vote, held) in &votes {
        let outvoted =
            || votes.iter().any(|&(other, theirs, _)| theirs > vote && other.spec.taint.same_as(&rule.spec.taint));
        match vote {
            Vote::Hold if !held => plan.hold.push(rule.clone()),
            Vote::Release if held && !outvoted() => plan.release.push(rule.clone()),
            _ => {}
        }
    }
    plan.spared.retain(|rule| !plan.hold.iter().any(|holder| holder.spec.taint.same_as(&rule.spec.taint)));
    plan
}

/// Whether the node itself shows that this rule added its taint. The mark goes in the same write as the taint, so it
/// outlasts a crash. A node can write its own annotations but not its taints, hence the need for `timeAdded`.
pub fn put_there(rule: &Rule, node: &Node) -> bool {
    let taint = &rule.spec.taint;
    node.taint(taint).is_some_and(|taint| taint.time_added.is_some())
        && marks(node).any(|mark| marked_by(mark, taint) == Some(&rule.uid))
}

fn marks(node: &Node) -> impl Iterator<Item = &str> {
    node.annotations.get(HELD_BY).into_iter().flat_map(|marks| marks.split(','))
}

/// The rule's uid, if the mark is about this taint.
fn marked_by<'a>(mark: &'a str, taint: &Taint) -> Option<&'a str> {
    mark.strip_prefix(&*taint.key)?.strip_prefix(':')?.strip_prefix(taint.effect.as_str())?.strip_prefix('=')
}

impl Plan {
    /// Nothing to write.
    pub fn is_empty(&self) -> bool {
        self.hold.is_empty() && self.release.is_empty() && self.complete.is_empty()
    }

    /// The rules that the write is for. One that both releases and completes comes twice.
    pub fn rules(&self) -> impl Iterator<Item = &Arc<Rule>> + Clone {
        self.release.iter().chain(&self.hold).chain(&self.complete)
    }

    /// Only the changes that concern one taint.
    pub fn narrowed_to(mut self, taint: &Taint) -> Self {
        for rules in [&mut self.hold, &mut self.release, &mut self.complete] {
            rules.retain(|rule| rule.spec.taint.same_as(taint));
        }
        self
    }

    /// The node's taints once the plan is carried out. Those of other writers keep their place and content.
    pub fn taints(&self, node: &Node, now: Time) -> Vec<Taint> {
        let mut taints = node.taints.clone();
        taints.retain(|taint| !self.release.iter().any(|rule| rule.spec.taint.same_as(taint)));
        for rule in &self.hold {
            if !taints.iter().any(|taint| taint.same_as(&rule.spec.taint)) {
                taints.push(Taint { time_added: Some(now.trunc_subsecs(0)), ..rule.spec.taint.clone() });
            }
        }
        taints
    }

    /// The node's [`HELD_BY`] annotation once the plan is carried out.
    fn marks(&self, node: &Node) -> Option<String> {
        let staying =
            node.taints.iter().filter(|taint| !self.release.iter().any(|rule| rule.spec.taint.same_as(taint)));
        let kept = marks(node).filter(|mark| staying.clone().any(|taint| marked_by(mark, taint).is_some()));
        let added =
            self.hold.iter().map(|rule| format!("{}:{}={}", rule.spec.taint.key, rule.spec.taint.effect, rule.uid));
        let marks: Vec<_> = kept.map(String::from).chain(added).collect();
        (!marks.is_empty()).then(|| marks.join(","))
    }

    /// A merge patch that the server refuses if the node has changed since we saw it. The list of taints can only
    /// be replaced whole, so this is what keeps other writers' taints safe.
    pub fn patch(&self, node: &Node, now: Time) -> Value {
        let mut patch = json!({"metadata": {"resourceVersion": node.version}});
        if !self.hold.is_empty() || !self.release.is_empty() {
            patch["spec"] = json!({"taints": self.taints(node, now)});
            let marks = self.marks(node);
            if marks.as_deref() != node.annotations.get(HELD_BY).map(|marks| marks.as_str()) {
                patch["metadata"]["annotations"][HELD_BY] = marks.into();
            }
        }
        for rule in &self.complete {
            if let Some(key) = rule.bootstrap_keys.first() {
                patch["metadata"]["annotations"][key.as_str()] = json!({"rule-name": rule.name}).to_string().into();
            }
        }
        patch
    }
}
