//! Which actions can be done here and now.

use super::{ClusterSource, State};
use crate::{
    console::{Action, item::Item},
    model::Kind,
    ops::replace,
};

impl State {
    /// Why the action cannot be done. Hints show only the actions that can.
    pub(in crate::console) fn obstacle(&self, action: Action) -> Option<String> {
        self.obstacle_on_screen(action).or_else(|| Some(format!("you may not {}", self.missing_right(action)?)))
    }

    fn obstacle_on_screen(&self, action: Action) -> Option<String> {
        let unless = |possible: bool, obstacle: &str| (!possible).then(|| obstacle.to_owned());
        if self.screens.editor().is_some() && self.screens.page().is_some() {
            use Action::{Back, Copy, Filter, Help, Open, Quit, Redraw};
            let stays = matches!(action, Back | Filter | Quit | Redraw | Help | Open | Copy);
            return unless(stays || action.rows(1).is_some(), "close this page first");
        }
        let writes = action.declaration().writes;
        let needs_cluster = writes || matches!(action, Action::Guards | Action::LogIn | Action::Logs);
        if self.info.source == ClusterSource::Files && needs_cluster {
            return Some("this needs a cluster, and these are saved files".into());
        }
        if self.is_rewound() && needs_cluster {
            let back = format!("this is the past; press {} to come back first", self.settings.keymap.cue(Action::Now));
            let is_live = self.info.source != ClusterSource::Recording;
            return Some(if is_live { back } else { "this needs a cluster, and this is a recording".into() });
        }
        if writes && self.info.readonly {
            return Some("nodegate is read-only here".into());
        }
        if let Some(owner) = self.views.iter().find(|view| view.own_actions().contains(&action)) {
            let is_here = self.view.own_actions().contains(&action) && self.screens.page().is_none();
            return unless(is_here, &format!("this works in the {} view", owner.name().title));
        }
        match action {
            Action::Context | Action::LogIn => {
                unless(self.info.source != ClusterSource::Demo, "the demo has no contexts")
            }
            Action::Earlier | Action::EarlierIncident | Action::GoToTime => {
                unless(self.archive.is_some(), "saved files hold one moment")
                    .or_else(|| unless(self.writes_under_way == 0, "a write is under way"))
            }
            Action::Later | Action::LaterIncident | Action::Now => unless(self.is_rewound(), "this is the present"),
            Action::Yaml => unless(self.selected_object().is_some(), "select a node, a rule or a pod first"),
            Action::ShowNodes => unless(
                matches!(self.selected(), Some(Item::Label(_)))
                    || self.selected_nodes().next().is_some()
                    || matches!(self.selected_object(), Some(Item::Rule(_) | Item::Node(_))),
                "select a finding, a rule or a label first",
            ),
            Action::BlastRadius | Action::Enforce | Action::Edit | Action::DeleteRule => {
                unless(self.selected_rule().is_some_and(|rule| !rule.deleting), "select a rule first")
            }
            Action::InstallCrd => unless(!self.cluster.feed(Kind::Rules).is_live(), "this cluster has the CRD already"),
            Action::Cordon | Action::ShowPods => unless(self.selected_nodes().next().is_some(), "select a node first"),
            Action::Logs => {
                unless(self.pod_to_log().is_some(), "select a pod that has a node, or a node with a failing pod, first")
            }
            Action::Fix => {
                unless(self.selected_remedy().is_some(), "select a finding or a node whose fix is one safe write first")
            }
            Action::Exempt => {
                unless(self.exemptible().next().is_some(), "select a node that fails an enforcing rule first")
            }
            Action::RemoveTaint => {
                unless(self.selected_orphans().next().is_some(), "select a node with an orphan taint first")
            }
            Action::Vouch | Action::RemoveLabel => {
                unless(self.selected_nodes().any(|row| !row.flags.is_empty()), "select a flagged label or node first")
            }
            Action::ResumeReplacement => {
                unless(!replace::unfinished(&self.cluster).is_empty(), "no replacement is unfinished")
            }
            _ => None,
        }
    }
}
