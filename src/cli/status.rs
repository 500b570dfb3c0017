//! `nodegate status`: the console's first screen, as text.

use std::process::ExitCode;

use color_eyre::eyre::Result;
use serde_json::{Value, json};

use super::{
    Globals,
    report::{self, FailOn, Format, print, print_json, table},
};
use crate::{
    analysis::{self, Scenario, held_by},
    config::Config,
    gate::{held_since, selected_and_held, unmet_conditions},
    model::{Cluster, Kind, Time, age, count},
    report::{FindingReport, PendingReport, blind_spots, describe_all, pending_reports},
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
}

pub async fn run(Args { output, fail_on }: Args, globals: &Globals) -> Result<ExitCode> {
    let trusted = Config::load_headless()?.trusted_prefixes;
    let cluster = report::whole_cluster(globals).await?;
    let now = report::now(&cluster);
    let findings = describe_all(analysis::all_findings(&cluster, &trusted, now), now);
    let pending = pending_reports(&cluster, now);
    match output {
        Format::Json => print_json(&as_json(&cluster, &findings, &pending))?,
        Format::Text => print(as_text(&cluster, &findings, &pending, now))?,
    }
    Ok(fail_on.exit_code(findings.iter().map(|finding| finding.severity)))
}

fn as_json(cluster: &Cluster, findings: &[FindingReport], pending: &[PendingReport]) -> Value {
    let nodes = cluster.nodes.values().map(|node| {
        let rules: Vec<_> = held_by(cluster, node).map(|rule| &rule.name).collect();
        json!({"name": node.name, "heldBy": rules, "cordoned": node.cordoned})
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
        "findings": findings,
        "nodes": nodes.collect::<Value>(),
        "rules": rules.collect::<Value>(),
        "pending": cluster.feed(Kind::Pods).listed.then(|| pending.collect::<Value>()),
        "unread": report::unread(cluster),
        "savedAt": cluster.saved_at,
    })
}

fn as_text(cluster: &Cluster, findings: &[FindingReport], pending: &[PendingReport], now: Time) -> String {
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
        section(["HELD NODE", "RULE", "FOR", "WHY"], holds, ROWS),
        section(["NAMESPACE", "WORKLOAD", "PENDING", "FOR", "WHY"], pending, ROWS),
        report::remarks_text(&blind_spots),
    ];
    report::paragraphs(sections)
}

fn headline(cluster: &Cluster, now: Time) -> String {
    let nodes = cluster.nodes.len();
    let held = cluster.nodes.values().filter(|node| held_by(cluster, node).next().is_some()).count();
    let mut parts = vec![count(nodes, "node")];
    if cluster.feed(Kind::Rules).listed {
        parts[0] += &format!(": {} open, {held} held", nodes - held);
    }
    if cluster.feed(Kind::Pods).listed {
        parts.push(format!("{} waiting", count(cluster.pods.unscheduled().len(), "pod")));
    }
    parts.extend(cluster.live_lease(now).map(|lease| format!("enforcer: {}", lease.holder_name())));
    parts.extend(cluster.saved_at.map(|at| format!("saved, as of {}", crate::model::stamp(at))));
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
