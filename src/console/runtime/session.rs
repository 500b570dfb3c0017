//! One cluster: its watches, the requests under way, and the controller if it is hosted.

use std::sync::Arc;

use chrono::Utc;
use color_eyre::eyre::Result;
use futures::FutureExt;
use serde_json::{Value, json};
use tokio::{
    sync::{oneshot, watch},
    task::{JoinHandle, JoinSet},
};
use tokio_util::sync::CancellationToken;

use super::on_screen::{LogSheet, OnScreen};
use crate::{
    analysis::EnforcedBy,
    cluster::{Access, Api, Follower, Located, Prompts, Reader, Store, Target, Watches, paths},
    config::Config,
    console::{
        ClusterInfo, ClusterSource, Message, State,
        item::Item,
        question::Answer,
        sheet::{self, Sheet, Topic},
    },
    controller::{self, Election, Role},
    model::{Cluster, Kind, Node, Timeline},
    ops::trust,
    report::{Destination, Remark, Tone},
};

/// A cluster that has been found, and not yet talked to.
pub struct FoundCluster {
    pub info: ClusterInfo,
    /// `None` for saved files.
    api: Option<Api>,
    cluster: Cluster,
}

impl FoundCluster {
    pub fn saved(name: String, cluster: Cluster) -> Self {
        Self {
            info: ClusterInfo {
                name,
                source: ClusterSource::Files,
                readonly: true,
                destination: Destination::default(),
            },
            api: None,
            cluster,
        }
    }

    pub fn live(name: String, source: ClusterSource, api: Api) -> Self {
        let mut cluster = Cluster::default();
        cluster.timeline = Some(Timeline::default());
        let readonly = api.access() == Access::ReadOnly;
        Self {
            info: ClusterInfo { name, source, readonly, destination: Destination::default() },
            api: Some(api),
            cluster,
        }
    }
}

/// Finds the contexts of a kubeconfig.
pub struct Connector {
    pub target: Target,
    pub readonly: bool,
    pub config: Config,
}

impl Connector {
    /// With no name: the context that the command line means.
    pub async fn find(&self, context: Option<String>) -> Result<FoundCluster> {
        let target = Target { context: context.or_else(|| self.target.context.clone()), ..self.target.clone() };
        Ok(self.at(target.locate().await?))
    }

    pub(super) fn at(&self, located: Located) -> FoundCluster {
        let access = self.config.access(&located.context, self.readonly);
        let api = Api::new(located.config, access, Prompts::Never);
        let mut found = FoundCluster::live(located.context, ClusterSource::Context, api);
        found.info.destination = located.destination;
        found
    }
}

/// How the user asked for hosting. Only the dialog has shown them any controller that holds no Lease.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Consent {
    Flag,
    Dialog,
}

pub struct Session {
    pub info: ClusterInfo,
    pub api: Option<Api>,
    pub store: Store,
    pub follower: Follower,
    pub role: watch::Receiver<Role>,
    /// Dropped with the session, so that nothing of one cluster is ever shown as another's.
    pub tasks: JoinSet<Option<Message>>,
    pub log: watch::Receiver<LogSheet>,
    on_screen: OnScreen,
    watches: Option<Watches>,
    role_sender: watch::Sender<Role>,
    hosted: Option<(CancellationToken, JoinHandle<()>)>,
}

impl Session {
    pub fn open(FoundCluster { info, api, mut cluster }: FoundCluster, config: &Config) -> Self {
        cluster.knowledge = config.knowledge();
        let (store, (role_sender, role)) = (Store::new(cluster), watch::channel(Role::default()));
        let watches = api.as_ref().map(|api| Watches::start(api, &store, &Kind::watched()));
        let (follower, on_screen, tasks) = (store.follow(), OnScreen::default(), JoinSet::new());
        let log = on_screen.log.subscribe();
        let mut session =
            Self { info, api, store, follower, role, tasks, log, on_screen, watches, role_sender, hosted: None };
        let reader = session.reader();
        session.tasks.spawn(async move { reader.pods_of_closed_nodes().map(|()| None).await });
        session.request(|api, store| async move {
            store.until(|cluster| cluster.feed(Kind::Nodes).listed).await;
            let version = api.get::<Value>("/version").await.unwrap_or_default();
            Message::Version(version["gitVersion"].as_str().map(String::from))
        });
        session
    }

    fn reader(&self) -> Reader {
        Reader { api: self.api.clone(), store: self.store.clone() }
    }

    /// Fetches what the screen needs beyond what is watched.
    pub fn serve(&mut self, state: &State) {
        self.on_screen.fetch(state, &self.reader());
        let Some(api) = &self.api else { return };
        for right in self.on_screen.rights_due(state) {
            let api = api.clone();
            self.tasks.spawn(async move { Some(Message::Right(right.clone(), right.is_granted(&api).await.ok()?)) });
        }
    }

