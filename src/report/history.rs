//! Incidents, coverage, back-tests and start-up times in words.

use chrono::TimeDelta;

use super::{Link, Remark, Row, Tone, agents, correlation};
use crate::{
    analysis::history::{Backtest, FirstCause, History, Incident, Stage, Startup, by_pool},
    model::{Coverage, Effect, Gap, HOLD_AFTER, Rule, Time, Witness, age, count, some_of},
};

const GAPS_SHOWN: usize = 5;
const SPELLS_SHOWN: usize = 5;

/// "2027-01-08 09:41:07", in UTC.
pub fn moment(time: Time) -> String {
    time.format("%Y-%m-%d %H:%M:%S").to_string()
}

/// With one date where it starts and ends on the same day.
fn span(from: Time, to: Time) -> String {
    let end = if from.date_naive() == to.date_naive() { to.format("%H:%M:%S").to_string() } else { moment(to) };
    format!("{} to {end} UTC", moment(from))
}

/// "security-agent held 12 nodes for 2m; 21 pods evicted".
pub fn incident_headline(incident: &Incident, now: Time) -> String {
    let Incident { name, start, end, nodes, evicted, delayed, .. } = incident;
    let about = if incident.is_estimate { "about " } else { "" };
    let (who, long) = (count(nodes.len(), "node"), format!("{about}{}", age(end.unwrap_or(now) - *start)));
    let mut text = match (incident.is_of_readiness(), end.is_some(), nodes.len() == 1) {
        (true, true, true) => format!("{who} was not ready for {long}"),
        (true, true, false) => format!("{who} were not ready for {long}"),
        (true, false, true) => format!("{who} has not been ready for {long}"),
        (true, false, false) => format!("{who} have not been ready for {long}"),
        (false, true, _) => format!("{name} held {who} for {long}"),
        (false, false, _) => format!("{name} has held {who} for {long}"),
    };
    if incident.has_pauses() {
        text += ", on and off";
    }
    for (pods, verb) in [(evicted, "evicted"), (delayed, "delayed")] {
        if !pods.is_empty() {
            text += &format!("; {} {verb}", count(pods.len(), "pod"));
        }
    }
    text
}

fn cause(cause: &FirstCause) -> (String, Option<Link>) {
    match cause {
        FirstCause::Condition { node, reading, .. } => {
            (format!("{reading}, on {node}"), Some(Link::Node(node.clone())))
        }
        FirstCause::Agent { node, pod, container, .. } => {
            (format!("{pod} is {}, on {node}", agents::container(container)), Some(Link::Pod(pod.clone())))
        }
    }
}

/// It names at most `most` nodes, and as many pods.
pub fn incident_remarks(incident: &Incident, most: usize) -> Vec<Remark> {
    let Incident { start, end, nodes, evicted, delayed, .. } = incident;
    let when = end.map_or_else(|| format!("since {} UTC", moment(*start)), |end| span(*start, end));
    let guess = if incident.is_estimate { "; not all of it was seen, so the times are estimates" } else { "" };
    let peak = if incident.peak_held < nodes.len() {
        format!("; at most {} at once", incident.peak_held)
    } else {
        String::new()
    };
    let mut remarks = vec![
        Remark::plain("when", when + guess),
        Remark::plain("nodes", some_of(nodes, most) + &peak).linked(Link::nodes("Nodes of the incident", nodes)),
    ];
    let shared = incident.in_common.iter().map(|shared| (correlation(shared, "held"), Tone::Plain));
    remarks.extend(Remark::block("in common", shared));
    remarks.push(match incident.first_cause.as_ref().map(cause) {
        Some((text, link)) => Remark::plain("cause", text).linked(link),
        None => Remark::new("cause", "unknown: no source kept it", Tone::Quiet),
    });
    if !incident.is_of_readiness() {
        let writers = some_of(&incident.written_by, most);
        let by = if writers.is_empty() { writers } else { format!(", written by {writers}") };
        remarks.push(Remark::plain("taint", format!("{}:{}{by}", incident.gate, incident.effect)));
    }
    for (label, pods, tone) in [("evicted", evicted, Tone::Bad), ("delayed", delayed, Tone::Warning)] {
        let link = Link::list(
            format!("Pods that were {label}"),
            super::Entries::Rows(Vec::from_iter(pods.iter().map(|pod| Remark::line(pod.to_string(), Tone::Plain)))),
        );
        remarks.extend((!pods.is_empty()).then(|| Remark::new(label, some_of(pods, most), tone).linked(link)));
    }
    match &incident.breached_budgets {
        None => remarks.push(Remark::new("budgets", "unknown: nothing was watching them", Tone::Quiet)),
        Some(budgets) if budgets.is_empty() => {}
        Some(budgets) => remarks.push(Remark::new("breached", some_of(budgets, most), Tone::Bad)),
    }
    remarks
}

