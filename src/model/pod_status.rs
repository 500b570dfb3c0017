//! A pod's status: whether it is ready, and if not, what is wrong.

use serde::{Deserialize, Serialize};

use super::{Phase, Quantity, Stamp, Str, Time, clip};

/// How much of a message is kept. A container's last words can be 4 kB of its log.
const MESSAGE_BYTES: usize = 600;

/// The reason of the condition `DisruptionTarget` on a pod that a taint evicts.
pub(super) const BY_TAINT: &str = "DeletionByTaintManager";

/// What only a pod that is not simply running has.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PodTrouble {
    pub container: Option<ContainerTrouble>,
    /// Why the scheduler last refused it.
    pub scheduler_message: Option<Str>,
    /// The node on which the scheduler is making room for it.
    pub nominated_node: Option<Str>,
    /// When its grace period ends, if it is being deleted.
    pub deleted: Option<Time>,
    /// Only of a pod that is being deleted.
    pub finalizers: Vec<Str>,
    /// The taint eviction controller has marked it.
    pub evicted_by_taint: bool,
}

/// The container that best explains why its pod is not ready.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ContainerTrouble {
    pub name: Str,
    /// Why it is not running, such as `CrashLoopBackOff`.
    pub waiting: Option<Str>,
    pub message: Str,
    pub restarts: u32,
    pub last_exit: Option<Exit>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Exit {
    pub code: i32,
    pub reason: Str,
    pub message: Str,
}

impl ContainerTrouble {
    /// It is on its way up, and nothing has failed.
    pub fn is_being_created(&self) -> bool {
        matches!(self.waiting.as_deref(), Some("ContainerCreating" | "PodInitializing")) && self.last_exit.is_none()
    }

    /// It has run and failed. Between two back-offs it may be running for a moment.
    pub fn crashes(&self) -> bool {
        self.waiting.as_deref() == Some("CrashLoopBackOff")
            || self.last_exit.as_ref().is_some_and(|exit| exit.code != 0)
    }