    /// Does nothing for saved files.
    pub fn request<F: Future<Output = Message> + Send + 'static>(&mut self, request: impl FnOnce(Api, Store) -> F) {
        if let Some(api) = &self.api {
            self.tasks.spawn(request(api.clone(), self.store.clone()).map(Some));
        }
    }

    pub fn retry_watches(&self) {
        if let Some(watches) = &self.watches {
            watches.retry_now();
        }
    }

    /// The controller runs on the runtime's own threads, so a blocked terminal does not hold it up.
    pub fn host(&mut self, ending: &CancellationToken, consent: Consent) {
        let is_idle = self.hosted.as_ref().is_none_or(|(stop, _)| stop.is_cancelled());
        if !is_idle {
            return;
        }
        let Some(api) = self.api.clone() else { return };
        self.role_sender.send_replace(Role::Starting);
        let (stop, store, (held_back, unseen)) = (ending.child_token(), self.store.clone(), oneshot::channel());
        let options =
            controller::Options { election: Election::Guest, role: self.role_sender.clone(), ..Default::default() };
        let hosting = {
            let stop = stop.clone();
            async move {
                let known =
                    store.until(|cluster| cluster.feed(Kind::Rules).listed && cluster.feed(Kind::Leases).is_settled());
                let Some(cluster) = stop.run_until_cancelled(known).await else { return };
                if consent == Consent::Flag && matches!(EnforcedBy::of(&cluster, Utc::now()), EnforcedBy::Unseen(..)) {
                    stop.cancel();
                    _ = held_back.send(());
                    return;
                }
                controller::run(api, store, options, stop).await;
            }
        };
        self.hosted = Some((stop, tokio::spawn(hosting)));
        self.tasks.spawn(async move { unseen.await.map(|()| Message::UnseenController).ok() });
    }

    /// Returns once the Lease is given up: true if the controller was running.
    pub async fn stop_hosting(&mut self) -> bool {
        let Some((stop, controller)) = self.hosted.take() else { return false };
        let was_running = !stop.is_cancelled();
        stop.cancel();
        _ = controller.await;
        was_running
    }

    pub fn fetch_yaml(&mut self, item: Item) {
        let (title, path) = match &item {
            Item::Node(name) => (format!("Node {name}"), paths::node(name)),
            Item::Rule(name) => (format!("Rule {name}"), paths::rule(name)),
            Item::Pod(key) => (format!("Pod {key}"), paths::pod(&key.namespace, &key.name)),
            _ => return,
        };
        let (api, cluster) = (self.api.clone(), self.store.snapshot());
        self.tasks.spawn(async move {
            let sheet = match api {
                Some(api) => match api.get::<Value>(&path).await {
                    Ok(mut object) => {
                        object
                            .get_mut("metadata")
                            .and_then(Value::as_object_mut)
                            .map(|m| m.shift_remove("managedFields"));
                        Sheet::yaml(title, &object)
                    }
                    Err(error) if error.is_not_found() => sheet::gone(),
                    Err(error) => Sheet::note(title, format!("Cannot get it: {error}"), Tone::Bad),
                },
                None => kept_of(&cluster, &item).map_or_else(
                    || Sheet::note(&title, "nodegate keeps too little of it to show; see the saved file.", Tone::Plain),
                    |kept| Sheet::yaml(format!("{title}: the part that nodegate reads"), &kept),
                ),
            };
            Some(Message::Answer(Answer::Sheet(Topic::Yaml(item), sheet.into())))
        });
    }

    pub fn fetch_guards(&mut self, probe: Option<Arc<Node>>) {
        self.request(|api, _| async move {
            let mut remarks = trust::guards(&api, probe.as_deref()).await.remarks();
            let policy = crate::analysis::trust::BOOTSTRAP_POLICY;
            remarks.push(Remark::new(
                "",
                "The copy key takes the policy that guards the bootstrap annotation.",
                Tone::Quiet,
            ));
            let sheet =
                Sheet::new("What stops a node from labelling itself", remarks).copying_lines("the policy", policy);
            let topic = Topic::Guards { probe: probe.map(|node| Item::Node(node.name.clone())) };
            Message::Answer(Answer::Sheet(topic, sheet.into()))
        });
    }
}

fn kept_of(cluster: &Cluster, item: &Item) -> Option<Value> {
    let node = match item {
        Item::Rule(name) => return Some(cluster.rules.get(name)?.manifest()),
        Item::Node(name) => cluster.nodes.get(name)?,
        _ => return None,
    };
    let conditions = node.conditions.iter().map(|condition| {
        json!({
            "type": condition.kind, "status": condition.status, "reason": condition.reason, "message": condition.message,
            "lastHeartbeatTime": condition.heartbeat, "lastTransitionTime": condition.transition,
        })
    });
    Some(json!({
        "metadata": {"name": node.name, "creationTimestamp": node.created, "labels": node.labels, "annotations": node.annotations},
        "spec": {"taints": node.taints, "unschedulable": node.cordoned},
        "status": {"conditions": conditions.collect::<Vec<_>>()},
    }))
}
