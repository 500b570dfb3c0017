//! Lists that are long for their link.

use std::{convert::Infallible, sync::Arc, time::Duration};

use bytes::Bytes;
use futures::{StreamExt, stream};
use http_body_util::StreamBody;
use hyper::body::Frame;
use nodegate::{
    cluster::{Access, Api, list},
    model::Node,
};
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::{
    support::{NODES, node},
    world::{World, api_for},
};

#[tokio::test]
async fn the_pages_of_a_real_server_add_up() {
    let world = World::start().await;
    let api = world.plane.json();
    let names: Vec<_> = (0..250).map(|number| format!("n{number:03}")).collect();
    let creations = names.iter().map(async |name| api.create(NODES, &node(name, &[], &[])).await);
    stream::iter(creations).buffer_unordered(8).count().await;
    let listing = list::<Node>(&api_for(&world.plane.kubeconfig()).await, NODES.into(), drop).await.unwrap();
    assert!(listing.objects.iter().map(|node| node.name.as_str()).eq(names.iter().map(String::as_str).chain(["only"])));
    assert!(listing.version.parse::<u64>().is_ok());
}

/// What each request accepted.
type Requests = Arc<Mutex<Vec<String>>>;

/// Serves `total` nodes at 300 kB a second and, like the API server, cuts an answer off after a minute.
fn tunnel(total: usize, size_of: fn(usize) -> usize) -> (Api, Requests) {
    let requests = Requests::default();
    let seen = requests.clone();
    let service = tower::service_fn(move |request: http::Request<kube::client::Body>| {
        seen.lock().push(request.headers()[http::header::ACCEPT_ENCODING].to_str().unwrap().into());
        let number = |name: &str| {
            let mut pairs = form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes());
            pairs.find(|(key, _)| key == name).map(|(_, value)| value.parse::<usize>().unwrap())
        };
        let first = number("continue").unwrap_or(0);
        let end = number("limit").map_or(total, |limit| total.min(first + limit));
        let metadata =
            json!({"resourceVersion": "7", "continue": if end < total { end.to_string() } else { String::new() }});
        let items = (first..end).map(move |n| {
            let comma = if n > first { "," } else { "" };
            format!("{comma}{}", json!({"metadata": {"name": n.to_string()}, "filler": "x".repeat(size_of(n))}))
        });
        let pieces = [format!(r#"{{"metadata":{metadata},"items":["#)].into_iter().chain(items).chain(["]}".into()]);
        let frames = stream::iter(pieces).then(|piece| async {
            sleep(Duration::from_secs_f64(piece.len() as f64 / 300e3)).await;
            Ok::<_, Infallible>(Frame::data(Bytes::from(piece)))
        });
        let body = StreamBody::new(Box::pin(frames.take_until(sleep(Duration::from_secs(60)))));
        async { Ok::<_, Infallible>(http::Response::new(body)) }
    });
    (Api::from_client(kube::Client::new(service, "default"), Access::ReadOnly), requests)
}

#[tokio::test(start_paused = true)]
async fn a_list_that_takes_minutes_ends_and_asks_for_gzip() {
    let even: fn(usize) -> usize = |_| 7000;
    // The first page says little of the later ones.
    let uneven: fn(usize) -> usize = |n| if n < 100 { 500 } else { 10_000 };
    for size_of in [even, uneven] {
        let (started, (api, requests)) = (Instant::now(), tunnel(3000, size_of));
        let listing = list::<Node>(&api, NODES.into(), drop).await.unwrap();
        assert!(listing.objects.iter().map(|node| node.name.parse::<usize>().unwrap()).eq(0..3000));
        assert!(started.elapsed() > Duration::from_secs(60));
        let requests = requests.lock();
        assert!(
            !requests[0].contains("gzip") && requests[1..].iter().all(|accepted| accepted == "gzip"),
            "{requests:?}"
        );
    }
}
