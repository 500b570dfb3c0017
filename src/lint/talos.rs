//! Talos machine configs and patches: the labels and taints that a node will not get, or will never be rid of.
//!
//! These files hold secrets. A problem repeats only a well-formed label or taint, and its line is never quoted.

use std::collections::BTreeSet;

use super::{PROBLEM_LIMIT, Place, Problem, yaml::Yaml};
use crate::model::{Effect, READINESS_PREFIX, Severity, Str, is_label_key, is_label_value, is_protected_label};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Role {
    /// Talos writes to the Node as the kubelet.
    Worker,
    /// Talos writes to the Node as an administrator.
    ControlPlane,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Sort {
    Label,
    /// In the kubelet's `--node-labels`.
    KubeletLabel,
    Taint,
    /// In a `KubeNodeConfig`, and so on Talos 1.14 or later.
    RegistrationTaint,
}

struct Setting {
    sort: Sort,
    key: String,
    value: String,
    field: String,
    place: Place,
    /// What its own document says.
    role: Option<Role>,
}

/// Gathers the settings of one text. A role stated in one document counts for those that state none.
#[derive(Default)]
pub(super) struct Talos {
    settings: Vec<Setting>,
    roles: BTreeSet<Role>,
    /// Of the document being read.
    role: Option<Role>,
}

impl Talos {
    pub fn visit(&mut self, document: &Yaml) {
        let first = self.settings.len();
        self.role = None;
        match document.get("kind").and_then(Yaml::text) {
            Some(kind @ ("KubeNodeConfig" | "KubeletConfig")) => self.walk(&[kind], document),
            Some(_) => {}
            None => {
                self.walk(&[], document);
                document.items().iter().for_each(|step| _ = self.json_patch_step(step));
            }
        }
        self.settings[first..].iter_mut().for_each(|setting| setting.role = self.role);
        self.roles.extend(self.role);
    }

    fn json_patch_step(&mut self, step: &Yaml) -> Option<()> {
        let path =
            step.get("path").filter(|_| matches!(step.get("op").and_then(Yaml::text), Some("add" | "replace")))?;
        let parts = path.text()?.split('/').skip(1).map(|part| part.replace("~1", "/").replace("~0", "~"));
        let parts: Vec<_> = parts.collect();
        let value = Yaml { place: path.place.clone(), value: step.get("value")?.value.clone() };
        self.walk(&parts.iter().map(String::as_str).collect::<Vec<_>>(), &value);
        Some(())
    }

    fn walk(&mut self, path: &[&str], node: &Yaml) {
        let is_set = |flag| node.get(flag).and_then(Yaml::text).is_some_and(|word| matches!(word, "true" | "yes"));
        if node.get("$patch").and_then(Yaml::text) == Some("delete") || is_set("skipNodeRegistration") {
            return;
        }
        let value = node.text().unwrap_or_default();
        let mut add = |sort, key: &str, value: &str| {
            let (key, value, field, place) = (key.into(), value.into(), path.join("."), node.place.clone());
            self.settings.push(Setting { sort, key, value, field, place, role: None });
        };
        match *path {
            ["machine", "type"] => {
                self.role = match value {
                    "worker" | "join" => Some(Role::Worker),
                    "controlplane" | "init" => Some(Role::ControlPlane),
                    _ => None,
                }
            }
            ["machine", "nodeLabels", key] | ["KubeNodeConfig", "labels", key] => add(Sort::Label, key, value),
            ["machine", "nodeTaints", key] => add(Sort::Taint, key, value),
            ["KubeNodeConfig", "taints", key] => add(Sort::RegistrationTaint, key, value),
            ["machine", "kubelet", "extraArgs", "node-labels"] | ["KubeletConfig", "extraArgs", "node-labels"] => {
                let lists = node.items().iter().filter_map(Yaml::text).chain([value]);
                for label in lists.flat_map(|list| list.split(',')).map(str::trim) {
                    let (key, value) = label.split_once('=').unwrap_or((label, ""));
                    add(Sort::KubeletLabel, key, value);
                }
            }
            [] | ["machine" | "KubeNodeConfig" | "KubeletConfig", ..] if path.len() < 4 => {
                for (key, value) in node.entries() {
                    // A problem points at the key: an empty value has no place of its own.
                    let value = Yaml { place: key.place.clone(), value: value.value.clone() };
                    self.walk(&[path, &[key.text().unwrap_or_default()]].concat(), &value);
                }
            }
            _ => {}
        }
    }

    pub fn problems(self) -> Vec<Problem> {
        let stated = self.roles.first().copied().filter(|_| self.roles.len() == 1);
        let problems = self.settings.iter().filter(|setting| is_label_key(&setting.key)).filter_map(|setting| {
            Some(setting.problem(setting.role.or(stated))?.field(&setting.field).at(&setting.place))
        });
        let mut problems: Vec<_> = problems.collect();
        problems.sort_by_key(|problem| !problem.is_error());
        problems.truncate(PROBLEM_LIMIT);
        problems
    }
}

impl Setting {
    fn problem(&self, role: Option<Role>) -> Option<Problem> {
        let key = &self.key;
        let severity = if role == Some(Role::Worker) { Severity::Error } else { Severity::Warning };
        let worker = if role.is_some() { "a worker" } else { "machine.type is not stated; a worker" };
        let all_or_none = "and with it every other label, annotation and taint here";
        let (problem, mend) = match self.sort {
            Sort::Label | Sort::KubeletLabel if !is_protected_label(key) => return None,
            Sort::KubeletLabel => {
                let message = format!("the kubelet will not start with the protected label {key} in --node-labels");
                (Problem::error("kubelet-protected-label", message), self.command())
            }
            Sort::Taint | Sort::RegistrationTaint if key.starts_with(READINESS_PREFIX) => {
                let message = match (role, self.sort) {
                    (Some(Role::Worker), _) => format!(
                        "Talos will keep trying to put {key} back on a released node; a worker is refused that, {all_or_none}"
                    ),
                    _ => format!("Talos puts {key} back whenever the controller releases the node"),
                };
                let home = match self.sort {
                    Sort::Taint => "machine.kubelet.extraConfig.registerWithTaints",
                    _ => "the kubelet's registerWithTaints (machine.kubelet.extraConfig, or a KubeletConfig's config)",
                };
                (Problem::new("talos-readiness-taint", severity, message), format!("move it to {home}"))
            }
            _ if role == Some(Role::ControlPlane) => return None,
            Sort::Label => {
                let message = format!("{worker} will be refused the protected label {key}, {all_or_none}");
                (Problem::new("talos-protected-label", severity, message), self.command())
            }
            Sort::Taint => {
                let message =
                    format!("{worker} will be refused the taint {key} (from Talos 1.14: unless it registers with it)");
                (Problem::new("talos-taint", severity, message), self.command())
            }
            Sort::RegistrationTaint => {
                let message = format!("{worker} gets the taint {key} only when it registers, and is refused it later");
                let mend = format!("for a node that has joined already, run: {}", self.kubectl());
                (Problem::warning("talos-taint", message), mend)
            }
        };
        Some(problem.mend(mend))
    }

    fn command(&self) -> String {
        format!("remove it here, and run as an administrator: {}", self.kubectl())
    }

    /// Valid keys and values need no quoting, and nothing else is repeated.
    fn kubectl(&self) -> String {
        let key = &self.key;
        let shown = |value| if is_label_value(value) { value } else { "VALUE" };
        if matches!(self.sort, Sort::Label | Sort::KubeletLabel) {
            return format!("kubectl label node NODE {key}={}", shown(&self.value));
        }
        let (value, effect) = self.value.rsplit_once(':').unwrap_or(("", &self.value));
        let (value, effect) = match Effect::from(Str::unique(effect)) {
            Effect::Other(_) if !self.value.contains(':') => (effect, Effect::NoSchedule),
            Effect::Other(_) => (value, Effect::NoSchedule),
            known => (value, known),
        };
        let equals = if value.is_empty() { "" } else { "=" };
        format!("kubectl taint node NODE {key}{equals}{}:{effect}", shown(value))
    }
}
