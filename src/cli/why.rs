//! `nodegate why`: why a node is held, or a pod is Pending.

use std::{process::ExitCode, str::FromStr};

use color_eyre::eyre::{Result, bail, eyre};
use foldhash::HashSet;
use serde_json::json;

use super::{
    Globals,
    report::{self, FailOn, Format, print, print_json},
};
use crate::{
    analysis,
    config::Config,
    model::{Cluster, Kind, Pod, some_of},
    report::{Remark, describe_all, fix_remarks, why_node, why_pod},
};

#[derive(clap::Args)]
#[group(skip)]
#[command(after_help = "Examples:\n  nodegate why node/gpu-3\n  nodegate why pod/shop/web-7d9c-x2")]
pub struct Args {
    /// node/NAME or pod/NAMESPACE/NAME; pod/NAME if only one namespace has it
    #[arg(value_name = "OBJECT")]
    subject: Subject,
    /// How to print the report
    #[arg(short, long, value_enum, default_value = "text")]
    output: Format,
    /// Exit with 1 if a finding at this level or above concerns it
    #[arg(long, value_enum, default_value = "never")]
    fail_on: FailOn,
}

#[derive(Clone)]
enum Subject {
    Node(String),
    Pod { namespace: Option<String>, name: String },
}

impl FromStr for Subject {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let pod =
            |namespace: Option<&str>, name: &str| Self::Pod { namespace: namespace.map(Into::into), name: name.into() };
        let subject = match text.split('/').collect::<Vec<_>>()[..] {
            [.., ""] => None,
            ["node" | "nodes" | "no", name] => Some(Self::Node(name.into())),
            ["pod" | "pods" | "po", name] => Some(pod(None, name)),
            ["pod" | "pods" | "po", namespace, name] => Some(pod(Some(namespace), name)),
            _ => None,
        };
        subject.ok_or("write node/NAME or pod/NAMESPACE/NAME")
    }
}

pub async fn run(Args { subject, output, fail_on }: Args, globals: &Globals) -> Result<ExitCode> {
    let trusted = Config::load_headless()?.trusted_prefixes;
    let cluster = report::whole_cluster(globals).await?;
    let now = report::now(&cluster);
    let (mut fields, mut remarks, fix, nodes) = match &subject {
        Subject::Node(name) => {
            let node =
                cluster.nodes.get(name.as_str()).ok_or_else(|| report::no_such("node", name, cluster.nodes.keys()))?;
            let why = why_node(&cluster, node, now);
            (json!({"node": name, "heldBy": why.held_by}), why.remarks, why.fix, vec![node.name.clone()])
        }
        Subject::Pod { namespace, name } => {
            let pod = find_pod(&cluster, namespace.as_deref(), name)?;
            let why = why_pod(&cluster, pod, now);
            let fields = json!({
                "pod": pod.key,
                "node": pod.node,
                "fits": why.fits,
                "blockedOnlyByReadiness": why.blocked_only_by_readiness,
                "byReadiness": (!why.in_doubt).then_some(why.by_readiness),
                "notModelled": why.unmodelled.iter().map(ToString::to_string).collect::<Vec<_>>(),
                "cause": why.cause,
            });
            let nodes =
                if why.by_readiness { why.blocked_only_by_readiness } else { pod.node.iter().cloned().collect() };
            (fields, why.remarks, why.fix, nodes)
        }
    };
    let nodes: HashSet<_> = nodes.into_iter().collect();
    let mut findings = analysis::all_findings(&cluster, &trusted, now);
    findings.retain(|finding| finding.nodes.iter().any(|node| nodes.contains(node)));
    let findings = describe_all(findings, now);
    match output {
        Format::Json => {
            fields["explanation"] = report::remarks_json(&remarks);
            fields["fix"] = fix.into();
            fields["findings"] = json!(findings);
            fields["unread"] = report::unread(&cluster);
            print_json(&fields)?;
        }
        Format::Text => {
            remarks.extend(findings.iter().map(|finding| Remark::plain("finding", finding.headline())));
            remarks.extend(fix.iter().flat_map(|fix| fix_remarks(fix)));
            print(report::remarks_text(&remarks))?;
        }
    }
    Ok(fail_on.exit_code(findings.iter().map(|finding| finding.severity)))
}

fn find_pod<'a>(cluster: &'a Cluster, namespace: Option<&str>, name: &str) -> Result<&'a Pod> {
    report::require(cluster, Kind::Pods)?;
    let namesakes: Vec<_> = cluster.pods.iter().filter(|pod| pod.key.name == name).collect();
    let keys = || some_of(namesakes.iter().map(|pod| format!("pod/{}", pod.key)), 5);
    match (namespace, &namesakes[..]) {
        (_, []) => {
            let near = cluster.pods.iter().filter(|pod| namespace.is_none_or(|name| pod.key.namespace == name));
            Err(report::no_such("pod", name, near.map(|pod| &pod.key.name)))
        }
        (None, [only]) => Ok(only),
        (None, _) => bail!("several namespaces have that pod; name one of {}", keys()),
        (Some(namespace), _) => {
            let found = namesakes.iter().find(|pod| pod.key.namespace == namespace);
            found
                .map(|pod| &***pod)
                .ok_or_else(|| eyre!("there is no pod {name} in {namespace}; did you mean {}?", keys()))
        }
    }
}
