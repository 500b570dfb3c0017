//! A segment read back as steps, and the cluster that playing them makes.

use std::sync::Arc;

use chrono::TimeDelta;
use foldhash::HashMap;

use super::{
    RecordingError,
    frame::{self, Header, Part},
    index::Segment,
    record::{CAUSES, Record, time},
};
use crate::model::{
    Change, Cluster, Event, Feed, FeedChange, Gap, Key, Kind, KindVisitor, Knowledge, Lists, Node, Object, Outage, Pod,
    Replay, Str, Time, Timeline, Touched, Update, Witness,
};

/// What a reader has a use for. Heartbeats and pods are most of a recording.
pub struct Detail {
    pub heartbeats: bool,
    pub pods: bool,
}

impl Detail {
    pub const ALL: Self = Self { heartbeats: true, pods: true };
}

pub enum Step {
    Put(Kind, Box<[u8]>),
    Pod(Box<Pod>),
    Delete(Kind, Key),
    Beat {
        node: Str,
        conditions: u64,
        heartbeat: Time,
    },
    Feed(Kind, Box<Feed>),
    ServerAhead(i64),
    /// What happened between these times cannot be read.
    Damage(Time, Time),
}

pub struct Reel {
    pub from: Time,
    pub until: Time,
    /// Still compressed: a playback that has come through the segment before has no need of it.
    snapshot: Vec<(Header, Vec<u8>)>,
    has_pods: bool,
    pub steps: Vec<(Time, Step)>,
}

/// Pod templates that have been decoded, by their JSON.
#[derive(Default)]
pub struct Templates(HashMap<Box<[u8]>, Arc<Pod>>);

impl Templates {
    const MOST: usize = 20_000;

    fn decode(&mut self, json: &[u8]) -> Option<Arc<Pod>> {
        if let Some(known) = self.0.get(json) {
            return Some(known.clone());
        }
        if self.0.len() == Self::MOST {
            self.0.clear();
        }
        let pod = Arc::new(serde_json::from_slice::<Pod>(json).ok()?);
        self.0.insert(json.into(), pod.clone());
        Some(pod)
    }
}

impl Segment {
    pub fn load(&self, detail: &Detail, templates: &mut Templates) -> Result<Reel, RecordingError> {
        let (from, until) = (self.from, self.until);
        let mut reel = Reel { from, until, snapshot: vec![], has_pods: detail.pods, steps: vec![] };
        let mut reached = from;
        for (header, payload) in frame::frames(&self.bytes()?) {
            if header.part == Part::Snapshot {
                reel.snapshot.push((header, payload.into()));
            } else if let Some(records) = header.open(payload) {
                if reached < header.from {
                    reel.steps.push((reached, Step::Damage(reached, header.from)));
                }
                reached = header.until;
                if decode(&records, detail, templates, |at, step| reel.steps.push((at, step))).is_none() {
                    reel.steps.push((header.until, Step::Damage(header.from, header.until)));
                }
            } else {
                reel.steps.push((reached, Step::Damage(reached, header.until)));
                reached = header.until;
            }
        }
        if reached < until {
            reel.steps.push((reached, Step::Damage(reached, until)));
        }
        let mut last = from;
        for (at, _) in &mut reel.steps {
            last = last.max(*at);
            *at = last;
        }
        reel.steps.truncate(reel.steps.partition_point(|(at, _)| *at <= until));
        Ok(reel)
    }
}

