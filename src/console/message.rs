//! What reaches the state, and what it asks of the world in return.

use std::{path::PathBuf, sync::Arc};

use crossterm::event::Event;

use super::{
    Theme,
    editor::{Draft, Save, SaveOutcome},
    item::Item,
    proposal::Departure,
    question::Answer,
};
use crate::{
    analysis::history::History,
    controller::Role,
    model::{Cluster, Node, Rule, Subject, Time, Touched, What, When},
    ops::{Outcome, Preview, Right, Write},
    report::Tone,
};

pub enum Message {
    Terminal(Event),
    Clock(Time),
    Cluster(Box<Cluster>, Touched),
    /// A moment of the past, or the present again.
    Rewound(Box<Cluster>),
    /// All that the recording has to tell.
    Recorded(Arc<History>),
    Answer(Answer),
    Role(Role),
    /// Hosting was asked for on the command line, and has not begun because of this.
    UnseenController,
    DraftNotKept(String),
    Version(Option<String>),
    /// Whether the user has it.
    Right(Right, bool),
    Performed(Write, Outcome),
    /// The server's dry run of a new rule: its warnings, or why it refused.
    Checked(Arc<Rule>, Result<Vec<String>, String>),
    Contexts(Vec<String>),
    Theme(Box<Theme>),
    Drafts(Vec<Draft>),
    Opened(PathBuf, String),
    NotOpened(PathBuf, String),
    /// How saving went, for the editor whose draft has this name.
    Saved {
        draft: String,
        save: Box<Save>,
        outcome: SaveOutcome,
    },
    /// A slow disk has answered what the user is still waiting for.
    DiskAnswered,
    /// The text that came back from `$EDITOR`.
    Edited(String),
    Said(Tone, String),
}

#[derive(Debug)]
pub enum Effect {
    /// Stops hosting, and then goes there.
    Leave(Departure),
    Host,
    Perform(Write, Box<Preview>),
    Check(Arc<Rule>),
    Rewind(Seek),
    FetchYaml(Item),
    FetchGuards(Option<Arc<Node>>),
    Record(Subject, What),
    ListContexts,
    LogIn,
    LoadTheme(String),
    Copy(String),
    Redraw,
    ListDrafts,
    /// `None` discards the draft.
    KeepDraft(String, Option<String>),
    Open(PathBuf),
    Save {
        draft: String,
        save: Box<Save>,
    },
    TakeDiskAnswer,
    EditExternally(String),
}

/// Where in time to go.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Seek {
    Earlier,
    Later,
    EarlierIncident,
    LaterIncident,
    To(When),
    End,
}

pub type Effects = Vec<Effect>;
