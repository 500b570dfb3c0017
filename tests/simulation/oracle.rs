//! The promises, checked on the server's own objects and by true time.

use std::{collections::BTreeMap, convert::Infallible, ops::RangeInclusive};

use bytes::Bytes;
use http::{Method, Response, request::Parts};
use http_body_util::combinators::UnsyncBoxBody;
use serde_json::Value;

use crate::{
    fleet::{FOREIGN, Fleet, Report, joined},
    rules::{BY_A_RULE, HOLD_AFTER, RELEASE_AFTER, Rule, STALE_AFTER},
    world::{NODES, RULES, World, items, text},
};

/// No write is decided on anything older: a watch's longest silence, a pause, and a late landing.
const OLDEST_KNOWLEDGE: f64 = 60.0;
/// Kubernetes' timestamps have whole seconds, and so does the comparison of two clocks.
const ROUNDING: f64 = 3.0;

/// A leader may write for this long after it renews its Lease.
const RENEW_DEADLINE: f64 = 10.0;

#[derive(Default)]
pub struct Oracle {
    /// Every rule that was ever created.
    pub rules: Vec<Rule>,
    /// When a rule of each name last changed in what it asks for.
    pub rule_changed: BTreeMap<&'static str, f64>,
    /// When the number of nodes changed, and how many there were then in the east and in both zones.
    census: Vec<(f64, usize, usize)>,
    /// By process: from when it took a Lease to when it last renewed it, unless it has given it up.
    terms: BTreeMap<String, RangeInclusive<f64>>,
    /// When etcd was last restored. That takes a Lease back, which a leader that was paused throughout cannot know.
    pub restored: f64,
    /// Who last sent any other write, and when.
    last_writer: Option<(String, f64)>,
}

pub fn take_census(world: &World) {
    let nodes = world.list(NODES);
    let count = |zone: &str| nodes.iter().filter(|node| node["metadata"]["labels"]["zone"] == zone).count();
    world.oracle.lock().census.push((world.now(), count("east"), count("east") + count("west")));
}

/// At most one replica writes: whoever does has a Lease, and the term in which another last wrote is over.
pub fn check_sender(world: &World, sender: &str, head: &Parts) {
    if head.method == Method::GET || head.uri.path().contains("/leases") {
        return;
    }
    let (mut oracle, now) = (world.oracle.lock(), world.now());
    let last_writer = oracle.last_writer.replace((sender.into(), now));
    let term = |process: &str| oracle.terms.get(process).filter(|term| now - term.end() <= RENEW_DEADLINE);
    let known_term = |process: &str| term(process).filter(|term| *term.end() >= oracle.restored);
    if term(sender).is_none() {
        world.violate(format!("{sender} writes without the Lease"));
    } else if let Some((other, at)) = last_writer.filter(|(other, _)| other != sender)
        && known_term(sender).is_some()
        && known_term(&other).is_some_and(|term| *term.start() <= at)
    {
        world.violate(format!("{sender} and {other} both write"));
    }
}

fn note_lease(world: &World, sender: &str, lease: &[u8]) {
    let (Oracle { terms, restored, .. }, now) = (&mut *world.oracle.lock(), world.now());
    let running = terms.remove(sender).filter(|term| now - term.end() <= RENEW_DEADLINE && term.end() >= restored);
    if serde_json::from_slice::<Value>(lease).unwrap()["spec"]["holderIdentity"] != "" {
        terms.insert(sender.into(), running.map_or(now, |term| *term.start())..=now);
    }
}

