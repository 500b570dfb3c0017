//! What frames hold: records in postcard's encoding, made from the difference between two states of a cluster.

use std::{collections::hash_map::Entry, io, sync::Arc};

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::frame::{FULL, Part, seal};
use crate::model::{Cause, Cluster, Key, Kind, Lease, Node, Outage, Pod, Slim, Str, Time, Writer, changes};

/// The order of variants and fields is the format. Kinds go by their resource's name, and objects are [`Slim`] JSON.
#[derive(Serialize, Deserialize)]
pub enum Record<'a> {
    /// Milliseconds since 1970: the time of the records that follow.
    At(i64),
    /// Milliseconds since the time before.
    Later(u32),
    /// Starts each piece of a snapshot.
    Opening {
        context: &'a str,
        piece: u32,
    },
    /// Ends the last.
    Complete,
    Put {
        resource: &'a str,
        json: &'a [u8],
    },
    Delete {
        resource: &'a str,
        namespace: &'a str,
        name: &'a str,
    },
    /// A pod for the later ones of this frame to be copies of.
    Template {
        id: u32,
        json: &'a [u8],
    },
    /// Its times are seconds since 1970.
    Pod {
        template: u32,
        name: &'a str,
        node: Option<&'a str>,
        pinned_to: Option<&'a str>,
        times: [Option<i64>; 2],
    },
    /// The conditions at the places of these bits have a new `lastHeartbeatTime`, this many seconds ago.
    Beat {
        node: &'a str,
        conditions: u64,
        age: i64,
    },
    Feed {
        resource: &'a str,
        listed: bool,
        only_in: Option<&'a str>,
        /// The cause by its place in [`CAUSES`], the message, and since when.
        outage: Option<(u8, &'a str, i64)>,
        /// Namespace, name and cause.
        unreadable: Vec<[&'a str; 3]>,
    },
    ServerAhead(i64),
    /// What is recorded came from a recording with damage at this time.
    Damaged(i64),
}

pub const CAUSES: [Cause; 4] = [Cause::Unreachable, Cause::Unauthenticated, Cause::Forbidden, Cause::Absent];

/// `None` outside the years 1970 to 9999, so that no sum of times can overflow.
pub fn time(milliseconds: i64) -> Option<Time> {
    Time::from_timestamp_millis(milliseconds).filter(|_| (0..253_402_300_800_000).contains(&milliseconds))
}

/// Labels, shapes and owners are pooled, so their addresses stand for their content.
type Likeness = (Str, [usize; 3], [bool; 2], u8, Option<u8>);

/// The records of frames that are still to be written.
#[derive(Default)]
pub struct Records {
    /// Each but the last is full.
    pub frames: Vec<Vec<u8>>,
    snapshot: Option<Snapshot>,
    /// That of the last record, and that of the next.
    times: (Time, Time),
    /// Those of the last frame. Each pod is kept, so that its addresses are not used again.
    templates: HashMap<Likeness, (u32, Arc<Pod>)>,
    /// Each Lease as last written, and when.
    leases: HashMap<Str, (Str, Time)>,
}

/// Each piece is compressed as soon as it is full, so that a large cluster's is never held whole.
#[derive(Default)]
struct Snapshot {
    context: String,
    sealed: Vec<u8>,
    pieces: u32,
    size: usize,
    error: Option<io::Error>,
}

impl Records {
    /// Its frames, and how many bytes of records they hold.
    pub fn snapshot(context: &str, cluster: &Cluster, now: Time) -> io::Result<(Vec<u8>, usize)> {
        let mut records =
            Self { snapshot: Some(Snapshot { context: context.into(), ..Snapshot::default() }), ..Self::default() };
        records.add_changes(&Cluster::default(), cluster, now);
        records.push(&Record::Complete);
        records.seal_piece();
        let Snapshot { sealed, size, error, .. } = records.snapshot.unwrap_or_default();
        error.map_or(Ok((sealed, size)), Err)
    }

    fn seal_piece(&mut self) {
        let Some(snapshot) = &mut self.snapshot else { return };
        let Some(piece) = self.frames.pop() else { return };
        (snapshot.pieces, snapshot.size) = (snapshot.pieces + 1, snapshot.size + piece.len());
        match seal(Part::Snapshot, self.times.1, self.times.1, &piece) {
            Ok(frame) => snapshot.sealed.extend(frame),
            Err(error) => snapshot.error = Some(error),
        }
    }

    pub fn take(&mut self) -> Vec<Vec<u8>> {
        std::mem::take(&mut self.frames)
    }

    fn make_room(&mut self) {
        if self.frames.last().is_some_and(|frame| frame.len() < FULL) {
            return;
        }
        self.seal_piece();
        self.frames.push(vec![]);
        self.templates.clear();
        if let Some((context, piece)) = self.snapshot.as_ref().map(|own| (own.context.clone(), own.pieces)) {
            self.append(&Record::Opening { context: &context, piece });
        }
        self.times.0 = self.times.1;
        self.append(&Record::At(self.times.1.timestamp_millis()));
    }

    fn push(&mut self, record: &Record) {
        self.make_room();
        self.append(record);
    }

    fn append(&mut self, record: &Record) {
        let (last, next) = self.times;
        let Some(frame) = self.frames.last_mut() else { return };
        let later = (last < next && !frame.is_empty()).then(|| Record::Later((next - last).num_milliseconds() as u32));
        for record in later.iter().chain([record]) {
            // Only a sequence of unknown length cannot be encoded.
            _ = postcard::to_extend(record, &mut *frame);
        }
        self.times.0 = next;
    }

    fn change(&mut self, kind: Kind, key: &Key, object: Option<Value>) {
        let resource = kind.resource();
        match object {
            Some(object) => self.push(&Record::Put { resource, json: &json(object) }),
            None => self.push(&Record::Delete { resource, namespace: &key.namespace, name: &key.name }),
        }
    }

    /// Causes come before what follows from them: rules, then nodes, then pods.
    pub fn add_changes(&mut self, old: &Cluster, new: &Cluster, now: Time) {
        self.times.1 = now;
        if old.server_ahead != new.server_ahead {
            self.push(&Record::ServerAhead(new.server_ahead));
        }
        let [damage_before, damage] = [old, new].map(|cluster| cluster.replay.and_then(|replay| replay.damaged));
        if let Some(at) = damage.filter(|_| damage != damage_before) {
            self.push(&Record::Damaged(at.timestamp_millis()));
        }
        changes(&new.rules, &old.rules, |name, rule| {
            let slim = rule.map(|rule| rule.slim());
            if slim != old.rules.get(name).map(|rule| rule.slim()) {
                self.change(Kind::Rules, &Key::global(name), slim);
            }
        });
        changes(&new.leases, &old.leases, |namespace, lease| self.add_lease(namespace, lease, now));
        changes(&new.node_claims, &old.node_claims, |key, claim| {
            self.change(Kind::NodeClaims, key, claim.map(|claim| claim.slim()))
        });
        changes(&new.nodes, &old.nodes, |name, node| {
            match old.nodes.get(name).zip(node).and_then(|(old, new)| heartbeats(old, new)) {
                Some(beats) => beats.into_iter().for_each(|(at, conditions)| {
                    self.push(&Record::Beat { node: name, conditions, age: now.timestamp() - at.timestamp() })
                }),
                None => self.change(Kind::Nodes, &Key::global(name), node.map(|node| node.slim())),
            }
        });
        for pod in new.pods.changed_since(&old.pods) {
            match new.pods.get(&pod.key) {
                Some(pod) => self.add_pod(pod),
                None => self.change(Kind::Pods, &pod.key, None),
            }
        }
        if !Arc::ptr_eq(&old.tables, &new.tables) {
            new.tables.changes(&old.tables, |kind, key, object| self.change(kind, key, object));
        }
        for &kind in Kind::ALL {
            self.add_feed(kind, old, new);
        }
    }

    /// A renewal is written only as often as keeps the Lease alive when it is played.
    fn add_lease(&mut self, namespace: &Str, lease: Option<&Lease>, now: Time) {
        let is_fresh = |lease: &Lease| {
            let written = self.leases.get(namespace);
            written.is_some_and(|(holder, at)| *holder == lease.holder && now - *at < lease.duration / 3)
        };
        match lease {
            Some(lease) if is_fresh(lease) => return,
            Some(lease) => _ = self.leases.insert(namespace.clone(), (lease.holder.clone(), now)),
            None => _ = self.leases.remove(namespace),
        }
        self.change(Kind::Leases, &Key::new(namespace, ""), lease.map(Slim::slim));
    }

    fn add_pod(&mut self, pod: &Arc<Pod>) {
        if !pod.claims.is_empty() || pod.trouble.is_some() || pod.terminating {
            return self.change(Kind::Pods, &pod.key, Some(pod.slim()));
        }
        self.make_room();
        let owner = pod.owner.as_ref().map_or(0, |owner| Arc::as_ptr(owner).addr());
        let addresses = [Arc::as_ptr(&pod.labels).addr(), Arc::as_ptr(&pod.shape).addr(), owner];
        let (phase, guard) = (pod.phase, pod.removal_guard);
        let likeness =
            (pod.key.namespace.clone(), addresses, [pod.ready, pod.mirror], phase as u8, guard.map(|own| own as u8));
        let next = self.templates.len() as u32;
        let template = match self.templates.entry(likeness) {
            Entry::Occupied(known) => known.get().0,
            Entry::Vacant(room) => {
                room.insert((next, pod.clone()));
                // With nothing of its own, so that it reads the same in every frame.
                let key = pod.beside(&Str::default());
                let blank =
                    Pod { key, node: None, pinned_to: None, created: None, ready_changed: None, ..Pod::clone(pod) };
                self.append(&Record::Template { id: next, json: &json(blank.slim()) });
                next
            }
        };
        let (node, pinned_to) = (pod.node.as_deref(), pod.pinned_to.as_deref());
        let times = [pod.created, pod.ready_changed].map(|time| time.map(|time| time.timestamp()));
        self.append(&Record::Pod { template, name: &pod.key.name, node, pinned_to, times });
    }

    fn add_feed(&mut self, kind: Kind, old: &Cluster, new: &Cluster) {
        let [before, after] = [old, new]
            .map(|cluster| cluster.feed(kind))
            .map(|own| (own.listed, &own.only_in, &own.outage, &own.unreadable));
        if before == after {
            return;
        }
        let (listed, only_in, outage, unreadable) = after;
        let outage = outage.as_ref().map(|Outage { cause, message, since }| {
            let cause = CAUSES.iter().position(|known| known == cause).unwrap_or_default();
            (cause as u8, message.as_str(), since.timestamp_millis())
        });
        let unreadable = unreadable.iter().map(|(key, cause)| [&*key.namespace, &key.name, cause]).collect();
        self.push(&Record::Feed { resource: kind.resource(), listed, only_in: only_in.as_deref(), outage, unreadable });
    }
}

fn json(mut object: Value) -> Vec<u8> {
    fn drop_nulls(value: &mut Value) {
        match value {
            Value::Object(fields) => fields.retain(|_, field| {
                drop_nulls(field);
                !field.is_null()
            }),
            Value::Array(items) => items.iter_mut().for_each(drop_nulls),
            _ => {}
        }
    }
    drop_nulls(&mut object);
    serde_json::to_vec(&object).unwrap_or_default()
}

/// Each new heartbeat, with a bit for every condition that has it. `None` if more than heartbeats has changed.
fn heartbeats(old: &Node, new: &Node) -> Option<Vec<(Time, u64)>> {
    let mut beats: Vec<(Time, u64)> = Vec::new();
    let mut same =
        Node { version: old.version.clone(), seen: old.seen, annotation_room: old.annotation_room, ..new.clone() };
    for (place, (condition, before)) in (0..).zip(same.conditions.iter_mut().zip(&old.conditions)) {
        if condition.heartbeat != before.heartbeat {
            let (at, bit) = (condition.heartbeat?, 1u64.checked_shl(place)?);
            match beats.iter_mut().find(|(known, _)| *known == at) {
                Some((_, conditions)) => *conditions |= bit,
                None => beats.push((at, bit)),
            }
        }
        (condition.heartbeat, condition.heard, condition.revived) = (before.heartbeat, before.heard, before.revived);
        condition.flips.clone_from(&before.flips);
    }
    // A heartbeat also moves its writer's time, and so that writer's place among the others.
    let is_known = |writer: &Writer| {
        old.writers.iter().any(|known| {
            let time = if writer.via_status { known.time } else { writer.time };
            *known == Writer { time, ..writer.clone() }
        })
    };
    if same.writers.len() == old.writers.len() && same.writers.iter().all(is_known) {
        same.writers.clone_from(&old.writers);
    }
    (same == *old).then_some(beats)
}