    /// It crashes, or the kubelet cannot pull or configure it.
    pub fn is_failing(&self) -> bool {
        self.crashes() || self.waiting.is_some() && !self.is_being_created()
    }
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct PodStatus {
    pub phase: Option<Phase>,
    conditions: Option<Vec<PodCondition>>,
    container_statuses: Option<Vec<ContainerStatus>>,
    init_container_statuses: Option<Vec<ContainerStatus>>,
    pub nominated_node_name: Option<Str>,
    pub resource_claim_statuses: Option<Vec<ClaimStatus>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ClaimStatus {
    pub name: Option<Str>,
    pub resource_claim_name: Option<Str>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodCondition {
    #[serde(rename = "type")]
    kind: ConditionType,
    status: Truth,
    reason: Option<String>,
    message: Option<String>,
    last_transition_time: Stamp,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
enum ConditionType {
    Ready,
    PodScheduled,
    PodResizePending,
    DisruptionTarget,
    #[default]
    #[serde(other)]
    Other,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
enum Truth {
    True,
    #[default]
    #[serde(other)]
    Other,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ContainerStatus {
    name: String,
    ready: bool,
    restart_count: u32,
    state: Option<ContainerState>,
    last_state: Option<ContainerState>,
    resources: Option<RunningResources>,
    allocated_resources: Option<Resizable>,
}

#[derive(Deserialize)]
struct RunningResources {
    requests: Option<Resizable>,
}

/// The two resources that can change while a container runs.
#[derive(Clone, Copy, Default, Deserialize)]
pub(super) struct Resizable {
    pub cpu: Option<Quantity>,
    pub memory: Option<Quantity>,
}

#[derive(Deserialize)]
struct ContainerState {
    waiting: Option<Box<StateDetail>>,
    terminated: Option<Box<StateDetail>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct StateDetail {
    reason: Option<Str>,
    message: Option<String>,
    exit_code: Option<i32>,
}

impl PodStatus {
    fn condition(&self, kind: ConditionType) -> Option<&PodCondition> {
        self.conditions.iter().flatten().find(|condition| condition.kind == kind)
    }

    fn containers(&self) -> impl Iterator<Item = &ContainerStatus> {
        self.init_container_statuses.iter().chain(&self.container_statuses).flatten()
    }

    /// Whether it is ready, and since when that has been so.
    pub fn readiness(&self) -> (bool, Option<Time>) {
        match self.condition(ConditionType::Ready) {
            Some(ready) => (ready.status == Truth::True, ready.last_transition_time.time()),
            None => (
                self.phase == Some(Phase::Running) && self.container_statuses.iter().flatten().all(|one| one.ready),
                None,
            ),
        }
    }

    pub fn scheduler_message(&self) -> Option<Str> {
        let refusal =
            self.condition(ConditionType::PodScheduled).filter(|scheduled| scheduled.status != Truth::True)?;
        Some(clip(refusal.message.as_deref().or(refusal.reason.as_deref())?, 2 * MESSAGE_BYTES).into())
    }

    pub fn is_evicted_by_taint(&self) -> bool {
        let target = self.condition(ConditionType::DisruptionTarget).filter(|target| target.status == Truth::True);
        target.is_some_and(|target| target.reason.as_deref() == Some(BY_TAINT))
    }

    /// What the kubelet has given a container, which differs from its spec during a resize.
    pub fn granted(&self, container: &str) -> Option<Resizable> {
        let status = self.containers().find(|status| status.name == container)?;
        let running = status.resources.as_ref()?.requests.unwrap_or_default();
        let allocated = status.allocated_resources.unwrap_or_default();
        Some(Resizable { cpu: running.cpu.max(allocated.cpu), memory: running.memory.max(allocated.memory) })
    }

    /// The node can never give what the spec now asks for.
    pub fn resize_is_infeasible(&self) -> bool {
        self.condition(ConditionType::PodResizePending)
            .is_some_and(|resize| resize.reason.as_deref() == Some("Infeasible"))
    }

    pub fn container_trouble(&self) -> Option<ContainerTrouble> {
        let mut troubles: Vec<_> = self.containers().filter_map(ContainerStatus::trouble).collect();
        troubles.sort_by_key(|trouble| (!trouble.is_failing(), trouble.waiting.is_none()));
        troubles.into_iter().next()
    }
}

impl ContainerStatus {
    fn trouble(&self) -> Option<ContainerTrouble> {
        let waiting = self.state.as_ref().and_then(|state| state.waiting.as_deref());
        let mut exits =
            [&self.state, &self.last_state].into_iter().flatten().filter_map(|state| state.terminated.as_deref());
        let exit = exits.next();
        if waiting.is_none() && (self.ready || exit.is_none_or(|exit| exit.exit_code == Some(0))) {
            return None;
        }
        Some(ContainerTrouble {
            name: self.name.as_str().into(),
            waiting: waiting.and_then(|waiting| waiting.reason.clone()),
            message: waiting.map(|waiting| last_words(&waiting.message)).unwrap_or_default(),
            restarts: self.restart_count,
            last_exit: exit.map(|exit| Exit {
                code: exit.exit_code.unwrap_or_default(),
                reason: exit.reason.clone().unwrap_or_default(),
                message: last_words(&exit.message),
            }),
        })
    }
}

/// The end of a message on one line, since a log ends with what went wrong.
fn last_words(message: &Option<String>) -> Str {
    let text = message.as_deref().unwrap_or_default().trim();
    let tail = &text[text.ceil_char_boundary(text.len().saturating_sub(MESSAGE_BYTES))..];
    let whole_lines = if tail.len() < text.len() { tail.split_once('\n').map_or(tail, |(_, rest)| rest) } else { tail };
    whole_lines.lines().map(str::trim).collect::<Vec<_>>().join(" ").into()
}
