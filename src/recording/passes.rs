//! One pass over a whole recording, a segment at a time: for its incidents, or to try a rule on it.

use super::{
    Recording, RecordingError,
    reel::{Detail, Playback, Step, Templates},
};
use crate::{
    analysis::history::{Backtest, Backtester, Chronicler, History},
    model::{Cluster, Coverage, Effect, Gap, Kind, Knowledge, Rule, Time, Timeline, Touched, stamp},
};

/// Hears of a recording as it is played.
trait Listener {
    /// The time has come, and nothing has changed yet.
    fn reach(&mut self, _: &Cluster, _: Time) {}

    fn hear(&mut self, cluster: &mut Cluster, touched: &Touched, now: Time);

    fn needs(&self, _: &Cluster, _: &Step) -> bool {
        true
    }
}

impl Listener for Chronicler {
    fn hear(&mut self, cluster: &mut Cluster, touched: &Touched, now: Time) {
        let entries: Vec<_> = cluster.timeline.iter_mut().flat_map(Timeline::drain).collect();
        entries.iter().for_each(|entry| self.take(entry, cluster));
        if touched.all_nodes {
            self.look_at(cluster, now);
        }
    }
}

struct Trial<'a> {
    rule: &'a Rule,
    backtester: Backtester,
}

impl Listener for Trial<'_> {
    fn reach(&mut self, cluster: &Cluster, now: Time) {
        self.backtester.advance(cluster, now);
    }

    fn hear(&mut self, cluster: &mut Cluster, touched: &Touched, now: Time) {
        cluster.timeline.iter_mut().flat_map(Timeline::drain).for_each(drop);
        if touched.all_nodes {
            self.backtester.review_all(cluster, now);
        }
        touched.nodes.iter().for_each(|name| self.backtester.review(cluster, name, now));
    }

    /// The heartbeats of conditions that the rule does not read decide nothing.
    fn needs(&self, cluster: &Cluster, step: &Step) -> bool {
        let Step::Beat { node, conditions, .. } = step else { return true };
        let own = cluster.nodes.get(node).into_iter().flat_map(|node| node.conditions.iter().zip(0..u64::BITS));
        own.filter(|(_, place)| conditions >> place & 1 == 1)
            .any(|(condition, _)| self.rule.spec.conditions.iter().any(|need| need.kind == condition.kind))
    }
}

impl Recording {
    /// The incidents until `until` that had not ended before `since`.
    pub fn history(&self, knowledge: &Knowledge, since: Option<Time>, until: Time) -> Result<History, RecordingError> {
        let mut chronicler = Chronicler::new(Some(self.span().0), since);
        let detail = Detail { heartbeats: false, pods: true };
        let (cluster, coverage) = self.play(&mut chronicler, &detail, knowledge, until)?;
        Ok(chronicler.finish(&cluster, coverage, until))
    }

    pub fn backtest(&self, rule: &Rule, knowledge: &Knowledge, until: Time) -> Result<Backtest, RecordingError> {
        let mut trial = Trial { rule, backtester: Backtester::new(rule) };
        let pods = rule.spec.taint.effect == Effect::NoExecute;
        let detail = Detail { heartbeats: rule.brakes.stale_after.is_some(), pods };
        let (cluster, coverage) = self.play(&mut trial, &detail, knowledge, until)?;
        Ok(trial.backtester.finish(&cluster, coverage, until))
    }

    fn play(
        &self,
        listener: &mut impl Listener,
        detail: &Detail,
        knowledge: &Knowledge,
        until: Time,
    ) -> Result<(Cluster, Coverage), RecordingError> {
        let (mut playback, mut templates) = (Playback::new(knowledge.clone()), Templates::default());
        let (mut reached, mut damaged) = (self.span().0, None);
        for segment in self.segments.iter().take_while(|segment| segment.from <= until) {
            let reel = segment.load(detail, &mut templates)?;
            if playback.enter(&reel) {
                listener.hear(&mut playback.cluster, &Touched::everything(), reel.from);
            }
            for (at, step) in reel.steps.iter().take_while(|(at, _)| *at <= until) {
                if listener.needs(&playback.cluster, step) {
                    listener.reach(&playback.cluster, *at);
                    let touched = playback.play(*at, step);
                    listener.hear(&mut playback.cluster, &touched, *at);
                }
            }
            damaged = damaged.or(playback.cluster.replay.and_then(|replay| replay.damaged));
            reached = reel.until.min(until);
            listener.reach(&playback.cluster, reached);
        }
        let cluster = playback.cluster;
        let mut coverage = cluster.timeline.as_ref().map(Timeline::coverage).unwrap_or_default();
        coverage.sources.iter_mut().for_each(|covered| covered.to = Some(reached));
        let damage =
            damaged.map(|at| format!("the recording is damaged at {}, and may lack objects after it", stamp(at)));
        coverage
            .unread
            .extend(self.unreadable.iter().map(|path| format!("{} cannot be read", path.display())).chain(damage));
        if let Some(outage) = &cluster.feed(Kind::Nodes).outage {
            coverage.add_gap(Gap { from: outage.since, to: reached, cause: outage.message.clone() });
        }
        Ok((cluster, coverage))
    }
}
