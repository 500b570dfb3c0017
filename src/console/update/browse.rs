//! Moving about, and looking at things.

use std::collections::BTreeMap;

use strum::{IntoEnumIterator, VariantArray};

use super::{edit, propose};
use crate::{
    analysis::Scenario,
    console::{
        Action, Source, State, THEMES, View,
        input::Input,
        item::Item,
        keymap::Layer,
        layout::Regions,
        message::{Effect, Effects},
        node_list::{Scope, SortBy},
        overlay::{Choice, Pick, Picker},
        sheet::Topic,
        state::Page,
    },
    model::{Kind, Str, count, printable, printable_lines},
    report::Tone,
};

pub fn act(state: &mut State, action: Action) -> Effects {
    state.refresh_rows();
    if let Some(obstacle) = state.obstacle(action) {
        state.say(Tone::Warning, obstacle);
        return vec![];
    }
    state.tab_mut().cursor.in_use |= action.group() != Action::Overview.group();
    let regions = Regions::of(state);
    if let Some(rows) = action.rows(if state.pages.is_empty() { regions.list_rows() } else { regions.sheet_rows() }) {
        match state.pages.last_mut() {
            Some(page) => page.scroll = page.scroll.saturating_add_signed(rows),
            None => state.select(state.tab().cursor.index.saturating_add_signed(rows)),
        }
        return vec![];
    }
    if let Some(view) = View::VARIANTS.iter().find(|view| view.action() == action) {
        show(state, *view);
        return vec![];
    }
    let views = View::VARIANTS.len();
    match action {
        Action::NextView => show(state, View::VARIANTS[(state.view as usize + 1) % views]),
        Action::PreviousView => show(state, View::VARIANTS[(state.view as usize + views - 1) % views]),
        Action::Open => open(state),
        Action::Back => back(state),
        Action::Filter => state.typing_filter = true,
        Action::Sort => {
            let next = SortBy::iter().skip_while(|by| *by != state.nodes.sort_by).nth(1);
            (state.nodes.sort_by, state.nodes.reversed, state.nodes.outdated) = (next.unwrap_or_default(), false, true);
        }
        Action::ReverseSort => (state.nodes.reversed, state.nodes.outdated) = (!state.nodes.reversed, true),
        Action::ShowNodes => show_nodes(state),
        Action::Yaml => {
            let Some(object) = state.selected_object() else { return vec![] };
            push(state, Topic::Yaml(object.clone()));
            return vec![Effect::FetchYaml(object)];
        }
        Action::BlastRadius => match state.pages.last_mut().map(|page| &mut page.topic) {
            Some(Topic::BlastRadius(_, scenario)) => *scenario = other(*scenario),
            _ => state
                .selected_object()
                .into_iter()
                .for_each(|rule| push(state, Topic::BlastRadius(rule, Scenario::Now))),
        },
        Action::Copy => return copy(state),
        Action::GroupMap => offer_groups(state),
        Action::TogglePane => state.pane_shown = !state.pane_shown,
        Action::Mark => {
            if let Some(Item::Node(name)) = state.selected().cloned()
                && !state.marks.remove(&name)
            {
                state.marks.insert(name);
            }
            state.select(state.tab().cursor.index + 1);
        }
        Action::MarkAll => state.marks.extend(state.nodes.rows.iter().map(|row| row.node.name.clone())),
        Action::Guards => {
            push(state, Topic::Guards { probe: None });
            return vec![Effect::FetchGuards(None)];
        }
        Action::NewRule => return edit::offer_starts(state),
        Action::Edit => edit::edit_rule(state),
        Action::Context => return vec![Effect::ListContexts],
        Action::LogIn => return vec![Effect::LogIn],
        Action::Theme => {
            let themes = THEMES.names().map(|name| Choice::new(name, "", Pick::Theme));
            state.overlay = Some(Picker::open("Theme", themes.collect()));
        }
        Action::Command => {
            let keymap = &state.settings.keymap;
            let choices = keymap.actions(Layer::Browse).filter(|action| action.rows(1).is_none()).map(|action| {
                let key = keymap.keys(Layer::Browse, action).next().unwrap_or_default();
                Choice::new(action.to_string(), format!("{key:8} {}", action.description()), Pick::Action(action))
            });
            state.overlay = Some(Picker::open("Command", choices.collect()));
        }
        Action::Help => push(state, Topic::Help),
        Action::Redraw => return vec![Effect::Redraw],
        _ => return propose::act(state, action),
    }
    vec![]
}

pub fn other(scenario: Scenario) -> Scenario {
    match scenario {
        Scenario::Now => Scenario::AllFail,
        Scenario::AllFail => Scenario::Now,
    }
}

pub fn show(state: &mut State, view: View) {
    state.pages.clear();
    (state.view, state.typing_filter, state.wrapped) = (view, false, Default::default());
}

pub fn push(state: &mut State, topic: Topic) {
    // Only the pages that need no fetch can be gone back to.
    state.pages.retain(|page| page.topic != topic && !matches!(page.topic, Topic::Yaml(_) | Topic::Guards { .. }));
    state.answered.take_if(|(answered, _)| !answered.is_worked_out());
    state.pages.push(Page { topic, scroll: 0, filter: Input::default() });
}

fn open(state: &mut State) {
    let item = match state.selected() {
        Some(Item::Entry(_)) => state.selected_object().or_else(|| state.selected().cloned()),
        item => item.cloned(),
    };
    item.into_iter().for_each(|item| push(state, Topic::Detail(item)));
}

fn back(state: &mut State) {
    if !state.filter().text().is_empty() {
        *state.filter_mut() = Input::default();
    } else if state.pages.pop().is_some() {
        state.wrapped = Default::default();
    } else if state.view == View::Nodes && state.nodes.scope.take().is_some() {
        state.nodes.outdated = true;
    } else {
        state.marks.clear();
    }
}

