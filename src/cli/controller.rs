use std::process::ExitCode;

use color_eyre::eyre::{Result, bail};

use super::Globals;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {}

pub async fn run(_: Args, _: &Globals) -> Result<ExitCode> {
    bail!("controller is not built yet")
}
