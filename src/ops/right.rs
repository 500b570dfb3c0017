//! What the user may do, by the API server's own answer.

use std::fmt;

use serde_json::{Value, json};

use crate::{
    cluster::{Api, ApiError, Call},
    model::{Key, Kind, api_group},
};

/// One verb on one object. With an empty key, on every object of the resource.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Right {
    verb: &'static str,
    group: &'static str,
    resource: &'static str,
    key: Key,
}

impl Right {
    pub fn new(verb: &'static str, kind: Kind, key: Key) -> Self {
        Self { verb, group: api_group(kind.api_resource().api_version), resource: kind.resource(), key }
    }

    pub fn create_crd() -> Self {
        Self {
            verb: "create",
            group: "apiextensions.k8s.io",
            resource: "customresourcedefinitions",
            key: Key::default(),
        }
    }

    pub fn on_every_object(&self) -> Self {
        Self { key: Key::default(), ..self.clone() }
    }

    pub async fn is_granted(&self, api: &Api) -> Result<bool, ApiError> {
        let Self { verb, group, resource, key } = self;
        let review = json!({
            "apiVersion": "authorization.k8s.io/v1",
            "kind": "SelfSubjectAccessReview",
            "spec": {"resourceAttributes": {
                "verb": verb, "group": group, "resource": resource, "namespace": key.namespace, "name": key.name,
            }},
        });
        let answer = api.send(Call::create("/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", &review)).await?;
        Ok(answer.json::<Value>()?["status"]["allowed"] == true)
    }
}

/// "delete pods in kube-system".
impl fmt::Display for Right {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", self.verb, self.resource)?;
        if self.key.namespace.is_empty() { Ok(()) } else { write!(f, " in {}", self.key.namespace) }
    }
}
