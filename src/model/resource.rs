//! Where the API serves a kind of object.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ApiResource<'a> {
    /// Such as `v1` or `apps/v1`.
    pub api_version: &'a str,
    pub kind: &'a str,
    /// Its name in paths and in RBAC.
    pub plural: &'a str,
}

impl ApiResource<'_> {
    /// Of a kind that is built into Kubernetes.
    pub const fn of<K: k8s_openapi::Resource>() -> Self {
        Self { api_version: K::API_VERSION, kind: K::KIND, plural: K::URL_PATH_SEGMENT }
    }

    /// The path of its objects in one namespace, or in the whole cluster.
    pub fn collection(self, namespace: Option<&str>) -> String {
        let Self { api_version, plural, .. } = self;
        let root = if api_group(api_version).is_empty() { "api" } else { "apis" };
        match namespace {
            Some(namespace) => format!("/{root}/{api_version}/namespaces/{}/{plural}", segment(namespace)),
            None => format!("/{root}/{api_version}/{plural}"),
        }
    }

    pub fn path(self, namespace: Option<&str>, name: &str) -> String {
        format!("{}/{}", self.collection(namespace), segment(name))
    }
}

/// Empty for the core group.
pub fn api_group(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

/// A name as one part of a path, whatever it holds.
fn segment(name: &str) -> impl std::fmt::Display {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
    utf8_percent_encode(name, ESCAPED)
}
