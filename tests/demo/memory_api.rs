//! What only the in-memory API does: its bounds and its faults.

use nodegate::demo::MemoryApi;
use serde_json::{Value, json};

use crate::support::{self, Json, NODES};
use crate::watch;

fn version(object: &Value) -> &str {
    object["metadata"]["resourceVersion"].as_str().unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_watch_ends_with_a_bookmark_that_it_can_resume_from() {
    let api = Json::new(MemoryApi::new().client());
    let start = api.get(NODES).await;
    let path = format!("{NODES}?allowWatchBookmarks=true&resourceVersion={}", version(&start));
    let write = async {
        tokio::time::sleep(std::time::Duration::from_millis(500)).await;
        api.create(NODES, &support::node("a", &[], &[])).await
    };
    let (events, _) = tokio::join!(watch(&api, &path), write);
    assert_eq!(events.iter().map(|event| &event["type"]).collect::<Vec<_>>(), ["ADDED", "BOOKMARK"]);

    api.delete(&format!("{NODES}/a")).await;
    let events = watch(&api, &format!("{NODES}?resourceVersion={}", version(&events[1]["object"]))).await;
    assert_eq!(events.iter().map(|event| &event["type"]).collect::<Vec<_>>(), ["DELETED"]);
}

#[tokio::test(start_paused = true)]
async fn history_that_is_outgrown_or_forgotten_gives_a_410() {
    let memory = MemoryApi::new();
    let api = Json::new(memory.client());
    let since = async |object: &Value| watch(&api, &format!("{NODES}?resourceVersion={}", version(object))).await;
    let first = api.create(NODES, &support::node("a", &[], &[])).await;
    let mut last = Value::Null;
    for round in 0..20 {
        let patch = json!({"metadata": {"annotations": {"bulk": round.to_string().repeat(50_000)}}});
        last = api.merge_patch(&format!("{NODES}/a"), &patch).await;
    }
    assert_eq!(since(&first).await[0]["object"]["code"], 410);
    assert!(since(&last).await.is_empty());

    memory.forget_history();
    assert_eq!(since(&last).await[0]["object"]["code"], 410);
    assert!(since(&api.get(NODES).await).await.is_empty());
}

#[tokio::test]
async fn old_events_make_room_for_new_ones() {
    let api = Json::new(MemoryApi::new().client());
    let events = "/api/v1/namespaces/default/events";
    for number in 0..2010 {
        api.create(events, &json!({"metadata": {"name": format!("e{number}")}})).await;
    }
    assert_eq!(api.list(events).await.len(), 2000);
    assert!(!api.exists(&format!("{events}/e9")).await && api.exists(&format!("{events}/e10")).await);
}

#[tokio::test]
async fn a_patch_of_the_wrong_shape_is_answered_without_a_panic() {
    let api = Json::new(MemoryApi::new().client());
    let node = api.create(NODES, &support::node("a", &[], &[])).await;
    let places = ["", "/metadata", "/metadata/labels", "/metadata/managedFields", "/metadata/managedFields/0"];
    let deeper = ["/metadata/managedFields/0/fieldsV1/f:metadata", "/spec", "/spec/taints/0", "/status/conditions"];
    for place in places.into_iter().chain(deeper) {
        for junk in [json!(null), json!(1), json!("x"), json!([1]), json!({"a": []})] {
            let mut broken = support::merged(node.clone(), json!({"metadata": {"labels": {"new": "label"}}}));
            broken["metadata"].as_object_mut().unwrap().remove("resourceVersion");
            *broken.pointer_mut(place).unwrap() = junk;
            for path in [format!("{NODES}/a"), format!("{NODES}/a/status")] {
                let answers = [api.try_replace(&path, &broken).await, api.try_strategic_patch(&path, &broken).await];
                for refusal in answers.into_iter().filter_map(Result::err) {
                    assert!([400, 422].contains(&refusal.code), "{place}: {refusal:?}");
                }
            }
        }
    }
}
