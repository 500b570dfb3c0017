//! The strip of time: where a rewound console is in its recording, and where the incidents and the gaps are.

use ratatui::text::Line;

use crate::{
    analysis::history::History,
    console::{Action, ClusterSource, State, theme::Ink, widgets::panel::clip},
    model::{Time, age},
    report::moment,
};

pub fn lines(state: &State) -> Vec<Line<'static>> {
    let (theme, now, cue) = (&state.settings.theme, state.now(), |action| state.settings.keymap.cue(action));
    let end = if state.info.source == ClusterSource::Recording { "end" } else { "now" };
    let keys = format!(
        "  {} {} change  {} {} incident  {} time  {} {end}",
        cue(Action::Earlier),
        cue(Action::Later),
        cue(Action::EarlierIncident),
        cue(Action::LaterIncident),
        cue(Action::GoToTime),
        cue(Action::Now),
    );
    let title =
        Line::from(vec![theme.span(Ink::Badge, format!(" AS OF {} UTC ", moment(now))), theme.span(Ink::Quiet, keys)]);
    let strip = state.recorded.as_ref().and_then(|history| strip(state, history)).unwrap_or_default();
    vec![clip(title, state.size.width.into()), strip]
}

fn strip(state: &State, history: &History) -> Option<Line<'static>> {
    let (theme, now) = (&state.settings.theme, state.now());
    let (from, to) = (history.coverage.start()?, history.coverage.end(now)?);
    let (left, right) = (format!(" -{} ", age(to - from)), to.format(" %H:%M ").to_string());
    let width = usize::from(state.size.width).checked_sub(left.len() + right.len() + 1)?;
    let place = |time: Time| {
        let share = (time.clamp(from, to) - from).as_seconds_f64() / (to - from).as_seconds_f64().max(0.001);
        (share * width as f64) as usize
    };
    let mut cells = vec![(Ink::Quiet, "─"); width + 1];
    let mut paint = |start, end: Time, cell| cells[place(start)..=place(end.max(start))].fill(cell);
    history.coverage.gaps.iter().for_each(|gap| paint(gap.from, gap.to, (Ink::Warning, "░")));
    // One that lasts is marked where it began, or it would hide all that came after it.
    history.incidents.iter().for_each(|one| paint(one.start, one.end.unwrap_or(one.start), (Ink::Bad, "█")));
    paint(now, now, (Ink::Badge, "●"));
    let cells = cells.into_iter().map(|(ink, shape)| theme.span(ink, shape));
    Some([theme.span(Ink::Quiet, left)].into_iter().chain(cells).chain([theme.span(Ink::Quiet, right)]).collect())
}
