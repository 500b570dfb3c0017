//! All that the console knows and shows.

mod editing;
mod kept;
mod obstacle;
pub mod overlay;
mod questions;
mod rights;
mod screens;
mod selection;
mod view;

use std::{collections::BTreeSet, sync::Arc};

pub use editing::Editing;
use foldhash::HashMap;
use indexmap::IndexMap;
pub use questions::Fetch;
use ratatui::layout::Size;
pub use screens::{Body, Page, Screen};
pub use view::{Areas, View, object_hints};

use self::{kept::Kept, screens::Screens};
use super::{
    Keymap, Theme,
    action::ViewName,
    fleet::FleetStatus,
    input::Input,
    item::Item,
    sheet::{Sheet, Topic, Wrapped},
};
use crate::{
    analysis::{EnforcedBy, FindingId, history::History},
    controller::Role,
    model::{Cluster, Rule, Str, Time},
    ops::Right,
    recording::Archive,
    report::{Destination, FindingReport, Link, Remark, Tone},
};

/// What the user has chosen. It outlives a switch of context.
#[derive(Clone, Debug)]
pub struct Settings {
    pub theme: Theme,
    pub keymap: Keymap,
    pub ascii: bool,
    pub trusted_prefixes: Arc<[String]>,
    /// The labels that have a column among the nodes.
    pub label_columns: Vec<Str>,
    /// The only one whose Pending pods are listed.
    pub namespace: Option<Str>,
}

/// Where the objects come from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClusterInfo {
    pub name: String,
    pub source: ClusterSource,
    pub readonly: bool,
    pub destination: Destination,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClusterSource {
    Context,
    Demo,
    Files,
    Recording,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Hosting {
    #[default]
    Off,
    On(Role),
}

/// Where the user is in one view.
#[derive(Debug, Default)]
pub struct Tab {
    /// The rows, unless the view keeps them in a form of its own.
    pub items: Vec<Item>,
    pub cursor: Cursor,
    pub filter: Input,
}

#[derive(Debug, Default)]
pub struct Cursor {
    pub index: usize,
    /// The first row on screen.
    pub top: usize,
    /// What it follows from row to row.
    pub item: Option<Item>,
    /// A key has been pressed in this view.
    pub in_use: bool,
    /// What it goes to when that appears, unless it is moved first.
    pub wanted: Option<Item>,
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
    pub info: ClusterInfo,
    pub size: Size,
    /// Where the past is kept, if anywhere.
    pub archive: Option<Archive>,
    /// The wall clock. See [`State::now`].
    pub(super) clock: Time,
    pub(super) version: Option<String>,
    pub(super) cluster: Cluster,
    /// Counts the changes that can alter an answer.
    pub(super) revision: u64,
    pub(super) fleet: FleetStatus,
    /// `None` until they are first worked out.
    pub(super) findings: Option<IndexMap<FindingId, FindingReport>>,
    /// While it is rewound: the findings of the present, which the timeline has heard of.
    pub(super) present_findings: Option<IndexMap<FindingId, FindingReport>>,
    /// While it is rewound: the whole recording's incidents, once they are worked out.
    pub(super) recorded: Option<Arc<History>>,
    /// The latest, and the rule that it is of.
    pub(super) backtest: Option<(Arc<Rule>, Vec<Remark>)>,
    pub(super) hosting: Hosting,
    /// The server's answers so far.
    pub(super) rights: HashMap<Right, bool>,
    pub(super) writes_under_way: usize,
    pub(super) rollout: Option<Rollout>,

    pub(super) views: &'static [&'static dyn View],
    /// The open one.
    pub(super) view: &'static dyn View,
    pub(super) tab: Tab,
    /// Of the other views, as the user left them.
    other_tabs: HashMap<&'static ViewName, Tab>,
    pub(super) kept: Kept,
    pub(super) screens: Screens,
    pub(super) marks: BTreeSet<Str>,
    pub(super) pane_shown: bool,
    /// The latest sheet that had to be worked out or fetched.
    pub(super) answered: Option<(Topic, Arc<Sheet>)>,
    /// The text of the page, of the editor's preview or of the detail pane.
    pub(super) wrapped: Wrapped,
    /// What the marked row of the page opens to.
    pub(super) marked_link: Option<Link>,
    pub(super) toast: Option<Toast>,
}

impl State {
    pub fn new(
        settings: Settings,
        info: ClusterInfo,
        views: &'static [&'static dyn View],
        view: &'static dyn View,
        hosting: Hosting,
        size: Size,
        clock: Time,
    ) -> Self {
        Self {
            settings,
            info,
            size,
            clock,
            views,
            view,
            hosting,
            pane_shown: true,
            version: None,
            cluster: Cluster::default(),
            revision: 0,
            fleet: FleetStatus::default(),
            findings: None,
            archive: None,
            present_findings: None,
            recorded: None,
            backtest: None,
            rights: HashMap::default(),
            marked_link: None,
            writes_under_way: 0,
            rollout: None,
            tab: Tab::default(),
            other_tabs: HashMap::default(),
            kept: Kept::default(),
            screens: Screens::default(),
            marks: BTreeSet::new(),
            answered: None,
            wrapped: Wrapped::default(),
            toast: None,
        }
    }

    /// The time that the screen speaks of: for saved files, when they were saved.
    pub(super) fn now(&self) -> Time {
        self.cluster.saved_at.unwrap_or(self.clock)
    }

    pub(super) fn is_rewound(&self) -> bool {
        self.cluster.replay.is_some()
    }

    /// Nobody enforces the rules, and this console is not about to.
    pub(super) fn lacks_enforcer(&self) -> bool {
        self.hosting == Hosting::Off && matches!(EnforcedBy::of(&self.cluster, self.now()), EnforcedBy::Nobody)
    }

    /// The filter of the page, or else of the view.
    pub(super) fn filter(&self) -> &Input {
        self.screens.page().map_or(&self.tab.filter, |page| &page.filter)
    }

    pub(super) fn filter_mut(&mut self) -> &mut Input {
        self.screens.page_mut().map_or(&mut self.tab.filter, |page| &mut page.filter)
    }

    /// Switches to a view, or back to the open one from its pages.
    pub(super) fn show(&mut self, view: &'static dyn View) {
        self.screens.close(|screen| matches!(screen, Screen::Page(_) | Screen::Filter));
        self.other_tabs.insert(self.view.name(), std::mem::take(&mut self.tab));
        self.tab = self.other_tabs.remove(view.name()).unwrap_or_default();
        self.view = view;
        (self.wrapped, self.marked_link) = (Wrapped::default(), None);
    }

    pub(super) fn open_page(&mut self, topic: Topic) {
        // Only the pages that need no fetch can be gone back to.
        let is_stale = |open: &Topic| {
            *open == topic
                || matches!(
                    (open, &topic),
                    (Topic::Yaml(_) | Topic::Guards { .. }, _) | (Topic::Log(..), Topic::Log(..))
                )
        };
        self.screens
            .close(|screen| matches!(screen, Screen::Page(page) if is_stale(&page.topic) && page.dialog.is_none()));
        self.answered.take_if(|(answered, _)| !answered.is_computed());
        self.marked_link = None;
        self.screens.open(Screen::Page(Page::new(topic)));
    }

    pub(super) fn say(&mut self, tone: Tone, text: impl Into<String>) {
        self.toast = Some(Toast { text: text.into(), tone, at: self.clock });
    }
}
