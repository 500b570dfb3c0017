//! A real etcd and kube-apiserver on loopback, with RBAC and the Node authorizer but no kubelets.

use std::fs;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use base64::prelude::{BASE64_STANDARD, Engine};
use kube::config::{KubeConfigOptions, Kubeconfig};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::sync::{OnceCell, Semaphore, SemaphorePermit};

use super::json::{CRDS, Json};
use super::pki::Authority;
use super::process::{PortTaken, Server};
use super::wait::{self, eventually};

/// Each control plane takes a core while it starts, so tests queue for one. A test should hold one at a time.
static SLOTS: Semaphore = Semaphore::const_new(2);
const PORT_ATTEMPTS: usize = 10;
const CONTROLLERS: &str = "taint-eviction-controller,daemonset-controller,deployment-controller,replicaset-controller,\
    job-controller,disruption-controller";

#[derive(Clone, Debug)]
pub struct Options {
    /// Also run kube-scheduler.
    pub scheduler: bool,
    /// Also run the controllers for taint eviction, DaemonSets, Deployments, ReplicaSets, Jobs and budgets.
    pub controllers: bool,
    pub node_restriction: bool,
    /// As on GKE, admit a pod of a critical priority only to a namespace with a ResourceQuota for it.
    pub critical_pods_need_quota: bool,
    /// The level at which writes to nodes go to the audit log: `Metadata`, `Request` or `RequestResponse`.
    pub audit: Option<&'static str>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            scheduler: false,
            controllers: false,
            node_restriction: true,
            critical_pods_need_quota: false,
            audit: None,
        }
    }
}

/// Stops its servers when dropped, and when the test process dies.
pub struct ControlPlane {
    // Fields drop in this order: the servers, then their folder, then the slot.
    companions: Vec<Server>,
    api: Mutex<Option<Server>>,
    etcd: Mutex<Option<Server>>,
    etcd_port: u16,
    api_flags: Vec<String>,
    port: u16,
    admin: kube::Client,
    kubeconfig: PathBuf,
    files: Files,
    _slot: SemaphorePermit<'static>,
}

impl ControlPlane {
    pub async fn start() -> Self {
        Self::with(Options::default()).await
    }

    pub async fn with(options: Options) -> Self {
        let slot = SLOTS.acquire().await.unwrap();
        let files = Files::new();
        let (etcd, etcd_port) = on_a_free_port(|port| start_etcd(port, files.folder.path())).await;
        let api_flags = api_flags(&options, etcd_port, &files);
        let (api, port) = on_a_free_port(|port| start_api(&api_flags, port, files.folder.path())).await;
        let kubeconfig = files.identity(port, "admin", &["system:masters"]);
        let mut plane = Self {
            companions: Vec::new(),
            api: Mutex::new(Some(api)),
            etcd: Mutex::new(Some(etcd)),
            etcd_port,
            api_flags,
            port,
            admin: client_for(&kubeconfig).await,
            kubeconfig,
            files,
            _slot: slot,
        };
        plane.await_ready().await;
        if options.scheduler {
            plane.start_companion("kube-scheduler", None).await;
        }
        if options.controllers {
            let quotas = if options.critical_pods_need_quota { ",resourcequota-controller" } else { "" };
            plane
                .start_companion("kube-controller-manager", Some(format!("--controllers={CONTROLLERS}{quotas}")))
                .await;
        }
        plane
    }

    /// A cluster-admin client.
    pub fn client(&self) -> kube::Client {
        self.admin.clone()
    }

    /// The cluster-admin client, for plain JSON.
    pub fn json(&self) -> Json {
        Json::new(self.client())
    }

    /// A cluster-admin kubeconfig. The context of every kubeconfig here is named `test`.
    pub fn kubeconfig(&self) -> PathBuf {
        self.kubeconfig.clone()
    }

