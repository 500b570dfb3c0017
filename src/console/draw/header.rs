//! The top of the screen: where we are, who enforces, the tabs, and what is wrong with the connection.

use ratatui::{
    Frame,
    layout::Rect,
    text::{Line, Span},
    widgets::Paragraph,
};

use super::{demo_tips, strip};
use crate::{
    analysis::EnforcedBy,
    console::{
        Action, ClusterSource, Hosting, State, View,
        fleet::NodeHealth,
        keymap::Layer,
        sheet::wrap,
        theme::Ink,
        widgets::{
            outage::next_key,
            panel::{bar, clip, name_end},
        },
    },
    controller::Role,
    model::{self, Cause, Kind, age, count, some_of},
    ops::replace,
    report::{Remark, Tone, why_unread},
};

pub fn draw(state: &State, frame: &mut Frame, summary: Rect, tab_line: Rect, banner_lines: Rect) {
    draw_summary(state, frame, summary);
    let tabs: Line = state.views.iter().flat_map(|view| tab(state, *view)).collect();
    let room = usize::from(tab_line.width).saturating_sub(tabs.width() + 1);
    frame.render_widget(clip(narrowing(state), room).right_aligned(), tab_line);
    frame.render_widget(tabs, tab_line);
    frame.render_widget(Paragraph::new(banners(state)), banner_lines);
}

fn draw_summary(state: &State, frame: &mut Frame, area: Rect) {
    let (theme, cluster, fleet) = (&state.settings.theme, &state.cluster, &state.fleet);
    let part = |ink, text: String| theme.span(ink, format!(" {text} "));
    let alarming = |n: usize, ink| if n > 0 { ink } else { Ink::Quiet };
    let name = name_end(&state.info.name, usize::from(area.width) / 3);
    // Each with its rank: on a narrow screen the highest go first.
    let mut left = vec![(5, part(Ink::Badge, "nodegate".into())), (0, part(Ink::Strong, name))];
    if state.info.readonly && state.cluster.saved_at.is_none() && state.info.source != ClusterSource::Files {
        left.push((1, part(Ink::Waiting, "read-only".into())));
    }
    left.extend(state.version.clone().map(|version| (7, part(Ink::Quiet, version))));
    if cluster.feed(Kind::Nodes).listed {
        left.push((2, part(Ink::Text, count(fleet.rows.len(), "node"))));
        let stuck = [NodeHealth::Held, NodeHealth::Orphaned, NodeHealth::Tainted].map(|health| fleet.counts.of(health));
        let ink = if stuck == [0; 3] { alarming(fleet.held, Ink::Waiting) } else { Ink::Bad };
        left.push((3, part(ink, format!("{} held", fleet.held))));
        if let not_ready @ 1.. = fleet.counts.of(NodeHealth::NotReady) {
            left.push((3, part(Ink::Bad, format!("{not_ready} not ready"))));
        }
    }
    if cluster.knows_waiting_pods() {
        let waiting = cluster.pods.unscheduled().len();
        left.push((6, part(alarming(waiting, Ink::Warning), format!("{} waiting", count(waiting, "pod")))));
    }
    let (ink, text) = connection(state);
    let enforcer = enforcer(state).map(|(ink, who)| {
        let who = clip(Line::raw(who), usize::from(area.width) / 4);
        (4, part(ink, format!("enforcer: {who}")))
    });
    let mut right: Vec<_> = enforcer.into_iter().chain([(1, part(ink, text))]).collect();
    for rank in (1..=7).rev() {
        if left.iter().chain(&right).map(|(_, part)| part.width()).sum::<usize>() > area.width.into() {
            left.retain(|(theirs, _)| *theirs < rank);
            right.retain(|(theirs, _)| *theirs < rank);
        }
    }
    let line = |parts: Vec<(u8, Span<'static>)>| parts.into_iter().map(|(_, part)| part).collect::<Line>();
    frame.render_widget(line(right).right_aligned(), area);
    frame.render_widget(line(left), area);
}

fn connection(state: &State) -> (Ink, String) {
    let feed = state.cluster.feed(Kind::Nodes);
    match (state.cluster.saved_at, &feed.outage) {
        (Some(at), _) if state.is_rewound() => (Ink::Warning, format!("{} ago, writes off", age(state.clock - at))),
        (Some(at), _) => (Ink::Waiting, format!("saved {} ago", age(state.clock - at))),
        _ if state.info.source == ClusterSource::Files => (Ink::Waiting, "saved".into()),
        (_, Some(outage)) if feed.listed => (Ink::Bad, format!("✕ {} old", age(state.clock - outage.since))),
        (_, Some(_)) => (Ink::Bad, "✕ offline".into()),
        (_, None) if feed.listed => (Ink::Good, "● live".into()),
        (_, None) => (Ink::Quiet, "◌ loading".into()),
    }
}

fn enforcer(state: &State) -> Option<(Ink, String)> {
    let cluster = &state.cluster;
    let needed = cluster.rules.values().any(|rule| !rule.spec.dry_run);
    Some(match (&state.hosting, EnforcedBy::of(cluster, state.now())) {
        (Hosting::On(Role::Leading), _) if !state.is_rewound() => (Ink::Good, "this console".into()),
        _ if state.info.source == ClusterSource::Files || !cluster.feed(Kind::Rules).listed => return None,
        _ if !cluster.feed(Kind::Leases).is_settled() => return None,
        (Hosting::On(Role::Starting), _) => (Ink::Quiet, "starting".into()),
        (_, EnforcedBy::Holder(lease)) => (Ink::Good, lease.holder_name().into()),
        (_, EnforcedBy::Unseen(manager, _)) => (Ink::Warning, format!("{manager}? (no Lease)")),
        (_, EnforcedBy::Unknown) => (Ink::Warning, "unknown".into()),
        (_, EnforcedBy::Nobody) => (if needed { Ink::Bad } else { Ink::Quiet }, "nobody".into()),
    })
}

pub fn tab(state: &State, view: &dyn View) -> Line<'static> {
    let theme = &state.settings.theme;
    let key = state.settings.keymap.keys(Layer::Browse, Action::Show(view.name())).next().map(|key| format!(" {key}"));
    let is_open = view.name() == state.view.name() && state.screens.editor().is_none();
    let inks = if is_open { [Ink::Badge; 2] } else { [Ink::Accent, Ink::Text] };
    let mut line = Line::from(vec![
        theme.span(inks[0], key.unwrap_or_default()),
        theme.span(inks[1], format!(" {} ", view.name().title)),
    ]);
    if let Some((ink, count)) = view.badge(state) {
        line.push_span(theme.span(if is_open { Ink::Badge } else { ink }, format!("({count}) ")));
    }
    line
}

