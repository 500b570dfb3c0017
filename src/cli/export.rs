//! `nodegate export`: a span of a recording, or one moment of anything, as one file.

use std::{
    io::{IsTerminal, Write},
    path::PathBuf,
    process::ExitCode,
};

use color_eyre::eyre::{Result, WrapErr, bail, ensure};

use super::{Globals, globals::Namespace, report};
use crate::{
    model::{Kind, When, printable, stamp},
    recording::{Export, Recorder},
};

#[derive(clap::Args)]
#[group(skip)]
#[command(
    after_help = "Examples:\n  nodegate export now.ngr\n  nodegate export outage.ngr --from prod.rec --since 09:30 --at 10:15"
)]
pub struct Args {
    /// A new file, or - for standard output
    file: PathBuf,
    /// With a recording: all from this time, or this long, until --at or its end [default: one moment]
    #[arg(long, value_name = "TIME")]
    since: Option<When>,
}

pub async fn run(Args { file, since }: Args, globals: &Globals) -> Result<ExitCode> {
    ensure!(
        file != *"-" || !std::io::stdout().is_terminal(),
        "a recording is not text; name a file, or redirect the output"
    );
    let source = globals.source(&Namespace::default()).await?;
    if since.is_some() && source.recording.is_none() {
        bail!("--since needs a recording, named with --from");
    }
    let cluster = source.reader.everything().await;
    let until = report::now(&cluster);
    let from = since.map_or(until, |since| since.before(until));
    ensure!(from <= until, "--since is after {}, where the export would end", stamp(until));
    if source.recording.is_none() {
        report::require(&cluster, Kind::Nodes)?;
    }
    let output = if file == *"-" { Export::to(std::io::stdout()) } else { Export::to(Export::create(&file)?) };
    let written = match &source.recording {
        Some(recording) => recording.export(from, until, output, &file).map_err(Into::into),
        None => {
            let mut recorder = Recorder::new(output, source.context.as_deref().unwrap_or_default());
            recorder
                .observe(&cluster, until)
                .and_then(|()| recorder.close())
                .map(|()| until)
                .wrap_err_with(|| file.display().to_string())
        }
    };
    if written.is_err() && file != *"-" {
        _ = std::fs::remove_file(&file);
    }
    let from = written?;
    let span = if from == until { stamp(until) } else { format!("{} to {}", stamp(from), stamp(until)) };
    _ = writeln!(std::io::stderr(), "{}", printable(&format!("wrote {span} to {}", file.display())));
    Ok(ExitCode::SUCCESS)
}
