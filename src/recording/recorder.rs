//! Follows a cluster, and writes segments to a sink.

use std::{io, time::Duration};

use chrono::{SubsecRound, TimeDelta};
use tokio::{runtime::Handle, task::JoinHandle};
use tokio_util::sync::CancellationToken;

use super::{
    frame::{MAGIC, Part, seal},
    record::Records,
};
use crate::{
    cluster::{LONGEST_GAP, Store},
    model::{Cluster, Kind, Time},
};

pub(super) const LONGEST_SEGMENT: TimeDelta = TimeDelta::hours(1);
/// In one segment, in bytes before compression.
pub(super) const MOST_CHANGES: usize = 4 << 20;
const FLUSH: Duration = Duration::from_secs(1);
/// Changes that come closer together are written as one.
const PAUSE: Duration = Duration::from_millis(20);
/// How long a slow list may keep the recording from starting.
const LISTING: Duration = Duration::from_secs(3);
const RETRY: TimeDelta = TimeDelta::seconds(5);

/// Where segments go, one after the other.
pub trait Sink: Send + 'static {
    fn begin(&mut self, from: Time) -> io::Result<()>;

    /// Into the segment that was begun last, in place of anything from `offset` on.
    fn write(&mut self, offset: usize, bytes: &[u8]) -> io::Result<()>;

    fn end(&mut self) -> io::Result<()>;

    /// A segment ends when it is this old, or has this many bytes of changes before compression.
    fn segment_limits(&self) -> (TimeDelta, usize) {
        (LONGEST_SEGMENT, MOST_CHANGES)
    }
}

pub struct Recorder<S> {
    sink: S,
    context: String,
    segment: Option<Segment>,
}

struct Segment {
    from: Time,
    /// As last seen, and when.
    cluster: Cluster,
    seen: Time,
    unwritten: Records,
    /// Where the next frame goes, and the time from which it speaks.
    next: (usize, Time),
    /// In bytes, before compression.
    snapshot: usize,
    changes: usize,
}

impl<S: Sink> Recorder<S> {
    pub fn new(sink: S, context: &str) -> Self {
        Self { sink, context: context.into(), segment: None }
    }

    /// Takes in the cluster as it is now. After an error, the next call starts a new segment.
    pub fn observe(&mut self, cluster: &Cluster, now: Time) -> io::Result<()> {
        let now = now.trunc_subsecs(3);
        if let Some(segment) = &mut self.segment {
            segment.seen = segment.seen.max(now);
            segment.unwritten.add_changes(&segment.cluster, cluster, segment.seen);
            segment.cluster = cluster.clone();
            let (longest, largest) = self.sink.segment_limits();
            let changes = segment.changes + segment.unwritten.frames.iter().map(Vec::len).sum::<usize>();
            if now - segment.from < longest && changes < largest.max(segment.snapshot) {
                return Ok(());
            }
            self.close()?;
        }
        self.sink.begin(now)?;
        let (frames, snapshot) = Records::snapshot(&self.context, cluster, now)?;
        let bytes = [MAGIC, &frames].concat();
        self.sink.write(0, &bytes)?;
        self.segment = Some(Segment {
            from: now,
            cluster: cluster.clone(),
            seen: now,
            unwritten: Records::default(),
            next: (bytes.len(), now),
            snapshot,
            changes: 0,
        });
        Ok(())
    }

    pub fn flush(&mut self) -> io::Result<()> {
        let Some(mut segment) = self.segment.take() else { return Ok(()) };
        let frames = segment.unwritten.take();
        if frames.is_empty() {
            // It says that nothing has happened until now, and the next frame takes its place.
            self.sink.write(segment.next.0, &seal(Part::Changes, segment.next.1, segment.seen, &[])?)?;
        }
        for records in frames {
            let frame = seal(Part::Changes, segment.next.1, segment.seen, &records)?;
            self.sink.write(segment.next.0, &frame)?;
            segment.next = (segment.next.0 + frame.len(), segment.seen);
            segment.changes += records.len();
        }
        self.segment = Some(segment);
        Ok(())
    }

    /// Ends the segment. Unless the next starts at the same time, there is a gap.
    pub fn close(&mut self) -> io::Result<()> {
        self.flush()?;
        self.segment.take().map_or(Ok(()), |_| self.sink.end())
    }

    /// Records the store until `stop`, on a thread of its own. `tell` hears when writing starts to work, and to fail.
    pub fn follow(
        mut self,
        store: &Store,
        stop: CancellationToken,
        mut tell: impl FnMut(Result<(), &io::Error>) + Send + 'static,
    ) -> JoinHandle<io::Result<()>> {
        let (store, runtime) = (store.clone(), Handle::current());
        tokio::task::spawn_blocking(move || {
            if runtime.block_on(stop.run_until_cancelled(listed(&store))).is_none() {
                return Ok(());
            }
            let (follower, mut flushed) = (store.follow(), std::time::Instant::now());
            let (mut failed, mut works) = (None, None);
            loop {
                let is_last = stop.is_cancelled();
                let (cluster, touched, now) = follower.take_with_time();
                let was_away = touched.clock || self.segment.as_ref().is_some_and(|own| now - own.seen > LONGEST_GAP);
                if failed.is_none_or(|at: Time| (now - at).abs() >= RETRY) {
                    let mut outcome = if was_away { self.close() } else { Ok(()) };
                    outcome = outcome.and_then(|()| self.observe(&cluster, now));
                    if flushed.elapsed() >= FLUSH {
                        outcome = outcome.and_then(|()| self.flush());
                    }
                    failed = outcome.is_err().then_some(now);
                    if works.replace(outcome.is_ok()) != Some(outcome.is_ok()) {
                        tell(outcome.as_ref().copied());
                    }
                }
                if flushed.elapsed() >= FLUSH {
                    flushed = std::time::Instant::now();
                }
                if is_last {
                    return self.close();
                }
                std::thread::sleep(PAUSE);
                let wait = FLUSH.saturating_sub(flushed.elapsed());
                runtime
                    .block_on(stop.run_until_cancelled(async { tokio::time::timeout(wait, follower.changed()).await }));
            }
        })
    }
}

/// What is listed later is recorded all the same, but takes more room than it does in a snapshot.
async fn listed(store: &Store) {
    store.until(|cluster| cluster.feed(Kind::Nodes).listed).await;
    _ = tokio::time::timeout(LISTING, store.until(Cluster::is_settled)).await;
}
