//! Asks the API server who is calling, and whether they may.

use http::{HeaderMap, StatusCode, header};
use serde_json::{Value, json};

use crate::cluster::{Api, Call};

/// Passes a caller whose bearer token RBAC allows to `get` the non-resource URL `path`.
pub async fn authorize(api: &Api, headers: &HeaderMap, path: &str) -> Result<(), StatusCode> {
    let credentials = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    let (_, token) =
        credentials.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).ok_or(StatusCode::UNAUTHORIZED)?;
    let identity = review(api, "authentication", "TokenReview", json!({"token": token.trim()})).await?;
    if identity["authenticated"] != true {
        return Err(StatusCode::UNAUTHORIZED);
    }
    let user = &identity["user"];
    let question = json!({
        "user": user["username"], "uid": user["uid"], "groups": user["groups"], "extra": user["extra"],
        "nonResourceAttributes": {"path": path, "verb": "get"},
    });
    let answer = review(api, "authorization", "SubjectAccessReview", question).await?;
    if answer["allowed"] == true { Ok(()) } else { Err(StatusCode::FORBIDDEN) }
}

async fn review(api: &Api, group: &str, kind: &str, spec: Value) -> Result<Value, StatusCode> {
    let path = format!("/apis/{group}.k8s.io/v1/{}s", kind.to_lowercase());
    let body = json!({"apiVersion": format!("{group}.k8s.io/v1"), "kind": kind, "spec": spec});
    let reviewed = api.send(Call::create(path, &body)).await.and_then(|reply| reply.json::<Value>());
    reviewed.map(|review| review["status"].clone()).map_err(|error| {
        tracing::warn!(%error, kind, "cannot check a caller");
        StatusCode::INTERNAL_SERVER_ERROR
    })
}
