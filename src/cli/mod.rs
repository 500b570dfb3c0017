//! The command line: one file a command.

mod audit;
mod completions;
mod console;
mod controller;
mod daemon;
mod demo;
mod export;
mod globals;
mod history;
mod install;
mod lint;
mod markdown;
mod preview;
mod record;
mod report;
mod reporter;
mod status;
mod uninstall;
mod why;

use std::{ffi::OsString, io::Write, path::Path, process::ExitCode};

use clap::Parser;
use color_eyre::eyre::{Result, ensure};

use self::globals::Globals;
use crate::model::printable_lines;

const EXAMPLES: &str = "\
Examples:
  nodegate demo                        try it, with no cluster
  nodegate                             the console, on the current context
  nodegate --controller                the console, enforcing the rules itself
  nodegate why pod/shop/web-7d9c-x2    why is this pod Pending?
  nodegate preview -f rule.yaml        what would this rule do?
  nodegate history --since 2h          what happened?
  nodegate status --from dump/         triage a saved cluster

Exit codes: 0 nothing found, 1 findings at or above --fail-on, 2 could not do the job.";

/// A console and controller for Kubernetes node readiness. With no command, it opens the console.
#[derive(Parser)]
#[command(name = "nodegate", version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    console: console::Args,
    #[command(flatten)]
    globals: Globals,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Open the console and its controller on a simulated cluster
    Demo(demo::Args),
    /// Print the findings, the rules and the held nodes
    Status(status::Args),
    /// Explain why a node is held or a pod is Pending
    Why(why::Args),
    /// Show what enforcing a rule would do to nodes, pods and workloads
    Preview(preview::Args),
    /// Tell what happened, as incidents
    History(history::Args),
    /// Record the cluster's changes in a folder, to rewind and to test rules on
    Record(record::Args),
    /// Save a span of a recording, or one moment, as one file
    Export(export::Args),
    /// Find protected labels that nodes gave themselves
    Audit(audit::Args),
    /// Check rule files and Talos configs, with no cluster
    Lint(lint::Args),
    /// Enforce the rules, with no console
    Controller(Box<controller::Args>),
    /// Report an HTTP check as a node condition
    Reporter(reporter::Args),
    /// Install the CRD and the controller in the cluster
    Install(install::Args),
    /// Release every held node and remove what install added
    Uninstall(uninstall::Args),
    /// Print a completion script for a shell
    Completions(completions::Args),
}

pub fn main() -> ExitCode {
    let cli = Cli::parse_from(arguments());
    _ = color_eyre::install();
    match run(cli) {
        Ok(code) => code,
        Err(error) => {
            _ = writeln!(std::io::stderr(), "nodegate: {}", printable_lines(&format!("{error:#}")));
            ExitCode::from(2)
        }
    }
}

/// Upstream's manifests run `/manager` and `/reporter`, which are links to this program.
fn arguments() -> Vec<OsString> {
    let mut arguments: Vec<_> = std::env::args_os().collect();
    match arguments.first().and_then(|program| Path::new(program).file_name()?.to_str()) {
        Some("manager") => arguments.insert(1, "controller".into()),
        Some("reporter") => arguments.insert(1, "reporter".into()),
        _ => return arguments,
    }
    arguments.iter_mut().for_each(daemon::respell);
    arguments
}

fn run(Cli { command, console, globals }: Cli) -> Result<ExitCode> {
    ensure!(
        command.is_none() || console == console::Args::default(),
        "the console's flags go with no command, or after `demo`"
    );
    ensure!(globals.at.is_none() || !globals.from.is_empty(), "--at needs a recording, named with --from");
    let mut builder = match command {
        // These mostly wait, and one thread keeps them small.
        Some(Command::Controller(_) | Command::Reporter(_) | Command::Record(_) | Command::Lint(_)) => {
            tokio::runtime::Builder::new_current_thread()
        }
        _ => tokio::runtime::Builder::new_multi_thread(),
    };
    let runtime = builder.worker_threads(2).enable_all().build()?;
    let outcome = runtime.block_on(async {
        match command {
            None => console::run(console, &globals).await,
            Some(Command::Demo(args)) => demo::run(args, &globals).await,
            Some(Command::Status(args)) => status::run(args, &globals).await,
            Some(Command::Why(args)) => why::run(args, &globals).await,
            Some(Command::Preview(args)) => preview::run(args, &globals).await,
            Some(Command::History(args)) => history::run(args, &globals).await,
            Some(Command::Record(args)) => record::run(args, &globals).await,
            Some(Command::Export(args)) => export::run(args, &globals).await,
            Some(Command::Audit(args)) => audit::run(args, &globals).await,
            Some(Command::Lint(args)) => lint::run(args, &globals).await,
            Some(Command::Controller(args)) => controller::run(*args, &globals).await,
            Some(Command::Reporter(args)) => reporter::run(args, &globals).await,
            Some(Command::Install(args)) => install::run(args, &globals).await,
            Some(Command::Uninstall(args)) => uninstall::run(args, &globals).await,
            Some(Command::Completions(args)) => completions::run(args),
        }
    });
    // A credential plugin that hangs must not keep us from exiting.
    runtime.shutdown_background();
    outcome
}
