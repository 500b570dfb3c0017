//! A rule's brakes, tried on a generated past whose failures are known.

use chrono::TimeDelta;
use nodegate::{
    analysis::history::Backtest,
    model::{Cluster, Knowledge, Status, Str, Time},
    recording::{Memory, Recorder, Recording},
};
use serde_json::{Value, json};

use crate::churn::{AGENT, Churn, agent_rule, start};

/// Two hours, and each time that a node began and ceased to fail in them.
fn past(seed: u64) -> (Recording, Vec<(Str, Time, Time)>) {
    let (memory, mut churn) = (Memory::default(), Churn::new(60, 240, seed));
    let (mut recorder, mut failing, mut failures) = (Recorder::new(memory.clone(), "prod"), Vec::new(), Vec::new());
    for hour in 0..2 {
        churn.hour(hour, |cluster: &Cluster, at| {
            recorder.observe(cluster, at).unwrap();
            let fails = |name: &Str| {
                cluster.nodes.get(name).is_some_and(|node| node.condition(AGENT).unwrap().status != Status::True)
            };
            failures.extend(failing.extract_if(.., |(name, _)| !fails(name)).map(|(name, since)| (name, since, at)));
            let new =
                cluster.nodes.keys().filter(|name| fails(name) && failing.iter().all(|(known, _)| known != *name));
            failing.extend(Vec::from_iter(new.map(|name| (name.clone(), at))));
        });
    }
    recorder.close().unwrap();
    failures.sort_by_key(|(_, since, _)| *since);
    (memory.recording().unwrap(), failures)
}

fn tried(recording: &Recording, annotations: Value) -> Backtest {
    recording
        .backtest(&agent_rule("NoExecute", annotations), &Knowledge::default(), start() + TimeDelta::hours(2))
        .unwrap()
}

fn holds(backtest: &Backtest) -> Vec<(Str, Time, Time)> {
    backtest.holds.iter().map(|hold| (hold.node.clone(), hold.start, hold.end.unwrap())).collect()
}

#[test]
fn it_holds_for_each_failure_and_hold_after_spares_the_short_ones() {
    for seed in 0..3 {
        let (recording, failures) = past(seed);
        let plain = tried(&recording, json!({}));
        assert!(failures.len() >= 10);
        assert_eq!(holds(&plain), failures, "seed {seed}");
        assert!(!plain.evicted.unwrap().is_empty());

        let wait = TimeDelta::seconds(45);
        let long = failures.iter().filter(|(_, from, to)| *to - *from > wait);
        let long: Vec<_> = long.map(|(name, from, to)| (name.clone(), *from + wait, *to)).collect();
        assert_eq!(holds(&tried(&recording, json!({"nodegate/hold-after": "45s"}))), long, "seed {seed}");
        assert_eq!(tried(&recording, json!({"nodegate/max-held": "1"})).peak_held, 1);
    }
}

#[test]
fn recorded_heartbeats_decide_staleness() {
    let (recording, failures) = past(1);
    let of_failures = |limit: &str| {
        let holds = tried(&recording, json!({"nodegate/stale-after": limit})).holds;
        holds.iter().filter(|hold| hold.start > start() + TimeDelta::minutes(10)).count()
    };
    // Heartbeats are five minutes apart, and up to ten where one hour meets the next.
    assert!(of_failures("11m") <= failures.len());
    assert!(of_failures("4m") > 60 * 15);
}
