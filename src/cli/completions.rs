//! `nodegate completions`.

use std::process::ExitCode;

use clap::CommandFactory;
use color_eyre::eyre::Result;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  source <(nodegate completions bash)")]
pub struct Args {
    shell: clap_complete::Shell,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut super::Cli::command(), "nodegate", &mut script);
    super::report::print(&script)?;
    Ok(ExitCode::SUCCESS)
}
