//! What a view must say about itself. The views are in `views/`.

use std::ops::Range;

use ratatui::{
    Frame,
    layout::{Constraint, Layout, Rect},
};

use super::State;
use crate::{
    console::{
        Action, Question, action::ViewName, fleet::RowChange, item::Item, message::Effects, sheet::Sheet, theme::Ink,
    },
    model::{Kind, Str},
};

/// One tab of the console. It has no fields: what it must remember goes in `State::kept`.
pub trait View: Sync {
    fn name(&self) -> &'static ViewName;

    /// Brings its rows up to date, as a rule by filling `state.tab.items`. It runs before every key and frame.
    fn refresh(&self, state: &mut State);

    /// Draws its rows, or says that there are none. The detail pane is drawn for it.
    fn draw(&self, state: &State, frame: &mut Frame, areas: Areas);

    /// Until these are listed, the screen says what is missing in place of the view.
    fn needs(&self) -> &'static [Kind] {
        &[Kind::Nodes]
    }

    /// What is to be worked out while it is open.
    fn questions(&self) -> Vec<Question> {
        vec![]
    }

    // Its rows, if they are too many to list for every frame.

    /// Hears of the nodes that changed, even while another view is open. `None` if all may have.
    fn follow(&self, _state: &mut State, _changes: Option<&[RowChange]>) {}

    fn row_count(&self, state: &State) -> usize {
        state.tab.items.len()
    }

    fn item_at(&self, state: &State, index: usize) -> Option<Item> {
        state.tab.items.get(index).cloned()
    }

    /// The row to which the cursor follows an item.
    fn position(&self, state: &State, item: &Item) -> Option<usize> {
        state.tab.items.iter().position(|other| other == item)
    }

    // Its items that are not objects.

    /// The text of the item's detail pane and page. With none, its object's is shown.
    fn explain(&self, _state: &State, _item: &Item) -> Option<Sheet> {
        None
    }

    /// The rule, node or pod that keys act on while the item is selected.
    fn object_of(&self, _state: &State, _item: &Item) -> Option<Item> {
        None
    }

    /// The nodes that the item is about.
    fn nodes_of<'a>(&self, _state: &'a State, _item: &Item) -> Option<&'a [Str]> {
        None
    }

    // Its keys.

    /// The actions that work in this view alone.
    fn own_actions(&self) -> &'static [Action] {
        &[]
    }

    /// Has the first go at every action. `None` leaves it its usual meaning.
    fn act(&self, _state: &mut State, _action: Action) -> Option<Effects> {
        None
    }

    /// The actions for the footer, most useful first.
    fn hints(&self, state: &State) -> Vec<Action> {
        object_hints(state.selected())
    }

    // Its share of the screen.

    fn lay_out(&self, state: &State, body: Rect) -> Areas {
        // A short list leaves the rest to the pane.
        let wanted = u16::try_from(self.row_count(state) + 2).unwrap_or(u16::MAX);
        Areas::split(state, body, wanted.min(body.height - body.height * 2 / 5))
    }

    /// Each panel of rows, with the indexes of those that it shows.
    fn panels(&self, state: &State, areas: Areas) -> Vec<(Rect, Range<usize>)> {
        vec![(areas.list, state.tab.cursor.top..self.row_count(state))]
    }

    /// Whether the detail pane keeps its text until the next is worked out, so as not to flicker.
    fn keeps_pane_while_loading(&self) -> bool {
        true
    }

    /// A count to follow the title in its tab.
    fn badge(&self, _state: &State) -> Option<(Ink, usize)> {
        None
    }

    /// For the end of the line of tabs: what keeps rows out of the view. `filter` is the note on its filter.
    fn narrowing(&self, _state: &State, filter: Option<String>) -> Vec<String> {
        filter.into_iter().collect()
    }
}

pub fn object_hints(selected: Option<&Item>) -> Vec<Action> {
    use Action::{
        BlastRadius, Copy, Cordon, DeleteRule, Describe, Edit, Enforce, Exempt, Fix, Logs, Lose, Mark, NewRule,
        RemoveLabel, RemoveTaint, ShowNodes, ShowPods, Sort, Vouch, Yaml,
    };
    match selected {
        Some(Item::Rule(_)) => vec![Enforce, BlastRadius, Edit, NewRule, ShowNodes, Yaml, DeleteRule],
        Some(Item::Node(_)) => vec![
            Fix,
            Logs,
            Describe,
            Yaml,
            Exempt,
            RemoveTaint,
            Vouch,
            RemoveLabel,
            Mark,
            Cordon,
            ShowPods,
            Lose,
            Sort,
            Copy,
        ],
        Some(_) => vec![Logs, Describe, Copy, Yaml],
        None => vec![NewRule],
    }
}

/// How the space between the header and the footer is shared. A part that is not shown is empty.
#[derive(Clone, Copy, Default)]
pub struct Areas {
    pub body: Rect,
    /// The view's table, or the editor's text.
    pub list: Rect,
    /// The page, the editor's preview or the detail pane.
    pub sheet: Rect,
}

impl Areas {
    /// A list of this height over the detail pane. With no pane, the list has the whole body.
    pub fn split(state: &State, body: Rect, height: u16) -> Self {
        if !state.has_pane() {
            return Self { body, list: body, sheet: Rect::ZERO };
        }
        let [list, sheet] = Layout::vertical([Constraint::Length(height), Constraint::Fill(1)]).areas(body);
        Self { body, list, sheet }
    }
}
