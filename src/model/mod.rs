//! Slim Kubernetes objects and the changes to them. No I/O.

mod brakes;
mod cluster;
mod crd;
mod event;
mod feed;
mod labels;
mod lease;
mod node;
mod node_wire;
mod object;
mod ownership;
mod pod;
mod pods;
mod pool;
mod protected;
mod quantity;
mod remark;
mod rule;
mod rule_spec;
mod rule_status;
mod scheduling;
mod selector;
mod severity;
mod shape;
mod stored;
mod taint;
mod text;
mod time;
mod timeline;
mod workload;

pub use brakes::*;
pub use cluster::*;
pub use crd::{CRD_NAME, crd};
pub use event::{Change, Event, FeedChange, Update};
pub use feed::*;
pub use labels::*;
pub use lease::*;
pub use node::*;
pub use object::Object;
pub use ownership::*;
pub use pod::*;
pub use pods::*;
pub use pool::*;
pub use protected::*;
pub use quantity::*;
pub use remark::*;
pub use rule::*;
pub use rule_spec::*;
pub use rule_status::*;
pub use scheduling::*;
pub use selector::*;
pub use severity::*;
pub use shape::*;
pub use taint::*;
pub use text::*;
pub use time::*;
pub use timeline::*;
pub use workload::*;

/// Reads `null` as the default: Go writes it for empty maps and lists, and YAML for a key with nothing after it.
pub fn null_as_default<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: serde::Deserializer<'de>,
    T: serde::Deserialize<'de> + Default,
{
    Ok(<Option<T> as serde::Deserialize>::deserialize(deserializer)?.unwrap_or_default())
}
