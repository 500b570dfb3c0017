//! `nodegate preview`: what enforcing a rule would do. It writes nothing.

use std::{
    io::Write,
    path::{Path, PathBuf},
    process::ExitCode,
};

use color_eyre::eyre::{Result, bail};
use serde_json::{Value, json};

use super::{
    Globals,
    globals::{Namespace, Source},
    report::{self, FailOn, Format, print, print_json},
};
use crate::{
    analysis::{
        self, BlastRadius, Edit, Eviction, Facts, Finding, PodImpact, Replacement, Scenario, blast_radius, simulate,
    },
    cluster::{read_text, source_name},
    lint::{Problem, ProblemKind, Refuser, read_rules},
    model::{Cluster, Key, Kind, Rule, Selector, Severity, Time, printable},
    report::{Remark, backtest_remarks, problem_line},
};

#[derive(clap::Args)]
#[group(skip)]
#[command(
    after_help = "Examples:\n  nodegate preview falco\n  nodegate preview -f rule.yaml --all-fail --from dump/\n  nodegate preview --lose topology.kubernetes.io/zone=us-east-1c"
)]
pub struct Args {
    /// The name of a rule in the cluster
    #[arg(required_unless_present_any = ["file", "lose"], conflicts_with = "file")]
    rule: Option<String>,
    /// A file of rules, or - for standard input; each takes the place of any rule of its name
    #[arg(short, long = "filename", visible_alias = "file", value_name = "FILE")]
    file: Option<PathBuf>,
    /// Suppose that every selected node fails
    #[arg(long)]
    all_fail: bool,
    /// Also run the rule over the recording that --from names, from its start until --at or its end
    #[arg(long, conflicts_with = "lose")]
    backtest: bool,
    /// In place of a rule: suppose that the nodes with these labels go, as in a drain or an outage
    #[arg(long, value_name = "SELECTOR", value_parser = Selector::parse, conflicts_with_all = ["rule", "file", "all_fail"])]
    lose: Option<Selector>,
    /// How to print the report
    #[arg(short, long, value_enum, default_value = "text")]
    output: Format,
    /// Exit with 1 if there is a finding at this level or above
    #[arg(long, value_enum, default_value = "error")]
    fail_on: FailOn,
}

pub async fn run(
    Args { rule, file, all_fail, backtest, lose, output, fail_on }: Args,
    globals: &Globals,
) -> Result<ExitCode> {
    if file.as_ref().is_some_and(|file| file == "-" && globals.from.contains(file)) {
        bail!("-f and --from cannot both read standard input");
    }
    let (mut rules, mut findings) = file.as_deref().map(rules_in).transpose()?.unwrap_or_default();
    let source = globals.source(&Namespace::default()).await?;
    let recording = source.recording.as_ref().filter(|_| backtest);
    if backtest && recording.is_none() {
        bail!("--backtest needs a recording, named with --from; `nodegate record FOLDER` makes one");
    }
    let cluster = source.reader.everything().await;
    report::require(&cluster, Kind::Nodes)?;
    if let Some(selector) = lose {
        return lose_nodes(&source, &cluster, &selector, output, fail_on);
    }
    if let Some(name) = &rule {
        report::require(&cluster, Kind::Rules)?;
        // As kubectl prints it, with its kind in front.
        let name = name.rsplit('/').next().unwrap_or(name);
        let rule = cluster.rules.get(name).ok_or_else(|| report::no_such("rule", name, cluster.rules.keys()))?;
        rules.push(Rule::clone(rule));
    }
    let now = report::now(&cluster);
    let scenario = if all_fail { Scenario::AllFail } else { Scenario::Now };

    let impact = simulate(&cluster, &scenario.edits(&cluster, &rules), now);
    // The rules of one file go in together, and so can lock each other's reporters out.
    for (rule, radius) in rules.iter().zip(&impact.rules) {
        let others = rules.iter().filter(|other| other.name != rule.name);
        let beside = analysis::edited(&cluster, &Scenario::Now.edits(&cluster, others));
        for finding in analysis::rule_findings(&beside, rule, now).into_iter().chain(radius.findings()) {
            if !findings.contains(&finding) {
                findings.push(finding);
            }
        }
    }
    findings.extend(impact.holds_most.clone());
    let findings = source.describe(analysis::worst_first(findings), now);
    let backtests =
        recording.into_iter().flat_map(|past| rules.iter().map(|rule| past.backtest(rule, &cluster.knowledge, now)));
    let backtests = backtests.collect::<Result<Vec<_>, _>>()?;
    match output {
        Format::Json => {
            let mut rules: Vec<_> = impact.rules.iter().take(rules.len()).map(as_json).collect();
            rules.iter_mut().zip(&backtests).for_each(|(rule, backtest)| rule["backtest"] = json!(backtest));
            let (total, unread) = (pods_json(impact.pods.as_deref()), report::unread(&cluster));
            print_json(
                &json!({"context": source.context, "rules": rules, "total": total, "findings": findings, "unread": unread}),
            )?;
        }
        Format::Text => {
            let radii = rules.iter().zip(&impact.rules);
            let mut sections: Vec<_> =
                radii.map(|(rule, radius)| as_text(&cluster, rule, radius.clone(), now)).collect();
            for ((section, backtest), rule) in sections.iter_mut().zip(&backtests).zip(&rules) {
                *section += &report::remarks_text(&backtest_remarks(backtest, rule, now));
            }
            let together = impact.pod_remarks();
            if impact.rules.len() > 1 && !together.is_empty() {
                sections.push(format!("All together:\n{}", report::remarks_text(&together)));
            }
            sections.push(report::findings_text(&findings, now));
            print(report::paragraphs(sections))?;
        }
    }
    Ok(fail_on.exit_code(findings.iter().map(|finding| finding.severity)))
}

