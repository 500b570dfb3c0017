//! Goes to any moment of a recording, and from change to change.

use std::collections::VecDeque;

use chrono::TimeDelta;

use super::{
    Recording, RecordingError,
    reel::{Detail, Playback, Reel, Templates},
};
use crate::model::{Cluster, Knowledge, Time};

/// A time that was typed to the second, or read off a clock just now, may miss the recording by this much.
const SLACK: TimeDelta = TimeDelta::seconds(3);
/// Going back replays no more than this many steps, as long as a checkpoint is left.
const CHECKPOINT_EVERY: usize = 500;
const CHECKPOINTS: usize = 12;

pub struct Player {
    recording: Recording,
    knowledge: Knowledge,
    templates: Templates,
    place: Option<Place>,
}

/// Within one segment. Each playback has with it the number of steps that it has played.
struct Place {
    segment: usize,
    reel: Reel,
    start: Playback,
    checkpoints: VecDeque<(usize, Playback)>,
    here: (usize, Playback),
}

impl Player {
    pub fn new(recording: Recording, knowledge: Knowledge) -> Self {
        Self { recording, knowledge, templates: Templates::default(), place: None }
    }

    pub fn recording(&self) -> &Recording {
        &self.recording
    }

    /// The cluster as it was. Its timeline reaches back through the segment before, too.
    pub fn at(&mut self, wanted: Time) -> Result<Cluster, RecordingError> {
        let (segments, (from, until)) = (self.recording.segments.clone(), self.recording.span());
        let next = segments.partition_point(|segment| segment.from <= wanted);
        let before = next.checked_sub(1).filter(|index| wanted - segments[*index].until <= SLACK);
        let after = segments.get(next).filter(|segment| segment.from - wanted <= SLACK).map(|_| next);
        let index = before.or(after).ok_or_else(|| match (next.checked_sub(1), segments.get(next)) {
            (Some(before), Some(after)) => RecordingError::InGap { from: segments[before].until, until: after.from },
            _ => RecordingError::Outside { at: wanted, from, until },
        })?;
        let at = wanted.clamp(segments[index].from, segments[index].until);
        let mut cluster = self.go(index, at)?.here.1.cluster.clone();
        cluster.saved_at = Some(at);
        Ok(cluster)
    }

    /// The time of the first entry of the timeline after `now`.
    pub fn next_change(&mut self, now: Time) -> Result<Option<Time>, RecordingError> {
        let segments = self.recording.segments.clone();
        for (index, segment) in segments.iter().enumerate().filter(|(_, segment)| now < segment.until) {
            let place = self.go(index, now.max(segment.from))?;
            loop {
                if let Some(at) = latest_change(&place.here.1.cluster, Time::MAX_UTC).filter(|at| now < *at) {
                    return Ok(Some(at));
                }
                let Some(&(at, _)) = place.reel.steps.get(place.here.0) else { break };
                place.play_until(at);
            }
        }
        Ok(None)
    }

    pub fn previous_change(&mut self, now: Time) -> Result<Option<Time>, RecordingError> {
        let segments = self.recording.segments.clone();
        for (index, segment) in segments.iter().enumerate().rev().filter(|(_, segment)| segment.from < now) {
            if let Some(at) = latest_change(&self.go(index, now.min(segment.until))?.here.1.cluster, now) {
                return Ok(Some(at));
            }
        }
        Ok(None)
    }

    fn go(&mut self, segment: usize, at: Time) -> Result<&mut Place, RecordingError> {
        let place = match self.place.take().filter(|place| place.segment == segment) {
            Some(place) => place,
            None => self.load(segment)?,
        };
        let place = self.place.insert(place);
        place.play_until(at);
        Ok(place)
    }

    /// The segment before is played first, for what only watching shows: flapping, silence and incidents.
    fn load(&mut self, segment: usize) -> Result<Place, RecordingError> {
        let (segments, mut playback) = (&self.recording.segments, Playback::new(self.knowledge.clone()));
        if let Some(Ok(reel)) =
            segment.checked_sub(1).map(|index| segments[index].load(&Detail::ALL, &mut self.templates))
        {
            playback.enter(&reel);
            reel.steps.iter().for_each(|(at, step)| _ = playback.play(*at, step));
        }
        let reel = segments[segment].load(&Detail::ALL, &mut self.templates)?;
        playback.enter(&reel);
        Ok(Place { segment, reel, start: playback.clone(), checkpoints: VecDeque::new(), here: (0, playback) })
    }
}

impl Place {
    fn play_until(&mut self, time: Time) {
        let target = self.reel.steps.partition_point(|(at, _)| *at <= time);
        if target < self.here.0 {
            self.checkpoints.retain(|(played, _)| *played <= target);
            self.here = self.checkpoints.back().cloned().unwrap_or_else(|| (0, self.start.clone()));
        }
        for (at, step) in &self.reel.steps[self.here.0..target] {
            self.here.1.play(*at, step);
            self.here.0 += 1;
            if self.here.0.is_multiple_of(CHECKPOINT_EVERY) && target - self.here.0 < CHECKPOINT_EVERY * CHECKPOINTS {
                if self.checkpoints.len() == CHECKPOINTS {
                    self.checkpoints.pop_front();
                }
                self.checkpoints.push_back(self.here.clone());
            }
        }
    }
}

fn latest_change(cluster: &Cluster, before: Time) -> Option<Time> {
    cluster.timeline.as_ref()?.iter().rev().map(|entry| entry.at).find(|at| *at < before)
}
