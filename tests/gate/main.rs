//! The pure core, case by case.

#![allow(clippy::unwrap_used, clippy::panic)]

#[path = "../support/mod.rs"]
mod support;

use std::sync::Arc;

use chrono::TimeDelta;
use nodegate::{
    gate::{self, Ledger, Plan, Standing},
    model::*,
};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::support::{gate, merged, tainted};

/// Seconds after the moment at which each case's node is first seen.
fn at(seconds: i64) -> Time {
    Time::from_timestamp(1_900_000_000 + seconds, 0).unwrap()
}

/// Needs A and B to be True, on nodes of the pool `main`.
fn rule(name: &str, patch: Value) -> Arc<Rule> {
    let rule = support::rule(name, &[("A", "True"), ("B", "True")], &[("pool", "main")]);
    serde_json::from_value(merged(merged(rule, json!({"metadata": {"uid": format!("{name}-uid")}})), patch)).unwrap()
}

/// `statuses` has a letter for A and one for B: True, False, Unknown, Maybe, or `-` for absent. They have been so
/// for an hour.
fn node(statuses: &str, patch: Value) -> Node {
    let conditions = ["A", "B"].into_iter().zip(statuses.chars()).filter_map(|(kind, letter)| {
        let status = ["True", "False", "Unknown", "Maybe"].into_iter().find(|word| word.starts_with(letter))?;
        Some(json!({"type": kind, "status": status, "lastHeartbeatTime": at(0), "lastTransitionTime": at(-3600)}))
    });
    let metadata =
        json!({"name": "n", "resourceVersion": "7", "creationTimestamp": at(-3600), "labels": {"pool": "main"}});
    let node = json!({"metadata": metadata, "status": {"conditions": Vec::from_iter(conditions)}});
    serde_json::from_value(merged(node, patch)).unwrap()
}

fn annotated(entries: Value) -> Value {
    json!({"metadata": {"annotations": entries}})
}

fn spec(fields: Value) -> Value {
    json!({"spec": fields})
}

#[test]
fn selectors_match_as_kubernetes_does() {
    #[derive(Deserialize)]
    struct Case {
        name: String,
        labels: Labels,
        selector: Selector,
        selects: bool,
    }
    let cases: Vec<Case> = serde_saphyr::from_str(include_str!("cases/selectors.yaml")).unwrap();
    assert!(cases.len() > 10);
    for Case { name, labels, selector, selects } in cases {
        assert_eq!((selector.defect(), selector.matches(&labels)), (None, selects), "{name}");
    }
}

#[test]
fn a_malformed_selector_selects_no_node() {
    let expression = |key: &str, operator: &str, values: &[&str]| json!({"matchExpressions": [{"key": key, "operator": operator, "values": values}]});
    for selector in [
        expression("zone", "NotIn", &[]),
        expression("zone", "DoesNotExist", &["a"]),
        expression("zone", "Gt", &["1"]),
        expression("no spaces", "DoesNotExist", &[]),
        expression("zone", "NotIn", &["no spaces"]),
    ] {
        let rule = rule("r", spec(json!({"nodeSelector": selector})));
        assert!(matches!(rule.defect, Some(Defect::Selector(_))), "{selector}");
        assert_eq!(gate::evaluate(&rule, &node("FF", json!({})), at(0)), None, "{selector}");
    }
}

#[test]
fn conditions_are_met_by_policy_and_default() {
    let only_a = |required: &str, default: Option<&str>| json!({"conditions": [{"type": "A", "requiredStatus": required, "defaultStatus": default}]});
    for (fields, met, unmet) in [
        (json!({}), "TT", "TF FT TU T- TM --"),
        (json!({"conditionPolicy": "anyOf"}), "TT TF -T", "FF UM --"),
        (only_a("False", None), "F", "T U M -"),
        (only_a("Unknown", None), "U -", "T F M"),
        (only_a("True", Some("True")), "T -", "F U"),
        (only_a("Unknown", Some("False")), "U", "- F"),
    ] {
        let rule = rule("r", spec(fields.clone()));
        for (expected, cases) in [(true, met), (false, unmet)] {
            for statuses in cases.split(' ') {
                let verdict = gate::evaluate(&rule, &node(statuses, json!({})), at(0)).unwrap();
                assert_eq!(verdict.met, expected, "{statuses} under {fields}");
            }
        }
    }
}