fn lose_nodes(
    source: &Source,
    cluster: &Cluster,
    selector: &Selector,
    output: Format,
    fail_on: FailOn,
) -> Result<ExitCode> {
    if selector.is_empty() {
        bail!("--lose needs a label selector, such as pool=spot");
    }
    let nodes = cluster.nodes.values().filter(|node| selector.matches(&node.labels));
    let nodes: Vec<_> = nodes.map(|node| node.name.clone()).collect();
    if nodes.is_empty() {
        bail!("no node matches {selector}; see `kubectl get nodes --show-labels`");
    }
    let now = report::now(cluster);
    let impact = simulate(cluster, &[Edit::LoseNodes(nodes)], now);
    let findings = source.describe(impact.loss_finding().into_iter().collect(), now);
    match output {
        Format::Json => print_json(&json!({
            "context": source.context,
            "lost": impact.lost,
            "rules": [],
            "total": pods_json(impact.pods.as_deref()),
            "capacity": impact.capacity,
            "findings": findings,
            "unread": report::unread(cluster),
        }))?,
        Format::Text => {
            let headline = format!("If the nodes with {selector} go:");
            print(format!("{}\n{}", printable(&headline), report::remarks_text(&impact.loss_remarks())))?;
        }
    }
    Ok(fail_on.exit_code(findings.iter().map(|finding| finding.severity)))
}

/// A preview of only some of a file's rules would mislead, so one that cannot be read stops it. The lint's other errors
/// come back as findings.
fn rules_in(path: &Path) -> Result<(Vec<Rule>, Vec<Finding>)> {
    let (name, reading) = (source_name(path), read_rules(&read_text(path)?));
    let describe = |problem: &Problem| problem_line(&name, problem);
    let is_fatal = |problem: &&Problem| {
        let unusable = problem.refused_by == Some(Refuser::ApiServer) || problem.field.is_empty();
        problem.is_error()
            && (unusable || problem.kind() == ProblemKind::Duplicate || reading.rules.len() < reading.found)
    };
    let fatal: Vec<_> = reading.problems.iter().filter(is_fatal).take(10).map(describe).collect();
    if !fatal.is_empty() {
        bail!("{}", fatal.join("\n"));
    }
    if reading.rules.is_empty() {
        bail!("{name} holds no NodeReadinessRule");
    }
    for problem in reading.problems.iter().filter(|problem| problem.severity == Severity::Warning).take(10) {
        _ = writeln!(std::io::stderr(), "{}: {}", problem.severity, describe(problem));
    }
    let errors = reading.problems.iter().filter(|problem| problem.is_error());
    let findings = errors.map(|problem| Facts::Lint { file: name.clone(), problem: problem.clone() });
    let findings = findings.map(|facts| Finding::new(Severity::Error, facts)).collect();
    Ok((reading.rules, findings))
}

