//! Plain JSON requests by path, so that tests see the server's own words and not the product's types.

use http::Method;
use serde_json::{Value, json};

use super::objects::{condition, taint_keys};

pub const NODES: &str = "/api/v1/nodes";
/// The pods of the `default` namespace.
pub const PODS: &str = "/api/v1/namespaces/default/pods";
pub const RULES: &str = "/apis/readiness.node.x-k8s.io/v1alpha1/nodereadinessrules";
pub const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
pub const RBAC: &str = "/apis/rbac.authorization.k8s.io/v1";

const JSON: &str = "application/json";

pub fn pods_in(namespace: &str) -> String {
    format!("/api/v1/namespaces/{namespace}/pods")
}

/// A request that failed. `code` is 0 when there was no answer.
#[derive(Debug)]
pub struct Refusal {
    pub code: u16,
    /// The server's `Status`, or else a string.
    pub body: Value,
}

/// Each `try_` method returns a refusal; its plain twin panics on one.
#[derive(Clone)]
pub struct Json(kube::Client);

impl Json {
    pub fn new(client: kube::Client) -> Self {
        Self(client)
    }

    pub async fn send(&self, method: Method, path: &str, content_type: &str, body: &Value) -> Result<Value, Refusal> {
        let body = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
        let request = http::Request::builder().method(method).uri(path);
        let request = request.header("content-type", content_type).header("user-agent", "test");
        let unanswered = |error: kube::Error| Refusal { code: 0, body: error.to_string().into() };
        let response = self.0.send(request.body(body.into()).unwrap()).await.map_err(unanswered)?;
        let status = response.status();
        let bytes = response.into_body().collect_bytes().await.map_err(unanswered)?;
        let body = serde_json::from_slice(&bytes).unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into());
        if status.is_success() { Ok(body) } else { Err(Refusal { code: status.as_u16(), body }) }
    }

    pub async fn try_get(&self, path: &str) -> Result<Value, Refusal> {
        self.send(Method::GET, path, JSON, &Value::Null).await
    }

    pub async fn try_create(&self, collection: &str, object: &Value) -> Result<Value, Refusal> {
        self.send(Method::POST, collection, JSON, object).await
    }

    pub async fn try_replace(&self, path: &str, object: &Value) -> Result<Value, Refusal> {
        self.send(Method::PUT, path, JSON, object).await
    }

    pub async fn try_merge_patch(&self, path: &str, patch: &Value) -> Result<Value, Refusal> {
        self.send(Method::PATCH, path, "application/merge-patch+json", patch).await
    }

    pub async fn try_strategic_patch(&self, path: &str, patch: &Value) -> Result<Value, Refusal> {
        self.send(Method::PATCH, path, "application/strategic-merge-patch+json", patch).await
    }

    pub async fn try_json_patch(&self, path: &str, patch: &Value) -> Result<Value, Refusal> {
        self.send(Method::PATCH, path, "application/json-patch+json", patch).await
    }

    pub async fn try_delete(&self, path: &str) -> Result<Value, Refusal> {
        self.send(Method::DELETE, path, JSON, &Value::Null).await
    }

    pub async fn get(&self, path: &str) -> Value {
        accepted(path, self.try_get(path).await)
    }

    /// The items of a collection.
    pub async fn list(&self, collection: &str) -> Vec<Value> {
        serde_json::from_value(self.get(collection).await["items"].take()).expect("a list")
    }

    pub async fn create(&self, collection: &str, object: &Value) -> Value {
        accepted(collection, self.try_create(collection, object).await)
    }

    pub async fn replace(&self, path: &str, object: &Value) -> Value {
        accepted(path, self.try_replace(path, object).await)
    }

    pub async fn merge_patch(&self, path: &str, patch: &Value) -> Value {
        accepted(path, self.try_merge_patch(path, patch).await)
    }

    pub async fn strategic_patch(&self, path: &str, patch: &Value) -> Value {
        accepted(path, self.try_strategic_patch(path, patch).await)
    }

    pub async fn delete(&self, path: &str) -> Value {
        accepted(path, self.try_delete(path).await)
    }

    /// Whether the object exists. Panics on any refusal but 404.
    pub async fn exists(&self, path: &str) -> bool {
        match self.try_get(path).await {
            Err(Refusal { code: 404, .. }) => false,
            answer => !accepted(path, answer).is_null(),
        }
    }

    pub async fn node(&self, name: &str) -> Value {
        self.get(&format!("{NODES}/{name}")).await
    }

    pub async fn rule(&self, name: &str) -> Value {
        self.get(&format!("{RULES}/{name}")).await
    }

    /// Registers a node with exactly the taints given.
    ///
    /// A plain `create` leaves it with `node.kubernetes.io/not-ready`, which the API server adds and nothing here lifts.
    pub async fn add_node(&self, node: &Value) -> Value {
        let mut stored = self.create(NODES, node).await;
        let name = node["metadata"]["name"].as_str().expect("a name");
        let asked_for = taint_keys(node);
        loop {
            let mut taints = stored["spec"]["taints"].as_array().cloned().unwrap_or_default();
            taints.retain(|taint| {
                taint["key"] != "node.kubernetes.io/not-ready" || asked_for.iter().any(|key| taint["key"] == **key)
            });
            // A controller may be tainting the node at the same moment.
            let version = &stored["metadata"]["resourceVersion"];
            let patch = json!({"metadata": {"resourceVersion": version}, "spec": {"taints": taints}});
            match self.try_merge_patch(&format!("{NODES}/{name}"), &patch).await {
                Err(Refusal { code: 409, .. }) => stored = self.node(name).await,
                answer => return accepted(name, answer),
            }
        }
    }

    /// Creates a ClusterRole with these rules, and binds it to `subject`.
    pub async fn grant(&self, role: &str, rules: &[Value], subject: Value) {
        self.create(&format!("{RBAC}/clusterroles"), &json!({"metadata": {"name": role}, "rules": rules})).await;
        self.bind(role, role, subject).await;
    }

    pub async fn bind(&self, name: &str, role: &str, subject: Value) {
        let role = json!({"kind": "ClusterRole", "name": role});
        let binding = json!({"metadata": {"name": name}, "roleRef": role, "subjects": [subject]});
        self.create(&format!("{RBAC}/clusterrolebindings"), &binding).await;
    }

    /// Sets one condition of a node, as a reporter would.
    pub async fn set_condition(&self, node: &str, kind: &str, status: &str) -> Value {
        let patch = json!({"status": {"conditions": [condition(kind, status)]}});
        self.strategic_patch(&format!("{NODES}/{node}/status?fieldManager=reporter"), &patch).await
    }

    /// The sorted keys of a node's `readiness.k8s.io/` taints.
    pub async fn readiness_taints(&self, node: &str) -> Vec<String> {
        taint_keys(&self.node(node).await).into_iter().filter(|key| key.starts_with("readiness.k8s.io/")).collect()
    }
}

fn accepted(path: &str, answer: Result<Value, Refusal>) -> Value {
    answer.unwrap_or_else(|refusal| panic!("{path}: {} {}", refusal.code, refusal.body))
}
