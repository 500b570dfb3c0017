//! Dynamic Resource Allocation, for the simple case: whole devices on one node, chosen by equality.

use std::collections::BTreeMap;

use serde::{Deserialize, de::IgnoredAny};
use serde_json::Value;

use super::{ApiResource, Key, Named, NodeTerm, Object, Role, Str, null_as_default, scheduling::NodeTerms};

const API_VERSION: &str = "resource.k8s.io/v1";

/// One comparison of a CEL selector.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum DeviceTest {
    Driver(Str),
    Attribute { domain: Str, name: Str, value: Str },
}

/// All must hold. `None` where a selector is more than equalities joined by `&&`.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "Option<Vec<WireSelector>>")]
pub struct DeviceTests(pub Option<Vec<DeviceTest>>);

impl Default for DeviceTests {
    fn default() -> Self {
        Self(Some(vec![]))
    }
}

#[derive(Deserialize)]
struct WireSelector {
    cel: Option<Cel>,
}

#[derive(Deserialize)]
struct Cel {
    expression: String,
}

impl From<Option<Vec<WireSelector>>> for DeviceTests {
    fn from(selectors: Option<Vec<WireSelector>>) -> Self {
        let expressions = selectors.iter().flatten().map(|one| one.cel.as_ref().map_or("", |cel| &cel.expression));
        Self(expressions.flat_map(|expression| expression.split("&&")).map(parse_test).collect())
    }
}