/// What keeps rows out of the view, and how many are marked.
fn narrowing(state: &State) -> Line<'static> {
    let filter = Some(state.filter().text()).filter(|text| !text.is_empty()).map(|text| format!("/{text}"));
    let parts = match state.screens.page() {
        _ if state.screens.editor().is_some() => vec![],
        Some(_) => filter.into_iter().collect(),
        None => state.view.narrowing(state, filter),
    };
    parts.iter().map(|part| state.settings.theme.span(Ink::Warning, format!(" {part} "))).collect()
}

/// What the user must know, whichever view is open.
pub fn banners(state: &State) -> Vec<Line<'static>> {
    let (theme, cluster, cue) = (&state.settings.theme, &state.cluster, |action| state.settings.keymap.cue(action));
    let mut notes = Vec::new();
    // An answer that needs an extra kind says itself that it is missing.
    let kinds = Kind::ALL.iter().copied().filter(|kind| kind.role() != model::Role::Extra);
    let outages = kinds.filter_map(|kind| Some((kind, cluster.feed(kind).outage.as_ref()?)));
    let mut outages = outages.filter(|(_, outage)| outage.cause != Cause::Absent && cluster.feed(Kind::Nodes).listed);
    if let Some((kind, outage)) = outages.clone().find(|(kind, _)| cluster.feed(*kind).listed) {
        let (resource, age) = (kind.resource(), age(state.now() - outage.since));
        notes.push((
            Tone::Bad,
            format!("The {resource} shown are {age} old: {}{}", outage.message, next_key(state, kind)),
        ));
    } else if let Some((kind, outage)) = outages.next() {
        let others = some_of(outages.map(|(kind, _)| kind.resource()), usize::MAX);
        let others = if others.is_empty() { others } else { format!("; nor can {others} be listed") };
        notes.push((Tone::Warning, format!("{}{}{others}", outage.message, next_key(state, kind))));
    }
    if let (Some(_), None) = (&cluster.feed(Kind::Pods).only_in, &cluster.feed(Kind::Pods).outage) {
        notes.extend(why_unread(cluster, Kind::Pods).map(|why| (Tone::Warning, why)));
    }
    match &state.hosting {
        Hosting::On(Role::Blocked(cause)) => {
            notes.push((Tone::Bad, format!("This console cannot take the Lease: {cause}")))
        }
        Hosting::On(Role::StandingBy(holder)) => {
            notes.push((Tone::Warning, format!("This console stands by while {holder} holds the Lease.")));
        }
        _ => {}
    }
    if state.writes_under_way > 0 {
        notes.push((Tone::Quiet, "Writing…".into()));
    } else if let Some(twin) = replace::unfinished(cluster).first() {
        let text = format!(
            "{} is part of an unfinished replacement. Press {} to finish it.",
            twin.name,
            cue(Action::ResumeReplacement)
        );
        notes.push((Tone::Warning, text));
    }
    let notes: Vec<_> = notes.into_iter().map(|(tone, text)| Remark::new("", text, tone)).collect();
    let lines = wrap(notes.iter(), usize::from(state.size.width).saturating_sub(2)).into_iter().take(4);
    let mut lines: Vec<Line> = lines.map(|line| theme.span(line.tone, format!(" {}", line.text)).into()).collect();
    if state.is_rewound() {
        return [strip::lines(state), lines].concat();
    }
    if let Some(rollout) = state.rollout.as_ref().filter(|rollout| rollout.total > 0) {
        let mut line = Line::from(theme.span(Ink::Waiting, format!(" Enforcing {} ", rollout.rule.name)));
        line.extend(bar(theme, rollout.total - rollout.left, rollout.total, Ink::Quiet));
        line.push_span(theme.span(Ink::Text, format!(" {} to go", count(rollout.left, "node"))));
        if state.lacks_enforcer() {
            line.push_span(theme.span(Ink::Bad, format!("; nobody is enforcing: press {} to host", cue(Action::Host))));
        }
        lines.push(line);
    }
    let tip = demo_tips::tip(state).map(|tip| theme.span(Ink::Waiting, format!(" {tip}")));
    lines.extend(tip.map(|tip| clip(tip.into(), state.size.width.into())));
    lines
}
