//! `nodegate why`: why a node takes no pods, or a pod is Pending.

mod subject;

use std::process::ExitCode;

use color_eyre::eyre::{Result, bail};
use foldhash::HashSet;
use serde_json::{Value, json};

use self::subject::{PodsOf, Subject, find_node};
use super::{
    Globals,
    globals::{Namespace, Source},
    report::{self, FailOn, Format, print, print_json},
};
use crate::{
    analysis,
    model::{Cluster, Key, Pod, Regarding, Str, Workload},
    report::{Remark, fix_remarks, why_node, why_pod, why_workload},
};

#[derive(clap::Args)]
#[group(skip)]
#[command(
    after_help = "Examples:\n  nodegate why node/gpu-3\n  nodegate why pod/shop/web-7d9c-x2\n  nodegate why deploy/web -n shop"
)]
pub struct Args {
    /// NAME, node/NAME, or KIND/[NAMESPACE/]NAME of a pod, deploy, sts, ds or job; a unique start of a name will do
    #[arg(value_name = "OBJECT")]
    subject: Subject,
    /// The object's namespace [default: any]
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,
    /// How to print the report
    #[arg(short, long, value_enum, default_value = "text")]
    output: Format,
    /// Exit with 1 if a finding at this level or above concerns it
    #[arg(long, value_enum, default_value = "never")]
    fail_on: FailOn,
}

#[derive(Default)]
struct Answer {
    cluster: Cluster,
    fields: Value,
    remarks: Vec<Remark>,
    fix: Option<String>,
    /// The tables that follow the fix.
    contents: Vec<Remark>,
    /// A finding concerns it if it has one of these.
    nodes: HashSet<Str>,
    pods: HashSet<Key>,
}

pub async fn run(Args { mut subject, mut namespace, output, fail_on }: Args, globals: &Globals) -> Result<ExitCode> {
    if let Subject::Pods(pods) = &mut subject {
        if let Some((own, flag)) = pods.namespace.as_ref().zip(namespace.as_ref()).filter(|(own, flag)| own != flag) {
            bail!("the object is in {own}, and -n says {flag}");
        }
        namespace = namespace.or(pods.namespace.take());
        pods.namespace = namespace.clone();
    }
    let source = globals.source(&Namespace { namespace: namespace.clone() }).await?;
    if let Subject::Any(name) = subject {
        subject = subject::resolve(&source.reader, name, namespace).await?;
    }
    let Answer { cluster, mut fields, mut remarks, mut fix, contents, nodes, pods } = match &subject {
        Subject::Node(name) => node(&source, name).await?,
        Subject::Pods(pods) => pod_or_workload(&source, pods).await?,
        Subject::Any(name) => bail!("nothing is named {name}"),
    };
    if let Some(fix) = &mut fix {
        source.destination.address(fix);
    }
    let now = report::now(&cluster);
    let mut findings = analysis::all_findings(&cluster, &source.config.trusted_prefixes, now);
    findings.retain(|finding| {
        let mut its_pods = finding.pods.iter().chain(finding.waiting.iter().flat_map(|waiting| &waiting.pods));
        finding.nodes.iter().any(|node| nodes.contains(node)) || its_pods.any(|pod| pods.contains(pod))
    });
    let findings = source.describe(findings, now);
    match output {
        Format::Json => {
            fields["context"] = source.context.into();
            fields["explanation"] = report::remarks_json(&remarks);
            fields["fix"] = fix.into();
            fields["findings"] = json!(findings);
            fields["unread"] = report::unread(&cluster);
            print_json(&fields)?;
        }
        Format::Text => {
            remarks.extend(findings.iter().map(|finding| Remark::plain("finding", finding.headline())));
            remarks.extend(fix.iter().flat_map(|fix| fix_remarks(fix)).chain(contents));
            print(report::remarks_text(&remarks))?;
        }
    }
    Ok(fail_on.exit_code(findings.iter().map(|finding| finding.severity)))
}

async fn node(source: &Source, typed: &Str) -> Result<Answer> {
    let trusted = &source.config.trusted_prefixes;
    let mut cluster = source.reader.for_node(typed, trusted).await;
    let name = find_node(&cluster, typed)?;
    if name != *typed {
        cluster = source.reader.for_node(&name, trusted).await;
    }
    let Some(node) = cluster.nodes.get(&name) else { bail!("{name} has just left the cluster") };
    let why = why_node(&cluster, node, report::now(&cluster));
    let fields = json!({
        "node": name,
        "state": cluster.state_of(node),
        "heldBy": why.held_by,
        "taints": report::taints_json(&cluster, node),
        "gates": why.gates,
    });
    let nodes = HashSet::from_iter([name]);
    Ok(Answer {
        cluster,
        fields,
        remarks: why.remarks,
        fix: why.fix,
        contents: why.contents,
        nodes,
        ..Answer::default()
    })
}

async fn pod_or_workload(source: &Source, subject: &PodsOf) -> Result<Answer> {
    let cluster = source.reader.everything().await;
    let (key, pods) = subject.find(&cluster)?;
    if let ("Pod", [only]) = (subject.kind, &pods[..]) {
        return Ok(pod(source, only).await);
    }
    let workload = Workload { key, kind: subject.kind.into() };
    let why = why_workload(&cluster, &workload, &pods, report::now(&cluster));
    let mut answer = match &why.example {
        Some(example) => pod(source, example).await,
        None => Answer { cluster, ..Answer::default() },
    };
    answer.fields["workload"] = workload.to_string().into();
    answer.fields["namespace"] = json!(workload.key.namespace);
    answer.fields["pods"] = json!(pods.iter().map(|pod| &pod.key).collect::<Vec<_>>());
    answer.remarks.splice(..0, why.remarks);
    answer.contents.splice(..0, why.contents);
    answer.fix = why.fix.or(answer.fix);
    answer.pods.extend(pods.iter().map(|pod| pod.key.clone()));
    Ok(answer)
}

async fn pod(source: &Source, pod: &Pod) -> Answer {
    source.reader.events(&Regarding::pod(&pod.key)).await;
    let cluster = source.reader.store.snapshot();
    let why = why_pod(&cluster, pod, report::now(&cluster));
    let fields = json!({
        "pod": pod.key,
        "node": pod.node,
        "fits": why.fits,
        "blockedOnlyByReadiness": why.blocked_only_by_readiness,
        "byReadiness": (!why.in_doubt).then_some(why.by_readiness),
        "notModelled": why.unmodelled.iter().map(ToString::to_string).collect::<Vec<_>>(),
        "cause": why.cause,
        "smallestChange": why.smallest_change,
        "schedulerMessage": pod.scheduler_message(),
    });
    let nodes = if why.by_readiness { why.blocked_only_by_readiness } else { pod.node.iter().cloned().collect() };
    let (nodes, pods) = (nodes.into_iter().collect(), HashSet::from_iter([pod.key.clone()]));
    Answer { cluster, fields, remarks: why.remarks, fix: why.fix, contents: why.contents, nodes, pods }
}
