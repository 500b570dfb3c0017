//! From a key to a proposal, and from a confirmed proposal to its effects.

use std::{collections::BTreeMap, sync::Arc};

use chrono::TimeDelta;

use super::edit;
use crate::{
    console::{
        Action, ClusterSource, Hosting, State,
        item::Item,
        message::{Effect, Effects},
        proposal::{Departure, Proposal},
        sheet::Topic,
        state::{
            Rollout, Screen,
            overlay::{Choice, Dialog, Overlay, Pick, Picker, Prompt, Purpose},
        },
    },
    controller::Role,
    model::{Node, Rule, Str, Taint, count},
    ops::{Outcome, Preview, Write, replace},
    report::Tone,
};

pub fn act(state: &mut State, action: Action) -> Effects {
    let rule = state.selected_rule().cloned();
    let nodes = || state.selected_nodes().map(|row| row.node.clone());
    let write = match action {
        Action::Enforce => rule.map(|rule| match rule.spec.dry_run {
            true => Write::Enforce(rule),
            false => Write::DryRun { rule, lift: false },
        }),
        Action::DeleteRule => rule.map(Write::Delete),
        Action::ResumeReplacement => replace::unfinished(&state.cluster).into_iter().next().map(Write::Resume),
        Action::Fix => state.selected_remedy().cloned().map(Write::Remedy),
        Action::InstallCrd => Some(Write::InstallCrd),
        Action::Cordon => {
            let on = nodes().any(|node| !node.cordoned);
            Some(Write::Cordon(nodes().filter(|node| node.cordoned != on).collect(), on))
        }
        Action::RemoveTaint => {
            let orphans: Vec<_> = state.selected_orphans().collect();
            let nodes = orphans.chunk_by(|a, b| a.0.name == b.0.name);
            let nodes = nodes.map(|own| (own[0].0.clone(), own.iter().map(|(_, taint)| Taint::clone(taint)).collect()));
            Some(Write::RemoveTaints(nodes.collect()))
        }
        Action::Exempt => {
            state.screens.open(Prompt::open(Purpose::Exempt(exemptions(state)), "1h"));
            None
        }
        Action::Vouch => pick_label(state, Write::Vouch),
        Action::RemoveLabel => pick_label(state, Write::RemoveLabel),
        Action::Probe => {
            let node = nodes().next().or_else(|| state.cluster.nodes.values().next().cloned());
            if let Some(node) = node {
                ask(state, Proposal::Probe(node));
            }
            None
        }
        Action::Host if matches!(state.hosting, Hosting::On(_)) => return leave(state, Departure::Watch),
        Action::Host => {
            ask(state, Proposal::Host);
            None
        }
        Action::Suspend => return leave(state, Departure::Suspend),
        Action::Quit => return leave(state, Departure::Quit),
        _ => None,
    };
    if let Some(write) = write {
        ask(state, write.into());
    }
    vec![]
}

pub fn ask(state: &mut State, proposal: Proposal) {
    state.screens.open(Overlay::Dialog(Dialog::open(proposal)));
}

/// Opens a dialog that no key asked for, unless the user is busy with another overlay. `otherwise` is then said.
pub fn interrupt(state: &mut State, mut dialog: Box<Dialog>, otherwise: String) {
    if matches!(state.screens.top(), Some(Screen::Overlay(_) | Screen::Filter)) {
        return state.say(Tone::Bad, otherwise);
    }
    dialog.armed_at = state.clock + TimeDelta::milliseconds(900);
    state.screens.open(Overlay::Dialog(dialog));
}

pub fn offer_to_host(state: &mut State, because: &str) {
    let otherwise = format!("{because}; press {} to host the controller here", state.settings.keymap.cue(Action::Host));
    interrupt(state, Dialog::open(Proposal::Host), otherwise);
}

fn exemptions(state: &State) -> Vec<(Arc<Rule>, Vec<Str>)> {
    let mut rules: BTreeMap<&Str, (Arc<Rule>, Vec<Str>)> = BTreeMap::new();
    for (rule, node) in state.exemptible() {
        rules.entry(&rule.name).or_insert_with(|| (rule.clone(), vec![])).1.push(node.clone());
    }
    rules.into_values().collect()
}

