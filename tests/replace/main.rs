//! Replacing rules on a real API server, with the real controller.

#![allow(clippy::unwrap_used, clippy::panic)]

#[path = "../support/mod.rs"]
mod support;

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use futures::{StreamExt, future::join_all};
use k8s_openapi::api::core::v1::Node;
use kube::api::{WatchEvent, WatchParams};
use nodegate::{
    cluster::{self, Access, Api, Store, Watches},
    controller,
    model::{self, Cluster, Kind, Rule, Timeline},
    ops::{apply_rule, replace},
};
use serde_json::{Value, json};

use crate::support::{ControlPlane, Json, PATIENCE, RULES, Running, Shared, client_for, eventually, merged};

const KINDS: [Kind; 3] = [Kind::Nodes, Kind::Rules, Kind::Leases];

struct Lab {
    client: kube::Client,
    json: Json,
    api: Api,
    store: Store,
    _watches: Watches,
}

fn parsed(manifest: Value) -> Rule {
    serde_json::from_value(manifest).unwrap()
}

/// The rule `name`, on the pool `name`, needing `condition`.
fn rule(name: &str, condition: &str, patch: Value) -> Value {
    merged(support::rule(name, &[(condition, "True")], &[("pool", name)]), patch)
}

fn bootstrap_only() -> Value {
    json!({"spec": {"enforcementMode": "bootstrap-only"}})
}

async fn control_plane() -> ControlPlane {
    let plane = ControlPlane::start().await;
    plane.install_crd(model::crd()).await;
    plane
}

/// On watches of its own, as in a cluster.
fn enforce(api: Api) -> Running {
    Running::start(api, Store::default(), &KINDS, controller::Options::default())
}

impl Lab {
    /// On the server that the tests share, where one controller enforces the rules of all.
    async fn shared() -> Self {
        static PLANE: Shared = Shared::new();
        let start = async || {
            let plane = control_plane().await;
            let kubeconfig = plane.kubeconfig();
            // On a runtime of its own, since a test's runtime ends with the test.
            std::thread::spawn(move || {
                tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
                    let _controller = enforce(Api::from_client(client_for(kubeconfig).await, Access::ReadWrite));
                    std::future::pending::<()>().await
                })
            });
            plane
        };
        Self::on(client_for(PLANE.kubeconfig(start).await).await).await
    }

    async fn on(client: kube::Client) -> Self {
        let api = Api::from_client(client.clone(), Access::ReadWrite);
        let mut cluster = Cluster::default();
        cluster.timeline = Some(Timeline::default());
        let store = Store::new(cluster);
        let _watches = Watches::start(&api, &store, &KINDS);
        store.until(|cluster| cluster.is_live(&KINDS)).await;
        Self { json: Json::new(client.clone()), client, api, store, _watches }
    }

    /// Nodes `POOL-both`, `POOL-old`, `POOL-new` and `POOL-none`, named for which of `Old` and `New` they fail.
    async fn pool(&self, pool: &str) {
        let fails =
            [("both", "False", "False"), ("old", "False", "True"), ("new", "True", "False"), ("none", "True", "True")];
        for (name, old, new) in fails {
            let node = support::node(&format!("{pool}-{name}"), &[("pool", pool)], &[("Old", old), ("New", new)]);
            self.json.add_node(&node).await;
        }
    }

    /// A pool, and a rule on it that holds the nodes that fail `Old`.
    async fn enforced(&self, name: &str, patch: Value) -> Rule {
        self.pool(name).await;
        self.json.create(RULES, &rule(name, "Old", patch)).await;
        self.await_held(name, &["both", "old"]).await;
        self.stored(name).await
    }

    async fn stored(&self, name: &str) -> Rule {
        parsed(self.json.rule(name).await)
    }

    async fn await_held(&self, pool: &str, expected: &[&str]) {
        eventually(&format!("{pool}: {expected:?} held"), || async {
            let cluster = self.store.snapshot();
            ["both", "old", "new", "none"].into_iter().all(|name| {
                let node = cluster.nodes.get(&*format!("{pool}-{name}"));
                node.is_some_and(|node| {
                    node.taints.iter().any(|taint| taint.is_readiness()) == expected.contains(&name)
                })
            })
        })
        .await;
    }

    async fn version(&self, node: &str) -> String {
        self.json.node(node).await["metadata"]["resourceVersion"].as_str().unwrap().into()
    }

    /// Whether the node was held in each version that the server has had of it after `since`.
    async fn history(&self, node: &str, since: &str) -> Vec<bool> {
        let end = json!({"metadata": {"labels": {"end": since}}});
        let end = self.json.merge_patch(&format!("{}/{node}", support::NODES), &end).await;
        let only = WatchParams::default().fields(&format!("metadata.name={node}"));
        let mut events = kube::Api::<Node>::all(self.client.clone()).watch(&only, since).await.unwrap().boxed();
        let mut held = Vec::new();
        loop {
            let WatchEvent::Modified(seen) = events.next().await.unwrap().unwrap() else { continue };
            held.push(seen.spec.unwrap().taints.is_some_and(|taints| !taints.is_empty()));
            if seen.metadata.resource_version.as_deref() == end["metadata"]["resourceVersion"].as_str() {
                return held;
            }
        }
    }

    /// A client whose connection is lost for good, before or just after the server takes its `nth` write.
    fn failing_at(&self, nth: usize, after: bool) -> Api {
        let (client, writes) = (self.client.clone(), Arc::new(AtomicUsize::new(0)));
        let service = tower::service_fn(move |request: http::Request<kube::client::Body>| {
            let (client, writes) = (client.clone(), writes.clone());
            async move {
                let lost = || std::io::Error::other("the connection is lost");
                let is_write = request.method() != http::Method::GET;
                let is_last = is_write && writes.load(SeqCst) + 1 == nth;
                if writes.load(SeqCst) >= nth || is_last && !after {
                    return Err(lost());
                }
                let response = client.send(request).await.map_err(std::io::Error::other)?;
                let taken = is_write && response.status().is_success();
                writes.fetch_add(usize::from(taken), SeqCst);
                if taken && is_last { Err(lost()) } else { Ok(response) }
            }
        });
        Api::from_client(kube::Client::new(service, "default"), Access::ReadWrite)
    }

    /// The names of the server's rules that start with `name`.
    async fn names(&self, name: &str) -> Vec<String> {
        let names = self.json.list(RULES).await.into_iter().map(|rule| parsed(rule).name.to_string());
        names.filter(|found| found.starts_with(name)).collect()
    }

    /// As whoever comes along after a crash would.
    async fn resume(&self, name: &str) -> Result<(), replace::ReplaceError> {
        let twins = replace::unfinished(&cluster::snapshot(&self.api, &[Kind::Rules]).await);
        let twin = twins.iter().find(|twin| twin.name.starts_with(name)).expect("an unfinished replacement");
        replace::resume(&self.api, &self.store, twin).await
    }
}

