//! From a key to a proposal, and from a confirmed proposal to its effects.

use std::{collections::BTreeMap, sync::Arc};

use super::{browse, edit};
use crate::{
    cluster::replace,
    console::{
        Action, Hosting, Source, State,
        enforcer::Enforcer,
        fleet::NodeRow,
        item::Item,
        message::{Effect, Effects},
        overlay::{Choice, Dialog, Overlay, Pick, Picker, Prompt, Purpose},
        proposal::{Departure, Outcome, Preview, Proposal},
        sheet::Topic,
        state::Rollout,
    },
    controller::Role,
    gate::Standing,
    model::{Node, Rule, Str, Tone, count},
};

pub fn act(state: &mut State, action: Action) -> Effects {
    let rule = state.selected_rule().cloned();
    let nodes = || state.selected_nodes().map(|row| row.node.clone());
    let proposal = match action {
        Action::Enforce => rule.map(|rule| match rule.spec.dry_run {
            true => Proposal::Enforce(rule),
            false => Proposal::DryRun { rule, lift: false },
        }),
        Action::DeleteRule => rule.map(Proposal::Delete),
        Action::ResumeReplacement => replace::unfinished(&state.cluster).into_iter().next().map(Proposal::Resume),
        Action::InstallCrd => Some(Proposal::InstallCrd),
        Action::Cordon => {
            let on = nodes().any(|node| !node.cordoned);
            Some(Proposal::Cordon(nodes().filter(|node| node.cordoned != on).collect(), on))
        }
        Action::RemoveTaint => {
            let orphans =
                state.selected_nodes().map(|row| (row.node.clone(), row.orphan_taints().cloned().collect::<Vec<_>>()));
            Some(Proposal::RemoveTaints(orphans.filter(|(_, taints)| !taints.is_empty()).collect()))
        }
        Action::Exempt => {
            state.overlay = Some(Prompt::open(Purpose::Exempt(exemptions(state)), "1h"));
            None
        }
        Action::Vouch => pick_label(state, Proposal::Vouch),
        Action::RemoveLabel => pick_label(state, Proposal::RemoveLabel),
        Action::Probe => nodes().next().or_else(|| state.cluster.nodes.values().next().cloned()).map(Proposal::Probe),
        Action::Host if matches!(state.hosting, Hosting::On(_)) => return leave(state, Departure::Watch),
        Action::Host => Some(Proposal::Host),
        Action::Suspend => return leave(state, Departure::Suspend),
        Action::Quit => return leave(state, Departure::Quit),
        _ => None,
    };
    proposal.into_iter().for_each(|proposal| ask(state, proposal));
    vec![]
}

pub fn ask(state: &mut State, proposal: Proposal) {
    state.overlay = Some(Overlay::Dialog(Dialog::open(proposal)));
}

/// The enforcing rules that a node fails, or is exempt from.
pub fn exemptible(row: &NodeRow) -> impl Iterator<Item = &Arc<Rule>> {
    let gates = row.gates.iter().filter(|gate| {
        let passes = !gate.held && matches!(gate.standing, Standing::Met | Standing::Bootstrapped);
        gate.rule.is_enforcing() && (!passes || gate.rule.brakes.exempt.contains_key(&row.node.name))
    });
    gates.map(|gate| &gate.rule)
}

fn exemptions(state: &State) -> Vec<(Arc<Rule>, Vec<Str>)> {
    let only = state.selected_rule().map(|rule| &rule.name);
    let mut rules: BTreeMap<&Str, (Arc<Rule>, Vec<Str>)> = BTreeMap::new();
    for row in state.selected_nodes() {
        for rule in exemptible(row).filter(|rule| only.is_none_or(|only| *only == rule.name)) {
            rules.entry(&rule.name).or_insert_with(|| (rule.clone(), vec![])).1.push(row.node.name.clone());
        }
    }
    rules.into_values().collect()
}

/// The proposal for the one flagged label in question. With several, the user picks.
fn pick_label(state: &mut State, propose: fn(Vec<Arc<Node>>, Str) -> Proposal) -> Option<Proposal> {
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
        Choice::new(key.to_string(), count(nodes.len(), "node"), Pick::Proposal(propose(nodes, key)))
    });
    state.overlay = Some(Picker::open("Which label?", choices.collect()));
    None
}

/// Asks first if that leaves rules unenforced or a write unfinished.
pub fn leave(state: &mut State, to: Departure) -> Effects {
    let matters = state.place.source != Source::Demo || to == Departure::Watch;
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
    match proposal {
        Proposal::Host => host(state),
        Proposal::Leave { to, .. } => depart(state, to),
        Proposal::Probe(node) => {
            browse::push(state, Topic::Guards { probe: Some(Item::Node(node.name.clone())) });
            vec![Effect::FetchGuards(Some(node))]
        }
        proposal => {
            state.writes_under_way += 1;
            vec![Effect::Perform(proposal, Box::new(preview))]
        }
    }
}

pub fn performed(state: &mut State, proposal: Proposal, outcome: Outcome) -> Effects {
    state.writes_under_way = state.writes_under_way.saturating_sub(1);
    let from_editor = matches!(proposal, Proposal::Create(..) | Proposal::Amend { .. } | Proposal::Replace { .. });
    match outcome {
        Outcome::Grew(preview) => {
            let mut dialog = Dialog::open(proposal);
            (dialog.preview, dialog.acknowledged, dialog.asked_again) = (Some(preview.clone()), Some(preview), true);
            state.overlay = Some(Overlay::Dialog(dialog));
        }
        Outcome::Failed(cause) => {
            if let Some(editing) = state.editing.as_mut().filter(|_| from_editor) {
                editing.editor.show_server(Err(cause.clone()));
            }
            state.say(Tone::Bad, cause);
        }
        Outcome::Done(text) => {
            state.say(Tone::Good, text);
            if let Some(rule) = proposal.rolls_out() {
                state.rollout = Some(Rollout { rule: rule.clone(), total: 0, left: 0 });
                let unenforced = matches!(Enforcer::of(&state.cluster, state.now()), Enforcer::Nobody);
                if unenforced && state.hosting == Hosting::Off && state.overlay.is_none() {
                    ask(state, Proposal::Host);
                }
            }
            match &proposal {
                Proposal::Create(rule, _) | Proposal::Amend { new: rule, .. } | Proposal::Replace { new: rule, .. } => {
                    return edit::applied(state, rule);
                }
                Proposal::Cordon(..) | Proposal::RemoveTaints(_) | Proposal::Exempt(..) => state.marks.clear(),
                _ => {}
            }
        }
    }
    vec![]
}
