//! What the controller tells those who count its work.

use std::time::Duration;

use crate::model::{Node, Rule};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Add,
    Remove,
}

/// Called from the controller's own task, so each method must be quick.
pub trait Observer: Send + Sync {
    /// An enforcing rule was judged on a node that it selects. `took` includes the write, if there was one.
    fn evaluated(&self, _rule: &Rule, _node: &Node, _took: Duration) {}
    /// The server accepted a change to the rule's taint. `node` is as it was before.
    fn taint_changed(&self, _rule: &Rule, _node: &Node, _operation: Operation) {}
    fn bootstrap_completed(&self, _rule: &Rule, _node: &Node) {}
    /// `None`: the rule itself cannot work.
    fn failed(&self, _rule: &Rule, _operation: Option<Operation>) {}
    /// How many nodes `nodegate/max-held` is sparing now.
    fn spared(&self, _rule: &Rule, _nodes: usize) {}
    fn leading(&self, _leading: bool) {}
}

/// Counts nothing.
impl Observer for () {}