/// The proposal for the one flagged label in question. With several, the user picks.
fn pick_label(state: &mut State, propose: fn(Vec<Arc<Node>>, Str) -> Write) -> Option<Write> {
    let only = match state.selected() {
        Some(Item::Label(key)) => Some(key),
        Some(Item::Finding(id)) => id.label.as_ref(),
        _ => None,
    };
    let mut labels: BTreeMap<Str, Vec<Arc<Node>>> = BTreeMap::new();
    for row in state.selected_nodes() {
        for key in row.flags.iter().filter(|key| only.is_none_or(|only| only == *key)) {
            labels.entry(key.clone()).or_default().push(row.node.clone());
        }
    }
    if labels.len() <= 1 {
        return labels.pop_first().map(|(key, nodes)| propose(nodes, key));
    }
    let choices = labels.into_iter().map(|(key, nodes)| {
        Choice::new(key.to_string(), count(nodes.len(), "node"), Pick::Proposal(propose(nodes, key).into()))
    });
    state.screens.open(Picker::open("Which label?", choices.collect()));
    None
}

/// Asks first if that leaves rules unenforced or a write unfinished.
pub fn leave(state: &mut State, to: Departure) -> Effects {
    let matters = state.info.source != ClusterSource::Demo || to == Departure::Watch;
    let enforcing =
        state.hosting == Hosting::On(Role::Leading) && state.cluster.rules.values().any(|rule| rule.is_enforcing());
    let writing = state.writes_under_way > 0 && to != Departure::Watch;
    if matters && (enforcing || writing) {
        ask(state, Proposal::Leave { to, enforcing, writing });
        return vec![];
    }
    depart(state, to)
}

fn depart(state: &mut State, to: Departure) -> Effects {
    if to == Departure::Watch {
        state.hosting = Hosting::Off;
        state.say(Tone::Plain, "this console only watches now");
    }
    vec![Effect::Leave(to)]
}

pub fn host(state: &mut State) -> Effects {
    state.hosting = Hosting::On(Role::Starting);
    vec![Effect::Host]
}

pub fn confirmed(state: &mut State, proposal: Proposal, preview: Preview) -> Effects {
    // A dialog that opens by itself can do so over the past.
    if state.is_rewound() && !matches!(proposal, Proposal::Leave { .. }) {
        state.say(Tone::Bad, "nothing was written: this is the past");
        return vec![];
    }
    match proposal {
        Proposal::Host => host(state),
        Proposal::Leave { to, .. } => depart(state, to),
        Proposal::Probe(node) => {
            state.open_page(Topic::Guards { probe: Some(Item::Node(node.name.clone())) });
            vec![Effect::FetchGuards(Some(node))]
        }
        Proposal::Write(write) => {
            state.writes_under_way += 1;
            vec![Effect::Perform(write, Box::new(preview))]
        }
    }
}

pub fn performed(state: &mut State, write: Write, outcome: Outcome) -> Effects {
    state.writes_under_way = state.writes_under_way.saturating_sub(1);
    let from_editor = matches!(write, Write::Create(..) | Write::Amend { .. } | Write::Replace { .. });
    match outcome {
        Outcome::Grew(preview) => {
            let mut dialog = Dialog::open(write.into());
            (dialog.preview, dialog.acknowledged, dialog.asked_again) = (Some(preview.clone()), Some(preview), true);
            interrupt(state, dialog, "what you confirmed has grown since, so nothing was written".into());
        }
        Outcome::Failed(cause) => {
            if from_editor && let Some(editing) = state.screens.editor_mut() {
                editing.editor.show_server(Err(cause.clone()));
            }
            state.say(Tone::Bad, cause);
        }
        Outcome::Done(text) => {
            state.say(Tone::Good, text);
            if let Some(rule) = write.rolls_out() {
                state.rollout = Some(Rollout { rule: rule.clone(), total: 0, left: 0 });
            }
            let waits = matches!(&write, Write::Delete(rule) if rule.has_finalizer()) || write.rolls_out().is_some();
            if waits && state.lacks_enforcer() {
                offer_to_host(state, "nobody is enforcing");
            }
            match &write {
                Write::Create(rule, _) | Write::Amend { new: rule, .. } | Write::Replace { new: rule, .. } => {
                    return edit::applied(state, rule);
                }
                Write::Cordon(..) | Write::RemoveTaints(_) | Write::Exempt(..) => state.marks.clear(),
                _ => {}
            }
        }
    }
    vec![]
}
