//! What `why` is asked about, and the object that that names.

use std::{collections::BTreeSet, str::FromStr, sync::Arc};

use color_eyre::eyre::{Result, bail};

use crate::{
    cli::report::{no_such, require},
    cluster::Reader,
    model::{Cluster, Key, Kind, Pod, Str, some_of},
};

const FORMS: &str = "write node/NAME, pod/NAMESPACE/NAME, or the same with deploy, sts, ds or job";

/// Each kind that has pods, with kubectl's names for it. The first is the one that we print.
const KINDS: [(&str, &[&str]); 6] = [
    ("Pod", &["pod", "pods", "po"]),
    ("Deployment", &["deploy", "deployment", "deployments"]),
    ("StatefulSet", &["sts", "statefulset", "statefulsets"]),
    ("DaemonSet", &["ds", "daemonset", "daemonsets"]),
    ("ReplicaSet", &["rs", "replicaset", "replicasets"]),
    ("Job", &["job", "jobs"]),
];

#[derive(Clone)]
pub enum Subject {
    Node(Str),
    Pods(PodsOf),
    /// A name with no kind.
    Any(String),
}

/// A pod or a workload, by its name or the start of it.
#[derive(Clone)]
pub struct PodsOf {
    pub kind: &'static str,
    word: &'static str,
    pub namespace: Option<String>,
    name: String,
}

impl FromStr for Subject {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (kind, namespace, name) = match text.split('/').collect::<Vec<_>>()[..] {
            [.., ""] | [_, "", _] => return Err(FORMS),
            [name] => return Ok(Self::Any(name.into())),
            [kind, name] => (kind, None, name),
            [kind, namespace, name] => (kind, Some(namespace.to_owned()), name),
            _ => return Err(FORMS),
        };
        // kubectl prints `deployment.apps/web`.
        let word = kind.split('.').next().unwrap_or(kind).to_lowercase();
        if matches!(&*word, "node" | "nodes" | "no") && namespace.is_none() {
            return Ok(Self::Node(name.into()));
        }
        let (kind, words) = KINDS.into_iter().find(|(_, words)| words.contains(&&*word)).ok_or(FORMS)?;
        Ok(Self::Pods(PodsOf { kind, word: words[0], namespace, name: name.into() }))
    }
}

/// What a name with no kind stands for: a node, or else a workload, or else a pod.
pub async fn resolve(reader: &Reader, name: String, namespace: Option<String>) -> Result<Subject> {
    let nodes = reader.list(&[Kind::Nodes]).await;
    if namespace.is_none() && nodes.nodes.keys().any(|own| own.starts_with(&name)) {
        return Ok(Subject::Node(name.into()));
    }
    let cluster = reader.everything().await;
    let of_kind =
        |&(kind, words): &(_, &[_])| PodsOf { kind, word: words[0], namespace: namespace.clone(), name: name.clone() };
    let workloads = KINDS[1..].iter().map(of_kind).filter(|workload| workload.find(&cluster).is_ok());
    match &Vec::from_iter(workloads)[..] {
        [only] => Ok(Subject::Pods(only.clone())),
        [] if !cluster.pods.iter().any(|pod| pod.key.name.starts_with(&name)) => {
            require(&cluster, Kind::Pods)?;
            bail!("no node, workload or pod has a name that starts with {name}")
        }
        [] => Ok(Subject::Pods(of_kind(&KINDS[0]))),
        several => bail!("name one of {}", some_of(several.iter().map(|one| format!("{}/{name}", one.word)), 5)),
    }
}

/// The node of this name, or else the only one whose name starts so.
pub fn find_node(cluster: &Cluster, name: &Str) -> Result<Str> {
    require(cluster, Kind::Nodes)?;
    let starting: Vec<_> = cluster.nodes.keys().filter(|own| own.starts_with(&**name)).collect();
    // `ip-10-0-1-1` is the whole of a host's name, though `ip-10-0-1-12` starts with it too.
    let hosts: Vec<_> = starting.iter().copied().filter(|own| own[name.len()..].starts_with('.')).collect();
    match (&starting[..], &hosts[..]) {
        _ if cluster.nodes.contains_key(name) => Ok(name.clone()),
        ([only], _) | (_, [only]) => Ok(Str::clone(only)),
        ([], _) => Err(no_such("node", name, cluster.nodes.keys())),
        _ => bail!("several nodes start with {name}: {}", some_of(starting, 5)),
    }
}

impl PodsOf {
    fn key_of<'a>(&self, pod: &'a Pod) -> Option<&'a Key> {
        match &pod.owner {
            _ if self.kind == "Pod" => Some(&pod.key),
            Some(owner) if owner.kind == self.kind => Some(&owner.key),
            _ => None,
        }
    }

    /// Its key and its pods. Only a DaemonSet can be found without any.
    pub fn find(&self, cluster: &Cluster) -> Result<(Key, Vec<Arc<Pod>>)> {
        require(cluster, Kind::Pods)?;
        let Self { word, namespace, name, .. } = self;
        let sets = cluster.tables.daemon_sets.keys().filter(|_| self.kind == "DaemonSet");
        let all: BTreeSet<_> = cluster.pods.iter().filter_map(|pod| self.key_of(pod)).chain(sets).collect();
        let here = || all.iter().copied().filter(|key| namespace.as_deref().is_none_or(|own| key.namespace == own));
        let listed = |keys: &[&Key]| some_of(keys.iter().map(|key| format!("{word}/{key}")), 5);
        let namesakes: Vec<_> = here().filter(|key| key.name == **name).collect();
        let starting: Vec<_> = here().filter(|key| key.name.starts_with(name)).collect();
        let elsewhere: Vec<_> = all.iter().copied().filter(|key| key.name == **name).collect();
        let key = match (&namesakes[..], &starting[..], namespace) {
            ([only], ..) | ([], [only], _) => *only,
            ([_, ..], ..) => bail!("several namespaces have that {word}; name one of {}", listed(&namesakes)),
            (_, [_, ..], _) => bail!("several names start with {name}; name one of {}", listed(&starting)),
            (.., Some(namespace)) if !elsewhere.is_empty() => {
                bail!("there is no {word} {name} in {namespace}; did you mean {}?", listed(&elsewhere))
            }
            _ => {
                let noun = if self.kind == "Pod" { "pod".to_owned() } else { format!("pod of a {} named", self.kind) };
                let error = no_such(&noun, name, here().map(|key| &key.name));
                match &cluster.feed(Kind::Pods).only_in {
                    Some(only) => {
                        bail!("{error} (you may not list all pods, so only those of {only} were read; see -n)")
                    }
                    None => return Err(error),
                }
            }
        };
        let pods = cluster.pods.named(&key.namespace, "").filter(|pod| self.key_of(pod) == Some(key));
        Ok((key.clone(), pods.cloned().collect()))
    }
}
