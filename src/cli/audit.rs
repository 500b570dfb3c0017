//! `nodegate audit`: which trusted labels exist, who set them, what depends on them, and what guards them.

mod markdown;

use std::{
    path::{Path, PathBuf},
    process::ExitCode,
};

use color_eyre::eyre::{Result, bail, eyre};
use indexmap::IndexMap;
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    Globals,
    report::{self, DocumentFormat, FailOn},
};
use crate::{
    analysis::{
        About, Evidence, Facts, Finding,
        trust::{self, AuditTrail, BOOTSTRAP_POLICY, Coverage},
        worst_first,
    },
    cluster::{self, Access, LocateError, LogSummary, open_text, read_log, source_name},
    config::Config,
    model::{Cluster, Kind, Severity, Time, count, stamp},
    ops::trust::{Guards, guards},
    report::{FindingReport, LabelReport, Remark, describe_all, why_unread},
};

const KINDS: [Kind; 4] = [Kind::Nodes, Kind::Rules, Kind::Pods, Kind::DaemonSets];

const EXAMPLES: &str = "\
Examples:
  nodegate audit
  nodegate audit --audit-log audit.log --probe -o markdown > review.md";

#[derive(clap::Args)]
#[group(skip)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// An API server's audit log, as JSON Lines or an EventList, or - for standard input; repeatable
    #[arg(long, value_name = "FILE")]
    audit_log: Vec<PathBuf>,
    /// Also test NodeRestriction with a server-side dry run as a node; it stores nothing, but shows in the audit log
    #[arg(long)]
    probe: bool,
    /// Trust labels with this prefix too, beside the config's trusted-prefixes; repeatable
    #[arg(long, value_name = "PREFIX", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    trusted_prefix: Vec<String>,
    /// Print the admission policy that guards the bootstrap annotation, and nothing else
    #[arg(long, conflicts_with_all = ["audit_log", "probe", "output"])]
    print_policy: bool,
    /// The form of the report
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: DocumentFormat,
    /// Exit with 1 on findings at or above this level
    #[arg(long, value_name = "LEVEL", default_value = "error")]
    fail_on: FailOn,
}

/// Everything that an audit found.
#[derive(strum::Display)]
enum Subject {
    #[strum(to_string = "context {0}")]
    Context(String),
    #[strum(to_string = "{0}")]
    Files(String),
    #[strum(to_string = "the audit log alone")]
    Log,
}

struct AuditReport {
    subject: Subject,
    time: Time,
    /// `None` when only logs were read.
    nodes: Option<usize>,
    trusted_prefixes: Vec<String>,
    /// Why each resource that could not be read was not.
    unread: IndexMap<&'static str, String>,
    logs: Vec<Log>,
    coverage: Coverage,
    findings: Vec<FindingReport>,
    labels: Vec<LabelReport>,
    guards: Guards,
}

#[derive(Serialize)]
struct Log {
    file: String,
    #[serde(flatten)]
    summary: LogSummary,
}

pub async fn run(args: Args, globals: &Globals) -> Result<ExitCode> {
    if args.print_policy {
        return report::print(BOOTSTRAP_POLICY).map(|()| ExitCode::SUCCESS);
    }
    globals.check_stdin_is_read_once(&args.audit_log)?;
    let config = Config::load_headless()?;
    let (subject, cluster, guards) = look(&args, globals, &config).await?;
    let trusted_prefixes = [config.trusted_prefixes, args.trusted_prefix.clone()].concat();
    let mut trail = AuditTrail::new(&cluster, &trusted_prefixes);
    let logs = args.audit_log.iter().map(|path| read(path, &mut trail)).collect::<Result<Vec<_>>>()?;
    let time = report::now(&cluster);
    let trust::Audit { mut findings, labels } = trust::audit(&cluster, &trusted_prefixes, &trail, time);
    findings.extend(guards.findings().into_iter().chain(logs.iter().filter_map(Log::damage)));
    let audit = AuditReport {
        subject,
        time,
        nodes: cluster.feed(Kind::Nodes).listed.then(|| cluster.nodes.len()),
        trusted_prefixes,
        unread: KINDS.iter().filter_map(|kind| Some((kind.resource(), why_unread(&cluster, *kind)?))).collect(),
        logs,
        coverage: trail.coverage,
        findings: describe_all(worst_first(findings), time),
        labels: labels.into_iter().map(LabelReport::from).collect(),
        guards,
    };
    match args.output {
        DocumentFormat::Text => report::print(audit.text()),
        DocumentFormat::Json => report::print_json(&audit.json()),
        DocumentFormat::Markdown => report::print(markdown::render(&audit)),
    }?;
    Ok(args.fail_on.exit_code(audit.findings.iter().map(|finding| finding.severity)))
}