/// Lets a controller's request land.
pub fn serve_and_check(
    world: &World,
    sender: &str,
    head: &Parts,
    body: &[u8],
) -> Response<UnsyncBoxBody<Bytes, Infallible>> {
    let (path, is_write) = (head.uri.path(), head.method != Method::GET);
    let before = if is_write && path.starts_with(NODES) { world.get(path) } else { Value::Null };
    let response = world.server.serve(head, body);
    if is_write && !path.ends_with("/events") {
        world.log(|| {
            let body: Value = serde_json::from_slice(body).unwrap();
            let (object, status) =
                (path.rsplit_once("s/").map_or(path, |(_, object)| object), response.status().as_u16());
            match body["spec"]["holderIdentity"].as_str() {
                Some(holder) => format!(
                    "{sender}: Lease in {}: {status}, held: {}",
                    body["metadata"]["namespace"],
                    !holder.is_empty()
                ),
                None if path.ends_with("/status") => format!("{sender}: {object}: {status}"),
                None => format!("{sender}: {object}: {status} {body}"),
            }
        });
    }
    if is_write && response.status().is_success() {
        if path.contains("/leases") {
            note_lease(world, sender, body);
        } else if !before.is_null() {
            check_node_write(world, &before, &world.get(path));
        }
    }
    response
}

fn taints(node: &Value) -> &[Value] {
    items(&node["spec"]["taints"])
}

fn carries<'a>(node: &'a Value, key: &str) -> Option<&'a Value> {
    taints(node).iter().find(|taint| taint["key"] == key)
}

fn is_held_by_a_rule(node: &Value, key: &str) -> bool {
    carries(node, key).is_some_and(|taint| taint["value"] == BY_A_RULE)
}

fn check_node_write(world: &World, before: &Value, after: &Value) {
    let name = text(&after["metadata"]["name"]);
    for lifted in taints(before).iter().filter(|taint| !taints(after).contains(taint)) {
        world.outcome.lock().releases += 1;
        let key = text(&lifted["key"]);
        if lifted["value"] == FOREIGN || !key.starts_with("readiness.k8s.io/") {
            world.violate(format!("{name} lost the foreign taint {key}"));
        } else if let Some(rule) = rule_against_release(world, after, key) {
            world.violate(format!("{name} was released from {key}, though rule {rule} wants it"));
        }
    }
    for added in taints(after).iter().filter(|taint| !taints(before).contains(taint)) {
        world.outcome.lock().holds += 1;
        let (key, oracle) = (text(&added["key"]), world.oracle.lock());
        let Some(rule) = oracle.rules.iter().find(|rule| rule.key == key && may_hold(rule, after, world.now())) else {
            return world.violate(format!("{name} was held with {key}, which no rule calls for"));
        };
        if let Some(limit) = rule.limit {
            let held = world.list(NODES).iter().filter(|node| is_held_by_a_rule(node, key)).count();
            let recent =
                oracle.census.partition_point(|(at, ..)| *at < world.now() - OLDEST_KNOWLEDGE).saturating_sub(1);
            let selected =
                oracle.census[recent..].iter().map(|&(_, east, all)| if rule.east_only { east } else { all });
            if held > limit.of(selected.max().unwrap()) {
                world.violate(format!("rule {} holds {held} nodes under max-held {limit:?}", rule.name));
            }
        }
    }
}

fn may_hold(rule: &Rule, node: &Value, now: f64) -> bool {
    // A node that has only just joined is held at once, and the write may land late.
    let may_be_new = now - joined(node) < HOLD_AFTER + ROUNDING + 20.0;
    let wait = if rule.hold_after && !may_be_new { HOLD_AFTER - ROUNDING } else { 0.0 };
    let is_met = |report: Report| {
        let has_failed = !report.is_true && now - report.since >= wait;
        let is_silent = rule.stale_after && now - report.last_beat >= STALE_AFTER - 1.0 + wait;
        !has_failed && !is_silent
    };
    let is_exempt = rule.exemption(node).is_some_and(|until| now < until - ROUNDING);
    rule.selects(node) && !rule.passes(node, is_met) && !is_exempt && !rule.is_done_with(node)
}

