//! Nodes' taints and conditions through time, and who wrote them, by an audit log.

use foldhash::HashMap;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    analysis::trust::log::event::{self, Verb, Write},
    model::{Coverage, Covered, Entry, Node, Past, Reading, Status, Str, Subject, Taint, Time, What, Witness},
};

#[derive(Default)]
pub struct AuditedNodes {
    nodes: HashMap<Str, Known>,
    entries: Vec<Entry>,
    /// The times of the first and the last event.
    span: Option<(Time, Time)>,
    writes_without_bodies: u64,
}

/// What the log has shown of one node so far.
#[derive(Default)]
struct Known {
    taints: Option<Vec<Taint>>,
    conditions: HashMap<Str, Option<Status>>,
}

impl AuditedNodes {
    /// False if it is no audit event.
    pub fn record(&mut self, text: &[u8]) -> bool {
        match event::read(text) {
            event::Reading::Unreadable => return false,
            event::Reading::Write(write @ Write { refusal: None, time: Some(at), .. }) => self.take(&write, at),
            _ => {}
        }
        if let Some(at) = event::time_of(text) {
            self.span = Some(self.span.map_or((at, at), |(first, last)| (first.min(at), last.max(at))));
        }
        true
    }

    pub fn finish(mut self) -> Past {
        let mut coverage = Coverage::default();
        if let writes @ 1.. = self.writes_without_bodies {
            coverage.unread.push(format!(
                "the audit log has {writes} writes to nodes without their bodies; log nodes at the level Request"
            ));
        } else {
            coverage.sources.extend(self.span.map(|(from, to)| Covered {
                source: Witness::AuditLog,
                from,
                to: Some(to),
            }));
        }
        self.entries.sort_by_key(|entry| entry.at);
        Past { entries: self.entries, coverage }
    }

    fn take(&mut self, write: &Write, at: Time) {
        // The answer is the whole node, and so is exact where a patch needs the node before it.
        let parse = |body: Option<&serde_json::value::RawValue>| serde_json::from_str::<Value>(body?.get()).ok();
        let whole = parse(write.answer).filter(|answer| answer["kind"] == "Node");
        let is_whole = whole.is_some() || write.verb != Verb::Patch;
        let body = whole.or_else(|| parse(write.body));
        let name = body.as_ref().and_then(|body| body["metadata"]["name"].as_str()).unwrap_or(&write.node);
        let name = Str::from(name);
        let mut news = Vec::new();
        match (write.verb, body) {
            (Verb::Delete, _) => {
                self.nodes.remove(&name);
                news.push(What::Left(None));
            }
            (_, None) => self.writes_without_bodies += 1,
            (verb, Some(body)) => {
                if verb == Verb::Create {
                    self.nodes.insert(name.clone(), Known { taints: Some(vec![]), ..Known::default() });
                    news.push(What::Joined);
                }
                let known = self.nodes.entry(name.clone()).or_default();
                news.extend(known.conditions(&body, verb));
                news.extend(known.taints(&body, is_whole, &write.identity(), at));
            }
        }
        self.entries.extend(news.into_iter().map(|what| {
            // Seen for the first time, it may have been there for long.
            let earlier = match &what {
                What::Taint { taint, added: true, by: None, .. } => taint.time_added,
                _ => None,
            };
            Entry::new(earlier.unwrap_or(at), Subject::Node(name.clone()), what)
        }));
    }
}

impl Known {
    fn conditions(&mut self, body: &Value, verb: Verb) -> Vec<What> {
        let Ok(node) =
            Node::deserialize(json!({"metadata": {}, "status": {"conditions": body.pointer("/status/conditions")}}))
        else {
            return vec![];
        };
        // A heartbeat names no status.
        let stated = node.conditions.iter().filter(|condition| !condition.status.as_str().is_empty());
        let news = stated.filter_map(|condition| {
            let to = Box::new(Reading::of(&condition.kind, Some(condition)));
            match self.conditions.insert(condition.kind.clone(), to.status.clone()) {
                Some(from) => (from != to.status).then_some(What::Condition { from, to }),
                // A whole node restates what did not change.
                None => (verb == Verb::Patch || condition.kind == "Ready").then_some(What::Transition(to)),
            }
        });
        news.collect()
    }

    fn taints(&mut self, body: &Value, is_whole: bool, writer: &str, at: Time) -> Vec<What> {
        let mut node = json!({"spec": {"taints": self.taints}});
        match body {
            Value::Array(steps) => {
                let is_about_taints =
                    |step: &&Value| step["path"].as_str().is_some_and(|path| path.starts_with("/spec/taints"));
                let steps = Value::from_iter(steps.iter().filter(is_about_taints).cloned());
                let patch = json_patch::Patch::deserialize(steps).unwrap_or_default();
                if patch.is_empty() || json_patch::patch(&mut node, &patch).is_err() {
                    return vec![];
                }
            }
            _ if is_whole || body.pointer("/spec/taints").is_some() => node = body.clone(),
            _ => return vec![],
        }
        let Ok(taints) = Option::<Vec<Taint>>::deserialize(&node["spec"]["taints"]) else { return vec![] };
        let new = taints.unwrap_or_default();
        let Some(old) = self.taints.replace(new.clone()) else {
            // A taint that this write added is stamped with about its time, if with any.
            let is_its_own =
                |taint: &Taint| taint.time_added.map_or(!is_whole, |added| (at - added).num_seconds() <= 2);
            let first_seen = new.into_iter().map(|taint| {
                let by = is_its_own(&taint).then(|| writer.into());
                What::Taint { taint, added: true, took: None, by, because: None }
            });
            return first_seen.collect();
        };
        let mut news = Vec::new();
        for (with, without, added) in [(&new, &old, true), (&old, &new, false)] {
            for taint in with.iter().filter(|taint| !without.iter().any(|other| other.same_as(taint))) {
                news.push(What::Taint {
                    taint: taint.clone(),
                    added,
                    took: None,
                    by: Some(writer.into()),
                    because: None,
                });
            }
        }
        news
    }
}
