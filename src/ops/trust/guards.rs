//! What stops a node from awarding itself a label, as one answer.

use std::fmt;

use serde::Serialize;

use super::{Answer, Check, Grant, Holder, admission, bindings};
use crate::{
    analysis::{Evidence, Finding},
    cluster::Api,
    model::{Node, Severity},
    report::{Remark, Tone},
};

const INSTALL_POLICY: &str = "nodegate audit --print-policy | kubectl apply -f -";

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Guards {
    /// Whether the admission plugin is on.
    pub node_restriction: Check,
    /// Whether the policy that guards the bootstrap annotation is installed.
    pub bootstrap_policy: Check,
    /// `None` when RBAC could not be read.
    pub grants: Option<Vec<Grant>>,
    /// Why not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub grants_unread: Option<String>,
}

/// Only reads, unless `probe` names a node: then it also sends a dry run as that node, which the audit log records.
pub async fn guards(api: &Api, probe: Option<&Node>) -> Guards {
    let (mut node_restriction, bootstrap_policy, grants) =
        tokio::join!(admission::from_metrics(api), admission::bootstrap_policy(api), bindings::grants(api));
    if let Some(node) = probe {
        match admission::from_probe(api, node).await {
            Check { answer: Answer::Unknown, because } => node_restriction.because += &format!("; {because}"),
            proven => node_restriction = proven,
        }
    }
    let grants_unread = grants.as_ref().err().map(|error| format!("cannot read RBAC: {error}"));
    Guards { node_restriction, bootstrap_policy, grants: grants.ok(), grants_unread }
}

impl Guards {
    /// For when there is no server to ask.
    pub fn unknown(because: &str) -> Self {
        let unknown = Check::new(Answer::Unknown, because);
        Self {
            node_restriction: unknown.clone(),
            bootstrap_policy: unknown,
            grants: None,
            grants_unread: Some(because.into()),
        }
    }

    pub fn remarks(&self) -> Vec<Remark> {
        let check = |label, question, Check { answer, because }: &Check, if_no| {
            let tone = match answer {
                Answer::Yes => Tone::Good,
                Answer::No => if_no,
                Answer::Unknown => Tone::Quiet,
            };
            Remark::new(label, format!("{question}: {answer} ({because})"), tone)
        };
        let mut remarks = vec![check("plugin", "NodeRestriction is on", &self.node_restriction, Tone::Bad)];
        match self.grants.as_deref() {
            None => {
                let why = self.grants_unread.as_deref().unwrap_or_default();
                remarks.push(Remark::new("bindings", format!("unknown ({why})"), Tone::Quiet));
            }
            Some([]) => {
                let text = "none gives nodes too much, or a ServiceAccount every node's status";
                remarks.push(Remark::new("bindings", text, Tone::Good));
            }
            Some(grants) => {
                remarks.extend(Remark::block("bindings", grants.iter().map(|grant| (grant.to_string(), Tone::Warning))))
            }
        }
        remarks.push(check("policy", "the bootstrap annotation is guarded", &self.bootstrap_policy, Tone::Warning));
        if self.bootstrap_policy.answer != Answer::Yes {
            remarks.push(Remark::new("", INSTALL_POLICY, Tone::Code));
        }
        remarks
    }

    /// The holes that are known to be open. None of them says who wrote anything, so none has evidence of that.
    pub fn findings(&self) -> Vec<Finding> {
        let finding = |kind, message: String| Finding {
            evidence: Some(Evidence::None),
            ..Finding::new(kind, Severity::Warning, message)
        };
        let mut findings = Vec::new();
        if self.node_restriction.answer == Answer::No {
            let message = "NodeRestriction is off, so a node can set any label on any node";
            findings.push(Finding {
                details: vec![Remark::plain("because", &self.node_restriction.because)],
                fix: Some("# add NodeRestriction to kube-apiserver's --enable-admission-plugins".into()),
                ..finding("node-restriction-off", message.into())
            });
        }
        findings.extend(self.grants.iter().flatten().map(|grant| match grant.holder {
            Holder::Nodes => finding("node-binding", grant.to_string()),
            Holder::ServiceAccount => finding("status-binding", grant.to_string()),
        }));
        findings
    }
}

impl fmt::Display for Grant {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { binding, role, subject, may, holder } = self;
        let labels = if *holder == Holder::ServiceAccount { ", and with it any label" } else { "" };
        write!(f, "ClusterRoleBinding {binding} (role {role}) lets {subject} {}{labels}", may.join(", "))
    }
}
