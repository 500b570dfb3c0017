//! The right that each write takes, so that none is offered which the server would refuse.

use super::State;
use crate::{
    analysis::Remedy,
    console::{Action, Hosting},
    model::{Key, Kind},
    ops::Right,
};

const WRITES: [Action; 8] = {
    use Action::{Apply, Cordon, DeleteRule, Enforce, Exempt, Fix, Host, InstallCrd};
    [Cordon, Enforce, Exempt, DeleteRule, Apply, InstallCrd, Host, Fix]
};

impl State {
    /// On the object that the action is about, or on the first of several.
    fn right_for(&self, action: Action) -> Option<Right> {
        let node = || self.selected_nodes().next().map(|row| Key::global(&row.node.name)).unwrap_or_default();
        let rule = || self.selected_rule().map(|rule| Key::global(&rule.name)).unwrap_or_default();
        Some(match action {
            Action::Cordon | Action::RemoveTaint | Action::Vouch | Action::RemoveLabel => {
                Right::new("patch", Kind::Nodes, node())
            }
            Action::Host if self.hosting == Hosting::Off => Right::new("patch", Kind::Nodes, Key::default()),
            Action::Enforce => Right::new("patch", Kind::Rules, rule()),
            Action::Exempt => Right::new("patch", Kind::Rules, Key::global(&self.exemptible().next()?.0.name)),
            Action::DeleteRule => Right::new("delete", Kind::Rules, rule()),
            Action::ResumeReplacement => Right::new("delete", Kind::Rules, Key::default()),
            Action::InstallCrd if !self.cluster.feed(Kind::Rules).listed => Right::create_crd(),
            Action::Apply => match &self.screens.editor()?.last_good.as_ref()?.name {
                name if self.cluster.rules.contains_key(name) => Right::new("patch", Kind::Rules, Key::global(name)),
                _ => Right::new("create", Kind::Rules, Key::default()),
            },
            Action::Fix => match self.selected_remedy()? {
                Remedy::Restart { pods } => Right::new("delete", Kind::Pods, pods.first()?.clone()),
                Remedy::Tolerate { daemon_set, .. } => Right::new("patch", Kind::DaemonSets, daemon_set.clone()),
                Remedy::Lift { nodes, .. } => Right::new("patch", Kind::Nodes, Key::global(nodes.first()?)),
            },
            _ => return None,
        })
    }

    /// Until the server has answered, a write is offered: it has the last word anyway.
    pub(super) fn missing_right(&self, action: Action) -> Option<Right> {
        let right = self.right_for(action)?;
        let is_denied =
            self.rights.get(&right.on_every_object()) == Some(&false) && self.rights.get(&right) != Some(&true);
        is_denied.then_some(right)
    }

    /// A role may grant a right in one namespace, or on one object, so that is asked once the whole is refused.
    pub(in crate::console) fn rights_to_check(&self) -> Vec<Right> {
        if self.info.readonly || !self.cluster.feed(Kind::Nodes).listed {
            return vec![];
        }
        let mut unsure = Vec::new();
        for right in WRITES.into_iter().filter_map(|action| self.right_for(action)) {
            match self.rights.get(&right.on_every_object()) {
                Some(true) => {}
                Some(false) => unsure.extend([right.on_every_object(), right]),
                None => unsure.push(right.on_every_object()),
            }
        }
        unsure
    }
}
