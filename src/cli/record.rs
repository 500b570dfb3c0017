//! `nodegate record`: the flight recorder.

use std::{path::PathBuf, process::ExitCode};

use chrono::TimeDelta;
use color_eyre::eyre::{Result, WrapErr, bail};
use tracing::Level;

use super::{
    Globals,
    daemon::{start_logging, stop_on_signal},
};
use crate::{
    cluster::{Store, Watches},
    model::{Cause, Kind, Quantity, parse_span},
    recording::{Folder, Limits, Recorder},
};

#[derive(clap::Args)]
#[group(skip)]
#[command(after_help = "Examples:\n  nodegate record prod.rec\n  nodegate history --from prod.rec")]
pub struct Args {
    /// Where to write; a recording of the same context goes on
    folder: PathBuf,
    /// Delete what is older than this
    #[arg(long, value_name = "DURATION", default_value = "7d", value_parser = age)]
    max_age: TimeDelta,
    /// Delete the oldest files past this size
    #[arg(long, value_name = "SIZE", default_value = "1Gi", value_parser = size)]
    max_size: u64,
}

fn age(text: &str) -> Result<TimeDelta, String> {
    Some(parse_span(text)?).filter(|age| *age >= TimeDelta::minutes(1)).ok_or("it must be at least 1m".into())
}

fn size(text: &str) -> Result<u64, &'static str> {
    let bytes = Quantity::parse(text).and_then(|thousandths| u64::try_from(thousandths.0 / 1000).ok());
    bytes.filter(|bytes| *bytes >= 1_000_000).ok_or("write it like 500Mi or 2Gi, and at least 1M")
}

pub async fn run(Args { folder, max_age, max_size }: Args, globals: &Globals) -> Result<ExitCode> {
    let (api, located) = globals.connect().await?;
    let sink = Folder::open(&folder, &located.context, Limits { age: max_age, bytes: max_size })?;
    start_logging(Level::INFO);
    let (store, stop) = (Store::default(), stop_on_signal()?);
    let _watches = Watches::start(&api, &store, &Kind::watched());
    let Some(first) = stop.run_until_cancelled(store.until(|cluster| cluster.feed(Kind::Nodes).is_settled())).await
    else {
        return Ok(ExitCode::SUCCESS);
    };
    // A server that is away is waited for, and its absence is worth recording. A refusal would never end.
    if let Some(outage) = first.feed(Kind::Nodes).outage.as_ref().filter(|outage| outage.cause != Cause::Unreachable) {
        bail!("{}", outage.message);
    }
    let (name, context) = (folder.display().to_string(), located.context.clone());
    let recording = Recorder::new(sink, &located.context).follow(&store, stop.clone(), move |outcome| match outcome {
        Ok(()) => tracing::info!(folder = name, context, "recording"),
        Err(error) => tracing::error!(folder = name, "cannot write, and will keep trying: {error}"),
    });
    stop.run_until_cancelled(log_outages(&store)).await;
    recording.await?.wrap_err_with(|| format!("cannot finish writing to {}", folder.display()))?;
    Ok(ExitCode::SUCCESS)
}

/// Says what is not being recorded, whenever that changes. It never ends.
async fn log_outages(store: &Store) {
    let (follower, mut known) = (store.follow(), Vec::new());
    loop {
        follower.changed().await;
        let (cluster, _) = follower.take();
        let outages = Kind::watched().into_iter().filter_map(|kind| Some((kind, cluster.feed(kind).outage.clone()?)));
        let outages: Vec<_> = outages.filter(|(_, outage)| outage.cause != Cause::Absent).collect();
        for (kind, outage) in outages.iter().filter(|(kind, _)| !known.contains(kind)) {
            tracing::warn!(resource = kind.resource(), "not recording: {}", outage.message);
        }
        known = outages.into_iter().map(|(kind, _)| kind).collect();
        drop(cluster);
        tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    }
}
