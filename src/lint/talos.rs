//! Talos machine configs and patches: the labels and taints that a node will not get, or will never be rid of.
//!
//! These files hold secrets. A problem repeats only a well-formed label or taint, and its line is never quoted.

use std::collections::BTreeSet;

use json_patch::jsonptr::Pointer;
use serde::Serialize;

use super::{Flaw, PROBLEM_LIMIT, Place, Problem, yaml::Yaml};
use crate::model::{Effect, READINESS_PREFIX, Severity, Str, is_label_key, is_label_value, is_protected_label};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum MachineRole {
    /// Talos writes to the Node as the kubelet.
    Worker,
    /// Talos writes to the Node as an administrator.
    ControlPlane,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum SettingKind {
    Label,
    /// In the kubelet's `--node-labels`.
    KubeletLabel,
    Taint,
    /// In a `KubeNodeConfig`, and so on Talos 1.14 or later.
    RegistrationTaint,
}

/// As much of a label or a taint as is safe to repeat.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct TalosSetting {
    pub kind: SettingKind,
    pub key: String,
    /// `None` if it is malformed, and so could be anything.
    pub value: Option<String>,
    /// `None` for a label.
    pub effect: Option<Effect>,
    pub role: Option<MachineRole>,
}

struct Setting {
    kind: SettingKind,
    key: String,
    value: String,
    field: String,
    place: Place,
    /// What its own document says.
    role: Option<MachineRole>,
}

/// Gathers the settings of one text. A role stated in one document counts for those that state none.
#[derive(Default)]
pub(super) struct Talos {
    settings: Vec<Setting>,
    roles: BTreeSet<MachineRole>,
    /// Of the document being read.
    role: Option<MachineRole>,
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
                for step in document.items() {
                    self.json_patch_step(step);
                }
            }
        }
        for setting in &mut self.settings[first..] {
            setting.role = self.role;
        }
        self.roles.extend(self.role);
    }

    fn json_patch_step(&mut self, step: &Yaml) -> Option<()> {
        if !matches!(step.get("op")?.text()?, "add" | "replace") {
            return None;
        }
        let path = step.get("path")?;
        let parts: Vec<_> =
            Pointer::parse(path.text()?).ok()?.tokens().map(|token| token.decoded().into_owned()).collect();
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
        let mut add = |kind, key: &str, value: &str| {
            let (key, value, field, place) = (key.into(), value.into(), path.join("."), node.place.clone());
            self.settings.push(Setting { kind, key, value, field, place, role: None });
        };
        match *path {
            ["machine", "type"] => {
                self.role = match value {
                    "worker" | "join" => Some(MachineRole::Worker),
                    "controlplane" | "init" => Some(MachineRole::ControlPlane),
                    _ => None,
                }
            }
            ["machine", "nodeLabels", key] | ["KubeNodeConfig", "labels", key] => add(SettingKind::Label, key, value),
            ["machine", "nodeTaints", key] => add(SettingKind::Taint, key, value),
            ["KubeNodeConfig", "taints", key] => add(SettingKind::RegistrationTaint, key, value),
            ["machine", "kubelet", "extraArgs", "node-labels"] | ["KubeletConfig", "extraArgs", "node-labels"] => {
                let lists = node.items().iter().filter_map(Yaml::text).chain([value]);
                for label in lists.flat_map(|list| list.split(',')).map(str::trim) {
                    let (key, value) = label.split_once('=').unwrap_or((label, ""));
                    add(SettingKind::KubeletLabel, key, value);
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
        let stated = if self.roles.len() == 1 { self.roles.first().copied() } else { None };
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
    fn problem(&self, role: Option<MachineRole>) -> Option<Problem> {
        let severity = if role == Some(MachineRole::Worker) { Severity::Error } else { Severity::Warning };
        let setting = self.safe_part(role);
        Some(match self.kind {
            SettingKind::Label | SettingKind::KubeletLabel if !is_protected_label(&self.key) => return None,
            SettingKind::KubeletLabel => Problem::error(Flaw::KubeletProtectedLabel(setting)),
            SettingKind::Taint | SettingKind::RegistrationTaint if self.key.starts_with(READINESS_PREFIX) => {
                Problem::new(severity, Flaw::TalosReadinessTaint(setting))
            }
            _ if role == Some(MachineRole::ControlPlane) => return None,
            SettingKind::Label => Problem::new(severity, Flaw::TalosProtectedLabel(setting)),
            SettingKind::Taint => Problem::new(severity, Flaw::TalosTaint(setting)),
            SettingKind::RegistrationTaint => Problem::warning(Flaw::TalosTaint(setting)),
        })
    }

    fn safe_part(&self, role: Option<MachineRole>) -> TalosSetting {
        let (value, effect) = if matches!(self.kind, SettingKind::Label | SettingKind::KubeletLabel) {
            (self.value.as_str(), None)
        } else {
            let (value, effect) = self.value.rsplit_once(':').unwrap_or(("", &self.value));
            match Effect::from(Str::unique(effect)) {
                Effect::Other(_) if !self.value.contains(':') => (effect, Some(Effect::NoSchedule)),
                Effect::Other(_) => (value, Some(Effect::NoSchedule)),
                known => (value, Some(known)),
            }
        };
        let value = is_label_value(value).then(|| value.to_owned());
        TalosSetting { kind: self.kind, key: self.key.clone(), value, effect, role }
    }
}
