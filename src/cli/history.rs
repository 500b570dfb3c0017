//! `nodegate history`: what happened, as incidents.

use std::{path::PathBuf, process::ExitCode};

use color_eyre::eyre::{Result, WrapErr, ensure};
use serde_json::{Value, json};

use super::{
    Globals,
    globals::{Namespace, Source},
    markdown,
    report::{self, DocumentFormat, print, print_json},
};
use crate::{
    analysis::history::{AuditedNodes, History, by_pool, history_of},
    cluster::{open_text, read_audit_events, source_name},
    model::{Kind, Past, Time, What, When, printable, stamp},
    report::{
        coverage_remarks, incident_headline, incident_remarks, incident_steps, joins_sentence, moment,
        pool_startup_rows,
    },
};

/// How many nodes or pods the text names. JSON has them all.
const NAMES: usize = 6;
const NAMES_IN_MARKDOWN: usize = 50;

#[derive(clap::Args)]
#[group(skip)]
#[command(
    after_help = "Examples:\n  nodegate history --since 2h\n  nodegate history --from prod.rec -o markdown\n  nodegate history --audit-log audit.log"
)]
pub struct Args {
    /// Leave out what had ended by this time, or this long ago
    #[arg(long, value_name = "TIME")]
    since: Option<When>,
    /// An API server's audit log, or - for standard input, for exact times and who wrote each taint; repeatable
    #[arg(long, value_name = "FILE")]
    audit_log: Vec<PathBuf>,
    /// How to print the report
    #[arg(short, long, value_enum, default_value = "text")]
    output: DocumentFormat,
}

pub async fn run(Args { since, audit_log, output }: Args, globals: &Globals) -> Result<ExitCode> {
    globals.check_stdin_is_read_once(&audit_log)?;
    let source = globals.source(&Namespace::default()).await?;
    let (history, now) = match &source.recording {
        Some(recording) => {
            ensure!(
                audit_log.is_empty(),
                "--audit-log goes with a cluster or with saved files, and not with a recording"
            );
            let cluster = source.reader.store.snapshot();
            let now = report::now(&cluster);
            (recording.history(&cluster.knowledge, since.map(|since| since.before(now)), now)?, now)
        }
        None => recalled(&source, read_logs(&audit_log)?, since).await?,
    };
    ensure!(
        since.is_none_or(|since| since.before(now) <= now),
        "--since is after {}, where the history ends",
        stamp(now)
    );
    match output {
        DocumentFormat::Json => print_json(&as_json(&history, source.context.as_deref(), now))?,
        DocumentFormat::Text => print(as_text(&history, now))?,
        DocumentFormat::Markdown => print(as_markdown(&history, source.context.as_deref(), now))?,
    }
    Ok(ExitCode::SUCCESS)
}

fn read_logs(paths: &[PathBuf]) -> Result<Past> {
    let (mut nodes, mut problems) = (AuditedNodes::default(), Vec::new());
    for path in paths {
        let summary = open_text(path)
            .map_err(Into::into)
            .and_then(|text| read_audit_events(text, &mut |event| nodes.record(event)));
        let problem = summary.wrap_err_with(|| source_name(path))?.first_problem;
        problems.extend(problem.map(|problem| format!("{}: {problem}", source_name(path))));
    }
    let mut past = nodes.finish();
    past.coverage.unread.extend(problems);
    Ok(past)
}

async fn recalled(source: &Source, logged: Past, since: Option<When>) -> Result<(History, Time)> {
    let Past { mut entries, mut coverage } = source.reader.past().await;
    let cluster = source.reader.store.snapshot();
    report::require(&cluster, Kind::Nodes)?;
    let now = report::now(&cluster).max(logged.coverage.end(Time::MIN_UTC).unwrap_or(Time::MIN_UTC));
    // Where the log speaks of nodes, it is exact, and the rest would only repeat it to the second.
    let is_logged = |at: Time| logged.coverage.sources.iter().any(|own| own.from <= at && Some(at) <= own.to);
    let would_repeat = |what: &What| matches!(what, What::Taint { .. } | What::Joined | What::Left(_));
    entries.retain(|entry| !(is_logged(entry.at) && would_repeat(&entry.what)));
    entries.extend(logged.entries);
    entries.sort_by_key(|entry| entry.at);
    coverage.join(logged.coverage);
    Ok((history_of(&entries, coverage, since.map(|since| since.before(now)), &cluster, now), now))
}

fn as_json(history: &History, context: Option<&str>, now: Time) -> Value {
    let pools = by_pool(&history.startups).into_iter().map(|pool| {
        let stages = pool.stages.iter().map(|(stage, times)| {
            let [median, slow] = times.map(|time| time.as_seconds_f64());
            json!({"stage": stage.to_string(), "p50Seconds": median, "p95Seconds": slow})
        });
        json!({"pool": pool.pool, "nodes": pool.nodes, "stages": stages.collect::<Value>()})
    });
    let mut coverage = json!(history.coverage);
    (coverage["from"], coverage["to"]) = (json!(history.coverage.start()), json!(history.coverage.end(now)));
    json!({
        "context": context,
        "coverage": coverage,
        "incidents": history.incidents,
        "routineJoins": history.routine_joins,
        "startup": pools.collect::<Value>(),
    })
}

fn nothing(history: &History) -> String {
    match (history.incidents.is_empty(), history.coverage.start()) {
        (false, _) => String::new(),
        (true, Some(_)) => "No incident in the time that is covered.".into(),
        (true, None) => "No incident is known.".into(),
    }
}

fn as_text(history: &History, now: Time) -> String {
    let mut sections =
        vec![crate::report::remarks_text(&coverage_remarks(&history.coverage, now), ""), nothing(history)];
    sections.extend(history.incidents.iter().map(|incident| {
        let remarks = report::remarks_text(&incident_remarks(incident, NAMES));
        format!("{}\n{remarks}", printable(&incident_headline(incident, now)))
    }));
    sections.extend(joins_sentence(history));
    sections.push(report::table(pool_startup_rows(&history.startups)));
    report::paragraphs(sections)
}

fn as_markdown(history: &History, context: Option<&str>, now: Time) -> String {
    let title = context.map_or("# Timeline".into(), |context| format!("# Timeline of {}", markdown::escape(context)));
    let mut blocks = vec![title, markdown::bullets(&coverage_remarks(&history.coverage, now)), nothing(history)];
    for incident in &history.incidents {
        let steps = incident_steps(incident).into_iter().map(|(at, what)| [moment(at), what]);
        blocks.extend([
            format!("## {}", markdown::escape(&incident_headline(incident, now))),
            markdown::table([["Time (UTC)".into(), "What".into()]].into_iter().chain(steps)),
            markdown::bullets(&incident_remarks(incident, NAMES_IN_MARKDOWN)),
        ]);
    }
    blocks.extend(joins_sentence(history).map(|joins| joins + "."));
    report::paragraphs(blocks)
}