/// Reads `device.driver == 'x'` or `device.attributes['domain'].name == 'x'`.
fn parse_test(text: &str) -> Option<DeviceTest> {
    let unquote = |text: &str| {
        let inner = ['"', '\''].into_iter().find_map(|quote| text.trim().strip_prefix(quote)?.strip_suffix(quote))?;
        (!inner.contains(['"', '\'', '\\'])).then(|| Str::from(inner))
    };
    let (left, right) = text.split_once("==")?;
    let (left, value) = (left.trim(), unquote(right)?);
    if left == "device.driver" {
        return Some(DeviceTest::Driver(value));
    }
    let (domain, name) = left.strip_prefix("device.attributes[")?.split_once("].")?;
    let is_name = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    is_name.then_some(DeviceTest::Attribute { domain: unquote(domain)?, name: name.into(), value })
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct DeviceClass {
    pub metadata: Named,
    #[serde(default, deserialize_with = "null_as_default")]
    pub spec: DeviceClassSpec,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DeviceClassSpec {
    pub selectors: DeviceTests,
    /// A pod that requests this resource gets one of the class's devices.
    pub extended_resource_name: Option<Str>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct ResourceSlice {
    pub metadata: Named,
    pub spec: SliceSpec,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SliceSpec {
    pub driver: Str,
    pub pool: DevicePool,
    /// `None` for devices that several nodes can reach.
    pub node_name: Option<Str>,
    #[serde(deserialize_with = "null_as_default")]
    pub devices: Box<[Device]>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, serde::Serialize)]
#[serde(default)]
pub struct DevicePool {
    pub name: Str,
    /// Only the slices of a pool's highest generation count.
    pub generation: i64,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "WireDevice")]
pub struct Device {
    pub name: Str,
    /// Those that are strings. A name with no `DOMAIN/` is in the driver's domain.
    pub(super) attributes: Box<[(Str, Str)]>,
    /// It is neither shared, nor a partition, nor tainted.
    pub is_simple: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireDevice {
    name: Str,
    attributes: Option<BTreeMap<Str, Attribute>>,
    consumes_counters: Option<IgnoredAny>,
    taints: Option<IgnoredAny>,
    allow_multiple_allocations: Option<bool>,
}

#[derive(Deserialize)]
struct Attribute {
    string: Option<Str>,
}

impl From<WireDevice> for Device {
    fn from(wire: WireDevice) -> Self {
        let attributes = wire.attributes.into_iter().flatten();
        Self {
            name: wire.name,
            attributes: attributes.filter_map(|(name, value)| Some((name, value.string?))).collect(),
            is_simple: wire.consumes_counters.is_none()
                && wire.taints.is_none()
                && wire.allow_multiple_allocations != Some(true),
        }
    }
}

impl Device {
    pub fn passes(&self, driver: &Str, test: &DeviceTest) -> bool {
        match test {
            DeviceTest::Driver(wanted) => wanted == driver,
            DeviceTest::Attribute { domain, name, value } => self.attributes.iter().any(|(key, own)| {
                own == value && key.split_once('/').unwrap_or((driver, key)) == (domain.as_str(), name.as_str())
            }),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "ClaimWire")]
pub struct ResourceClaim {
    pub key: Key,
    /// `None` if they are not simple.
    pub requests: Option<Vec<DeviceRequest>>,
    pub allocation: Option<Allocation>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct DeviceRequest {
    pub class: Str,
    pub tests: Vec<DeviceTest>,
    pub count: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Allocation {
    pub devices: Vec<DeviceId>,
    /// The nodes that can reach them. `None` is all.
    pub terms: Option<Vec<NodeTerm>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub struct DeviceId {
    pub driver: Str,
    pub pool: Str,
    pub device: Str,
    /// Such access leaves the device free for others.
    #[serde(default, deserialize_with = "null_as_default")]
    pub admin_access: bool,
}

#[derive(Deserialize)]
struct ClaimWire {
    metadata: Key,
    #[serde(default)]
    spec: Value,
    #[serde(default, deserialize_with = "null_as_default")]
    status: ClaimStatus,
}

#[derive(Default, Deserialize)]
struct ClaimStatus {
    allocation: Option<WireAllocation>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireAllocation {
    devices: Results,
    node_selector: Option<NodeTerms>,
}

#[derive(Default, Deserialize)]
struct Results {
    results: Option<Vec<DeviceId>>,
}

/// Any further field makes a request one that is not simple.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct ExactRequest {
    device_class_name: Str,
    #[serde(default)]
    selectors: DeviceTests,
    allocation_mode: Option<Str>,
    count: Option<u32>,
}

impl From<ClaimWire> for ResourceClaim {
    fn from(ClaimWire { metadata, spec, status }: ClaimWire) -> Self {
        let request = |request: &Value| {
            let exact = ExactRequest::deserialize(&request["exactly"]).ok()?;
            let is_counted = matches!(exact.allocation_mode.as_deref(), None | Some("ExactCount"));
            let (class, count) = (exact.device_class_name, exact.count.unwrap_or(1));
            is_counted.then_some(DeviceRequest { class, tests: exact.selectors.0?, count })
        };
        let devices = &spec["devices"];
        let requests: Option<_> = devices["requests"].as_array().into_iter().flatten().map(request).collect();
        let allocation = status.allocation.map(|allocation| Allocation {
            devices: allocation.devices.results.unwrap_or_default(),
            terms: allocation.node_selector.map(|selector| selector.terms),
        });
        Self { key: metadata, requests: if devices["constraints"].is_null() { requests } else { None }, allocation }
    }
}

impl Object for DeviceClass {
    const RESOURCE: ApiResource<'static> =
        ApiResource { api_version: API_VERSION, kind: "DeviceClass", plural: "deviceclasses" };
    const ROLE: Role = Role::Extra;

    fn key(&self) -> Key {
        self.metadata.key()
    }
}

impl Object for ResourceSlice {
    const RESOURCE: ApiResource<'static> =
        ApiResource { api_version: API_VERSION, kind: "ResourceSlice", plural: "resourceslices" };
    const ROLE: Role = Role::Extra;

    fn key(&self) -> Key {
        self.metadata.key()
    }
}

impl Object for ResourceClaim {
    const RESOURCE: ApiResource<'static> =
        ApiResource { api_version: API_VERSION, kind: "ResourceClaim", plural: "resourceclaims" };
    const ROLE: Role = Role::Extra;

    fn key(&self) -> Key {
        self.key.clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_only_plain_comparisons() {
        for (text, is_read) in [
            ("device.driver == 'gpu.example.com'", true),
            (r#" device.attributes["gpu.example.com"].type == "gpu" "#, true),
            ("device.driver == 'a' || device.driver == 'b'", false),
            ("device.driver != 'a'", false),
            ("device.attributes['a'].model.lowerAscii() == 'x'", false),
            ("device.attributes['a'].index == 1", false),
            ("", false),
        ] {
            assert_eq!(parse_test(text).is_some(), is_read, "{text}");
        }
    }
}
