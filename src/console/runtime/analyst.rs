//! Answers the screen's questions on other threads, as often as that is cheap.

use std::{collections::HashMap, time::Duration};

use tokio::{task::JoinSet, time::Instant};

use crate::console::{
    Question, State,
    question::{Answer, QuestionKind},
};

/// One question at a time for each kind of question, so that a slow kind holds up no other.
#[derive(Default)]
pub struct Analyst {
    lanes: HashMap<QuestionKind, Lane>,
    running: JoinSet<(QuestionKind, Duration, Answer)>,
}

struct Lane {
    question: Question,
    revision: u64,
    /// It is to be asked again as soon as it is answered.
    hurried: bool,
    /// When the answer came, and how long it took. `None` while it is being worked out.
    answered: Option<(Instant, Duration)>,
}

impl Lane {
    /// How long the same question waits to be asked again. Costly ones wait longer, which bounds the share of a core
    /// that churn can take.
    fn pause(&self, cost: Duration, cluster_changed: bool) -> Duration {
        let (times_cost, least, most) = match (&self.question, cluster_changed) {
            (Question::Preview(_) | Question::Rollout(_), true) => (5, 100, 1000),
            (Question::Backtest(_), _) => (100, 10_000, 300_000),
            (Question::Sheet(_), true) => (40, 500, 2000),
            (_, true) => (80, 500, 5000),
            // Time alone makes ages longer and nodes stuck.
            (Question::Sheet(_) | Question::Preview(_) | Question::Rollout(_), false) => (1000, 900, 30_000),
            (_, false) => (1000, 5000, 60_000),
        };
        (cost * times_cost).clamp(Duration::from_millis(least), Duration::from_millis(most)).max(cost * 2)
    }
}

impl Analyst {
    /// Starts on each question that is new or due, and returns when the next one will be.
    pub fn consider(&mut self, state: &State) -> Option<Instant> {
        let questions = state.questions();
        self.lanes.retain(|kind, lane| lane.answered.is_none() || questions.iter().any(|open| open.kind() == *kind));
        let mut next: Option<Instant> = None;
        for question in questions {
            let kind = question.kind();
            if let Some(lane) = self.lanes.get(&kind) {
                let Some((at, cost)) = lane.answered else { continue };
                let due = at + lane.pause(cost, lane.revision != state.revision);
                if lane.question == question && !lane.hurried && !state.awaits(&question) && Instant::now() < due {
                    next = Some(next.map_or(due, |next| next.min(due)));
                    continue;
                }
            }
            self.lanes.insert(
                kind,
                Lane { question: question.clone(), revision: state.revision, hurried: false, answered: None },
            );
            let snapshot = state.snapshot();
            self.running.spawn_blocking(move || {
                let started = Instant::now();
                let answer = question.answer(&snapshot);
                (kind, started.elapsed(), answer)
            });
        }
        next
    }

    /// Has every question asked again at once, after a change that the user is waiting to see.
    pub fn hurry(&mut self) {
        for lane in self.lanes.values_mut() {
            lane.hurried = true;
        }
    }

    /// Safe to cancel. `None` when nothing is being worked out.
    pub async fn next(&mut self) -> Option<Answer> {
        let (kind, cost, answer) = self.running.join_next().await?.ok()?;
        if let Some(lane) = self.lanes.get_mut(&kind) {
            lane.answered = Some((Instant::now(), cost));
        }
        Some(answer)
    }
}
