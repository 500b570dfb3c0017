//! `nodegate status`: the console's first screen, as text.

use std::process::ExitCode;

use color_eyre::eyre::Result;
use serde_json::{Value, json};

use super::{
    Globals,
    globals::Namespace,
    report::{self, FailOn, Format, print, print_json, table},
};
use crate::{
    analysis::{
        self, Scenario,
        gates::{GateProgress, gate_progress},
        held_by,
    },
    gate::{held_since, selected_and_held, unmet_conditions},
    model::{Cluster, Kind, NodeState, Time, age, count},
    report::{FindingReport, PendingReport, blind_spots, diagnosis_sentence, pending_reports},
};

/// How many rows a table of the text has. JSON has them all.
const ROWS: usize = 20;

#[derive(clap::Args)]
#[group(skip)]
#[command(after_help = "Examples:\n  nodegate status\n  nodegate status --from dump/ -o json --fail-on warning")]
pub struct Args {
    /// How to print the report
    #[arg(short, long, value_enum, default_value = "text")]
    output: Format,
    /// Exit with 1 if there is a finding at this level or above
    #[arg(long, value_enum, default_value = "never")]
    fail_on: FailOn,
    #[command(flatten)]
    namespace: Namespace,
}

struct Status {
    cluster: Cluster,
    findings: Vec<FindingReport>,
    gates: Vec<GateProgress>,
    pending: Vec<PendingReport>,
    now: Time,
}

pub async fn run(Args { output, fail_on, namespace }: Args, globals: &Globals) -> Result<ExitCode> {
    let source = globals.source(&namespace).await?;
    let trusted = &source.config.trusted_prefixes;
    report::require(&source.reader.for_findings(trusted).await, Kind::Nodes)?;
    source.reader.recall().await;
    let cluster = source.reader.store.snapshot();
    let now = report::now(&cluster);
    let findings = source.describe(analysis::all_findings(&cluster, trusted, now), now);
    let mut pending = pending_reports(&cluster, now);
    pending.retain(|one| namespace.namespace.as_deref().is_none_or(|only| one.workload.key.namespace == only));
    let status = Status { findings, gates: gate_progress(&cluster, now), pending, cluster, now };
    match output {
        Format::Json => print_json(&as_json(&status, source.context.as_deref()))?,
        Format::Text => print(as_text(&status))?,
    }
    Ok(fail_on.exit_code(status.findings.iter().map(|finding| finding.severity)))
}

fn as_json(Status { cluster, findings, gates, pending, .. }: &Status, context: Option<&str>) -> Value {
    let nodes = cluster.nodes.values().map(|node| {
        let rules: Vec<_> = held_by(cluster, node).map(|rule| &rule.name).collect();
        json!({
            "name": node.name,
            "state": cluster.state_of(node),
            "heldBy": rules,
            "cordoned": node.cordoned,
            "taints": report::taints_json(cluster, node),
        })
    });
    let rules = cluster.rules.values().map(|rule| {
        let (selected, held) = selected_and_held(cluster, rule);
        json!({"name": rule.name, "selected": selected, "held": held, "dryRun": rule.spec.dry_run})
    });
    let pending = pending.iter().map(|waiting| {
        json!({
            "workload": waiting.workload.to_string(),
            "namespace": waiting.workload.key.namespace,
            "pods": waiting.pods.iter().map(|pod| &pod.key).collect::<Vec<_>>(),
            "total": waiting.total,
            "byReadiness": waiting.by_readiness,
            "cause": waiting.cause,
        })
    });
    json!({
        "context": context,
        "findings": findings,
        "nodes": nodes.collect::<Value>(),
        "rules": rules.collect::<Value>(),
        "gates": gates,
        "pending": cluster.knows_waiting_pods().then(|| pending.collect::<Value>()),
        "unread": report::unread(cluster),
        "savedAt": cluster.saved_at,
    })
}

