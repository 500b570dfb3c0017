//! Where each part of the screen goes. Drawing, paging and the mouse all ask here.

use ratatui::layout::{Constraint::*, Layout, Position, Rect};
use strum::VariantArray;

use super::{State, View, item::Item, views};

/// From this width on, two panels fit side by side.
const WIDE: u16 = 110;
/// Enough for nearly any finding with its fix.
const WHY_ROWS: u16 = 13;

/// A part that is not shown is empty. A panel's area includes its title line.
#[derive(Default)]
pub struct Regions {
    pub header: Rect,
    pub tabs: Rect,
    pub banners: Rect,
    /// Everything between the banners and the toast.
    pub body: Rect,
    /// The view's table, or the editor's text.
    pub list: Rect,
    pub findings: Rect,
    pub rules: Rect,
    pub map: Rect,
    /// The newest entries of the timeline, where the Overview has room.
    pub latest: Rect,
    /// The page, the editor's preview or the detail pane.
    pub sheet: Rect,
    pub toast: Rect,
    pub footer: Rect,
}

fn rows(count: usize) -> u16 {
    count.try_into().unwrap_or(u16::MAX)
}

/// What is under a panel's title line.
pub fn content(panel: Rect) -> Rect {
    Rect { y: panel.y.saturating_add(1), height: panel.height.saturating_sub(1), ..panel }
}

impl Regions {
    pub fn of(state: &State) -> Self {
        let (banners, toast) = (rows(views::banners(state).len()), rows(views::toast(state).len()));
        let [header, tabs, banners, body, toast, footer] =
            Layout::vertical([Length(1), Length(1), Length(banners), Fill(1), Length(toast), Length(1)])
                .areas(Rect::from((Position::ORIGIN, state.size)));
        let mut regions = Self { header, tabs, banners, body, toast, footer, ..Self::default() };
        match () {
            () if !state.pages.is_empty() => regions.sheet = body,
            () if state.editing.is_some() && body.width >= WIDE => {
                [regions.list, regions.sheet] = Layout::horizontal([Fill(1), Fill(1)]).spacing(1).areas(body);
            }
            () if state.editing.is_some() => {
                [regions.list, regions.sheet] = Layout::vertical([Fill(2), Fill(1)]).areas(body)
            }
            () if state.view == View::Overview => regions.lay_out_overview(state),
            () if !state.pane_shown || state.row_count() == 0 => regions.list = body,
            () => {
                // A short list leaves the rest to the pane. Nodes come and go, so their pane stays put.
                let pane = body.height * if state.view == View::Timeline { 1 } else { 2 } / 5;
                let wanted = if matches!(state.view, View::Nodes | View::Timeline) {
                    u16::MAX
                } else {
                    rows(state.row_count() + 2)
                };
                [regions.list, regions.sheet] =
                    Layout::vertical([Length(wanted.min(body.height - pane)), Fill(1)]).areas(body);
            }
        }
        regions
    }

    fn lay_out_overview(&mut self, state: &State) {
        let (findings, rules) = state.overview_items();
        let height = self.body.height;
        let findings = rows(findings.len() + 1).clamp(2, (height * 3 / 10).max(2));
        let rules = rows(rules.len() + 1).clamp(2, (height / 4).max(2));
        let rest;
        [self.findings, self.rules, rest] =
            Layout::vertical([Length(findings), Length(rules), Fill(1)]).areas(self.body);
        if !state.pane_shown || state.row_count() == 0 {
            self.map = rest;
        } else if rest.width >= WIDE {
            [self.sheet, self.map] = Layout::horizontal([Fill(3), Fill(2)]).spacing(1).areas(rest);
            if self.sheet.height >= WHY_ROWS + 5 && state.cluster.timeline.is_some() {
                [self.sheet, self.latest] = Layout::vertical([Length(WHY_ROWS), Fill(1)]).areas(self.sheet);
            }
        } else {
            let map = rows(state.fleet.groups.len() + 2).min(rest.height * 2 / 5);
            [self.map, self.sheet] = Layout::vertical([Length(map), Fill(1)]).areas(rest);
        }
    }

    pub fn list_rows(&self) -> usize {
        content(self.list).height.max(content(self.findings).height).into()
    }

    pub fn sheet_rows(&self) -> usize {
        content(self.sheet).height.into()
    }

    pub fn sheet_width(&self) -> usize {
        self.sheet.width.saturating_sub(3).into()
    }

    pub fn tab_at(&self, state: &State, at: Position) -> Option<View> {
        let mut right = 0;
        let mut tabs = View::VARIANTS.iter().copied().filter(|_| self.tabs.contains(at));
        tabs.find(|view| {
            right += views::tab(state, *view).width();
            usize::from(at.x) < right
        })
    }

    pub fn row_at(&self, state: &State, at: Position) -> Option<usize> {
        let (findings, rules) = state.overview_items();
        let cursor = &state.tab().cursor;
        let sections = match state.view {
            View::Overview => vec![
                (self.findings, overview_window(self.findings, 0..findings.len(), cursor.index)),
                (self.rules, overview_window(self.rules, findings.len()..findings.len() + rules.len(), cursor.index)),
            ],
            _ => vec![(self.list, cursor.top..state.row_count())],
        };
        let (panel, mut shown) = sections.into_iter().find(|(panel, _)| content(*panel).contains(at))?;
        shown.nth((at.y - content(panel).y).into())
    }
}

/// The part of an Overview section that its panel shows.
pub fn overview_window(panel: Rect, section: std::ops::Range<usize>, cursor: usize) -> std::ops::Range<usize> {
    let height = usize::from(content(panel).height);
    let top =
        if section.contains(&cursor) { (cursor + 1).saturating_sub(height).max(section.start) } else { section.start };
    top..section.end.min(top + height)
}

impl State {
    /// The Overview's findings, and its rules.
    pub(super) fn overview_items(&self) -> (&[Item], &[Item]) {
        self.items.split_at(self.items.partition_point(|item| matches!(item, Item::Finding(_))))
    }
}