#[test]
fn brakes_decide_where_a_node_stands() {
    use Standing::*;
    let (old, held) = (json!({}), tainted([gate("r")]));
    let young = json!({"metadata": {"creationTimestamp": at(0)}});
    let (hold, release) = (annotated(json!({HOLD_AFTER: "30s"})), annotated(json!({RELEASE_AFTER: "30s"})));
    let any = |rule: &Value| merged(rule.clone(), spec(json!({"conditionPolicy": "anyOf"})));
    let stale = annotated(json!({STALE_AFTER: "60s"}));
    let stale_then_hold = merged(stale.clone(), hold.clone());
    let exempt = merged(release.clone(), annotated(json!({EXEMPT: format!("n={}", stamp(at(50)))})));
    let malformed = annotated(json!({MAX_HELD: "most"}));
    // The node reports each of its statuses ten seconds after the one before.
    for (what, rule_patch, node_patch, history, now, standing, recheck) in [
        ("long failing", &hold, &old, "FT", 0, Unmet, None),
        ("just failed", &hold, &old, "TT FT", 39, HoldDue(at(40)), Some(40)),
        ("failed long enough", &hold, &old, "TT FT", 40, Unmet, None),
        ("a recovery restarts the wait", &hold, &old, "TT FT TT FT", 40, HoldDue(at(60)), Some(60)),
        ("another way to fail does not", &hold, &old, "TT FT UT FT", 40, Unmet, None),
        ("nor if it never passed", &hold, &old, "FT UT FT UT", 30, Unmet, None),
        ("nor does a second failure", &hold, &old, "TT FT FF", 40, Unmet, None),
        ("a condition vanishes", &hold, &old, "TT T-", 20, HoldDue(at(40)), Some(40)),
        ("anyOf fails with its last option", &any(&hold), &old, "TT FT FF", 40, HoldDue(at(50)), Some(50)),
        ("a joiner", &hold, &young, "-- F-", 10, Unmet, None),
        ("a joiner that has passed", &hold, &young, "TT FT", 10, HoldDue(at(40)), Some(40)),
        ("a joiner that has passed anyOf", &any(&hold), &young, "T- F-", 10, HoldDue(at(40)), Some(40)),
        ("already held", &hold, &held, "TT FT", 10, Unmet, None),
        ("just recovered", &release, &held, "FF TF TT", 49, ReleaseDue(at(50)), Some(50)),
        ("recovered long enough", &release, &held, "FF TF TT", 50, Met, None),
        ("anyOf counts from its first option", &any(&release), &held, "FF TF TT", 40, Met, None),
        ("nothing to release", &release, &old, "FF TT", 10, Met, None),
        ("a fresh heartbeat", &stale, &old, "TT", 59, Met, Some(60)),
        ("a stale heartbeat", &stale, &old, "TT", 60, Unmet, None),
        ("the wait starts when it goes stale", &stale_then_hold, &old, "TT", 61, HoldDue(at(90)), Some(90)),
        ("exempt", &exempt, &held, "FF", 49, Exempt(at(50)), Some(50)),
        ("exempt from release-after too", &exempt, &held, "FF TT", 10, Met, None),
        ("exempt no longer", &exempt, &old, "FF", 50, Unmet, None),
        ("a malformed brake", &malformed, &old, "FF", 0, RuleBroken, None),
        ("a malformed brake still releases", &malformed, &held, "TT", 0, Met, None),
    ] {
        let mut cluster = Cluster::default();
        cluster.apply(Event::new(at(0), Change::<Node>::Listed(vec![])));
        for (step, statuses) in (0..).zip(history.split(' ')) {
            cluster.apply(Event::new(at(10 * step), Change::Put(node(statuses, node_patch.clone()))));
        }
        let verdict = gate::evaluate(&rule("r", rule_patch.clone()), &cluster.nodes["n"], at(now)).unwrap();
        assert_eq!((verdict.standing, verdict.recheck), (standing, recheck.map(at)), "{what}");
    }
}