/// `None` if a record makes no sense. Else the number of the snapshot's piece, and whether that is its last.
fn decode(
    mut records: &[u8],
    detail: &Detail,
    decoded: &mut Templates,
    mut take: impl FnMut(Time, Step),
) -> Option<(u32, bool)> {
    let (mut now, mut piece, mut templates) = (Time::UNIX_EPOCH, (0, false), HashMap::default());
    // A later release may record kinds that this one does not know.
    let kind = |resource: &str| {
        let kind = Kind::ALL.iter().copied().find(|kind| kind.resource() == resource);
        kind.filter(|kind| detail.pods || *kind != Kind::Pods)
    };
    let seconds = |seconds: i64| time(seconds.checked_mul(1000)?);
    while !records.is_empty() {
        let record;
        (record, records) = postcard::take_from_bytes(records).ok()?;
        match record {
            Record::At(milliseconds) => now = time(milliseconds)?,
            Record::Later(milliseconds) => now = time(now.timestamp_millis() + i64::from(milliseconds))?,
            Record::Opening { piece: number, .. } => piece.0 = number,
            Record::Complete => piece.1 = true,
            Record::Put { resource, json } => {
                kind(resource).into_iter().for_each(|kind| take(now, Step::Put(kind, json.into())))
            }
            Record::Delete { resource, namespace, name } => {
                kind(resource).into_iter().for_each(|kind| take(now, Step::Delete(kind, Key::new(namespace, name))))
            }
            Record::Template { .. } | Record::Pod { .. } if !detail.pods => {}
            Record::Template { id, json } => _ = templates.insert(id, decoded.decode(json)?),
            Record::Pod { template, name, node, pinned_to, times } => {
                let mut pod = Pod::clone(templates.get(&template)?);
                (pod.key.name, pod.node, pod.pinned_to) =
                    (Str::unique(name), node.map(Str::from), pinned_to.map(Str::from));
                [pod.created, pod.ready_changed] = times.map(|time| time.and_then(seconds));
                take(now, Step::Pod(pod.into()));
            }
            Record::Beat { node, conditions, age } => {
                if let Some(heartbeat) =
                    now.timestamp().checked_sub(age).and_then(seconds).filter(|_| detail.heartbeats)
                {
                    take(now, Step::Beat { node: node.into(), conditions, heartbeat });
                }
            }
            Record::Feed { resource, listed, only_in, outage, unreadable } => {
                let outage = outage.and_then(|(cause, message, since)| {
                    Some(Outage {
                        cause: *CAUSES.get(usize::from(cause))?,
                        message: message.into(),
                        since: time(since)?,
                    })
                });
                let unreadable =
                    unreadable.into_iter().map(|[space, name, cause]| (Key::new(space, name), Str::from(cause)));
                let feed = Feed {
                    listed,
                    only_in: only_in.map(Str::from),
                    progress: 0,
                    outage,
                    unreadable: unreadable.collect(),
                };
                kind(resource).into_iter().for_each(|kind| take(now, Step::Feed(kind, feed.clone().into())));
            }
            Record::ServerAhead(seconds) => take(now, Step::ServerAhead(seconds.clamp(-(1 << 32), 1 << 32))),
            Record::Damaged(at) => take(now, Step::Damage(time(at)?, time(at)?)),
        }
    }
    Some(piece)
}

#[derive(Clone)]
pub struct Playback {
    pub cluster: Cluster,
    /// The end of the segment that it is in. `None` before the first.
    until: Option<Time>,
}

impl Playback {
    pub fn new(knowledge: Knowledge) -> Self {
        let mut cluster = Cluster::default();
        (cluster.knowledge, cluster.timeline, cluster.replay) =
            (knowledge, Some(Timeline::default()), Some(Replay::default()));
        Self { cluster, until: None }
    }

    pub fn resume(cluster: Cluster, until: Time) -> Self {
        Self { cluster, until: Some(until) }
    }

