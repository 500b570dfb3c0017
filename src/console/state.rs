//! All that the console knows and shows.

use std::{collections::BTreeSet, sync::Arc};

use ratatui::layout::Size;
use strum::EnumCount;

use super::{
    Action, Keymap, Theme,
    editing::Editing,
    enforcer::Enforcer,
    fleet::Fleet,
    input::Input,
    item::{Cursor, Item},
    node_list::NodeList,
    overlay::Overlay,
    question::Survey,
    sheet::{Sheet, Topic, Wrapped},
};
use crate::{
    controller::Role,
    model::{Cluster, Rule, Str, Time},
    report::Tone,
};

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, EnumCount, strum::Display, strum::VariantArray,
)]
pub enum View {
    #[default]
    Overview,
    Nodes,
    Rules,
    Pods,
    Labels,
    Timeline,
}

impl View {
    pub fn action(self) -> Action {
        [Action::Overview, Action::Nodes, Action::Rules, Action::Pods, Action::Labels, Action::Timeline][self as usize]
    }
}

/// What the user has chosen. It outlives a switch of context.
#[derive(Clone, Debug)]
pub struct Settings {
    pub theme: Theme,
    pub keymap: Keymap,
    pub ascii: bool,
    pub trusted_prefixes: Arc<[String]>,
}

/// Where the objects come from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    pub name: String,
    pub source: Source,
    pub readonly: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Context,
    Demo,
    Files,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Hosting {
    #[default]
    Off,
    On(Role),
}

/// One view's own state.
#[derive(Debug, Default)]
pub struct Tab {
    pub cursor: Cursor,
    pub filter: Input,
}

/// A topic that fills the screen.
#[derive(Debug)]
pub struct Page {
    pub topic: Topic,
    pub scroll: usize,
    pub filter: Input,
}

/// A line about what just happened.
#[derive(Debug)]
pub struct Toast {
    pub text: String,
    pub tone: Tone,
    pub at: Time,
}

/// A rule that was just enforced, until the fleet has followed.
#[derive(Debug)]
pub struct Rollout {
    /// As it was written, but for `dryRun`.
    pub rule: Arc<Rule>,
    pub total: usize,
    pub left: usize,
}

pub struct State {
    pub settings: Settings,
    pub place: Place,
    pub size: Size,
    /// The wall clock. See [`State::now`].
    pub(super) clock: Time,
    pub(super) version: Option<String>,
    pub(super) cluster: Cluster,
    /// Counts the changes that can alter an answer.
    pub(super) revision: u64,
    pub(super) fleet: Fleet,
    pub(super) nodes: NodeList,
    pub(super) survey: Survey,
    pub(super) hosting: Hosting,
    pub(super) writes_under_way: usize,
    pub(super) rollout: Option<Rollout>,

    pub(super) view: View,
    pub(super) tabs: [Tab; View::COUNT],
    /// The rows of the view, unless it is Nodes.
    pub(super) items: Vec<Item>,
    pub(super) marks: BTreeSet<Str>,
    pub(super) pane_shown: bool,
    pub(super) typing_filter: bool,
    pub(super) pages: Vec<Page>,
    /// The latest sheet that had to be worked out or fetched.
    pub(super) answered: Option<(Topic, Arc<Sheet>)>,
    /// The text of the page, of the editor's preview or of the detail pane.
    pub(super) wrapped: Wrapped,
    pub(super) editing: Option<Editing>,
    pub(super) overlay: Option<Overlay>,
    pub(super) toast: Option<Toast>,
}

impl State {
    pub fn new(settings: Settings, place: Place, view: View, hosting: Hosting, size: Size, clock: Time) -> Self {
        Self {
            settings,
            place,
            size,
            clock,
            view,
            hosting,
            pane_shown: true,
            version: None,
            cluster: Cluster::default(),
            revision: 0,
            fleet: Fleet::default(),
            nodes: NodeList::default(),
            survey: Survey::default(),
            writes_under_way: 0,
            rollout: None,
            tabs: Default::default(),
            items: vec![],
            marks: BTreeSet::new(),
            typing_filter: false,
            pages: vec![],
            answered: None,
            wrapped: Wrapped::default(),
            editing: None,
            overlay: None,
            toast: None,
        }
    }

    /// The time that the screen speaks of: for saved files, when they were saved.
    pub(super) fn now(&self) -> Time {
        self.cluster.saved_at.unwrap_or(self.clock)
    }

    /// Nobody enforces the rules, and this console is not about to.
    pub(super) fn lacks_enforcer(&self) -> bool {
        self.hosting == Hosting::Off && matches!(Enforcer::of(&self.cluster, self.now()), Enforcer::Nobody)
    }

    pub(super) fn tab(&self) -> &Tab {
        &self.tabs[self.view as usize]
    }

    pub(super) fn tab_mut(&mut self) -> &mut Tab {
        &mut self.tabs[self.view as usize]
    }

    /// The filter of the page, or else of the view.
    pub(super) fn filter(&self) -> &Input {
        self.pages.last().map_or(&self.tab().filter, |page| &page.filter)
    }

    pub(super) fn filter_mut(&mut self) -> &mut Input {
        match self.pages.last_mut() {
            Some(page) => &mut page.filter,
            None => {
                self.nodes.outdated |= self.view == View::Nodes;
                &mut self.tabs[self.view as usize].filter
            }
        }
    }

    /// The editor, unless a page covers it.
    pub(super) fn visible_editor(&self) -> Option<&Editing> {
        self.editing.as_ref().filter(|_| self.pages.is_empty())
    }

    pub(super) fn say(&mut self, tone: Tone, text: impl Into<String>) {
        self.toast = Some(Toast { text: text.into(), tone, at: self.clock });
    }
}
