//! A scheduler extender on loopback. It is shown the nodes that passed every filter, notes them, and refuses them all.

use std::{collections::BTreeMap, convert::Infallible, sync::Arc};

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::{Request, Response, body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::TcpListener;

/// By the pod's name. A pod that fits nowhere is never shown to an extender.
type Feasible = Arc<Mutex<BTreeMap<String, Vec<String>>>>;

pub struct Extender {
    port: u16,
    feasible: Feasible,
}

impl Extender {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let extender = Self { port: listener.local_addr().unwrap().port(), feasible: Feasible::default() };
        let feasible = extender.feasible.clone();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let feasible = feasible.clone();
                let service = service_fn(move |request| filter(request, feasible.clone()));
                tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
            }
        });
        extender
    }

    /// Its entry in a KubeSchedulerConfiguration.
    pub fn config(&self) -> Value {
        json!({"urlPrefix": format!("http://127.0.0.1:{}", self.port), "filterVerb": "filter", "nodeCacheCapable": true})
    }

    /// Sorted.
    pub fn feasible(&self, pod: &str) -> Vec<String> {
        self.feasible.lock().get(pod).cloned().unwrap_or_default()
    }
}

async fn filter(request: Request<Incoming>, feasible: Feasible) -> Result<Response<Full<Bytes>>, Infallible> {
    let body = request.into_body().collect().await.map(|body| body.to_bytes()).unwrap_or_default();
    if let Ok(mut asked) = serde_json::from_slice::<Value>(&body) {
        let names: Vec<String> = serde_json::from_value(asked["NodeNames"].take()).unwrap();
        // A nominated pod is tried on that node alone, and then on all.
        let mut feasible = feasible.lock();
        let known = feasible.entry(asked["Pod"]["metadata"]["name"].as_str().unwrap().into()).or_default();
        known.extend(names);
        known.sort();
        known.dedup();
    }
    Ok(Response::new(r#"{"NodeNames": []}"#.into()))
}