fn as_text(cluster: &Cluster, rule: &Rule, mut radius: BlastRadius, now: Time) -> String {
    let when = if radius.scenario == Scenario::Now { "if enforced now" } else { "if every selected node fails" };
    let headline = format!("{} ({}), {when}: {}", rule.name, radius.taint, radius.summary());
    // The findings below tell them in full.
    radius.deadlocks.clear();
    let mut remarks = radius.remarks();
    if radius.scenario == Scenario::Now {
        let worst = blast_radius(cluster, rule, Scenario::AllFail, now).summary();
        remarks.push(Remark::plain("at worst", format!("{worst}, if every selected node fails (see --all-fail)")));
    }
    if cluster.is_from_files() && radius.evictions().is_some_and(|pods| pods > 0) {
        remarks.push(Remark::plain("note", "only the pods and budgets in the saved files are counted"));
    }
    format!("{}\n{}", printable(&headline), report::remarks_text(&remarks))
}

fn as_json(radius: &BlastRadius) -> Value {
    let steadiness = &radius.steadiness;
    let mut fields = json!({
        "name": radius.rule,
        "scenario": radius.scenario,
        "needsReplacement": radius.needs_replacement,
        "selected": radius.selected,
        "held": radius.held,
        "toAdd": radius.to_add,
        "toRemove": radius.to_remove,
        "spared": radius.spared,
        "keptOff": radius.kept_off,
        "byPool": radius.by_pool,
        "byZone": radius.by_zone,
        "capacity": radius.capacity,
        "signal": {
            "reporting": steadiness.reporting,
            "lastChange": steadiness.last_change.map(|since| since.at),
            "changedThisHour": steadiness.changed_this_hour,
        },
        "dangers": radius.dangers().iter().map(ToString::to_string).collect::<Vec<_>>(),
    });
    if let (Some(fields), Value::Object(pods)) = (fields.as_object_mut(), pods_json(radius.pods.as_deref())) {
        fields.extend(pods);
    }
    fields
}

/// Each field is null where pods could not be read.
fn pods_json(impact: Option<&PodImpact>) -> Value {
    let pods = |field: &dyn Fn(&PodImpact) -> Value| impact.map(field);
    let breaches = impact.and_then(|pods| pods.breached_budgets.as_ref());
    json!({
        "evicted": pods(&|pods| {
            let mut evicted: Vec<_> = pods.evicted.iter().collect();
            evicted.sort_by_key(|eviction| &eviction.pod.key);
            evicted.into_iter().map(eviction_json).collect()
        }),
        "maybeEvicted": pods(&|pods| pods.maybe().map(|pod| json!(pod)).collect()),
        "stranded": pods(&|pods| {
            let mut stranded: Vec<&Key> = pods.with(Replacement::Stranded).map(|pod| &pod.key).collect();
            stranded.sort();
            json!(stranded)
        }),
        "breachedBudgets": breaches.map(|all| all.iter().map(|breach| &breach.budget).collect::<Vec<_>>()),
        "workloadsAtZero": pods(&|pods| pods.at_zero.iter().map(|it| json!({"kind": it.kind, "name": it.key})).collect()),
        "evictedReporters": pods(&|pods| json!(pods.reporters)),
        "evictedAgents": pods(&|pods| json!(pods.agents)),
        "failedJobs": pods(&|pods| {
            pods.failed_jobs.iter().map(|failed| json!({"job": failed.job.key, "alsoStopped": failed.also_stopped})).collect()
        }),
    })
}

fn eviction_json(Eviction { pod, after_seconds, replacement, hindrance, .. }: &Eviction) -> Value {
    let word: &str = replacement.into();
    let mut fields = json!({"pod": pod.key, "afterSeconds": after_seconds, "node": pod.node, "replacement": word});
    if let Replacement::Unknown(cause) = replacement {
        fields["notModelled"] = cause.to_string().into();
    }
    if *replacement == Replacement::Stranded {
        fields["strandedBy"] = json!(hindrance);
    }
    if pod.shape.local_data {
        fields["emptyDir"] = true.into();
    }
    fields
}