/// The cluster or the saved files. A log can be read with neither.
async fn look(args: &Args, globals: &Globals, config: &Config) -> Result<(Subject, Cluster, Guards)> {
    if !globals.from.is_empty() && !args.probe {
        let files: Vec<_> = globals.from.iter().map(|path| source_name(path)).collect();
        let cluster = globals.saved(config)?.0;
        report::require(&cluster, Kind::Nodes)?;
        return Ok((Subject::Files(files.join(", ")), cluster, Guards::unknown("saved files cannot tell")));
    }
    let (api, located) = match globals.connect().await {
        Err(error)
            if matches!(error.downcast_ref(), Some(LocateError::NoKubeconfig))
                && !args.audit_log.is_empty()
                && !args.probe =>
        {
            return Ok((Subject::Log, Cluster::default(), Guards::unknown("there is no kubeconfig")));
        }
        connected => connected?,
    };
    if args.probe && api.access() == Access::ReadOnly {
        bail!("--probe sends a dry-run write, and nodegate is read-only here");
    }
    let cluster = cluster::snapshot(&api, &KINDS).await;
    if let Some(outage) = &cluster.feed(Kind::Nodes).outage {
        let alone = if args.audit_log.is_empty() { "" } else { "\nto read the log alone, set KUBECONFIG=/dev/null" };
        bail!("{}{alone}", outage.message);
    }
    let probed = if args.probe { cluster.nodes.values().next() } else { None };
    let mut guards = guards(&api, probed.map(AsRef::as_ref)).await;
    if args.probe && probed.is_none() {
        guards.node_restriction.because += "; there is no node to probe as";
    }
    Ok((Subject::Context(located.context), cluster, guards))
}

fn read(path: &Path, trail: &mut AuditTrail) -> Result<Log> {
    let file = source_name(path);
    let summary = open_text(path).map_err(Into::into).and_then(|text| read_log(text, trail));
    Ok(Log { summary: summary.map_err(|error| eyre!("cannot read {file}: {error}"))?, file })
}

impl Log {
    fn damage(&self) -> Option<Finding> {
        let LogSummary { events, unreadable, first_problem } = self.summary.clone();
        if events > 0 && first_problem.is_none() {
            return None;
        }
        let facts = Facts::UnreadableEvents { file: self.file.clone(), unreadable, first_problem };
        let about = About::Name(self.file.as_str().into());
        Some(Finding { about, evidence: Some(Evidence::None), ..Finding::new(Severity::Info, facts) })
    }
}

impl AuditReport {
    /// What was read, and what could not be.
    fn scope(&self) -> Vec<Remark> {
        let nodes = self.nodes.map_or("no nodes were read".into(), |nodes| count(nodes, "node"));
        let mut scope = vec![Remark::plain("source", format!("{}: {nodes}, as of {}", self.subject, stamp(self.time)))];
        if !self.trusted_prefixes.is_empty() {
            scope.push(Remark::plain("trusted", format!("protected labels, and {}", self.trusted_prefixes.join(", "))));
        }
        for Log { file, summary } in &self.logs {
            scope.push(Remark::plain("log", format!("{file}: {}", count(summary.events as usize, "event"))));
        }
        let writes = count(self.coverage.node_writes as usize, "write");
        scope.push(match self.coverage.first.zip(self.coverage.last) {
            Some((first, last)) => {
                Remark::plain("covers", format!("{writes} to nodes, {} to {}", stamp(first), stamp(last)))
            }
            None if self.logs.is_empty() => Remark::plain("log", "none given, so writers are hints from managedFields"),
            None => Remark::plain("covers", format!("{writes} to nodes")),
        });
        scope.extend(self.unread.values().map(|gap| Remark::plain("not read", gap)));
        scope
    }

    /// "1 error, 2 warnings, 0 info".
    fn totals(&self) -> String {
        let of = |severity| self.findings.iter().filter(|finding| finding.severity == severity).count();
        let (errors, warnings) = (count(of(Severity::Error), "error"), count(of(Severity::Warning), "warning"));
        format!("{errors}, {warnings}, {} info", of(Severity::Info))
    }

    /// The table of labels, with its heading.
    fn label_rows(&self) -> impl Iterator<Item = [String; 6]> {
        let rows = self.labels.iter().map(|label| {
            let guard = match (label.protected, label.trusted) {
                (true, _) => "protected",
                (false, true) => "trusted, node may set",
                (false, false) => "node may set",
            };
            let (nodes, flagged) = (label.nodes.to_string(), label.flagged.len().to_string());
            [&*label.key, guard, &nodes, &flagged, &label.writers, &label.dependants]
                .map(|cell| if cell.is_empty() { "-" } else { cell }.to_owned())
        });
        [["LABEL", "GUARD", "NODES", "FLAGGED", "SET BY", "USED BY"].map(String::from)].into_iter().chain(rows)
    }

    fn text(&self) -> String {
        let labels = if self.labels.is_empty() { String::new() } else { report::table(self.label_rows()) + "\n" };
        format!(
            "{}{labels}Guards\n{}\nScope\n{}\n{}\n",
            report::findings_text(&self.findings, self.time),
            report::remarks_text(&self.guards.remarks()),
            report::remarks_text(&self.scope()),
            self.totals()
        )
    }

    fn json(&self) -> Value {
        let findings = self.findings.iter().map(|finding| {
            let mut fields = json!(finding);
            fields["label"] = json!(finding.label);
            fields["details"] = report::remarks_json(&finding.details);
            fields
        });
        json!({
            "findings": findings.collect::<Vec<_>>(),
            "labels": self.labels.iter().map(|label| &label.facts).collect::<Vec<_>>(),
            "guards": self.guards,
            "context": if let Subject::Context(name) = &self.subject { Some(name) } else { None },
            "source": self.subject.to_string(),
            "time": stamp(self.time),
            "nodeCount": self.nodes,
            "trustedPrefixes": self.trusted_prefixes,
            "unread": self.unread.iter().map(|(resource, cause)| (*resource, cause.as_str())).collect::<Value>(),
            "logs": self.logs,
            "coverage": self.coverage,
        })
    }
}