fn show_nodes(state: &mut State) {
    let named =
        |title: &str, nodes: &[Str]| Scope::Named { title: title.into(), nodes: nodes.iter().cloned().collect() };
    state.nodes.scope = match (state.selected(), state.selected_object()) {
        (Some(Item::Finding(id)), _) if state.selected_nodes().next().is_some() => {
            state.finding(id).map(|finding| named(id.kind, &finding.nodes))
        }
        (Some(Item::Label(key)), _) => Some(Scope::Label(key.clone())),
        (_, Some(Item::Rule(name))) => Some(Scope::Rule(name)),
        (_, Some(Item::Node(name))) => Some(named(&name, std::slice::from_ref(&name))),
        _ => return,
    };
    show(state, View::Nodes);
    (*state.tab_mut(), state.nodes.outdated) = (Default::default(), true);
}

fn copy(state: &mut State) -> Effects {
    let sheet =
        state.topic().or_else(|| state.selected().cloned().map(Topic::Detail)).and_then(|topic| state.sheet(&topic));
    let copied = match (sheet.and_then(|sheet| sheet.copy.clone()), state.selected_object()) {
        _ if state.view == View::Nodes && state.pages.is_empty() && !state.marks.is_empty() => {
            Some(("the marked names", state.marks.iter().map(|name| printable(name)).collect::<Vec<_>>().join("\n")))
        }
        (Some(copy), _) => Some(copy),
        (None, Some(Item::Node(name) | Item::Rule(name))) => Some(("the name", printable(&name).into())),
        (None, Some(Item::Pod(key))) => Some(("the name", printable(&key.name).into())),
        (None, _) => None,
    };
    match copied {
        Some((what, text)) => copy_text(state, what, &text),
        None => {
            state.say(Tone::Warning, "there is nothing to copy here");
            vec![]
        }
    }
}

pub fn copy_text(state: &mut State, what: &str, text: &str) -> Effects {
    state.say(Tone::Good, format!("sent {what} to the terminal's clipboard"));
    vec![Effect::Copy(printable_lines(text))]
}

fn offer_groups(state: &mut State) {
    let mut keys: BTreeMap<&Str, foldhash::HashSet<&Str>> = BTreeMap::new();
    for (key, value) in state.cluster.nodes.values().flat_map(|node| node.labels.iter()) {
        keys.entry(key).or_default().insert(value);
    }
    let mut keys: Vec<_> = keys.into_iter().map(|(key, values)| (key, values.len())).collect();
    // A label with one value, or with one for each node, makes a poor map.
    keys.sort_by_key(|(_, values)| !(2..=30).contains(values));
    let keys = keys
        .into_iter()
        .map(|(key, values)| Choice::new(key.as_str(), count(values, "value"), Pick::GroupBy(Some(key.clone()))));
    let choices = [Choice::new("(pool)", "each provider's own label", Pick::GroupBy(None))].into_iter().chain(keys);
    state.overlay = Some(Picker::open("Group the map by", choices.collect()));
}

impl State {
    /// Why the action cannot be done here and now. Hints show only the actions that can.
    pub(in crate::console) fn obstacle(&self, action: Action) -> Option<&'static str> {
        use Action::*;
        let unless = |possible: bool, obstacle| (!possible).then_some(obstacle);
        let in_nodes = self.view == View::Nodes && self.pages.is_empty();
        let rule = || self.selected_rule().filter(|rule| !rule.deleting);
        let nodes = || self.selected_nodes();
        let writes = matches!(
            action,
            Enforce
                | DeleteRule
                | ResumeReplacement
                | InstallCrd
                | Exempt
                | Cordon
                | RemoveTaint
                | Vouch
                | RemoveLabel
                | Probe
                | Host
                | Apply
        );
        match action {
            _ if self.editing.is_some() && !self.pages.is_empty() => unless(
                action.rows(1).is_some() || matches!(action, Back | Filter | Quit | Redraw | Help),
                "close this page first",
            ),
            _ if self.place.source == Source::Files && (writes || matches!(action, Guards | LogIn)) => {
                Some("this needs a cluster, and these are saved files")
            }
            _ if writes && self.place.readonly => Some("nodegate is read-only here"),
            Context | LogIn => unless(self.place.source != Source::Demo, "the demo has no contexts"),
            Sort | ReverseSort | Mark | MarkAll => unless(in_nodes, "this works in the Nodes view"),
            Yaml => unless(self.selected_object().is_some(), "select a node, a rule or a pod first"),
            ShowNodes => unless(
                matches!(self.selected(), Some(Item::Label(_)))
                    || matches!(self.selected_object(), Some(Item::Rule(_) | Item::Node(_))),
                "select a finding, a rule or a label first",
            ),
            BlastRadius | Enforce | Edit | DeleteRule => unless(rule().is_some(), "select a rule first"),
            InstallCrd => unless(!self.cluster.feed(Kind::Rules).is_live(), "this cluster has the CRD already"),
            Cordon => unless(nodes().next().is_some(), "select a node first"),
            Exempt => {
                unless(propose::exemptible(self).next().is_some(), "select a node that fails an enforcing rule first")
            }
            RemoveTaint => unless(propose::orphans(self).next().is_some(), "select a node with an orphan taint first"),
            Vouch | RemoveLabel => {
                unless(nodes().any(|row| !row.flags.is_empty()), "select a flagged label or node first")
            }
            ResumeReplacement => {
                unless(!crate::ops::replace::unfinished(&self.cluster).is_empty(), "no replacement is unfinished")
            }
            _ => None,
        }
    }
}
