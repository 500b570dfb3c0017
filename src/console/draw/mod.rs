//! Draws a frame: the header, the body, the footer and any overlay. It only reads the state.

mod ascii;
mod demo_tips;
mod editor;
mod footer;
mod header;
mod layout;
mod overlay;
mod strip;

pub use layout::Regions;
pub use overlay::dialog_body;
use ratatui::Frame;

use super::{
    State,
    state::{Areas, Body},
    theme::Ink,
    widgets::{outage, panel},
};

pub fn draw(state: &State, frame: &mut Frame) {
    let (area, regions) = (frame.area(), Regions::of(state));
    // The terminal was resized a moment ago, and the message that says so is on its way.
    if area.as_size() != state.size {
        return;
    }
    frame.buffer_mut().set_style(area, state.settings.theme.style(Ink::Text));
    header::draw(state, frame, regions.header, regions.tabs, regions.banners);
    match state.screens.body() {
        Body::Page(page) => panel::sheet(state, frame, regions.areas.sheet, page.scroll.top),
        Body::Editor(editing) => editor::draw(state, editing, frame, regions.areas),
        Body::View => draw_view(state, frame, regions.areas),
    }
    footer::draw(state, frame, regions.toast, regions.footer);
    overlay::draw(state, frame);
    if state.settings.ascii {
        ascii::flatten(frame.buffer_mut());
    }
}

fn draw_view(state: &State, frame: &mut Frame, areas: Areas) {
    if let Some((ink, text)) = state.view.needs().iter().find_map(|kind| outage::missing(state, *kind)) {
        return panel::notice(state, frame, areas.body, ink, &text);
    }
    state.view.draw(state, frame, areas);
    panel::sheet(state, frame, areas.sheet, 0);
}
