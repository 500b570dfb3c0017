//! Taking nodegate out of a cluster: first a survey to show, then the writes.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use chrono::Utc;
use tokio::time::{Instant, sleep};

use super::{
    DEFAULT_NAMESPACE, InstallError, Manifest, Setup, delete, find, installed_namespace, leases, other_manager,
    release::{self, Cleanup},
};
use crate::{
    cluster::{Api, Listing},
    model::{Kind, Lease, Rule, Str, Unreadable, some_of},
};

/// A little longer than the pods' grace period.
const STOPPING: Duration = Duration::from_secs(20);

/// What an uninstall would do. Nothing that appears after the survey is deleted.
#[derive(Debug, Default)]
pub struct Removal {
    namespace: String,
    keep_rules: bool,
    /// The rules to delete.
    pub rules: Vec<Arc<Rule>>,
    /// The rules that stay with their taints, and who manages each.
    pub kept_rules: Vec<(Arc<Rule>, String)>,
    /// Rules and nodes that cannot be read, and so stay as they are.
    pub unreadable: Vec<(Kind, Unreadable)>,
    /// By rule, the nodes that lose its taint.
    pub released: BTreeMap<Str, Vec<Str>>,
    /// Readiness taints that no rule will lift, as `key:Effect`, and their nodes. They stay.
    pub orphans: BTreeMap<String, Vec<Str>>,
    /// The objects to delete, in order.
    pub objects: Vec<Manifest>,
    /// Objects that stay, and why.
    pub kept: Vec<(Manifest, String)>,
}

impl Removal {
    /// Only reads. With `keep_rules` the CRD, the rules and their taints stay, for another controller to take over.
    pub async fn survey(api: &Api, keep_rules: bool) -> Result<Self, InstallError> {
        let namespace = installed_namespace(api).await?.unwrap_or_else(|| DEFAULT_NAMESPACE.into());
        let mut removal = Self { namespace, keep_rules, ..Self::default() };
        if !keep_rules {
            removal.survey_rules(api).await?;
            removal.survey_taints(api).await?;
        }
        let rules_stay = keep_rules
            || !removal.kept_rules.is_empty()
            || removal.unreadable.iter().any(|(kind, _)| *kind == Kind::Rules);
        for manifest in Setup::everything(&removal.namespace).into_iter().rev() {
            let Some(object) = find(api, &manifest).await? else { continue };
            match other_manager(&object.0) {
                Some(manager) => removal.kept.push((object, format!("{manager} manages it"))),
                None if object.kind() == "Namespace" => removal.kept.push((object, "it may hold other things".into())),
                None if object.is_crd() && rules_stay => removal.kept.push((object, "the rules need it".into())),
                None => removal.objects.push(object),
            }
        }
        Ok(removal)
    }

    async fn survey_rules(&mut self, api: &Api) -> Result<(), InstallError> {
        let rules = release::rules(api).await?;
        let mut managers = release::rule_managers(api).await?;
        self.unreadable.extend(rules.unreadable.into_iter().map(|rule| (Kind::Rules, rule)));
        for rule in rules.objects {
            match managers.remove(&*rule.uid) {
                // One that its manager has deleted only waits for the cleanup.
                Some(manager) if !rule.deleting => self.kept_rules.push((rule, manager)),
                _ => self.rules.push(rule),
            }
        }
        Ok(())
    }

    fn cleanup(&self) -> Cleanup {
        Cleanup::new(&self.rules, self.kept_rules.iter().map(|(rule, _)| rule))
    }

    async fn survey_taints(&mut self, api: &Api) -> Result<(), InstallError> {
        let cleanup = self.cleanup();
        let nodes = release::nodes(api).await?;
        self.unreadable.extend(nodes.unreadable.into_iter().map(|node| (Kind::Nodes, node)));
        for node in nodes.objects {
            let releasing = cleanup.plan(&node).release;
            for rule in &releasing {
                self.released.entry(rule.name.clone()).or_default().push(node.name.clone());
            }
            for taint in &node.taints {
                if taint.is_readiness() && cleanup.abandons(taint) && !release::belongs_to_any(taint, &releasing) {
                    self.orphans.entry(format!("{}:{}", taint.key, taint.effect)).or_default().push(node.name.clone());
                }
            }
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.rules.is_empty() && self.objects.is_empty()
    }

    /// Tells `report` of each step. Cut short at any point, it leaves what another run can finish.
    pub async fn carry_out(&self, api: &Api, mut report: impl FnMut(String)) -> Result<(), InstallError> {
        // A webhook could taint a joining node, or refuse the writes to the rules.
        self.delete_objects(api, Manifest::is_webhook, &mut report).await?;
        for rule in &self.rules {
            release::begin_deletion(api, rule).await?;
        }
        if self.delete_objects(api, Manifest::is_deployment, &mut report).await? {
            self.await_handover(api).await?;
        }
        if !self.rules.is_empty() {
            release::lift_taints(api, &self.cleanup()).await?;
            report("lifted the rules' taints".into());
        }
        for rule in &self.rules {
            release::set_finalizer(api, rule, false).await?;
        }
        if !self.keep_rules {
            self.confirm_rules_gone(api).await?;
            for rule in &self.rules {
                report(format!("deleted rule {}", rule.name));
            }
        }
        self.delete_objects(api, |object| !object.is_webhook() && !object.is_deployment(), &mut report).await?;
        Ok(())
    }

    /// Whether there were any.
    async fn delete_objects(
        &self,
        api: &Api,
        chosen: fn(&Manifest) -> bool,
        report: &mut impl FnMut(String),
    ) -> Result<bool, InstallError> {
        for object in self.objects.iter().filter(|object| chosen(object)) {
            delete(api, object).await?;
            report(format!("deleted {object}"));
        }
        Ok(self.objects.iter().any(chosen))
    }

    /// The leader needs its role to give up the Lease.
    async fn await_handover(&self, api: &Api) -> Result<(), InstallError> {
        let deadline = Instant::now() + STOPPING;
        let ours =
            |lease: &Lease| lease.namespace == *self.namespace && lease.held_by_nodegate() && !lease.held_by_console();
        while Instant::now() < deadline && leases(api).await?.iter().any(|l| ours(l) && l.is_live(Utc::now())) {
            sleep(Duration::from_millis(250)).await;
        }
        Ok(())
    }

    /// Deleting the CRD would take a new rule with it unasked, and would hang on another's finalizer.
    async fn confirm_rules_gone(&self, api: &Api) -> Result<(), InstallError> {
        let Listing { objects: mut left, unreadable, .. } = release::rules(api).await?;
        if let Some(new) = unreadable.iter().find(|rule| self.unreadable.iter().all(|(_, known)| known.key != rule.key))
        {
            return Err(InstallError::Blocked(format!("the rule {} was created meanwhile", new.key)));
        }
        left.retain(|rule| self.kept_rules.iter().all(|(kept, _)| kept.name != rule.name));
        let explained = left.iter().map(|rule| match rule.deleting {
            true => format!("{} waits for the finalizer {}", rule.name, some_of(&rule.finalizers, 3)),
            false => format!("{} was created meanwhile", rule.name),
        });
        match left.is_empty() {
            true => Ok(()),
            false => Err(InstallError::Blocked(format!("some rules are still there: {}", some_of(explained, 10)))),
        }
    }
}
