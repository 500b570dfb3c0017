//! The one write that brings a node in line with all rules.

use std::sync::Arc;

use super::{Basis, Extras, Standing, Verdict, evaluate_by, patch::bootstrap_annotation, put_there};
use crate::model::{Mode, Node, Rule, Taint, Time};

/// What a plan needs to know beyond the node itself.
pub trait Ledger {
    /// Whether the rule was holding the node when it last enforced on it.
    fn remembers(&self, rule: &Rule, node: &Node) -> bool;
    /// Whether the rule may add its taint to this node, as far as `nodegate/max-held` goes.
    fn has_room(&self, rule: &Rule, node: &Node) -> bool;

    fn basis(&self) -> Basis {
        Basis::Timestamps
    }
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
    /// They take on a taint that is already there, so their marks go on.
    pub adopt: Vec<Arc<Rule>>,
    /// Their marks come off: the taint is gone, or is now another rule's.
    pub disown: Vec<Arc<Rule>>,
    /// They would hold the node but for `nodegate/max-held`.
    pub spared: Vec<Arc<Rule>>,
    /// They would leave their taint to another rule, which has no finalizer yet and so could vanish.
    pub awaiting_heir: Vec<Arc<Rule>>,
    pub extras: Extras,
}

/// One thing that a write does for one rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Hold,
    Release,
    Complete,
    Adopt,
    Disown,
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

impl From<Verdict> for Vote {
    fn from(verdict: Verdict) -> Self {
        match verdict.standing {
            Standing::Met | Standing::Exempt(_) => Self::Release,
            Standing::Unmet => Self::Hold,
            Standing::ReleaseDue(_) | Standing::HoldDue(_) | Standing::RuleBroken | Standing::AwaitsHeartbeat => {
                Self::Keep
            }
            Standing::Bootstrapped => Self::Abstain,
        }
    }
}

struct Ballot<'a> {
    rule: &'a Arc<Rule>,
    vote: Vote,
    held: bool,
    /// The rule is being deleted, or the node is outside its selector.
    leaving: bool,
}

pub fn plan<'a>(node: &Node, rules: impl IntoIterator<Item = &'a Arc<Rule>>, ledger: &impl Ledger, now: Time) -> Plan {
    let mut plan = Plan::default();
    let mut annotation_room = node.annotation_room;
    let mut ballots = Vec::new();
    for rule in rules.into_iter().filter(|rule| !rule.spec.dry_run || rule.deleting) {
        let verdict = if rule.deleting { None } else { evaluate_by(ledger.basis(), rule, node, now) };
        let held = node.taint(&rule.spec.taint).is_some();
        let is_its_taint =
            || ledger.remembers(rule, node) || put_there(rule, node) || !rule.spec.dry_run && rule.selects(node);
        let mut vote = match verdict {
            Some(verdict) => verdict.into(),
            None if held && is_its_taint() => Vote::Release,
            None => Vote::Abstain,
        };
        let finishes = verdict.is_some_and(|verdict| verdict.standing == Standing::Met && !verdict.bootstrapped);
        // A node that has no room for the annotation is released all the same, and stays subject to the rule.
        if finishes && rule.spec.enforcement_mode == Mode::BootstrapOnly {
            let size = bootstrap_annotation(rule).map_or(0, |(key, value)| key.len() + value.len());
            if let Some(left) = annotation_room.checked_sub(size) {
                annotation_room = left;
                plan.complete.push(rule.clone());
            }
        }
        if vote == Vote::Hold && !held && !ledger.has_room(rule, node) {
            plan.spared.push(rule.clone());
            vote = Vote::Abstain;
        }
        if vote != Vote::Abstain || node.marks.contains(&rule.uid) {
            ballots.push(Ballot { rule, vote, held, leaving: verdict.is_none() });
        }
    }
    for ballot in &ballots {
        plan.count(ballot, &ballots, node);
    }
    plan.spared.retain(|rule| !plan.hold.iter().any(|holder| holder.spec.taint.same_as(&rule.spec.taint)));
    plan
}

impl Plan {
    /// Adds what comes of one rule's vote, among all the votes on the node.
    fn count(&mut self, &Ballot { rule, vote, held, leaving }: &Ballot, all: &[Ballot], node: &Node) {
        let keepers =
            || all.iter().filter(|other| other.vote >= Vote::Keep && other.rule.spec.taint.same_as(&rule.spec.taint));
        let is_marked = |rule: &Rule| node.marks.contains(&rule.uid);
        let list = match vote {
            Vote::Hold if !held => &mut self.hold,
            _ if !held && is_marked(rule) => &mut self.disown,
            _ if !held => return,
            Vote::Hold | Vote::Keep if rule.has_finalizer() && !is_marked(rule) => &mut self.adopt,
            Vote::Release if keepers().next().is_none() => &mut self.release,
            Vote::Release if leaving && !keepers().any(|heir| heir.rule.has_finalizer()) => &mut self.awaiting_heir,
            // The heir's mark goes on in the write that takes this one off.
            Vote::Release if leaving && (is_marked(rule) || !keepers().any(|heir| is_marked(heir.rule))) => {
                &mut self.disown
            }
            _ => return,
        };
        list.push(rule.clone());
    }

    /// It changes no taint and finishes no bootstrap. It may still put marks right.
    pub fn is_empty(&self) -> bool {
        self.hold.is_empty() && self.release.is_empty() && self.complete.is_empty()
    }

    /// The rules whose taints or bootstrap it is for. One that both releases and completes comes twice.
    pub fn rules(&self) -> impl Iterator<Item = &Arc<Rule>> + Clone {
        self.release.iter().chain(&self.hold).chain(&self.complete)
    }

    /// All that the write does.
    pub fn actions(&self) -> impl Iterator<Item = (Action, &Arc<Rule>)> + Clone {
        let lists = [
            (Action::Release, &self.release),
            (Action::Hold, &self.hold),
            (Action::Complete, &self.complete),
            (Action::Adopt, &self.adopt),
            (Action::Disown, &self.disown),
        ];
        lists.into_iter().flat_map(|(action, rules)| rules.iter().map(move |rule| (action, rule)))
    }

    /// Drops the actions on other taints than those that `keep` accepts.
    pub fn retain(&mut self, keep: impl Fn(&Taint) -> bool) {
        for rules in [&mut self.hold, &mut self.release, &mut self.complete, &mut self.adopt, &mut self.disown] {
            rules.retain(|rule| keep(&rule.spec.taint));
        }
    }
}