    /// It signs the certificates that the API server trusts.
    pub fn authority(&self) -> &Authority {
        &self.files.authority
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn api_pid(&self) -> u32 {
        self.api.lock().as_ref().expect("the API server is running").pid()
    }

    /// A folder that goes away with the control plane.
    pub fn folder(&self) -> &Path {
        self.files.folder.path()
    }

    /// Exists once [`Options::audit`] is set and a node has been written.
    pub fn audit_log(&self) -> PathBuf {
        self.folder().join("audit.log")
    }

    /// A kubeconfig with a client certificate for this user.
    pub fn identity(&self, user: &str, groups: &[&str]) -> PathBuf {
        self.files.identity(self.port, user, groups)
    }

    /// A kubeconfig with a token of this ServiceAccount, which must exist.
    pub async fn service_account_kubeconfig(&self, namespace: &str, name: &str) -> PathBuf {
        let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{name}/token");
        let request = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": {}});
        let issued = self.json().create(&path, &request).await;
        self.files.kubeconfig(self.port, namespace, json!({"token": issued["status"]["token"]}))
    }

    /// A cluster-admin kubeconfig for something on another port that leads here.
    pub(super) fn kubeconfig_through(&self, port: u16) -> PathBuf {
        self.files.identity(port, "admin", &["system:masters"])
    }

    /// Creates a CustomResourceDefinition and waits until its resource is served.
    pub async fn install_crd(&self, crd: impl serde::Serialize) {
        let api = self.json();
        let spec = &api.create(CRDS, &serde_json::to_value(crd).unwrap()).await["spec"];
        let parts = [&spec["group"], &spec["versions"][0]["name"], &spec["names"]["plural"]];
        let path = format!("/apis/{}", parts.map(|part| part.as_str().unwrap()).join("/"));
        eventually("the CRD to be served", || async { api.try_get(&path).await.is_ok() }).await;
    }

    /// Starts kube-scheduler with this KubeSchedulerConfiguration, which names its kubeconfig itself.
    pub async fn start_scheduler(&mut self, config: &Value) {
        let config = flag("config", &self.files.write("scheduler.json", &config.to_string()));
        self.start_companion("kube-scheduler", Some(config)).await;
    }

    /// Kills the API server and starts it again on the same port. The data stays.
    pub async fn restart_api(&self) {
        self.api.lock().take();
        let api = eventually("the API server to get its port back", || async {
            start_api(&self.api_flags, self.port, self.folder()).await.ok()
        });
        let api = api.await;
        *self.api.lock() = Some(api);
        self.await_ready().await;
    }

    /// Stops both servers, has `change` work on etcd's folder, and starts them again.
    async fn with_etcd_stopped(&self, change: impl FnOnce(&Path, &Path)) {
        self.api.lock().take();
        self.etcd.lock().take();
        change(&self.folder().join(format!("etcd-{}", self.etcd_port)), &self.folder().join("backup"));
        let etcd =
            eventually("etcd to get its port back", || async { start_etcd(self.etcd_port, self.folder()).await.ok() });
        let etcd = etcd.await;
        *self.etcd.lock() = Some(etcd);
        self.restart_api().await;
    }

    pub async fn back_up_etcd(&self) {
        let copy = |data: &Path, backup: &Path| {
            assert!(std::process::Command::new("cp").arg("-R").args([data, backup]).status().unwrap().success());
        };
        self.with_etcd_stopped(copy).await;
    }

    /// Objects and resourceVersions go back to what they were at [`back_up_etcd`](Self::back_up_etcd).
    pub async fn restore_etcd(&self) {
        self.with_etcd_stopped(|data, backup| {
            fs::remove_dir_all(data).and_then(|()| fs::rename(backup, data)).unwrap()
        })
        .await;
    }

    async fn await_ready(&self) {
        let api = self.json();
        // The default namespace is made in the background, and may come after readiness.
        let ready = wait::poll(|| async {
            api.try_get("/readyz").await.is_ok() && api.try_get("/api/v1/namespaces/default").await.is_ok()
        });
        if ready.await.is_none() {
            panic!("the API server never became ready:\n{}", self.api.lock().as_ref().unwrap().log_tail());
        }
    }

    async fn start_companion(&mut self, name: &'static str, extra: Option<String>) {
        let mut flags = vec![flag("kubeconfig", &self.kubeconfig), "--secure-port=0".into()];
        flags.push("--leader-elect=false".into());
        flags.extend(extra);
        self.companions.push(Server::spawn(name, &flags, self.files.folder.path()).await);
    }
}

/// A control plane that the tests of one binary share. It runs until that process ends.
pub struct Shared(OnceCell<ControlPlane>);

impl Shared {
    pub const fn new() -> Self {
        Self(OnceCell::const_new())
    }

    /// The first caller starts it. Each makes its own client, since a client dies with its test's runtime.
    pub async fn kubeconfig<F: Future<Output = ControlPlane>>(&self, start: impl FnOnce() -> F) -> PathBuf {
        self.0.get_or_init(start).await.kubeconfig()
    }
}

/// A client for the current context of a kubeconfig.
pub async fn client_for(kubeconfig: impl AsRef<Path>) -> kube::Client {
    let kubeconfig = Kubeconfig::read_from(kubeconfig).expect("read the kubeconfig");
    let mut config = kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await.unwrap();
    config.proxy_url = None;
    config.try_into().expect("build a client")
}

async fn on_a_free_port<F>(mut start: impl FnMut(u16) -> F) -> (Server, u16)
where
    F: Future<Output = Result<Server, PortTaken>>,
{
    for _ in 0..PORT_ATTEMPTS {
        let port = free_port();
        if let Ok(server) = start(port).await {
            return (server, port);
        }
    }
    panic!("other processes took {PORT_ATTEMPTS} free ports in a row");
}

/// Below the range that the system hands to outgoing connections, so that the port stays free through a restart.
fn free_port() -> u16 {
    let mut candidates = std::iter::repeat_with(|| fastrand::u16(15_000..30_000)).take(1000);
    candidates.find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok()).expect("a free port on loopback")
}