#[tokio::test]
async fn replacing_leaves_no_gap_wherever_it_is_interrupted() {
    let lab = Lab::shared().await;
    let new_key = json!({"spec": {"taint": {"key": "readiness.k8s.io/another"}}});
    let mut runs = vec![];
    // The first write is the rehearsal, and the other four are the steps.
    for (nth, after) in [(2, true), (3, false), (3, true), (4, false), (4, true), (5, false), (usize::MAX, false)] {
        runs.push(interrupted(&lab, format!("s{}{after}", nth % 10_000), nth, after, json!({})));
        runs.push(interrupted(&lab, format!("k{}{after}", nth % 10_000), nth, after, new_key.clone()));
    }
    join_all(runs).await;
}

async fn interrupted(lab: &Lab, name: String, nth: usize, after: bool, change: Value) {
    let old = lab.enforced(&name, json!({})).await;
    let new = parsed(rule(&name, "New", change));
    let (failing, passing) = (format!("{name}-both"), format!("{name}-none"));
    let since = (lab.version(&failing).await, lab.version(&passing).await);

    let outcome = replace::start(&lab.failing_at(nth, after), &lab.store, &old, &new, false).await;
    assert_eq!(outcome.is_ok(), nth == usize::MAX, "{name}: {outcome:?}");
    if outcome.is_err() {
        lab.resume(&name).await.unwrap();
    }

    lab.await_held(&name, &["both", "new"]).await;
    assert_eq!(lab.names(&name).await, [&*name]);
    assert_eq!(lab.stored(&name).await.manifest(), new.manifest());
    assert_eq!(lab.json.readiness_taints(&failing).await, [&*new.spec.taint.key]);
    assert!(!lab.history(&failing, &since.0).await.contains(&false), "{failing} was released");
    assert!(!lab.history(&passing, &since.1).await.contains(&true), "{passing} was held");
}

