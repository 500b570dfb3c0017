//! What the commands that run in a pod share: logs, signals, and flags in Go's spelling.

use std::ffi::OsString;

use color_eyre::eyre::Result;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tracing::Level;
use tracing_subscriber::{filter::Targets, fmt, prelude::*};

/// One JSON object a line, on standard error.
pub fn start_logging(level: Level) {
    let lines = fmt::layer()
        .json()
        .flatten_event(true)
        .with_current_span(false)
        .with_span_list(false)
        .with_target(false)
        .with_writer(std::io::stderr)
        // Complaining on standard error that it is closed would panic.
        .log_internal_errors(false);
    // What libraries have to say reaches the log through our own errors.
    _ = tracing_subscriber::registry().with(lines).with(Targets::new().with_target("nodegate", level)).try_init();
}

/// Cancelled by SIGTERM or SIGINT.
pub fn stop_on_signal() -> Result<CancellationToken> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let stop = CancellationToken::new();
    let trigger = stop.clone();
    tokio::spawn(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        tracing::info!("stopping");
        trigger.cancel();
    });
    Ok(stop)
}

/// Lets a boolean flag be written `--flag`, `--flag=true` or `--flag=false`.
pub trait GoSwitch {
    fn go_switch(self) -> Self;
}

impl GoSwitch for clap::Arg {
    fn go_switch(self) -> Self {
        self.action(clap::ArgAction::Set)
            .value_parser(clap::builder::BoolishValueParser::new())
            .value_name("BOOL")
            .num_args(0..=1)
            .require_equals(true)
            .default_missing_value("true")
    }
}

/// Go takes `-flag` for `--flag`.
pub fn respell(argument: &mut OsString) {
    let name = argument.to_str().and_then(|text| text.strip_prefix('-'));
    if let Some(name) = name.filter(|name| name.len() > 1 && name.starts_with(|c: char| c.is_ascii_lowercase())) {
        *argument = format!("--{name}").into();
    }
}