    /// Goes on to the start of a segment. True if that took its snapshot, and so may have changed anything.
    pub fn enter(&mut self, reel: &Reel) -> bool {
        let (before, at) = (self.until.replace(reel.until), reel.from);
        let was_whole = before == Some(at) && self.cluster.replay == Some(Replay::default());
        if was_whole {
            return false;
        }
        let (mut lists, mut others, mut pieces) = (Lists::default(), Vec::new(), Vec::new());
        let (detail, mut templates, mut is_sound) =
            (Detail { heartbeats: false, pods: reel.has_pods }, Templates::default(), true);
        for records in reel.snapshot.iter().filter_map(|(header, payload)| header.open(payload)) {
            pieces.extend(decode(&records, &detail, &mut templates, |_, step| match step {
                Step::Put(kind, json) => {
                    is_sound &= lists.decode(kind, &mut serde_json::Deserializer::from_slice(&json)).is_ok()
                }
                Step::Pod(pod) => lists.pods.push(*pod),
                other => others.push(other),
            }));
        }
        is_sound &= pieces.last().is_some_and(|(last, is_last)| *is_last && *last as usize + 1 == pieces.len());
        if let Some(timeline) = &mut self.cluster.timeline {
            timeline.start(Witness::Recording, at);
            if let Some(from) = before.filter(|before| *before < at) {
                timeline.add_gap(Gap { from, to: at, cause: "nothing was recording".into() });
            }
        }
        self.cluster.replay = Some(Replay { damaged: (!is_sound).then_some(at) });
        if !is_sound && before.is_some() {
            // What was known is more than the pieces that are left.
            return false;
        }
        for kind in Kind::watched() {
            match before {
                Some(_) => _ = self.cluster.apply(Event::new(at, Update::Objects(lists.take(kind)))),
                // Nothing has been watched yet, so the objects' own times are believed, as those of saved files are.
                None => lists.load(kind, &mut self.cluster),
            }
            let is_named = others.iter().any(|step| matches!(step, Step::Feed(own, _) if *own == kind));
            // The piece that says what was listed may be among the lost.
            self.cluster.feed_mut(kind).listed = is_named || !is_sound && kind == Kind::Nodes;
        }
        others.iter().for_each(|step| _ = self.play(at, step));
        true
    }

    pub fn play(&mut self, at: Time, step: &Step) -> Touched {
        let cluster = &mut self.cluster;
        let update = match step {
            Step::Put(kind, json) => match kind.visit(Decoded(json)) {
                Some(update) => update,
                None => return self.play(at, &Step::Damage(at, at)),
            },
            Step::Pod(pod) => Change::Put(Pod::clone(pod)).into(),
            Step::Delete(kind, key) => kind.visit(Deletion(key.clone())),
            Step::Beat { node, conditions, heartbeat } => {
                let Some(mut node) = cluster.nodes.get(node).map(|node| Node::clone(node)) else {
                    return Touched::default();
                };
                let beaten =
                    node.conditions.iter_mut().zip(0..u64::BITS).filter(|(_, place)| conditions >> place & 1 == 1);
                beaten.for_each(|(condition, _)| condition.heartbeat = Some(*heartbeat));
                Change::Put(node).into()
            }
            Step::Feed(kind, feed) => {
                let outage = cluster.feed(*kind).outage.clone();
                *cluster.feed_mut(*kind) = Feed { outage, ..Feed::clone(feed) };
                Update::Feed(*kind, feed.outage.clone().map_or(FeedChange::Live, FeedChange::Failed))
            }
            Step::ServerAhead(seconds) => {
                let there = at + TimeDelta::seconds(*seconds);
                Update::ServerClock { earliest: there, latest: there }
            }
            Step::Damage(from, to) => {
                cluster.replay = Some(Replay { damaged: Some(*from) });
                if let Some(timeline) = cluster.timeline.as_mut().filter(|_| from < to) {
                    timeline.add_gap(Gap { from: *from, to: *to, cause: "the recording is damaged".into() });
                }
                return Touched::default();
            }
        };
        cluster.apply(Event::new(at, update))
    }
}

struct Decoded<'a>(&'a [u8]);

impl KindVisitor for Decoded<'_> {
    type Output = Option<Update>;

    fn visit<T: Object>(self) -> Option<Update> {
        Some(Change::Put(serde_json::from_slice::<T>(self.0).ok()?).into())
    }
}

struct Deletion(Key);

impl KindVisitor for Deletion {
    type Output = Update;

    fn visit<T: Object>(self) -> Update {
        Change::<T>::Deleted(self.0).into()
    }
}