/// Its turning points, oldest first.
pub fn incident_steps(incident: &Incident) -> Vec<(Time, String)> {
    let (held, released) = if incident.is_of_readiness() { ("not ready", "ready again") } else { ("held", "released") };
    let mut steps = Vec::from_iter(incident.first_cause.as_ref().map(|first| (first.at(), cause(first).0)));
    let starts: Vec<_> = incident.holds.iter().map(|hold| (hold.start, &hold.node)).collect();
    let mut ends: Vec<_> = incident.holds.iter().filter_map(|hold| Some((hold.end?, &hold.node))).collect();
    ends.sort();
    for (edges, state) in [(starts, held), (ends, released)] {
        match edges[..] {
            [] => {}
            [(at, node)] => steps.push((at, format!("{node} is {state}"))),
            [(first, one), .., (last, other)] => steps.extend([
                (first, format!("the first node, {one}, is {state}")),
                (last, format!("the last of {}, {other}, is {state}", edges.len())),
            ]),
        }
    }
    if let (Some((first, last)), [one, others @ ..]) = (incident.evictions, &incident.evicted[..]) {
        steps.push((first, format!("{one} is evicted{}", if others.is_empty() { "" } else { ", the first of them" })));
        steps.extend(
            others.last().map(|pod| (last, format!("the last of {} pods, {pod}, is evicted", others.len() + 1))),
        );
    }
    steps.sort_by_key(|(at, _)| *at);
    steps
}

fn witness(witness: Witness) -> &'static str {
    match witness {
        Witness::Events => "Events",
        Witness::AuditLog => "the audit log",
        Witness::Recording => "the recording",
        Witness::Watch => "this console's watch",
    }
}

/// What is covered and by what, and then what is not.
pub fn coverage_remarks(coverage: &Coverage, now: Time) -> Vec<Remark> {
    let sources = coverage.sources.iter().map(|covered| {
        let to = covered.to.unwrap_or(now);
        let limit = if covered.source == Witness::Events { ", which do not tell of other tools' taints" } else { "" };
        (
            format!("{} ({}), by {}{limit}", span(covered.from, to), age(to - covered.from), witness(covered.source)),
            Tone::Plain,
        )
    });
    let mut remarks: Vec<_> = Remark::block("covers", sources).collect();
    if remarks.is_empty() {
        let text = "no span of time: there are no Events about nodes, and objects keep only their latest change";
        remarks.push(Remark::new("covers", text, Tone::Warning));
    }
    let earlier = coverage.gaps.len().saturating_sub(GAPS_SHOWN);
    let gaps = coverage.gaps[earlier..].iter().map(|Gap { from, to, cause }| format!("{}: {cause}", span(*from, *to)));
    let gaps = gaps.chain((earlier > 0).then(|| format!("and {earlier} earlier")));
    remarks.extend(Remark::block("gap", gaps.map(|text| (text, Tone::Warning))));
    remarks.extend(Remark::block("unknown", coverage.unread.iter().map(|cause| (cause, Tone::Warning))));
    remarks
}

/// "Covers the last 3h, by Events and this console's watch".
pub fn coverage_line(coverage: &Coverage, now: Time) -> (String, Tone) {
    let mut sources: Vec<_> = coverage.sources.iter().map(|covered| witness(covered.source)).collect();
    sources.dedup();
    let mut text = match coverage.start() {
        Some(start) => format!("Covers the last {}, by {}", age(now - start), sources.join(" and ")),
        None => "Covers no span of time: objects keep only their latest change".into(),
    };
    if !coverage.gaps.is_empty() {
        text += &format!(", with {}", count(coverage.gaps.len(), "gap"));
    }
    coverage.unread.iter().for_each(|cause| text += &format!("; {cause}"));
    let is_whole = !sources.is_empty() && coverage.gaps.is_empty() && coverage.unread.is_empty();
    (text, if is_whole { Tone::Quiet } else { Tone::Warning })
}

/// `None` if no node joined.
pub fn joins_sentence(history: &History) -> Option<String> {
    (history.routine_joins > 0).then(|| format!("{} joined as usual", count(history.routine_joins, "node")))
}

/// To the second up to an hour, since stages lie seconds apart.
fn duration(span: TimeDelta) -> String {
    match span.num_seconds() {
        seconds @ 60..3600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        _ => age(span),
    }
}

