//! Admission webhooks: one checks rules, and one taints a node before it exists.

mod join;
mod validate;

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{Method, StatusCode};
use http_body_util::{BodyExt, Limited};
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use super::serve::{Request, Response, not_found, respond, text};
use crate::cluster::{
    Api, Store,
    install::{JOIN_PATH, VALIDATE_PATH},
};

/// A review holds an object twice, and the API server takes none past 3 MiB.
const LARGEST_REVIEW: usize = 8 << 20;
const UPLOAD: Duration = Duration::from_secs(10);

pub struct Webhooks {
    api: Api,
    joins: join::Joins,
}

#[derive(Deserialize)]
struct Review<'a> {
    #[serde(borrow)]
    request: Question<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Question<'a> {
    uid: String,
    #[serde(default)]
    dry_run: bool,
    /// `None` for a deletion.
    #[serde(borrow)]
    object: Option<&'a RawValue>,
    /// `None` for a creation.
    #[serde(borrow)]
    old_object: Option<&'a RawValue>,
}

/// The default allows the object as it is.
#[derive(Debug, Default)]
struct Answer {
    refusal: Option<String>,
    warnings: Vec<String>,
    patch: json_patch::Patch,
}

impl Webhooks {
    pub fn new(api: Api, store: Store) -> Self {
        Self { api, joins: join::Joins::new(store) }
    }

    pub async fn answer(&self, request: Request) -> Response {
        let (head, body) = request.into_parts();
        let path = head.uri.path();
        if head.method != Method::POST || ![JOIN_PATH, VALIDATE_PATH].contains(&path) {
            return not_found();
        }
        let body = match tokio::time::timeout(UPLOAD, Limited::new(body, LARGEST_REVIEW).collect()).await {
            Ok(Ok(body)) => body.to_bytes(),
            Ok(Err(error)) => return text(StatusCode::BAD_REQUEST, format!("cannot read the request: {error}")),
            Err(_) => return text(StatusCode::REQUEST_TIMEOUT, "the request came too slowly"),
        };
        let question = match serde_json::from_slice::<Review>(&body) {
            Ok(review) => review.request,
            Err(error) => return text(StatusCode::BAD_REQUEST, format!("not an AdmissionReview: {error}")),
        };
        let answer = match path {
            JOIN_PATH => self.joins.admit(&question, chrono::Utc::now()),
            _ => validate::admit(&self.api, &question).await,
        };
        respond(StatusCode::OK, "application/json", answer.into_review(&question.uid).to_string())
    }
}

impl Answer {
    fn into_review(self, uid: &str) -> Value {
        let mut response = json!({"uid": uid, "allowed": self.refusal.is_none(), "warnings": self.warnings});
        if let Some(message) = self.refusal {
            response["status"] = json!({"code": 403, "reason": "Forbidden", "message": message});
        }
        if !self.patch.is_empty() {
            response["patchType"] = "JSONPatch".into();
            response["patch"] = BASE64_STANDARD.encode(self.patch.to_string()).into();
        }
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})
    }
}