#[test]
fn release_after_counts_from_the_heartbeat_that_ends_a_silence() {
    let rule = rule("r", annotated(json!({STALE_AFTER: "60s", RELEASE_AFTER: "30s"})));
    let mut cluster = Cluster::default();
    cluster.load(vec![Rule::clone(&rule)]);
    cluster.load::<Node>(vec![]);
    cluster.apply(Event::new(at(0), Change::Put(node("TT", json!({})))));
    let due = Standing::ReleaseDue(at(180));
    for (beat, standing) in [(50, Standing::Met), (150, due), (170, due), (180, Standing::Met)] {
        let mut node = node("TT", tainted([gate("r")]));
        node.conditions.iter_mut().for_each(|condition| condition.heartbeat = Some(at(beat)));
        cluster.apply(Event::new(at(beat), Change::Put(node)));
        assert_eq!(gate::evaluate(&rule, &cluster.nodes["n"], at(beat)).unwrap().standing, standing, "at {beat}");
    }
}

#[test]
fn a_controller_goes_by_what_it_saw_and_a_report_also_by_timestamps() {
    use Standing::*;
    let (stale, hold) = (annotated(json!({STALE_AFTER: "60s"})), annotated(json!({HOLD_AFTER: "30s"})));
    // The node is first seen at 0. Its own clock stamped its last heartbeat and its transition.
    for (rule_patch, statuses, heartbeat, transition, now, seen, claimed) in [
        (&stale, "TT", -360, -3600, 0, AwaitsHeartbeat, Unmet),
        (&stale, "TT", 0, -3600, 59, AwaitsHeartbeat, Met),
        (&stale, "TT", 360, -3600, 60, Unmet, Unmet),
        (&stale, "FT", 0, -3600, 0, Unmet, Unmet),
        (&hold, "FT", -360, -360, 0, HoldDue(at(30)), Unmet),
        (&hold, "FT", -360, -380, 0, HoldDue(at(10)), Unmet),
        (&hold, "FT", 360, 300, 0, Unmet, HoldDue(at(30))),
    ] {
        let mut node = node(statuses, json!({}));
        for condition in &mut node.conditions {
            (condition.heartbeat, condition.transition) = (Some(at(heartbeat)), Some(at(transition)));
        }
        let mut cluster = Cluster::default();
        cluster.apply(Event::new(at(0), Change::Listed(vec![node])));
        let rule = rule("r", rule_patch.clone());
        let standing = |basis| gate::evaluate_by(basis, &rule, &cluster.nodes["n"], at(now)).unwrap().standing;
        let case = format!("{rule_patch} {statuses} {heartbeat} {transition}");
        assert_eq!((standing(gate::Basis::Observation), standing(gate::Basis::Timestamps)), (seen, claimed), "{case}");
    }
}