#[tokio::test]
async fn bootstraps_carry_over_unless_asked() {
    let lab = Lab::shared().await;
    let old = lab.enforced("boot", bootstrap_only()).await;
    let done = |cluster: &Cluster| cluster.nodes["boot-new"].annotations.contains(&old.bootstrap_keys[0]);
    let cluster = lab.store.until(|cluster| done(cluster) && cluster.live_lease(chrono::Utc::now()).is_some()).await;
    let new = parsed(rule("boot", "New", bootstrap_only()));
    let caveats = replace::caveats(&cluster, &old, &new, chrono::Utc::now());
    assert!(caveats.len() == 1 && caveats[0].text.contains("stay released"), "{caveats:?}");

    let since = lab.version("boot-new").await;
    replace::start(&lab.api, &lab.store, &old, &new, false).await.unwrap();
    lab.await_held("boot", &["both"]).await;
    // And through a second replacement, whose file knows nothing of the first.
    let newer = parsed(merged(new.manifest(), json!({"spec": {"taint": {"value": "again"}}})));
    lab.store.until(|cluster| !cluster.rules.contains_key("boot-next")).await;
    replace::start(&lab.api, &lab.store, &lab.stored("boot").await, &newer, false).await.unwrap();
    assert!(!lab.history("boot-new", &since).await.contains(&true));

    let current = lab.stored("boot").await;
    lab.store.until(|cluster| !cluster.rules.contains_key("boot-next")).await;
    replace::start(&lab.api, &lab.store, &current, &current, true).await.unwrap();
    lab.await_held("boot", &["both", "new"]).await;
}

#[tokio::test]
async fn a_new_name_takes_two_steps() {
    let lab = Lab::shared().await;
    let old = lab.enforced("named", json!({})).await;
    let new = parsed(merged(old.manifest(), json!({"metadata": {"name": "named-anew"}})));
    let since = lab.version("named-both").await;
    replace::start(&lab.api, &lab.store, &old, &new, false).await.unwrap();
    assert_eq!(lab.names("named").await, ["named-anew"]);
    assert_eq!(lab.stored("named-anew").await.manifest(), new.manifest());
    assert!(!lab.history("named-both", &since).await.contains(&false));
    let timeline = lab.store.snapshot().timeline.unwrap();
    assert!(timeline.iter().any(|entry| entry.to_string() == "named is replaced"));
}

#[tokio::test]
async fn brakes_and_dry_run_are_a_patch() {
    let lab = Lab::shared().await;
    let old = lab.enforced("patched", json!({"metadata": {"labels": {"team": "a"}}})).await;
    let change = json!({"metadata": {"annotations": {"nodegate/max-held": "9"}}, "spec": {"dryRun": true}});
    let new = parsed(rule("patched", "Old", change));
    replace::start(&lab.api, &lab.store, &old, &new, false).await.unwrap();
    let stored = lab.stored("patched").await;
    assert_eq!((&stored.uid, stored.manifest()), (&old.uid, new.manifest()));
}

