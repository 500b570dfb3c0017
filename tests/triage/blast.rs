use std::collections::BTreeMap;

use chrono::TimeDelta;
use nodegate::{
    analysis::{BlastRadius, PodImpact, Replacement, Scenario, blast_radius, simulate},
    model::{Feed, Kind, Unmodelled},
    ops::Write,
};
use serde_json::{Value, json};

use crate::{fixtures::*, support::merged};

fn agent() -> Value {
    dry_run(no_execute(rule("agent", "AgentReady")))
}

fn good(name: &str, cpu: &str) -> Value {
    with_cpu(node(name, &[("pool", "web"), (ZONE, "a")], &[("AgentReady", "True")]), cpu)
}

fn bad(name: &str) -> Value {
    node(name, &[("pool", "web"), (ZONE, "b")], &[("AgentReady", "False")])
}

fn radius(objects: &[Value], rule: &Value, scenario: Scenario) -> BlastRadius {
    blast_radius(&cluster(objects), &parse(rule), scenario, now())
}

fn dangers(radius: &BlastRadius) -> Vec<String> {
    radius.dangers().iter().map(ToString::to_string).collect()
}

fn replacements(objects: &[Value]) -> Vec<Replacement> {
    radius(objects, &agent(), Scenario::Now).pods.unwrap().evicted.iter().map(|it| it.replacement).collect()
}

