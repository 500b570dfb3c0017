//! Where each part of the screen goes. Drawing, paging and the mouse all ask here.

use ratatui::layout::{
    Constraint::{Fill, Length},
    Layout, Position, Rect,
};

use super::{footer, header};
use crate::console::{
    State, View,
    state::{Areas, Body},
    widgets::panel::{WIDE, content, height_of},
};

pub struct Regions {
    pub header: Rect,
    pub tabs: Rect,
    pub banners: Rect,
    pub areas: Areas,
    pub toast: Rect,
    pub footer: Rect,
}

impl Regions {
    pub fn of(state: &State) -> Self {
        let (banners, toast) = (height_of(header::banners(state).len()), height_of(footer::toast(state).len()));
        let [header, tabs, banners, body, toast, footer] =
            Layout::vertical([Length(1), Length(1), Length(banners), Fill(1), Length(toast), Length(1)])
                .areas(Rect::from((Position::ORIGIN, state.size)));
        let areas = match state.screens.body() {
            Body::Page(_) => Areas { body, list: Rect::ZERO, sheet: body },
            Body::Editor(_) => {
                let [list, sheet] = if body.width >= WIDE {
                    Layout::horizontal([Fill(1), Fill(1)]).spacing(1).areas(body)
                } else {
                    Layout::vertical([Fill(2), Fill(1)]).areas(body)
                };
                Areas { body, list, sheet }
            }
            Body::View => state.view.lay_out(state, body),
        };
        Self { header, tabs, banners, areas, toast, footer }
    }

    pub fn list_rows(&self) -> usize {
        content(self.areas.list).height.into()
    }

    pub fn sheet_rows(&self) -> usize {
        content(self.areas.sheet).height.into()
    }

    pub fn sheet_width(&self) -> usize {
        self.areas.sheet.width.saturating_sub(3).into()
    }

    pub fn tab_at(&self, state: &State, at: Position) -> Option<&'static dyn View> {
        if !self.tabs.contains(at) {
            return None;
        }
        let mut right = 0;
        state.views.iter().copied().find(|view| {
            right += header::tab(state, *view).width();
            usize::from(at.x) < right
        })
    }

    pub fn row_at(&self, state: &State, at: Position) -> Option<usize> {
        let mut panels = state.view.panels(state, self.areas).into_iter();
        let (panel, mut shown) = panels.find(|(panel, _)| content(*panel).contains(at))?;
        shown.nth((at.y - content(panel).y).into())
    }
}