#[test]
fn what_a_newer_crd_allows_is_named_and_adds_no_taint() {
    let needs = |need: Value| json!({"conditions": [merged(json!({"type": "A", "requiredStatus": "True"}), need)]});
    for (fields, named) in [
        (json!({"suspend": true}), "spec.suspend"),
        (json!({"enforcementMode": "audit"}), r#"the enforcementMode "audit""#),
        (json!({"conditionPolicy": "oneOf"}), r#"the conditionPolicy "oneOf""#),
        (json!({"taint": {"effect": "NoAdmit"}}), r#"the effect "NoAdmit""#),
        (json!({"nodeSelector": {"matchFields": []}}), "spec.nodeSelector.matchFields"),
        (needs(json!({"maxAge": "5m"})), "spec.conditions.0.maxAge"),
        (needs(json!({"defaultStatus": "Ignore"})), r#"the status "Ignore""#),
    ] {
        let rule = rule("r", spec(fields));
        assert_eq!(rule.defect, Some(Defect::Unknown(vec![named.into()])));
        assert_eq!(gate::evaluate(&rule, &node("FF", json!({})), at(0)).unwrap().standing, Standing::RuleBroken);
    }
}

/// A rule's name says what the ledger knows: `knows` remembers the node, and `full` has no room.
struct ByName;

impl Ledger for ByName {
    fn remembers(&self, rule: &Rule, _: &Node) -> bool {
        rule.name == "knows"
    }

    fn has_room(&self, rule: &Rule, _: &Node) -> bool {
        rule.name != "full"
    }
}

fn summary(plan: &Plan) -> String {
    let lists = [
        ("+", &plan.hold),
        ("-", &plan.release),
        ("done:", &plan.complete),
        ("spared:", &plan.spared),
        ("adopt:", &plan.adopt),
        ("disown:", &plan.disown),
        ("wait:", &plan.awaiting_heir),
    ];
    let words = lists.iter().flat_map(|(sign, rules)| rules.iter().map(move |rule| format!("{sign}{}", rule.name)));
    words.collect::<Vec<_>>().join(" ")
}

#[test]
fn plans_weigh_every_rule() {
    // Every node has A True and B False, and every rule has the same taint.
    let rule = |name: &str, traits: &str| {
        let patches = traits.split(' ').map(|word| match word {
            "met" => spec(json!({"conditionPolicy": "anyOf"})),
            "unmet" => json!({}),
            "outside" => spec(json!({"nodeSelector": {"matchLabels": {"pool": "other"}}})),
            "dry" => spec(json!({"dryRun": true})),
            "deleting" => json!({"metadata": {"deletionTimestamp": at(0)}}),
            "bootstrap" => spec(json!({"enforcementMode": "bootstrap-only"})),
            "broken" => spec(json!({"taint": {"value": "no spaces"}})),
            "guarded" => json!({"metadata": {"finalizers": [FINALIZER]}}),
            "evicting" => spec(json!({"taint": {"effect": "NoExecute"}})),
            _ => panic!("{word}"),
        });
        rule(name, patches.fold(spec(json!({"taint": gate("t")})), merged))
    };
    let (free, held) = (json!({}), tainted([gate("t")]));
    let done = annotated(json!({format!("{BOOTSTRAP_PREFIX}a-uid"): ""}));
    let held_and_done = merged(held.clone(), done.clone());
    let mark = json!({"metadata": {"labels": {format!("{MARK_PREFIX}a-uid"): "t.NoSchedule"}}});
    let marked = merged(mark.clone(), held.clone());
    let note = annotated(json!({HELD_BY: "readiness.k8s.io/t:NoSchedule=a-uid"}));
    let forged = merged(note, tainted([merged(gate("t"), json!({"timeAdded": at(0)}))]));
    for (rules, node_patch, expected) in [
        (&[("a", "unmet")][..], &free, "+a"),
        (&[("a", "unmet")], &held, ""),
        (&[("a", "met")], &held, "-a"),
        (&[("a", "met")], &free, ""),
        (&[("a", "unmet dry")], &free, ""),
        (&[("knows", "met dry")], &held, ""),
        (&[("a", "unmet broken"), ("b", "unmet")], &free, "+b"),
        (&[("a", "met bootstrap")], &held, "-a done:a"),
        (&[("a", "met bootstrap")], &free, "done:a"),
        (&[("a", "met bootstrap")], &held_and_done, "-a"),
        (&[("a", "unmet bootstrap")], &done, ""),
        (&[("a", "unmet bootstrap")], &held_and_done, ""),
        (&[("a", "unmet")], &done, "+a"),
        (&[("a", "outside")], &held, ""),
        (&[("knows", "outside")], &held, "-knows"),
        (&[("a", "outside")], &marked, "-a"),
        (&[("b", "outside")], &marked, ""),
        (&[("a", "outside")], &forged, ""),
        (&[("a", "unmet deleting")], &held, "-a"),
        (&[("a", "outside deleting")], &held, ""),
        (&[("a", "dry deleting")], &held, ""),
        (&[("knows", "dry deleting")], &held, "-knows"),
        (&[("a", "met"), ("b", "unmet")], &held, ""),
        (&[("a", "met"), ("b", "unmet")], &free, "+b"),
        (&[("a", "unmet"), ("b", "unmet")], &free, "+a +b"),
        (&[("a", "met"), ("b", "unmet dry")], &held, "-a"),
        (&[("a", "met"), ("b", "unmet broken")], &held, ""),
        (&[("a", "met"), ("b", "unmet evicting")], &held, "+b -a"),
        (&[("a", "deleting"), ("b", "unmet")], &held, "wait:a"),
        (&[("a", "deleting"), ("b", "unmet guarded")], &marked, "adopt:b disown:a"),
        (&[("knows", "outside"), ("b", "unmet")], &held, "wait:knows"),
        (&[("b", "deleting"), ("a", "unmet guarded")], &marked, ""),
        (&[("a", "unmet guarded")], &held, "adopt:a"),
        (&[("a", "unmet guarded")], &marked, ""),
        (&[("a", "met guarded")], &mark, "disown:a"),
        (&[("a", "met dry")], &mark, ""),
        (&[("a", "met bootstrap"), ("b", "unmet")], &held, "done:a"),
        (&[("full", "unmet")], &free, "spared:full"),
        (&[("full", "met")], &held, "-full"),
        (&[("full", "unmet"), ("a", "met")], &held, ""),
        (&[("full", "unmet"), ("a", "unmet")], &free, "+a"),
    ] {
        let made: Vec<_> = rules.iter().map(|(name, traits)| rule(name, traits)).collect();
        let plan = gate::plan(&node("TF", node_patch.clone()), &made, &ByName, at(0));
        assert_eq!(summary(&plan), expected, "{rules:?} on {node_patch}");
    }
}

#[test]
fn a_patch_has_a_precondition_and_keeps_what_is_not_ours() {
    let theirs = json!({"key": "example.com/theirs", "effect": "Novel", "timeAdded": at(-5)});
    let note = "readiness.k8s.io/boot:NoSchedule=boot-uid,readiness.k8s.io/kept:NoSchedule=x,junk";
    let marks =
        json!({format!("{MARK_PREFIX}boot-uid"): "boot.NoSchedule", format!("{MARK_PREFIX}x"): "kept.NoSchedule"});
    let metadata = json!({"metadata": {"labels": marks, "annotations": {HELD_BY: note}}});
    let node = node("TF", merged(tainted([gate("boot"), theirs.clone(), gate("kept")]), metadata));
    let boot = spec(json!({"conditionPolicy": "anyOf", "enforcementMode": "bootstrap-only"}));
    let rules = [rule("boot", boot), rule("new", json!({}))];
    let annotations = json!({
        HELD_BY: "readiness.k8s.io/kept:NoSchedule=x,readiness.k8s.io/new:NoSchedule=new-uid",
        "readiness.k8s.io/bootstrap-completed-boot-uid": r#"{"rule-name":"boot"}"#,
    });
    let labels = json!({format!("{MARK_PREFIX}boot-uid"): null, format!("{MARK_PREFIX}new-uid"): "new.NoSchedule"});
    let taints = [theirs, gate("kept"), merged(gate("new"), json!({"timeAdded": at(0)}))];
    assert_eq!(
        gate::plan(&node, &rules, &ByName, at(0)).patch(&node, at(0) + TimeDelta::milliseconds(500)),
        json!({"metadata": {"resourceVersion": "7", "annotations": annotations, "labels": labels}, "spec": {"taints": taints}})
    );
}

#[test]
fn an_outcome_gives_the_room_that_releases_make_to_other_nodes() {
    let named = |name: &str, statuses, held: bool| {
        node(statuses, merged(json!({"metadata": {"name": name}}), tainted(held.then(|| gate("r")))))
    };
    let mut cluster = Cluster::default();
    cluster.load(vec![
        named("a", "FF", false),
        named("b", "FF", false),
        named("c", "FF", true),
        named("d", "TT", true),
    ]);
    for (limit, to_add, spared) in [("0", "", "a,b"), ("1", "", "a,b"), ("50%", "a", "b"), ("3", "a,b", "")] {
        let rule = rule("r", merged(annotated(json!({MAX_HELD: limit})), spec(json!({"dryRun": true}))));
        let outcome = gate::outcome(&cluster, &rule, at(0));
        let lists = [outcome.to_add, outcome.spared, outcome.to_remove].map(|names| names.join(","));
        assert_eq!(lists, [to_add, spared, "d"], "{limit}");
    }
}
