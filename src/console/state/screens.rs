//! What is open over the view, and in which order.

use super::{
    Editing,
    overlay::{Dialog, Overlay},
};
use crate::console::{
    input::Input,
    sheet::{Scroll, Topic},
};

pub enum Screen {
    Editor(Box<Editing>),
    Page(Page),
    /// The footer's line, while the filter of the page or the view is being typed.
    Filter,
    Overlay(Overlay),
}

/// A topic that fills the screen.
pub struct Page {
    pub topic: Topic,
    pub scroll: Scroll,
    pub filter: Input,
    /// It is a log whose end is in view, and so goes on taking new lines.
    pub follows: bool,
    /// The dialog that it was opened from, and that comes back when it closes.
    pub dialog: Option<Box<Dialog>>,
}

impl Page {
    pub fn new(topic: Topic) -> Self {
        Self {
            follows: matches!(topic, Topic::Log(..)),
            topic,
            scroll: Scroll::default(),
            filter: Input::default(),
            dialog: None,
        }
    }

    pub fn is_paused_log(&self) -> bool {
        matches!(self.topic, Topic::Log(..)) && !self.follows
    }
}

/// What fills the space between the header and the footer.
#[derive(Clone, Copy)]
pub enum Body<'a> {
    View,
    Editor(&'a Editing),
    Page(&'a Page),
}

impl From<Overlay> for Screen {
    fn from(overlay: Overlay) -> Self {
        Self::Overlay(overlay)
    }
}

impl Screen {
    /// A higher screen covers a lower one and takes the keys from it, whichever of them opened first.
    fn level(&self) -> u8 {
        match self {
            Self::Editor(_) => 0,
            Self::Page(_) => 1,
            Self::Filter => 2,
            Self::Overlay(_) => 3,
        }
    }
}

/// Lowest first.
#[derive(Default)]
pub struct Screens(Vec<Screen>);

impl Screens {
    /// Pages pile up. Any other screen takes the place of the one of its kind.
    pub fn open(&mut self, screen: impl Into<Screen>) {
        let screen = screen.into();
        if !matches!(screen, Screen::Page(_)) {
            self.close(|open| open.level() == screen.level());
        }
        self.0.insert(self.0.partition_point(|open| open.level() <= screen.level()), screen);
    }

    pub fn close(&mut self, which: impl Fn(&Screen) -> bool) {
        self.0.retain(|screen| !which(screen));
    }

    /// Goes back by one page.
    pub fn close_page(&mut self) {
        if let Some(at) = self.0.iter().rposition(|screen| matches!(screen, Screen::Page(_)))
            && let Screen::Page(Page { dialog: Some(dialog), .. }) = self.0.remove(at)
        {
            self.open(Overlay::Dialog(dialog));
        }
    }

    pub fn take_overlay(&mut self) -> Option<Overlay> {
        let top = self.0.pop_if(|screen| matches!(screen, Screen::Overlay(_)));
        if let Some(Screen::Overlay(overlay)) = top { Some(overlay) } else { None }
    }

    /// The screen that takes the keys. With none, the view does.
    pub fn top(&self) -> Option<&Screen> {
        self.0.last()
    }

    pub fn body(&self) -> Body<'_> {
        let highest = self.0.iter().rev().find_map(|screen| match screen {
            Screen::Editor(editing) => Some(Body::Editor(editing)),
            Screen::Page(page) => Some(Body::Page(page)),
            Screen::Filter | Screen::Overlay(_) => None,
        });
        highest.unwrap_or(Body::View)
    }

    pub fn shows_view(&self) -> bool {
        matches!(self.body(), Body::View)
    }

    pub fn has_filter(&self) -> bool {
        self.0.iter().any(|screen| matches!(screen, Screen::Filter))
    }

    /// Even if a page covers it.
    pub fn editor(&self) -> Option<&Editing> {
        self.0.iter().find_map(|screen| if let Screen::Editor(editing) = screen { Some(&**editing) } else { None })
    }

    pub fn editor_mut(&mut self) -> Option<&mut Editing> {
        self.0
            .iter_mut()
            .find_map(|screen| if let Screen::Editor(editing) = screen { Some(&mut **editing) } else { None })
    }

    /// The one that was opened last.
    pub fn page(&self) -> Option<&Page> {
        if let Body::Page(page) = self.body() { Some(page) } else { None }
    }

    pub fn page_mut(&mut self) -> Option<&mut Page> {
        self.0.iter_mut().rev().find_map(|screen| if let Screen::Page(page) = screen { Some(page) } else { None })
    }

    pub fn overlay(&self) -> Option<&Overlay> {
        if let Some(Screen::Overlay(overlay)) = self.0.last() { Some(overlay) } else { None }
    }

    pub fn overlay_mut(&mut self) -> Option<&mut Overlay> {
        if let Some(Screen::Overlay(overlay)) = self.0.last_mut() { Some(overlay) } else { None }
    }
}
