//! A Namespace, whose labels a pod affinity can select by.

use k8s_openapi::api::core;
use serde::Deserialize;

use super::{ApiResource, Key, Labels, Object, Role, Str};

#[derive(Clone, Debug, PartialEq, Deserialize, serde::Serialize)]
pub struct Namespace {
    pub metadata: NamespaceMetadata,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, serde::Serialize)]
#[serde(default)]
pub struct NamespaceMetadata {
    pub name: Str,
    pub labels: Labels,
}

impl Object for Namespace {
    const RESOURCE: ApiResource<'static> = ApiResource::of::<core::v1::Namespace>();
    const ROLE: Role = Role::Extra;

    fn key(&self) -> Key {
        Key::global(&self.metadata.name)
    }
}
