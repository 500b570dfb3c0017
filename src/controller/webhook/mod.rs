//! Admission webhooks: one checks rules, and one taints a node before it exists.

mod join;
mod joining_node;
mod raw;
mod reviewed_rule;
mod validate;

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{Method, StatusCode};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use raw::ReadError;
use serde_json::{Value, json, value::RawValue};

use crate::serve::{Request, Response, not_found, respond, text};
use crate::{
    cluster::{Api, Store},
    ops::install::{JOIN_PATH, VALIDATE_PATH},
};

/// A review holds an object twice, and the API server takes none past 3 MiB.
const LARGEST_REVIEW: usize = 8 << 20;
/// The API server sends a UUID, and the answer repeats it.
const LONGEST_UID: usize = 128;
const UPLOAD: Duration = Duration::from_secs(10);

pub struct Webhooks {
    validator: validate::Validator,
    store: Store,
}

struct AdmissionRequest<'a> {
    uid: String,
    dry_run: bool,
    /// `None` for a deletion.
    object: Option<&'a RawValue>,
    /// `None` for a creation.
    old_object: Option<&'a RawValue>,
}

/// The default allows the object as it is. kube's type of this name is made from a request that was decoded whole.
#[derive(Debug, Default)]
struct AdmissionResponse {
    refusal: Option<String>,
    warnings: Vec<String>,
    patch: json_patch::Patch,
}

impl Webhooks {
    /// The bytes for the server's connections: enough for 512 of them, or for several of the largest real reviews.
    pub const BUDGET: usize = 16 << 20;

    pub fn new(api: Api, store: Store) -> Self {
        Self { validator: validate::Validator::new(api), store }
    }

    pub async fn answer(&self, request: Request) -> Response {
        let (head, body) = request.into_parts();
        let path = head.uri.path();
        if head.method != Method::POST || ![JOIN_PATH, VALIDATE_PATH].contains(&path) {
            return not_found();
        }
        let body = match tokio::time::timeout(UPLOAD, receive(body)).await {
            Ok(Ok(body)) => body,
            Ok(Err(cause)) => return text(StatusCode::BAD_REQUEST, format!("cannot read the request: {cause}")),
            Err(_) => return text(StatusCode::REQUEST_TIMEOUT, "the request came too slowly"),
        };
        let question = match AdmissionRequest::read(&body) {
            Ok(question) => question,
            Err(error) => return text(StatusCode::BAD_REQUEST, format!("not an AdmissionReview: {error}")),
        };
        let answer = match path {
            JOIN_PATH => join::admit(&self.store.snapshot(), &question, self.store.now()),
            _ => self.validator.admit(&question).await,
        };
        respond(StatusCode::OK, "application/json", answer.into_review(&question.uid).to_string())
    }
}

/// Copies each piece out as it comes: a piece that is kept, however small, holds on to a whole read buffer.
async fn receive(mut body: Incoming) -> Result<Vec<u8>, String> {
    let mut received = Vec::new();
    while let Some(frame) = body.frame().await {
        let Ok(piece) = frame.map_err(|error| error.to_string())?.into_data() else { continue };
        if received.len() + piece.len() > LARGEST_REVIEW {
            return Err(format!("it is larger than {} MiB", LARGEST_REVIEW >> 20));
        }
        received.extend_from_slice(&piece);
    }
    Ok(received)
}

impl<'a> AdmissionRequest<'a> {
    fn read(review: &'a [u8]) -> Result<Self, ReadError> {
        let [request] = raw::fields(Some(serde_json::from_slice(review)?), ["request"])?;
        let [uid, dry_run, object, old_object] = raw::fields(request, ["uid", "dryRun", "object", "oldObject"])?;
        let uid = raw::text(uid, LONGEST_UID)?.ok_or(ReadError::Missing("request.uid"))?.into_owned();
        Ok(Self { uid, dry_run: raw::is_true(dry_run), object, old_object })
    }
}

impl AdmissionResponse {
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
