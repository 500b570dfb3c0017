//! `nodegate lint`: checks files with no cluster.

use std::{io::IsTerminal, path::PathBuf, process::ExitCode};

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};
use color_eyre::eyre::{Result, bail};
use serde::Serialize;
use serde_json::json;

use super::{
    Globals,
    report::{FailOn, Format, print, print_json},
};
use crate::{
    cluster::{gather_files, read_text, source_name},
    lint::{Linter, Place, Problem, Strictness},
    model::{Severity, clip, count, printable},
};

/// How much of a long line is shown on each side of a problem, in bytes.
const CONTEXT: usize = 200;

const EXAMPLES: &str = "\
Examples:
  nodegate lint rules/
  helm template chart/ | nodegate lint - -o json";

#[derive(clap::Args)]
#[group(skip)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// YAML or JSON files, folders of them, or - for standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// How to print the findings
    #[arg(short, long, value_enum, default_value = "text")]
    output: Format,
    /// Exit with 1 if there is a finding at this level or above
    #[arg(long, value_enum, default_value = "error")]
    fail_on: FailOn,
}

#[derive(Serialize)]
struct JsonProblem {
    file: String,
    kind: &'static str,
    message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    fix: Option<String>,
    #[serde(flatten)]
    problem: Problem,
    /// Always empty: the findings of every report have it.
    nodes: [String; 0],
}

pub async fn run(Args { files, output, fail_on }: Args, _: &Globals) -> Result<ExitCode> {
    let mut paths = Vec::new();
    for path in &files {
        let before = paths.len();
        gather_files(path, &["yaml", "yml", "json"], &mut paths)?;
        if paths.len() == before {
            bail!("{} has no .yaml, .yml or .json file", path.display());
        }
    }
    let colour = std::io::stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|set| set.is_empty());
    let renderer = if colour { Renderer::styled() } else { Renderer::plain() };
    let mut linter = Linter::new(Strictness::AsKubectl);
    let (mut findings, mut unread, mut rules) = (Vec::new(), Vec::new(), 0);
    for path in &paths {
        // One file that cannot be read hides nothing about the others.
        let Ok(text) = read_text(path).map_err(|error| unread.push(error.to_string())) else { continue };
        let (file, reading) = (source_name(path), linter.read(&text));
        rules += reading.found;
        for problem in reading.problems {
            if output == Format::Text {
                print(renderer.render(&[snippet(&file, &text, &problem)]) + "\n\n")?;
            }
            let (kind, message, fix) = (problem.kind().into(), problem.message(), problem.fix());
            findings.push(JsonProblem { file: file.clone(), kind, message, fix, problem, nodes: [] });
        }
    }
    let severities = findings.iter().map(|found| found.problem.severity);
    let read = paths.len() - unread.len();
    match output {
        Format::Json => print_json(&json!({"findings": findings, "files": read, "rules": rules, "unread": unread}))?,
        Format::Text if read == 0 => {}
        Format::Text => {
            let [errors, warnings] = [Severity::Error, Severity::Warning].map(|level| {
                count(severities.clone().filter(|severity| *severity == level).count(), &level.to_string())
            });
            print(format!("{} in {}: {errors}, {warnings}\n", count(rules, "rule"), count(read, "file")))?;
        }
    }
    if !unread.is_empty() {
        bail!("{}", unread.join("\n"));
    }
    Ok(fail_on.exit_code(severities))
}

fn snippet<'a>(file: &'a str, text: &'a str, problem: &'a Problem) -> Group<'a> {
    let level = match problem.severity {
        Severity::Error => Level::ERROR,
        Severity::Warning => Level::WARNING,
        Severity::Info => Level::INFO,
    };
    let group = Group::with_title(
        level.primary_title(printable(&problem.message()).into_owned()).id(problem.kind().to_string()),
    );
    let group = match &problem.place {
        Some(place) if problem.quotable => {
            let (line, span) = excerpt(text, place);
            let source = Snippet::source(line).line_start(place.line).path(printable(file));
            group.element(source.annotation(AnnotationKind::Primary.span(span)))
        }
        Some(place) => group.element(Origin::path(printable(file)).line(place.line).char_column(place.column)),
        None => group.element(Origin::path(printable(file))),
    };
    group.elements(problem.fix().map(|fix| Level::HELP.with_name("fix").message(printable(&fix).into_owned())))
}

/// The printable line of a place, and the place within it.
fn excerpt(text: &str, place: &Place) -> (String, std::ops::Range<usize>) {
    let (before, after) = text.split_at(place.span.start);
    let before = &before[before.ceil_char_boundary(before.len().saturating_sub(CONTEXT))..];
    let before = before.rsplit(['\n', '\r']).next().unwrap_or_default();
    let after = clip(after, CONTEXT).split(['\n', '\r']).next().unwrap_or_default();
    let (marked, rest) = after.split_at(place.span.len().min(after.len()));
    let [before, marked, rest] = [before, marked, rest].map(|part| printable(&part.replace('\t', " ")).into_owned());
    let span = before.len()..before.len() + marked.len();
    (before + &marked + &rest, span)
}