/// Bars that each reach from the stage before to their own.
fn waterfall(times: &[TimeDelta]) -> Vec<String> {
    const CELLS: i64 = 20;
    let whole = times.iter().max().map_or(1, |longest| longest.num_milliseconds().max(1));
    let mut before = 0;
    let bars = times.iter().map(|time| {
        let end = (time.num_milliseconds().max(0) * CELLS / whole).max(1) as usize;
        let start = std::mem::replace(&mut before, end).min(end - 1);
        "·".repeat(start) + &"█".repeat(end - start)
    });
    bars.collect()
}

fn stage(stage: &Stage) -> String {
    if let Stage::Gate(name) = stage { format!("{name} lifted") } else { stage.to_string() }
}

pub fn startup_rows(startup: &Startup) -> Vec<Remark> {
    let bars = waterfall(&Vec::from_iter(startup.stages.iter().map(|(_, took)| *took)));
    let rows = startup.stages.iter().zip(bars).map(|((reached, took), bar)| [stage(reached), duration(*took), bar]);
    let registered = ["registered".into(), "0s".into(), format!("{} UTC", moment(startup.registered))];
    let rows = [registered].into_iter().chain(rows).map(|cells| Row { cells, tone: Tone::Plain, link: None });
    Remark::table([Row::heading(["START-UP", "AFTER", ""])].into_iter().chain(rows))
}

/// For each pool, how long after registering its nodes reached each stage.
pub fn pool_startup_rows(startups: &[Startup]) -> Vec<[String; 5]> {
    let mut rows = Vec::new();
    for pool in by_pool(startups) {
        let bars = waterfall(&Vec::from_iter(pool.stages.iter().map(|(_, [median, _])| *median)));
        let mut name = format!("{} ({})", pool.pool.as_deref().unwrap_or("no pool"), count(pool.nodes, "node"));
        for ((reached, [median, slow]), bar) in pool.stages.iter().zip(bars) {
            rows.push([std::mem::take(&mut name), stage(reached), duration(*median), duration(*slow), bar]);
        }
    }
    if !rows.is_empty() {
        rows.insert(0, ["POOL", "AFTER REGISTERING", "P50", "P95", ""].map(String::from));
    }
    rows
}

/// "In 7d it would have held 41 nodes in 6 spells and evicted 310 pods; with hold-after: 45s, 3 nodes".
pub fn backtest_remarks(backtest: &Backtest, rule: &Rule, now: Time) -> Vec<Remark> {
    let Backtest { nodes, spells, evicted, joins, gentler, coverage, .. } = backtest;
    let length = coverage.start().zip(coverage.end(now)).map(|(from, to)| to - from).unwrap_or_default();
    let mut text = format!("in {} it would have held ", age(length));
    text += &match (nodes, joins) {
        (0, 0) => "no node".into(),
        (0, _) => format!("only the {} that joined", count(*joins, "node")),
        _ => format!("{} in {}", count(*nodes, "node"), count(spells.len(), "spell")),
    };
    let evicts = rule.spec.taint.effect == Effect::NoExecute && *nodes > 0;
    match evicted {
        Some(pods) if evicts => text += &format!(" and evicted {}", count(pods.len(), "pod")),
        None if evicts => text += " and evicted pods, which were not recorded",
        _ => {}
    }
    if let Some(gentler) = gentler {
        let pods =
            if evicts && evicted.is_some() { format!(" and {}", count(gentler.evicted, "pod")) } else { String::new() };
        text +=
            &format!("; with {HOLD_AFTER}: {}s, {}{pods}", gentler.hold_after_seconds, count(gentler.nodes, "node"));
    }
    let mut remarks = vec![Remark::new("back-test", text, if evicts { Tone::Warning } else { Tone::Plain })];
    let mut largest: Vec<_> = spells.iter().collect();
    largest.sort_by_key(|spell| std::cmp::Reverse(spell.nodes.len()));
    largest.truncate(SPELLS_SHOWN);
    largest.sort_by_key(|spell| spell.start);
    remarks.extend(largest.into_iter().map(|spell| {
        let long = spell.end.map_or("to the end".into(), |end| format!("over {}", age(end - spell.start)));
        let text = format!("{} UTC, {long}: {}", moment(spell.start), count(spell.nodes.len(), "node"));
        Remark::plain("", text).linked(Link::nodes("Nodes of the spell", &spell.nodes))
    }));
    if !coverage.gaps.is_empty() {
        let lost: TimeDelta = coverage.gaps.iter().map(|gap| gap.to - gap.from).sum();
        remarks.push(Remark::new("", format!("{} of that time is not in the recording", age(lost)), Tone::Warning));
    }
    remarks.extend(coverage.unread.iter().map(|cause| Remark::new("", cause, Tone::Warning)));
    remarks
}