#[tokio::test]
async fn a_changed_rule_is_left_alone() {
    let lab = Lab::shared().await;
    let old = lab.enforced("changed", json!({})).await;
    let dry = parsed(rule("changed", "New", json!({"spec": {"dryRun": true}})));
    let broken = parsed(rule("changed", "New", json!({"spec": {"taint": {"value": "not yet"}}})));
    for (new, cause) in [(dry, "would release its nodes"), (broken, "no node can carry")] {
        let error = replace::start(&lab.api, &lab.store, &old, &new, false).await.unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
    let theirs = json!({"metadata": {"annotations": {"nodegate/max-held": "5"}}});
    let theirs = parsed(lab.json.merge_patch(&format!("{RULES}/changed"), &theirs).await);
    for new in [rule("changed", "New", json!({})), rule("changed", "Old", json!({"spec": {"dryRun": true}}))] {
        let error = replace::start(&lab.api, &lab.store, &old, &parsed(new), false).await.unwrap_err();
        assert!(format!("{error:#}").contains("somebody changed changed"), "{error:#}");
    }
    assert_eq!(lab.names("changed").await, ["changed"]);
    assert!(lab.stored("changed").await.same_intent(&theirs));
}

#[tokio::test]
async fn a_brake_that_would_open_a_gap_holds_it_up() {
    let lab = Lab::shared().await;
    let old = lab.enforced("braked", json!({})).await;
    let limit = |most: &str| json!({"metadata": {"annotations": {"nodegate/max-held": most}}});
    let change = merged(limit("0"), json!({"spec": {"taint": {"effect": "PreferNoSchedule"}}}));
    let since = lab.version("braked-both").await;
    let new = parsed(rule("braked", "New", change));
    let lift_brake = async {
        // The controller writes a status only after it has done all that it will to the nodes.
        let judged = |cluster: &Cluster| cluster.rules.get("braked-next")?.record.observed_generation;
        lab.store.until(|cluster| judged(cluster).is_some()).await;
        assert!(!lab.stored("braked").await.deleting);
        lab.json.merge_patch(&format!("{RULES}/braked-next"), &limit("9")).await;
    };
    tokio::join!(replace::start(&lab.api, &lab.store, &old, &new, false), lift_brake).0.unwrap();
    assert!(!lab.history("braked-both", &since).await.contains(&false));
}

#[tokio::test]
async fn a_rule_put_back_meanwhile_is_left_alone() {
    let lab = Lab::shared().await;
    let old = lab.enforced("back", json!({})).await;
    let new = parsed(rule("back", "New", json!({})));
    assert!(replace::start(&lab.failing_at(4, false), &lab.store, &old, &new, false).await.is_err());
    lab.json.create(RULES, &old.manifest()).await;
    let error = lab.resume("back").await.unwrap_err();
    assert!(error.to_string().contains("somebody created a different back"), "{error}");
    assert_eq!(lab.names("back").await, ["back", "back-next"]);
}

#[tokio::test]
async fn with_nobody_enforcing() {
    let plane = control_plane().await;
    let lab = Lab::on(plane.client()).await;

    let draft = parsed(rule("draft", "Old", json!({})));
    apply_rule(&lab.api, &draft, true).await.unwrap();
    assert!(lab.names("draft").await.is_empty());
    apply_rule(&lab.api, &draft, false).await.unwrap();
    assert!(apply_rule(&lab.api, &draft, false).await.unwrap_err().is_conflict());
    let stored = lab.stored("draft").await;
    assert!(stored.spec.dry_run);
    replace::start(&lab.api, &lab.store, &stored, &parsed(rule("draft", "New", json!({}))), false).await.unwrap();
    assert_eq!(lab.stored("draft").await.spec, parsed(rule("draft", "New", json!({"spec": {"dryRun": true}}))).spec);

    lab.pool("left").await;
    let finalized = json!({"metadata": {"finalizers": [model::FINALIZER]}});
    let old = parsed(lab.json.create(RULES, &rule("left", "Old", finalized)).await);
    let new = parsed(rule("left", "New", json!({})));
    let cluster = lab.store.until(|cluster| cluster.rules.contains_key("left")).await;
    assert!(replace::caveats(&cluster, &old, &new, chrono::Utc::now())[0].text.starts_with("nobody holds the Lease"));
    // On a store that no watch feeds, so that the clock can run ahead while no request is under way.
    let still = Store::new(cluster);
    let skip_the_wait = async {
        let waiting = |entry: &Arc<model::Entry>| entry.to_string().ends_with("waiting for left-next to take over");
        still.until(|cluster| cluster.timeline.as_ref().unwrap().iter().any(waiting)).await;
        tokio::time::pause();
        tokio::time::advance(Duration::from_secs(61)).await;
        tokio::time::resume();
    };
    let error = tokio::join!(replace::start(&lab.api, &still, &old, &new, false), skip_the_wait).0.unwrap_err();
    assert!(error.to_string().contains("no enforcer has taken up left-next"), "{error}");
    assert!(!lab.stored("left").await.deleting);
    lab.store.until(|cluster| cluster.rules.contains_key("left-next")).await;
    let again = replace::start(&lab.api, &lab.store, &old, &new, false).await.unwrap_err();
    assert!(again.to_string().contains("resume it from left-next"), "{again}");

    let _controller = enforce(lab.api.clone());
    tokio::time::timeout(PATIENCE, lab.resume("left")).await.unwrap().unwrap();
    lab.await_held("left", &["both", "new"]).await;
}

#[test]
fn says_what_changes_and_what_cannot_be_promised() {
    let now = chrono::Utc::now();
    let managed = json!({"metadata": {"uid": "u", "annotations": {"meta.helm.sh/release-name": "x"}}});
    let old = parsed(merged(rule("a", "Old", bootstrap_only()), managed));
    let new = parsed(merged(rule("a", "New", bootstrap_only()), json!({"spec": {"taint": {"effect": "NoExecute"}}})));
    let node = |name: &str, patch: Value| {
        serde_json::from_value(merged(support::node(name, &[("pool", "a")], &[]), patch)).unwrap()
    };
    let mut cluster = Cluster::default();
    cluster.load::<model::Node>(vec![
        node("held", json!({"spec": {"taints": [old.spec.taint]}})),
        node("both", json!({"metadata": {"annotations": {"readiness.k8s.io/bootstrap-completed-u": "x"}}, "spec": {"taints": [old.spec.taint]}})),
        node("past", json!({"metadata": {"annotations": {"readiness.k8s.io/bootstrap-completed-a": "x"}}})),
    ]);
    let lease = json!({"metadata": {}, "spec": {"holderIdentity": "nrr-controller_1", "renewTime": now}});
    cluster.load::<model::Lease>(vec![serde_json::from_value(lease).unwrap()]);
    let remarks = [replace::diff(&old, &new), replace::caveats(&cluster, &old, &new, now)].concat();
    insta::assert_snapshot!(remarks.iter().map(|it| format!("{} {}\n", it.label, it.text)).collect::<String>());

    let both = |order: [&str; 2], patch| parsed(merged(support::rule("a", &order.map(|it| (it, "True")), &[]), patch));
    let (one, other) = (both(["A", "B"], json!({})), both(["B", "A"], json!({"spec": {"conditionPolicy": "allOf"}})));
    assert!(!one.needs_replacement_by(&other) && replace::diff(&one, &other).is_empty());
}
