//! One cluster: its watches, the requests under way, and the controller if it is hosted.

use std::{path::PathBuf, sync::Arc, time::Duration};

use chrono::Utc;
use color_eyre::eyre::{Result, eyre};
use futures::FutureExt;
use serde_json::{Value, json};
use tokio::{
    sync::{oneshot, watch},
    task::{JoinHandle, JoinSet},
};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{
    on_screen::{LogSheet, OnScreen},
    rewind::{self, RecordingFolder, Rewinder},
};
use crate::{
    analysis::EnforcedBy,
    cluster::{Access, Api, Follower, Located, Prompts, Reader, Store, Target, Watches, paths},
    config::Config,
    console::{
        ClusterInfo, ClusterSource, Message, Seek, State,
        item::Item,
        question::Answer,
        sheet::{self, Sheet, Topic},
    },
    controller::{self, Election, Role},
    model::{Cluster, Kind, Node, Time, Timeline},
    ops::trust,
    recording::{Archive, Memory, Recorder},
    report::{Destination, Remark, Tone},
};

/// A cluster that has been found, and not yet talked to.
pub struct FoundCluster {
    pub info: ClusterInfo,
    /// `None` for saved files.
    api: Option<Api>,
    cluster: Cluster,
    /// The recording that `cluster` is a moment of.
    recording: Option<PathBuf>,
    /// Where to record, in place of memory.
    pub folder: Option<RecordingFolder>,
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
            recording: None,
            folder: None,
        }
    }

    pub fn recorded(name: String, moment: Cluster, recording: PathBuf) -> Self {
        let mut found = Self { recording: Some(recording), ..Self::saved(name, moment) };
        found.info.source = ClusterSource::Recording;
        found
    }

    pub fn live(name: String, source: ClusterSource, api: Api) -> Self {
        let mut cluster = Cluster::default();
        cluster.timeline = Some(Timeline::default());
        let readonly = api.access() == Access::ReadOnly;
        Self {
            info: ClusterInfo { name, source, readonly, destination: Destination::default() },
            api: Some(api),
            cluster,
            recording: None,
            folder: None,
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
    pub archive: Option<Archive>,
    /// `None` in the present.
    rewinder: Option<Rewinder>,
    recording: Option<(DropGuard, JoinHandle<()>)>,
    on_screen: OnScreen,
    watches: Option<Watches>,
    role_sender: watch::Sender<Role>,
    hosted: Option<(CancellationToken, JoinHandle<()>)>,
}

impl Session {
    pub fn open(FoundCluster { info, api, mut cluster, recording, folder }: FoundCluster, config: &Config) -> Self {
        cluster.knowledge = config.knowledge();
        let (store, (role_sender, role)) = (Store::new(cluster), watch::channel(Role::default()));
        let watches = api.as_ref().map(|api| Watches::start(api, &store, &Kind::watched()));
        let (follower, on_screen, tasks) = (store.follow(), OnScreen::default(), JoinSet::new());
        let log = on_screen.log.subscribe();
        let archive = recording.map(Archive::Path);
        let (rewinder, recording, hosted) = (None, None, None);
        let mut session = Self {
            info,
            api,
            store,
            follower,
            role,
            tasks,
            log,
            archive,
            rewinder,
            recording,
            on_screen,
            watches,
            role_sender,
            hosted,
        };
        match session.info.source {
            ClusterSource::Recording => _ = session.open_rewinder().map(|opened| session.rewinder = Some(opened)),
            ClusterSource::Files => session.recall(),
            ClusterSource::Demo => session.record(folder),
            ClusterSource::Context => {
                session.record(folder);
                session.recall();
            }
        }
        let reader = session.reader();
        session.tasks.spawn(async move { reader.pods_of_closed_nodes().map(|()| None).await });
        session.request(|api, store| async move {
            store.until(|cluster| cluster.feed(Kind::Nodes).listed).await;
            let version = api.get::<Value>("/version").await.unwrap_or_default();
            Message::Version(version["gitVersion"].as_str().map(String::from))
        });
        session
    }

    fn recall(&mut self) {
        let reader = self.reader();
        self.tasks.spawn(async move {
            reader
                .store
                .until(|cluster| cluster.feed(Kind::Nodes).listed && cluster.feed(Kind::Rules).is_settled())
                .await;
            // Pods add a little to the past, and a large cluster's are not waited for.
            _ = tokio::time::timeout(
                Duration::from_secs(2),
                reader.store.until(|all| all.feed(Kind::Pods).is_settled()),
            )
            .await;
            reader.recall().await;
            None
        });
    }

    fn record(&mut self, folder: Option<RecordingFolder>) {
        let (name, store, stop) = (&self.info.name, self.store.clone(), CancellationToken::new());
        let (is_demo, guard, memory) =
            (self.info.source == ClusterSource::Demo, stop.clone().drop_guard(), Memory::default());
        let (archive, task) = match folder {
            Some(RecordingFolder { path, sink }) => {
                (Archive::Path(path), tokio::spawn(rewind::record(Recorder::new(sink, name), store, is_demo, stop)))
            }
            None => (
                Archive::Memory(memory.clone()),
                tokio::spawn(rewind::record(Recorder::new(memory, name), store, is_demo, stop)),
            ),
        };
        (self.archive, self.recording) = (Some(archive), Some((guard, task)));
    }

    /// Returns once a recording on disk has its last second.
    pub async fn stop_recording(&mut self) {
        if let (Some((stop, task)), Some(Archive::Path(_))) = (self.recording.take(), &self.archive) {
            drop(stop);
            _ = task.await;
        }
    }

    fn open_rewinder(&mut self) -> Result<Rewinder> {
        let archive = self.archive.as_ref().ok_or_else(|| eyre!("nothing is recorded"))?;
        let rewinder = Rewinder::open(archive, self.store.snapshot().knowledge)?;
        let history = rewinder.history.clone();
        self.tasks.spawn_blocking(move || Some(Message::Recorded(history.get())));
        Ok(rewinder)
    }

    /// The moment to show, from the one that is shown. Past its last change, a live cluster is back in the present.
    pub async fn rewind(&mut self, seek: Seek, now: Time) -> Result<Cluster> {
        let (is_live, was_rewound) = (self.api.is_some(), self.rewinder.is_some());
        let mut rewinder = self.rewinder.take().map_or_else(|| self.open_rewinder(), Ok)?;
        if !(is_live && seek == Seek::End) {
            let (rewinder, moment) = tokio::task::spawn_blocking(move || {
                let moment = match rewinder.seek(seek, now) {
                    Ok(None) if !is_live => rewinder.seek(Seek::End, now),
                    moment => moment,
                };
                (rewinder, moment)
            })
            .await?;
            self.rewinder = moment.as_ref().map_or(was_rewound, Option::is_some).then_some(rewinder);
            if let Some(moment) = moment? {
                return Ok(moment);
            }
        }
        Ok(self.follower.take().0)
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

    /// `cluster` is the one on screen.
    pub fn fetch_yaml(&mut self, item: Item, cluster: Cluster) {
        let (title, path) = match &item {
            Item::Node(name) => (format!("Node {name}"), paths::node(name)),
            Item::Rule(name) => (format!("Rule {name}"), paths::rule(name)),
            Item::Pod(key) => (format!("Pod {key}"), paths::pod(&key.namespace, &key.name)),
            _ => return,
        };
        let api = self.api.clone().filter(|_| cluster.replay.is_none());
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
                    || Sheet::note(&title, "nodegate keeps too little of it to show.", Tone::Plain),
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