/// A rule that every replica has long known, and that has every reason to keep the node.
fn rule_against_release(world: &World, node: &Value, key: &str) -> Option<&'static str> {
    let now = world.now();
    let wants = |rule: &Rule| {
        let wait = if rule.release_after { RELEASE_AFTER - ROUNDING } else { 0.0 };
        let is_known = world.oracle.lock().rule_changed[rule.name] < now - OLDEST_KNOWLEDGE;
        let is_met = |report: Report| report.is_true && now - report.since >= wait;
        let is_exempt = rule.exemption(node).is_some_and(|until| now < until + OLDEST_KNOWLEDGE);
        rule.key == key
            && is_known
            && rule.selects(node)
            && !rule.passes(node, is_met)
            && !is_exempt
            && !rule.is_done_with(node)
    };
    stored_rules(world)
        .into_iter()
        .find(|(rule, stored)| is_enforcing(stored) && wants(rule))
        .map(|(rule, _)| rule.name)
}

fn stored_rules(world: &World) -> Vec<(Rule, Value)> {
    let known =
        |stored: &Value| world.oracle.lock().rules.iter().find(|rule| stored["metadata"]["uid"] == *rule.uid).cloned();
    world.list(RULES).into_iter().map(|stored| (known(&stored).unwrap(), stored)).collect()
}

fn is_enforcing(stored: &Value) -> bool {
    stored["spec"]["dryRun"] != true && stored["metadata"]["deletionTimestamp"].is_null()
}

/// What is not as it must be once the faults are over and every wait has run out.
pub fn unrest(world: &World, fleet: &Fleet) -> Option<String> {
    let (nodes, stored) = (world.list(NODES), stored_rules(world));
    if let Some((rule, _)) = stored.iter().find(|(_, stored)| !stored["metadata"]["deletionTimestamp"].is_null()) {
        return Some(format!("rule {} is never let go", rule.name));
    }
    let enforcing = || stored.iter().filter(|(_, stored)| is_enforcing(stored));
    for node in &nodes {
        let name = text(&node["metadata"]["name"]);
        let passes =
            |rule: &Rule| rule.passes(node, |report| report.is_true && (!rule.stale_after || fleet.is_reporting(name)));
        let judges = || enforcing().map(|(rule, _)| rule).filter(|rule| rule.selects(node));
        let wanting = || judges().filter(|rule| !passes(rule) && !rule.is_done_with(node));
        let is_full = |rule: &Rule| {
            let selected = || nodes.iter().filter(|node| rule.selects(node));
            let held = selected().filter(|node| carries(node, &rule.key).is_some()).count();
            rule.limit.is_some_and(|limit| held >= limit.of(selected().count()))
        };
        if let Some(rule) = wanting().find(|rule| carries(node, &rule.key).is_none() && !is_full(rule)) {
            return Some(format!("{name} fails rule {} and is open", rule.name));
        }
        for key in taints(node).iter().map(|taint| text(&taint["key"])) {
            if wanting().any(|rule| rule.key == key) {
                continue;
            }
            if let Some(rule) = judges().find(|rule| rule.key == key && passes(rule)) {
                return Some(format!("{name} passes rule {} and is held", rule.name));
            }
            // A dry run keeps the taints that it added while it enforced.
            let has_keeper =
                stored.iter().any(|(rule, stored)| rule.key == key && (!is_enforcing(stored) || rule.selects(node)));
            if is_held_by_a_rule(node, key) && !has_keeper {
                return Some(format!("{name} is stranded with {key}"));
            }
        }
    }
    for (rule, stored) in enforcing() {
        let selected = nodes.iter().filter(|node| rule.selects(node));
        let expected = selected.map(|node| (&node["metadata"]["name"], carries(node, &rule.key).is_some()));
        let listed = items(&stored["status"]["nodeEvaluations"]).iter();
        if !listed.map(|entry| (&entry["nodeName"], entry["taintStatus"] == "Present")).eq(expected) {
            return Some(format!("the status of rule {} is wrong", rule.name));
        }
    }
    None
}
