//! Changes in the cluster, and answers to questions.

use foldhash::HashMap;
use indexmap::IndexMap;

use crate::{
    analysis::FindingId,
    console::{
        State,
        message::{Effect, Effects},
        question::Answer,
        sheet::Topic,
        state::{Body, Screen, overlay::Overlay},
    },
    model::{Cluster, Kind, Severity, Subject, Touched, What, count},
    report::FindingReport,
    report::Tone,
};

pub fn cluster(state: &mut State, cluster: Cluster, touched: &Touched) -> Effects {
    if state.is_rewound() {
        return vec![];
    }
    let holder = |cluster: &Cluster| cluster.live_lease(state.clock).map(|lease| lease.holder.clone());
    let matters = touched.all_nodes || touched.workloads || touched.feeds || !touched.nodes.is_empty();
    if matters || !cluster.rules.ptr_eq(&state.cluster.rules) || holder(&cluster) != holder(&state.cluster) {
        state.revision += 1;
    }
    let [before, after] = [&state.cluster, &cluster].map(|cluster| cluster.feed(Kind::Nodes));
    let notice = match (&before.outage, &after.outage) {
        (None, Some(outage)) if before.listed => {
            Some(What::Failure(format!("lost the connection: {}", outage.message)))
        }
        (Some(_), None) if before.listed => Some(What::Notice("connected again".into())),
        _ => None,
    };
    state.cluster = cluster;
    follow(state, touched);
    state.marks.retain(|name| state.fleet.rows.contains_key(name));
    notice.into_iter().map(|what| Effect::Record(Subject::Cluster, what)).collect()
}

pub fn rewound(state: &mut State, cluster: Cluster) {
    match (state.is_rewound(), cluster.replay.is_some()) {
        (false, true) => state.present_findings = state.findings.clone(),
        (true, false) => (state.findings, state.recorded) = (state.present_findings.take(), None),
        _ => {}
    }
    // What was fetched is of another time.
    state.screens.close(|screen| matches!(screen, Screen::Page(page) if !page.topic.is_computed() && !matches!(page.topic, Topic::Detail(_))));
    (state.cluster, state.backtest) = (cluster, None);
    state.revision += 1;
    follow(state, &Touched::everything());
    state.marks.retain(|name| state.fleet.rows.contains_key(name));
}

pub fn follow(state: &mut State, touched: &Touched) {
    let now = state.now();
    let changes = state.fleet.follow(&state.cluster, touched, &state.settings.trusted_prefixes, now);
    for view in state.views {
        view.follow(state, changes.as_deref());
    }
}

pub fn answer(state: &mut State, answer: Answer) -> Effects {
    match answer {
        Answer::Findings(findings) => {
            let effects = new_findings(state.findings.as_ref().unwrap_or(&IndexMap::new()), &findings);
            let touched = state.fleet.hear_of(findings.values().map(|report| &report.finding), state.now());
            follow(state, &touched);
            state.findings = Some(findings);
            return if state.is_rewound() { vec![] } else { effects };
        }
        Answer::Backtest(rule, remarks) => state.backtest = Some((rule, remarks)),
        Answer::Survey(survey) => state.kept.put(survey),
        Answer::Vocabulary(vocabulary) => {
            if let Some(editing) = state.screens.editor_mut() {
                editing.vocabulary = vocabulary;
            }
        }
        Answer::Rollout(rule, left) => match (state.rollout.as_mut().filter(|rollout| rollout.rule.name == rule), left)
        {
            (Some(_), Some(0)) => {
                let held = count(state.fleet.progress.get(&rule).map_or(0, |progress| progress.held), "node");
                state.rollout = None;
                state.say(Tone::Good, format!("{rule} is enforcing and the fleet has converged: it holds {held}"));
            }
            (Some(rollout), Some(left)) => (rollout.total, rollout.left) = (rollout.total.max(left), left),
            (Some(rollout), None) if rollout.total > 0 => state.rollout = None,
            _ => {}
        },
        Answer::Sheet(topic, sheet) => {
            // A preview of slightly older text is still better than the one before it.
            if matches!(state.screens.body(), Body::Editor(_)) {
                state.wrapped.replace(sheet.clone());
            }
            if state.topic().as_ref() == Some(&topic) {
                state.answered = Some((topic, sheet));
            }
        }
        Answer::Preview(proposal, preview) => {
            if let Some(Overlay::Dialog(dialog)) = state.screens.overlay_mut()
                && dialog.proposal == proposal
            {
                // One that opened by itself may have got ahead of the change that it is about.
                if dialog.acknowledged.is_none() || state.clock < dialog.armed_at {
                    dialog.acknowledged = Some(preview.clone());
                }
                dialog.preview = Some(preview);
            }
        }
    }
    vec![]
}

/// For the timeline: each finding that is new or has changed its kind, and each flagged label that has spread to more nodes.
fn new_findings(before: &IndexMap<FindingId, FindingReport>, now: &IndexMap<FindingId, FindingReport>) -> Effects {
    let known: HashMap<_, _> =
        before.iter().map(|(id, found)| ((found.kind(), id.merged()), found.nodes.len())).collect();
    let new = now.iter().rev().filter(|(id, finding)| {
        let spread = |nodes: &usize| id.label.is_some() && finding.nodes.len() > *nodes;
        finding.severity > Severity::Info && known.get(&(finding.kind(), id.merged())).is_none_or(spread)
    });
    let entries = new.map(|(id, finding)| {
        let subject = match (&id.rule, &finding.nodes[..]) {
            (Some(rule), _) => Subject::Rule(rule.clone()),
            (None, [node]) => Subject::Node(node.clone()),
            (None, _) => Subject::Cluster,
        };
        Effect::Record(subject, What::Finding(format!("{}: {}", finding.kind(), finding.message)))
    });
    entries.collect()
}