#[test]
fn tells_what_cannot_be_undone_first() {
    let patient = json!({"tolerations": [{"operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}]});
    let objects = [
        good("good", "2"),
        bad("bad"),
        reporter("agent", "AgentReady", &[]),
        daemon_pod("agent", "bad"),
        daemon_pod("agent", "good"),
        bare(pod("debug", "bad", "debug", json!({}))),
        pod("cache", "bad", "cache", json!({"volumes": [{"emptyDir": {}}]})),
        pod("db", "bad", "db", json!({"volumes": [{"persistentVolumeClaim": {}}]})),
        pod("huge", "bad", "huge", asking("8")),
        pod("web-1", "bad", "web", patient.clone()),
        pod("web-2", "good", "web", patient),
        merged(pod("job", "bad", "job", json!({})), json!({"status": {"phase": "Succeeded"}})),
        budget("web", json!({"minAvailable": 2})),
    ];
    let radius = radius(&objects, &agent(), Scenario::Now);
    assert_eq!(radius.summary(), "would hold 1, evict 6 pods");
    insta::assert_snapshot!(text(&radius.remarks()));
}

#[test]
fn replacements_take_room_from_each_other() {
    let mut objects = vec![good("good", "2"), bad("bad"), pod("old", "good", "old", asking("500m"))];
    objects.extend(["a", "b", "c"].map(|name| pod(name, "bad", "web", asking("600m"))));
    assert_eq!(replacements(&objects), [Replacement::Fits, Replacement::Fits, Replacement::Stranded]);
}

#[test]
fn anti_affinity_counts_replacements_but_not_the_pods_that_they_replace() {
    let apart = |name, node, topology| pod(name, node, "web", relating("podAntiAffinity", "web", topology));
    let nodes = [good("good", "8"), bad("bad-1"), bad("bad-2")];
    let two = [apart("a", "bad-1", HOST), apart("b", "bad-2", HOST)];
    assert_eq!(replacements(&[&nodes[..], &two].concat()), [Replacement::Fits, Replacement::Stranded]);
    assert_eq!(replacements(&[&nodes[..], &[apart("a", "bad-1", "pool")]].concat()), [Replacement::Fits]);
}

#[test]
fn affinity_follows_a_pod_that_moves_too() {
    let follower = pod("a", "bad", "web", relating("podAffinity", "db", HOST));
    let objects = [good("good", "8"), bad("bad"), follower, pod("b", "bad", "db", json!({}))];
    assert_eq!(replacements(&objects), [Replacement::Fits; 2]);
}

#[test]
fn what_is_not_modelled_is_unknown_unless_nothing_fits_anyway() {
    let inline = json!({"volumes": [{"name": "data", "awsElasticBlockStore": {"volumeID": "vol-1"}}]});
    for (spec, expected) in [
        (json!({"schedulerName": "volcano"}), Replacement::Unknown(Unmodelled::Scheduler)),
        (inline.clone(), Replacement::Unknown(Unmodelled::InlineDisks)),
        (merged(inline, asking("3")), Replacement::Stranded),
        (merged(asking("2"), json!({"priority": 10})), Replacement::Unknown(Unmodelled::Preemption)),
        (merged(asking("3"), json!({"priority": 10})), Replacement::Stranded),
        (asking("2"), Replacement::Stranded),
    ] {
        let objects = [
            good("good", "2"),
            bad("bad"),
            pod("old", "good", "old", asking("1")),
            pod("p", "bad", "web", spec.clone()),
        ];
        assert_eq!(replacements(&objects), [expected], "{spec}");
    }
}

#[test]
fn a_budget_is_breached_by_evictions_together() {
    for (spec, breached) in [
        (json!({"maxUnavailable": 1}), true),
        (json!({"maxUnavailable": 2}), false),
        (json!({"minAvailable": "50%"}), true),
        (json!({"minAvailable": 1}), false),
        (json!({"minAvailable": 3, "selector": null}), false),
        (json!({"minAvailable": 3, "selector": {"matchLabels": null}}), true),
    ] {
        let mut objects = vec![good("good", "8"), bad("bad"), budget("web", spec.clone())];
        objects
            .extend([("a", "bad"), ("b", "bad"), ("c", "good")].map(|(name, node)| pod(name, node, "web", json!({}))));
        let breaches = radius(&objects, &agent(), Scenario::Now).pods.unwrap().breached_budgets.clone().unwrap();
        assert_eq!(!breaches.is_empty(), breached, "{spec}");
    }
}

#[test]
fn pods_that_were_not_read_are_unknown_and_a_danger() {
    let mut cluster = cluster(&[good("a", "1"), good("b", "1"), bad("bad")]);
    *cluster.feed_mut(Kind::Pods) = Feed::default();
    let radius = blast_radius(&cluster, &parse(&agent()), Scenario::Now, now());
    assert_eq!(radius.summary(), "would hold 1, evict an unknown number of pods");
    assert_eq!(dangers(&radius), ["its taint evicts, and pods could not be read"]);
    assert_has(&text(&radius.remarks()), "an unknown number of pods, since pods were not read");
    assert!(radius.capacity.iter().all(|capacity| capacity.unrequested.is_none()));
}

#[test]
fn if_every_node_fails_the_brakes_and_bootstrap_still_hold() {
    let done = annotated(good("c", "1"), "readiness.k8s.io/bootstrap-completed-some-uid", "");
    let nodes = [good("a", "1"), good("b", "1"), done];
    assert_eq!(radius(&nodes, &agent(), Scenario::Now).summary(), "would change nothing");
    let all = radius(&nodes, &annotated(agent(), "nodegate/hold-after", "1h"), Scenario::AllFail);
    assert_eq!(dangers(&all), ["it holds 3 of 3 selected nodes"]);
    assert_eq!((all.capacity[0].before, all.capacity[0].after), (3.0, 0.0));
    let braked = radius(&nodes, &annotated(agent(), "nodegate/max-held", "1"), Scenario::AllFail);
    assert_eq!((braked.to_add.len(), braked.spared.len()), (1, 2));

    // The draft has no uid, and carries on from the rule of its name.
    let draft = with_spec(agent(), json!({"enforcementMode": "bootstrap-only"}));
    let live = merged(draft.clone(), json!({"metadata": {"uid": "some-uid"}}));
    assert_eq!(radius(&[&nodes[..], &[live]].concat(), &draft, Scenario::AllFail).to_add, ["a", "b"]);
}

#[test]
fn growth_is_new_harm_and_not_any_change() {
    let of = |objects: &[Value]| {
        radius(&[objects, &[good("x", "8"), good("y", "8"), good("z", "8")]].concat(), &agent(), Scenario::Now)
    };
    let before = of(&[bad("a"), pod("p", "a", "web", json!({}))]);
    assert!(!of(&[bad("a"), pod("q", "a", "web", json!({}))]).grew_since(&before));
    assert!(!of(&[]).grew_since(&before));
    assert!(of(&[bad("b")]).grew_since(&before));
    assert!(of(&[bad("a"), pod("p", "a", "web", json!({})), pod("q", "a", "web", json!({}))]).grew_since(&before));
    assert!(of(&[bad("a"), bare(pod("p", "a", "web", json!({})))]).grew_since(&before));
}

/// Equal pods leave no choice of packing, so the count can be worked out directly.
#[test]
fn equal_pods_are_stranded_exactly_when_the_room_runs_out() {
    for seed in 0..60 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (size, apart) = (random.usize(1..4), random.bool());
        let rooms: BTreeMap<_, _> =
            (0..random.usize(0..6)).map(|i| (format!("good-{i}"), random.usize(0..9))).collect();
        let evicted = random.usize(1..12);
        let spec =
            merged(asking(&size.to_string()), if apart { relating("podAntiAffinity", "web", HOST) } else { json!({}) });
        let mut objects: Vec<_> = rooms.iter().map(|(name, cpu)| good(name, &cpu.to_string())).collect();
        objects.push(bad("bad"));
        objects.extend((0..evicted).map(|i| {
            let own_label = json!({"metadata": {"labels": {"ordinal": (i % 3).to_string()}}});
            merged(pod(&format!("p{i}"), "bad", "web", spec.clone()), own_label)
        }));
        let room: usize = rooms.values().map(|cpu| (cpu / size).min(if apart { 1 } else { usize::MAX })).sum();
        let stranded = replacements(&objects).into_iter().filter(|it| *it == Replacement::Stranded).count();
        assert_eq!(stranded, evicted.saturating_sub(room), "seed {seed}");
    }
}

#[test]
fn brakes_hide_no_eviction() {
    let mut fresh = bad("a");
    fresh["status"]["conditions"][1]["lastTransitionTime"] = ago(1).into();
    let objects =
        [fresh, good("b", "8"), good("c", "8"), pod("p", "a", "web", json!({})), bare(pod("q", "c", "x", json!({})))];

    let waiting = radius(&objects, &annotated(agent(), "nodegate/hold-after", "3m"), Scenario::Now);
    let evicted: Vec<_> = waiting.pods.iter().flat_map(|pods| &pods.evicted).map(|it| it.after_seconds).collect();
    assert_eq!((&waiting.to_add[..], waiting.due, evicted), (&["a".into()][..], 1, vec![120]));

    let limited = radius(&objects, &annotated(agent(), "nodegate/max-held", "1"), Scenario::AllFail);
    assert_eq!(limited.summary(), "would hold 1, evict 1 pod, put 1 pod at risk");
    assert_has(&text(&limited.remarks()), "could be held instead: default/q");
}

#[test]
fn holding_most_nodes_is_a_finding() {
    let kinds = |nodes: &[Value]| {
        radius(nodes, &agent(), Scenario::Now).findings().iter().map(|it| it.kind().name()).collect::<Vec<_>>()
    };
    assert_eq!(kinds(&[bad("a"), bad("b"), good("c", "8")]), ["holds-most"]);
    assert!(kinds(&[bad("a"), good("c", "8")]).is_empty());
}

#[test]
fn rules_that_are_harmless_alone_empty_a_pool_together() {
    let failing = |name: &str, condition: &str, other: &str| {
        node(name, &[("pool", "web")], &[(condition, "False"), (other, "True")])
    };
    let objects = [
        failing("a", "A", "B"),
        failing("b", "B", "A"),
        pod("web-1", "a", "web", json!({})),
        pod("web-2", "b", "web", json!({})),
        budget("web", json!({"minAvailable": 1})),
    ];
    let rules = [("first", "A"), ("second", "B")].map(|(name, condition)| parse(&no_execute(rule(name, condition))));
    let cluster = cluster(&objects);
    assert_eq!(
        blast_radius(&cluster, &rules[0], Scenario::Now, now()).pods.unwrap().with(Replacement::Fits).count(),
        1
    );

    let impact = simulate(&cluster, &Scenario::Now.edits(&cluster, &rules), now());
    let harms = |pods: &PodImpact| {
        (pods.with(Replacement::Stranded).count(), pods.at_zero.len(), pods.breached_budgets.as_ref().map(Vec::len))
    };
    assert_eq!(harms(impact.pods.as_ref().unwrap()), (2, 1, Some(1)));
    for radius in &impact.rules {
        assert_eq!(harms(radius.pods.as_ref().unwrap()), (1, 1, Some(1)), "{}", radius.rule);
    }
    assert_eq!(impact.holds_most.unwrap().nodes.len(), 2);
}

#[test]
fn no_replacement_fits_on_a_node_that_another_rule_is_about_to_hold() {
    let objects = [good("good", "2"), bad("bad"), pod("web", "bad", "web", json!({}))];
    assert_eq!(replacements(&objects), [Replacement::Fits]);
    assert_eq!(replacements(&[&objects[..], &[dry_run(rule("other", "Missing"))]].concat()), [Replacement::Fits]);
    assert_eq!(replacements(&[&objects[..], &[rule("other", "Missing")]].concat()), [Replacement::Stranded]);
    let delayed = annotated(rule("other", "Missing"), "nodegate/hold-after", "23h");
    let delayed = with_spec(delayed, json!({"conditions": [{"type": "Ready", "requiredStatus": "False"}]}));
    assert_eq!(replacements(&[&objects[..], &[delayed]].concat()), [Replacement::Stranded]);
}

#[test]
fn removing_a_label_grows_with_each_node_that_it_releases() {
    let agent =
        merged(rule("agent", "AgentReady"), json!({"spec": {"nodeSelector": {"matchLabels": {"gated": "yes"}}}}));
    let open = merged(bad("bad"), json!({"metadata": {"labels": {"gated": "yes"}}}));
    let (key, value) = nodegate::gate::mark(
        &parse::<nodegate::model::Rule>(&agent).uid,
        &parse::<nodegate::model::Rule>(&agent).spec.taint,
    );
    let held = merged(
        open.clone(),
        json!({"metadata": {"labels": {key: value}}, "spec": {"taints": [agent["spec"]["taint"]]}}),
    );
    let [before, after] = [open, held].map(|node| {
        Write::RemoveLabel(vec![parse(&node)], "gated".into()).preview(&cluster(&[node, agent.clone()]), now())
    });
    assert!(after.exceeds(&before) && !before.exceeds(&after));
}

#[test]
fn a_new_taint_key_replaces_the_rule_and_releases_its_nodes() {
    let old = rule("agent", "AgentReady");
    let held = merged(bad("bad"), json!({"spec": {"taints": [old["spec"]["taint"]]}}));
    let new = merged(rule("agent", "Ready"), json!({"spec": {"taint": {"key": "readiness.k8s.io/new"}}}));
    let objects = [held, old.clone()];
    let replaced = radius(&objects, &new, Scenario::Now);
    assert_eq!((replaced.summary().as_str(), replaced.needs_replacement), ("would release 1", true));
    assert_eq!(radius(&objects[1..], &new, Scenario::Now).summary(), "would replace the rule, and change no node");
    assert!(!radius(&objects, &dry_run(old), Scenario::Now).needs_replacement);
}

#[test]
fn a_pod_whose_owner_is_no_controller_is_not_recreated() {
    let owners = json!({"metadata": {"ownerReferences": [{"kind": "ConfigMap", "name": "cfg"}]}});
    let objects = [good("good", "2"), bad("bad"), merged(pod("web", "bad", "web", json!({})), owners)];
    assert_eq!(replacements(&objects), [Replacement::Bare]);
}

#[test]
fn ending_an_exemption_or_removing_a_label_that_evicts_asks_for_the_rules_name() {
    let exempt = json!({"metadata": {"annotations": {"nodegate/exempt": "bad=2999-01-01T00:00:00Z"}}});
    let exempting = merged(no_execute(rule("agent", "AgentReady")), exempt);
    let spares = json!({"matchExpressions": [{"key": "spare", "operator": "DoesNotExist"}]});
    let sparing = merged(no_execute(rule("agent", "AgentReady")), json!({"spec": {"nodeSelector": spares}}));
    let node = merged(bad("bad"), json!({"metadata": {"labels": {"spare": "yes"}}}));
    for (rule, write) in [
        (&exempting, Write::Exempt(vec![(parse(&exempting), vec!["bad".into()])], TimeDelta::zero())),
        (&sparing, Write::RemoveLabel(vec![parse(&node)], "spare".into())),
    ] {
        let objects =
            [good("good", "2"), good("other", "2"), node.clone(), pod("web", "bad", "web", json!({})), rule.clone()];
        let preview = write.preview(&cluster(&objects), now());
        let shown = text(&preview.remarks);
        assert_eq!(preview.confirm_text.as_deref(), Some("agent"), "{shown}");
        assert!(shown.contains("agent: it evicts 1 pod") && shown.contains("default/web  1 → 0"), "{shown}");
    }
}

#[test]
fn an_unknown_owner_and_an_evicted_storage_agent_are_no_all_clear() {
    let owner = json!({"kind": "InstanceManager", "name": "engine", "controller": true});
    let objects = [
        good("good", "8"),
        bad("bad"),
        merged(pod("engine", "bad", "engine", json!({})), json!({"metadata": {"ownerReferences": [owner]}})),
        pod("db", "bad", "db", json!({"volumes": [{"persistentVolumeClaim": {"claimName": "data"}}]})),
        daemon_pod("ebs-csi-node", "bad"),
    ];
    let radius = blast_radius(&cluster(&objects), &parse(&agent()), Scenario::Now, now());
    assert_has(&text(&radius.remarks()), "unknown: it depends on what its owner does");
    assert_has(&dangers(&radius).join("\n"), "ebs-csi-node");
}

#[test]
fn the_row_for_the_unharmed_does_not_call_a_daemon_sets_pod_replaced() {
    let web = |name, node| pod(name, node, "web", json!({}));
    let daemons = [daemon_pod("logs", "bad"), daemon_pod("logs", "good")];
    let objects = [&[good("good", "8"), bad("bad"), web("web-1", "bad"), web("web-2", "good")][..], &daemons].concat();
    let radius = blast_radius(&cluster(&objects), &parse(&agent()), Scenario::Now, now());
    assert_has(&text(&radius.remarks()), "1 pod replaced elsewhere, 1 node agent gone");
}
