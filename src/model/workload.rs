//! DaemonSets and PodDisruptionBudgets.

use serde::Deserialize;

use super::Key;

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct DaemonSet {
    #[serde(rename = "metadata")]
    pub key: Key,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Budget {
    #[serde(rename = "metadata")]
    pub key: Key,
}
