//! Asks the API server who is calling, and whether they may.

use std::{
    collections::VecDeque,
    hash::{BuildHasher, RandomState},
    time::Duration,
};

use http::{HeaderMap, StatusCode, header};
use k8s_openapi::{
    Resource,
    api::{authentication::v1::TokenReview, authorization::v1::SubjectAccessReview},
};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep_until};

use crate::{
    cluster::{Api, Call},
    model::ApiResource,
};

/// The least time between two reviews of unknown tokens, which anybody can send.
const PACE: Duration = Duration::from_millis(50);
const TOKENS_REMEMBERED: usize = 64;

/// Passes callers whose bearer token RBAC allows to `get` a non-resource URL.
pub struct Guard {
    api: Api,
    path: &'static str,
    /// When the next unknown token may be reviewed. They queue for this lock.
    next_review: tokio::sync::Mutex<Instant>,
    /// Hashes of the tokens that passed last time. They are reviewed like any other, but need not queue.
    known: Mutex<VecDeque<u64>>,
    hasher: RandomState,
}

impl Guard {
    pub fn new(api: Api, path: &'static str) -> Self {
        Self { api, path, next_review: Instant::now().into(), known: Mutex::default(), hasher: RandomState::new() }
    }

    pub async fn authorize(&self, headers: &HeaderMap) -> Result<(), StatusCode> {
        let credentials = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        let (_, token) =
            credentials.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).ok_or(StatusCode::UNAUTHORIZED)?;
        let hash = self.hasher.hash_one(token);
        let is_known = self.known.lock().contains(&hash);
        let verdict = if is_known {
            check(&self.api, token, self.path).await
        } else {
            let mut next_review = self.next_review.lock().await;
            sleep_until(*next_review).await;
            // Set first, or a caller could skip the pause by hanging up.
            *next_review = Instant::now() + PACE;
            check(&self.api, token, self.path).await
        };
        let mut known = self.known.lock();
        known.retain(|other| *other != hash);
        if verdict.is_ok() {
            known.push_front(hash);
            known.truncate(TOKENS_REMEMBERED);
        }
        verdict
    }
}

async fn check(api: &Api, token: &str, path: &str) -> Result<(), StatusCode> {
    let identity = review::<TokenReview>(api, json!({"token": token.trim()})).await?;
    if identity["authenticated"] != true {
        return Err(StatusCode::UNAUTHORIZED);
    }
    let user = &identity["user"];
    let question = json!({
        "user": user["username"], "uid": user["uid"], "groups": user["groups"], "extra": user["extra"],
        "nonResourceAttributes": {"path": path, "verb": "get"},
    });
    let answer = review::<SubjectAccessReview>(api, question).await?;
    if answer["allowed"] == true { Ok(()) } else { Err(StatusCode::FORBIDDEN) }
}

async fn review<K: Resource>(api: &Api, spec: Value) -> Result<Value, StatusCode> {
    let path = ApiResource::of::<K>().collection(None);
    let body = json!({"apiVersion": K::API_VERSION, "kind": K::KIND, "spec": spec});
    let reviewed = api.send(Call::create(path, &body)).await.and_then(|reply| reply.json::<Value>());
    reviewed.map(|review| review["status"].clone()).map_err(|error| {
        tracing::warn!(%error, kind = K::KIND, "cannot check a caller");
        StatusCode::INTERNAL_SERVER_ERROR
    })
}
