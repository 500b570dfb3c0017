//! A real API server, and kubeconfigs to reach it with.

use std::path::{Path, PathBuf};

use nodegate::cluster::{Access, Api, Prompts, Target};
use serde_json::{Value, json};

use crate::support::{ControlPlane, Finished, NODES, command, finish, merged, node};

pub struct World {
    pub plane: ControlPlane,
    /// The `cluster` and the `user` of a cluster-admin's kubeconfig.
    pub cluster: Value,
    pub admin: Value,
}

impl World {
    /// A cluster with the one node `only`.
    pub async fn start() -> Self {
        let plane = ControlPlane::start().await;
        plane.json().add_node(&node("only", &[], &[])).await;
        let config: Value = serde_json::from_slice(&std::fs::read(plane.kubeconfig()).unwrap()).unwrap();
        Self { cluster: config["clusters"][0]["cluster"].clone(), admin: config["users"][0]["user"].clone(), plane }
    }

    pub fn write(&self, name: &str, text: &str) -> PathBuf {
        let path = self.plane.folder().join(name);
        std::fs::write(&path, text).unwrap();
        path
    }

    /// `cluster` is laid over what leads straight to the server.
    pub fn kubeconfig(&self, cluster: Value, user: &Value) -> PathBuf {
        self.write("kubeconfig", &kubeconfig(&merged(self.cluster.clone(), cluster), user).to_string())
    }

    /// Runs `nodegate status`.
    pub async fn status(&self, kubeconfig: impl AsRef<Path>, variables: &[(&str, &str)]) -> Finished {
        let mut command = command(self.plane.folder());
        command.args(["status", "-o", "json"]).env("KUBECONFIG", kubeconfig.as_ref()).envs(variables.iter().copied());
        finish(&mut command).await
    }

    /// The token of a new ServiceAccount that is a cluster-admin.
    pub async fn token(&self, name: &str) -> String {
        let (api, accounts) = (self.plane.json(), "/api/v1/namespaces/default/serviceaccounts");
        api.create(accounts, &json!({"metadata": {"name": name}})).await;
        api.bind(name, "cluster-admin", json!({"kind": "ServiceAccount", "name": name, "namespace": "default"})).await;
        let issued = api.create(&format!("{accounts}/{name}/token"), &json!({"spec": {}})).await;
        let token = issued["status"]["token"].as_str().unwrap().to_owned();
        let holder = api_for(&self.kubeconfig(json!({}), &json!({"token": token}))).await;
        crate::support::eventually("the binding to take effect", || async { list_nodes(&holder).await.is_ok() }).await;
        token
    }
}

pub fn kubeconfig(cluster: &Value, user: &Value) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "test",
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": user}],
    })
}

/// As the console makes it.
pub async fn api_for(kubeconfig: &Path) -> Api {
    let located = Target { kubeconfig: Some(kubeconfig.into()), ..Target::default() }.locate().await.unwrap();
    Api::new(located.config, Access::ReadOnly, Prompts::Never)
}

pub async fn list_nodes(api: &Api) -> Result<Value, nodegate::cluster::ApiError> {
    api.get(NODES).await
}

#[track_caller]
pub fn assert_connected(status: &Finished) {
    assert_eq!((status.code, status.err.as_str()), (0, ""));
    assert_eq!(status.json()["nodes"][0]["name"], "only");
}
