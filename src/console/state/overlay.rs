//! What opens over the screen and takes the keys: a confirmation, a list to pick from, or a line to type.

use std::{path::PathBuf, sync::Arc};

use crate::console::{
    Action,
    editor::{FileText, Origin},
    fuzzy::{self, Match},
    input::Input,
    proposal::Proposal,
    sheet::{Scroll, Topic},
};
use crate::{
    model::{Rule, Str, Time},
    ops::Preview,
};

pub enum Overlay {
    Dialog(Box<Dialog>),
    Picker(Picker),
    Prompt(Prompt),
}

pub struct Dialog {
    pub proposal: Arc<Proposal>,
    /// A dialog that opens by itself takes no confirmation before this, since the key was meant for something else.
    pub armed_at: Time,
    /// `None` until it is worked out. Nothing can be confirmed before then.
    pub preview: Option<Preview>,
    /// What the user has had time to read: the first preview, or the one on screen when we last asked again.
    pub acknowledged: Option<Preview>,
    pub asked_again: bool,
    pub typed: Input,
    pub mistyped: bool,
    pub scroll: Scroll,
}

impl Dialog {
    pub fn open(proposal: Proposal) -> Box<Self> {
        Box::new(Self {
            proposal: proposal.into(),
            armed_at: Time::MIN_UTC,
            preview: None,
            acknowledged: None,
            asked_again: false,
            mistyped: false,
            typed: Input::default(),
            scroll: Scroll::default(),
        })
    }

    /// What must be typed to confirm.
    pub fn confirm_text(&self) -> Option<&Str> {
        self.preview.as_ref().filter(|preview| preview.refusal.is_none())?.confirm_text.as_ref()
    }

    /// The preview that a key may confirm now.
    pub fn confirmable(&self, clock: Time) -> Option<&Preview> {
        self.preview.as_ref().filter(|preview| preview.refusal.is_none() && self.armed_at <= clock)
    }

    pub fn has_grown(&self) -> bool {
        self.preview.as_ref().zip(self.acknowledged.as_ref()).is_some_and(|(now, then)| now.exceeds(then))
    }
}

pub struct Picker {
    pub title: &'static str,
    pub choices: Vec<Choice>,
    pub typed: Input,
    /// Among the matches.
    pub index: usize,
}

#[derive(Clone, Debug)]
pub struct Choice {
    pub name: String,
    pub note: String,
    pub pick: Pick,
}

#[derive(Clone, Debug)]
pub enum Pick {
    Action(Action),
    Context,
    Theme,
    GroupBy(Option<Str>),
    Column,
    Page(Topic),
    Text { text: String, origin: Origin, draft: Option<String> },
    File,
    Resolve(Resolution),
    Proposal(Proposal),
}

/// What to do about a file that has changed on disk since it was opened.
#[derive(Clone, Debug)]
pub enum Resolution {
    SaveElsewhere,
    Overwrite(PathBuf),
    Load(FileText),
}

impl Choice {
    pub fn new(name: impl Into<String>, note: impl Into<String>, pick: Pick) -> Self {
        Self { name: name.into(), note: note.into(), pick }
    }
}

impl Picker {
    pub fn open(title: &'static str, choices: Vec<Choice>) -> Overlay {
        Overlay::Picker(Self { title, choices, typed: Input::default(), index: 0 })
    }

    /// Best first.
    pub fn matches(&self) -> Vec<&Choice> {
        let ways = [Match::Exact, Match::Prefix, Match::Inside, Match::Scattered, Match::InNote];
        fuzzy::best_first(&self.choices, self.typed.text().trim(), &ways, |choice| (&choice.name, &choice.note))
    }
}

pub struct Prompt {
    pub purpose: Purpose,
    pub typed: Input,
    /// Why what was typed will not do.
    pub mistake: Option<String>,
}

pub enum Purpose {
    Open,
    Rewind,
    Save { overwrite: Option<String> },
    Exempt(Vec<(Arc<Rule>, Vec<Str>)>),
}

impl Prompt {
    pub fn open(purpose: Purpose, text: &str) -> Overlay {
        Overlay::Prompt(Self { purpose, typed: Input::new(text), mistake: None })
    }

    pub fn title(&self) -> &'static str {
        match self.purpose {
            Purpose::Open => "Open which file?",
            Purpose::Rewind => "Go to when? (09:41 in UTC, 10m ago, or a date and time)",
            Purpose::Save { .. } => "Save to which file?",
            Purpose::Exempt(_) => "Exempt for how long? (0s ends an exemption)",
        }
    }
}

impl Overlay {
    /// The line that takes typed text, if there is one.
    pub fn input(&mut self) -> Option<&mut Input> {
        match self {
            Self::Dialog(dialog) => dialog.confirm_text().is_some().then_some(&mut dialog.typed),
            Self::Picker(picker) => {
                picker.index = 0;
                Some(&mut picker.typed)
            }
            Self::Prompt(prompt) => Some(&mut prompt.typed),
        }
    }

    pub fn takes_text(&self) -> bool {
        !matches!(self, Self::Dialog(dialog) if dialog.confirm_text().is_none())
    }
}
