//! Any change to a cluster, as a list of edits to a snapshot.

use std::{collections::BTreeSet, sync::Arc};

use crate::model::{Cluster, Node, Rule, Str, Taint, Time};

#[derive(Clone, Debug)]
pub enum Edit {
    /// Creates the rule or, if a patch can do that, changes the rule of its name.
    PutRule(Arc<Rule>),
    /// With `regate`, nodes that finished the old rule's bootstrap must pass the new rule too.
    ReplaceRule {
        old: Str,
        new: Arc<Rule>,
        regate: bool,
    },
    DeleteRule(Str),
    /// A time that has passed ends the exemption.
    Exempt {
        rule: Str,
        node: Str,
        until: Time,
    },
    /// Supposes that every node which the rule selects fails it.
    FailAll(Str),
    /// A label or an annotation.
    RemoveKey {
        node: Str,
        key: Str,
    },
    RemoveTaints {
        node: Str,
        taints: Vec<Taint>,
    },
    Cordon {
        node: Str,
        on: bool,
    },
    /// These nodes take no more pods, and all that they run goes.
    LoseNodes(Vec<Str>),
    /// A controller starts, and does all that the rules are waiting for.
    StartController,
}

impl Edit {
    /// What it takes to have `rule` enforced, in place of any rule of its name.
    pub fn enforce(cluster: &Cluster, rule: &Rule) -> Self {
        let new = Arc::new(rule.enforced());
        match cluster.rules.get(&rule.name) {
            Some(old) if old.needs_replacement_by(rule) => {
                Self::ReplaceRule { old: old.name.clone(), new, regate: false }
            }
            _ => Self::PutRule(new),
        }
    }
}

/// A cluster after some edits, and before any controller has acted on them.
pub struct Edited {
    pub cluster: Cluster,
    /// Rules that are deleted or replaced. Each has the name of its successor, or else its own.
    pub going: Vec<(Str, Arc<Rule>)>,
    /// The names of the rules that were put or replaced, in that order.
    pub written: Vec<Str>,
    /// The names of the rules that every node is supposed to fail.
    pub failing: Vec<Str>,
    pub lost: BTreeSet<Str>,
}

impl Edited {
    pub fn new(cluster: &Cluster, edits: &[Edit]) -> Self {
        let mut edited =
            Self { cluster: cluster.clone(), going: vec![], written: vec![], failing: vec![], lost: BTreeSet::new() };
        for edit in edits {
            edited.apply(edit);
        }
        edited
    }

    fn apply(&mut self, edit: &Edit) {
        match edit {
            Edit::PutRule(rule) => {
                let rule = match self.cluster.rules.get(&rule.name) {
                    Some(old) => Rule { record: old.record.clone(), ..with_uid(rule, &old.uid) },
                    None => created(rule),
                };
                self.put(rule);
            }
            Edit::ReplaceRule { old, new, regate } => {
                let mut new = created(new);
                let old = self.delete(old, &new.name);
                if *regate {
                    // Only the annotations with its own uid and its own name still count.
                    new.bootstrap_keys.truncate(2);
                } else if let Some(old) = old {
                    new.bootstrap_keys.extend(old.bootstrap_keys.iter().cloned());
                }
                self.put(new);
            }
            Edit::DeleteRule(name) => _ = self.delete(name, name),
            Edit::Exempt { rule, node, until } => {
                if let Some(rule) = self.cluster.rules.get_mut(rule) {
                    Arc::make_mut(rule).brakes.exempt.insert(node.clone(), *until);
                }
            }
            Edit::FailAll(name) => self.failing.push(name.clone()),
            Edit::RemoveKey { node, key } => self.change_node(node, |node| {
                node.labels = node.labels.without(&[key]);
                node.annotations = node.annotations.without(&[key]);
            }),
            Edit::RemoveTaints { node, taints } => {
                self.change_node(node, |node| node.taints.retain(|own| !taints.iter().any(|taint| taint.same_as(own))));
            }
            Edit::Cordon { node, on } => self.change_node(node, |node| node.cordoned = *on),
            Edit::LoseNodes(names) => {
                self.lost.extend(names.iter().filter(|name| self.cluster.nodes.contains_key(*name)).cloned())
            }
            Edit::StartController => {}
        }
    }

    fn put(&mut self, rule: Rule) {
        self.written.push(rule.name.clone());
        self.cluster.rules.insert(rule.name.clone(), Arc::new(rule));
    }

    fn delete(&mut self, name: &Str, successor: &Str) -> Option<Arc<Rule>> {
        let mut rule = self.cluster.rules.remove(name)?;
        Arc::make_mut(&mut rule).deleting = true;
        self.going.push((successor.clone(), rule.clone()));
        Some(rule)
    }

    fn change_node(&mut self, name: &Str, change: impl FnOnce(&mut Node)) {
        if let Some(node) = self.cluster.nodes.get_mut(name) {
            change(Arc::make_mut(node));
        }
    }
}

/// The rule as the server would create it. A file may be another rule's export, with that one's uid and status.
fn created(rule: &Rule) -> Rule {
    Rule { record: Default::default(), ..with_uid(rule, &format!("uid-to-come-of-{}", rule.name).into()) }
}

fn with_uid(rule: &Rule, uid: &Str) -> Rule {
    Rule { uid: uid.clone(), bootstrap_keys: Rule::bootstrap_keys(uid, &rule.name, &rule.annotations), ..rule.clone() }
}

/// The cluster after `edits`, and before any controller has acted on them.
pub fn edited(cluster: &Cluster, edits: &[Edit]) -> Cluster {
    Edited::new(cluster, edits).cluster
}

/// The rule as it would be once applied and enforced.
pub fn as_enforced(cluster: &Cluster, rule: &Rule) -> Rule {
    let cluster = edited(cluster, &[Edit::enforce(cluster, rule)]);
    cluster.rules.get(&rule.name).map_or_else(|| rule.enforced(), |rule| Rule::clone(rule))
}