async fn start_etcd(port: u16, folder: &Path) -> Result<Server, PortTaken> {
    let flags = [
        flag("data-dir", &folder.join(format!("etcd-{port}"))),
        format!("--listen-client-urls=http://127.0.0.1:{port}"),
        format!("--advertise-client-urls=http://127.0.0.1:{port}"),
        "--listen-peer-urls=http://127.0.0.1:0".into(),
        "--unsafe-no-fsync".into(),
        "--quota-backend-bytes=8000000000".into(),
    ];
    Server::spawn("etcd", &flags, folder).await.await_listening("ready to serve client requests").await
}

async fn start_api(flags: &[String], port: u16, folder: &Path) -> Result<Server, PortTaken> {
    let flags = [flags, &[format!("--secure-port={port}")]].concat();
    Server::spawn("kube-apiserver", &flags, folder).await.await_listening("Serving securely on").await
}

fn api_flags(options: &Options, etcd_port: u16, files: &Files) -> Vec<String> {
    let serving = files.authority.server();
    let (certificate, key) = (files.write("api.crt", &serving.certificate), files.write("api.key", &serving.key));
    let mut flags = vec![
        format!("--etcd-servers=http://127.0.0.1:{etcd_port}"),
        flag("tls-cert-file", &certificate),
        flag("tls-private-key-file", &key),
        flag("client-ca-file", &files.write("ca.crt", &files.authority.certificate)),
        flag("service-account-key-file", &certificate),
        flag("service-account-signing-key-file", &key),
    ];
    let fixed = [
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        "--service-cluster-ip-range=10.96.0.0/24",
        "--service-account-issuer=nodegate-tests",
        "--authorization-mode=Node,RBAC",
        "--allow-privileged",
        // So that it never dials a Service's name or a node's made-up address.
        "--enable-aggregator-routing",
        "--kubelet-preferred-address-types=ExternalDNS",
        // No controller makes the default ServiceAccount that this plugin would ask of every pod.
        "--disable-admission-plugins=ServiceAccount",
    ];
    flags.extend(fixed.map(String::from));
    if options.node_restriction {
        flags.push("--enable-admission-plugins=NodeRestriction".into());
    }
    if options.critical_pods_need_quota {
        let critical = json!({
            "scopeName": "PriorityClass", "operator": "In", "values": ["system-node-critical", "system-cluster-critical"],
        });
        let version = "apiserver.config.k8s.io/v1";
        let quotas = json!({
            "apiVersion": version, "kind": "ResourceQuotaConfiguration",
            "limitedResources": [{"resource": "pods", "matchScopes": [critical]}],
        });
        let admission = json!({
            "apiVersion": version, "kind": "AdmissionConfiguration",
            "plugins": [{"name": "ResourceQuota", "configuration": quotas}],
        });
        flags.push(flag("admission-control-config-file", &files.write("admission.json", &admission.to_string())));
    }
    if let Some(level) = options.audit {
        let node_writes = json!({
            "level": level,
            "verbs": ["create", "update", "patch", "delete"],
            "resources": [{"group": "", "resources": ["nodes", "nodes/status"]}],
        });
        let policy = json!({
            "apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"], "rules": [node_writes],
        });
        flags.push(flag("audit-policy-file", &files.write("audit-policy.json", &policy.to_string())));
        flags.push(flag("audit-log-path", &files.folder.path().join("audit.log")));
    }
    flags
}

fn flag(name: &str, path: &Path) -> String {
    format!("--{name}={}", path.display())
}

/// A control plane's folder, and the credentials written there.
struct Files {
    folder: TempDir,
    authority: Authority,
    kubeconfigs: AtomicUsize,
}

impl Files {
    fn new() -> Self {
        let folder = TempDir::with_prefix("nodegate-test-").expect("create a folder");
        Self { folder, authority: Authority::generate(), kubeconfigs: AtomicUsize::new(0) }
    }

    fn write(&self, name: &str, text: &str) -> PathBuf {
        let path = self.folder.path().join(name);
        fs::write(&path, text).expect("write a file");
        path
    }

    fn identity(&self, port: u16, user: &str, groups: &[&str]) -> PathBuf {
        let credential = self.authority.client(user, groups);
        let user = json!({
            "client-certificate-data": BASE64_STANDARD.encode(credential.certificate),
            "client-key-data": BASE64_STANDARD.encode(credential.key),
        });
        self.kubeconfig(port, "default", user)
    }

    fn kubeconfig(&self, port: u16, namespace: &str, user: Value) -> PathBuf {
        let cluster = json!({
            "server": format!("https://127.0.0.1:{port}"),
            "certificate-authority-data": BASE64_STANDARD.encode(&self.authority.certificate),
        });
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test", "namespace": namespace}}],
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": user}],
        });
        let number = self.kubeconfigs.fetch_add(1, Ordering::Relaxed);
        self.write(&format!("{number}.kubeconfig"), &config.to_string())
    }
}
