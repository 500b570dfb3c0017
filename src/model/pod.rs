//! Pods.

use serde::Deserialize;

use super::Str;

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Pod {
    pub metadata: Key,
}

/// The namespace and name of an object.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[serde(default)]
pub struct Key {
    pub namespace: Str,
    pub name: Str,
}

/// Every pod of the cluster. Cloning is cheap.
#[derive(Clone, Debug, Default)]
pub struct Pods(imbl::OrdMap<Key, Pod>);

impl Pods {
    pub fn insert(&mut self, pod: Pod) {
        self.0.insert(pod.metadata.clone(), pod);
    }

    pub fn remove(&mut self, pod: &Pod) {
        self.0.remove(&pod.metadata);
    }
}

impl FromIterator<Pod> for Pods {
    fn from_iter<I: IntoIterator<Item = Pod>>(pods: I) -> Self {
        Self(pods.into_iter().map(|pod| (pod.metadata.clone(), pod)).collect())
    }
}
