//! What stops a node from awarding itself a label, as one answer.

use serde::Serialize;

use super::{Answer, Check, admission, bindings};
use crate::{
    analysis::{
        About, Evidence, Facts, Finding,
        trust::{Grant, Holder},
    },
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
        let finding = |facts| Finding { evidence: Some(Evidence::None), ..Finding::new(Severity::Warning, facts) };
        let mut findings = Vec::new();
        if self.node_restriction.answer == Answer::No {
            findings.push(finding(Facts::NodeRestrictionOff { because: self.node_restriction.because.clone() }));
        }
        for grant in self.grants.iter().flatten().cloned() {
            let about = About::Name(format!("{} {}", grant.binding, grant.subject).into());
            let facts =
                if grant.holder == Holder::Nodes { Facts::NodeBinding(grant) } else { Facts::StatusBinding(grant) };
            findings.push(finding(facts).about(about));
        }
        findings
    }
}
