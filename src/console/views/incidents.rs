//! The rows above the Timeline's entries: incidents, gaps, and the joins in one line.

use std::sync::Arc;

use crate::{
    analysis::history::{History, Incident, history},
    console::{
        ClusterSource, State,
        question::{Snapshot, Survey},
        sheet::{NAMES_SHOWN, Sheet},
    },
    model::{Str, Time},
    report::{
        Remark, Row, Tone, coverage_remarks, incident_headline, incident_remarks, incident_steps, joins_sentence,
        moment, pool_startup_rows,
    },
};

/// What the timeline on screen amounts to.
pub struct Summary(pub Arc<History>);

impl Survey for Summary {
    fn compute(snapshot: &Snapshot) -> Self {
        Self(history(&snapshot.cluster, snapshot.now).unwrap_or_default().into())
    }
}

#[derive(Clone)]
pub struct SummaryRow {
    pub key: Str,
    pub at: Option<Time>,
    pub name: Str,
    pub kind: &'static str,
    pub text: String,
    pub tone: Tone,
    source: Arc<History>,
    /// Its place among the source's incidents.
    incident: Option<usize>,
}

/// Newest first.
pub fn rows(state: &State) -> Vec<SummaryRow> {
    let Some(Summary(own)) = state.kept.get() else { return vec![] };
    let row = |source: &Arc<History>, kind, at: Option<Time>, name: &Str, text, tone| SummaryRow {
        key: Str::unique(&format!("{kind} {name} {at:?}")),
        name: name.clone(),
        source: source.clone(),
        incident: None,
        at,
        kind,
        text,
        tone,
    };
    // A moment's timeline reaches back an hour or two, and the recording has what ended before that.
    let recorded = state.recorded.as_ref().filter(|_| state.info.source == ClusterSource::Recording);
    let earlier = recorded.into_iter().flat_map(|all| all.incidents.iter().enumerate().map(move |one| (all, one)));
    let earlier = earlier.filter(|(_, (_, incident))| incident.end.is_some() && incident.end < own.coverage.start());
    let incidents =
        earlier.chain(own.incidents.iter().enumerate().map(|one| (own, one))).map(|(source, (index, one))| {
            let tone = if one.end.is_none() || !one.evicted.is_empty() { Tone::Bad } else { Tone::Warning };
            let text = incident_headline(one, state.now());
            SummaryRow { incident: Some(index), ..row(source, "incident", Some(one.start), &one.name, text, tone) }
        });
    let nobody = Str::default();
    let gaps = own.coverage.gaps.iter().map(|gap| {
        let text = format!("unknown until {}: {}", gap.to.format("%H:%M:%S"), gap.cause);
        row(own, "gap", Some(gap.from), &nobody, text, Tone::Warning)
    });
    let mut rows: Vec<_> = incidents.chain(gaps).collect();
    rows.sort_by_key(|row| std::cmp::Reverse(row.at));
    rows.extend(joins_sentence(own).map(|text| row(own, "joins", None, &nobody, text, Tone::Plain)));
    rows
}

impl SummaryRow {
    pub fn incident(&self) -> Option<&Incident> {
        self.source.incidents.get(self.incident?)
    }

    pub fn sheet(&self, now: Time) -> Sheet {
        let mut remarks = Vec::new();
        if let Some(incident) = self.incident() {
            remarks.extend(incident_remarks(incident, NAMES_SHOWN));
            remarks.push(Remark::gap());
            let steps = incident_steps(incident).into_iter().map(|(at, what)| [moment(at), what]);
            remarks.extend(Remark::table(steps.map(|cells| Row { cells, tone: Tone::Plain, link: None })));
        } else if self.at.is_some() {
            remarks.extend(coverage_remarks(&self.source.coverage, now));
        } else {
            let tones = [Tone::Quiet].into_iter().chain(std::iter::repeat(Tone::Plain));
            let rows = pool_startup_rows(&self.source.startups).into_iter().zip(tones);
            remarks.extend(Remark::table(rows.map(|(cells, tone)| Row { cells, tone, link: None })));
        }
        let copied = [vec![Remark::line(&self.text, Tone::Plain)], remarks.clone()].concat();
        Sheet::new(&self.text, remarks).copying_remarks("the summary", &copied)
    }
}