fn as_text(&Status { ref cluster, ref findings, ref gates, ref pending, now }: &Status) -> String {
    let gates = gates.iter().map(|gate| {
        let since = gate.since.map_or("?".into(), |since| since.age(now));
        let released = format!("{}/{} released", gate.nodes - gate.held.len(), gate.nodes);
        [gate.name.to_string(), released, since, diagnosis_sentence(&gate.example, now)]
    });
    let rules = cluster.rules.values().map(|rule| {
        let (selected, held) = selected_and_held(cluster, rule);
        let (state, progress) = match (rule.deleting, rule.spec.dry_run) {
            (true, _) => ("deleting", format!("{held} still held")),
            (_, true) => ("dry run", analysis::blast_radius(cluster, rule, Scenario::Now, now).summary()),
            _ => ("enforcing", format!("{}/{selected} released", selected - held)),
        };
        let spec = &rule.spec;
        [
            rule.name.to_string(),
            state.into(),
            spec.enforcement_mode.to_string(),
            spec.taint.effect.to_string(),
            progress,
        ]
    });
    let holds = cluster.nodes.values().flat_map(|node| held_by(cluster, node).map(move |rule| (node, rule)));
    let holds = holds.map(|(node, rule)| {
        let since = held_since(rule, node, now).map_or("?".into(), |since| since.age(now));
        let unmet = Some(unmet_conditions(rule, node, now)).filter(|unmet| !unmet.is_empty());
        [node.name.to_string(), rule.name.to_string(), since, unmet.unwrap_or("its conditions are met".into())]
    });
    let pending = pending.iter().map(|waiting| {
        let since = waiting.since.map_or("?".into(), |since| age(now - since));
        let pods = format!("{} of {}", waiting.pods.len(), waiting.total);
        [waiting.workload.key.namespace.to_string(), waiting.workload.to_string(), pods, since, waiting.cause.clone()]
    });
    let blind_spots = blind_spots(cluster);
    let caveat = if blind_spots.is_empty() { "" } else { " in what could be read" };
    let sections = [
        headline(cluster, now),
        if findings.is_empty() { format!("No findings{caveat}.") } else { report::findings_text(findings, now) },
        section(["RULE", "STATE", "MODE", "EFFECT", "NODES"], rules, usize::MAX),
        section(["GATE", "NODES", "FOR", "WHY"], gates, ROWS),
        section(["HELD NODE", "RULE", "FOR", "WHY"], holds, ROWS),
        section(["NAMESPACE", "WORKLOAD", "PENDING", "FOR", "WHY"], pending, ROWS),
        report::remarks_text(&blind_spots),
    ];
    report::paragraphs(sections)
}

fn headline(cluster: &Cluster, now: Time) -> String {
    let states: Vec<_> = cluster.nodes.values().map(|node| cluster.state_of(node)).collect();
    let counts = [NodeState::Open, NodeState::Held, NodeState::NotReady, NodeState::Leaving, NodeState::Cordoned]
        .map(|state| (state, states.iter().filter(|own| **own == state).count()));
    let counts =
        counts.iter().filter(|(state, nodes)| *nodes > 0 || matches!(state, NodeState::Open | NodeState::Held));
    let counts: Vec<_> = counts.map(|(state, nodes)| format!("{nodes} {state}")).collect();
    let mut parts = vec![format!("{}: {}", count(states.len(), "node"), counts.join(", "))];
    if cluster.knows_waiting_pods() {
        parts.push(format!("{} waiting", count(cluster.pods.unscheduled().len(), "pod")));
    }
    parts.extend(cluster.live_lease(now).map(|lease| format!("enforcer: {}", lease.holder_name())));
    let origin = if cluster.is_from_files() { "saved" } else { "recorded" };
    parts.extend(cluster.saved_at.map(|at| format!("{origin}, as of {}", crate::model::stamp(at))));
    table([[parts.join("   ")]])
}

fn section<const N: usize>(heading: [&str; N], mut rows: impl Iterator<Item = [String; N]>, most: usize) -> String {
    let shown: Vec<_> = rows.by_ref().take(most).collect();
    if shown.is_empty() {
        return String::new();
    }
    let text = table([heading.map(String::from)].into_iter().chain(shown));
    match rows.count() {
        0 => text,
        more => format!("{text}and {more} more; -o json lists all\n"),
    }
}
