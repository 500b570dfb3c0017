//! `nodegate reporter`, which also answers as upstream's `/reporter`.

use std::{process::ExitCode, sync::Arc, time::Duration};

use color_eyre::eyre::{Result, bail, eyre};
use http::StatusCode;
use tokio::task::JoinSet;
use tracing::Level;

use super::{
    Globals,
    daemon::{GoSwitch, start_logging, stop_on_signal},
};
use crate::{
    cluster::{Api, Prompts},
    model::{is_subdomain, parse_span},
    reporter::{Endpoint, Reporter},
    serve::{self, BindAddress, Request, SMALL_BUDGET, serve},
};

const CHECK_INTERVAL: Duration = Duration::from_secs(30);
const HEARTBEAT_PERIOD: Duration = Duration::from_secs(300);

const EXAMPLES: &str = "\
Example:
  NODE_NAME=gpu-3 CONDITION_TYPE=DriverReady CHECK_ENDPOINT=http://localhost:8080/healthz nodegate reporter";

// All text, because a manifest may set a variable to nothing, and that means its default.
#[derive(clap::Args)]
#[group(skip)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The node to report on
    #[arg(long, env, value_name = "NAME")]
    node_name: Option<String>,
    /// The type of the condition to write
    #[arg(long, env, value_name = "TYPE")]
    condition_type: Option<String>,
    /// The URL to get; a 2xx answer makes the condition True
    #[arg(long, env, value_name = "URL", hide_env_values = true)]
    check_endpoint: Option<String>,
    /// How often to check [default: 30s]
    #[arg(long, env, value_name = "DURATION")]
    check_interval: Option<String>,
    /// How often to write a condition that has not changed [default: 5m]
    #[arg(long, env, value_name = "DURATION")]
    heartbeat_period: Option<String>,
    /// With `true`, write as system:node:NAME
    #[arg(long, env, value_name = "BOOL", num_args = 0..=1, default_missing_value = "true")]
    impersonate_node: Option<String>,
    /// Serve /metrics and /healthz here; 0 is off [default: :9445]
    #[arg(long, env, value_name = "ADDRESS")]
    metrics_bind_address: Option<String>,
    /// From 4 up, also log the checks that change nothing
    #[arg(long = "v", short, value_name = "LEVEL", default_value = "0")]
    verbosity: u8,
    #[command(flatten)]
    ignored: KlogFlags,
}

/// The flags of klog that were given. Upstream's reporter takes them all, and none but `-v` means anything here.
struct KlogFlags(Vec<&'static str>);

const KLOG_SWITCHES: [&str; 7] = [
    "add_dir_header",
    "alsologtostderr",
    "legacy_stderr_threshold_behavior",
    "logtostderr",
    "one_output",
    "skip_headers",
    "skip_log_headers",
];
const KLOG_SETTINGS: [&str; 7] = [
    "alsologtostderrthreshold",
    "log_backtrace_at",
    "log_dir",
    "log_file",
    "log_file_max_size",
    "stderrthreshold",
    "vmodule",
];

impl clap::Args for KlogFlags {
    fn augment_args(command: clap::Command) -> clap::Command {
        let hidden = |name: &'static str| clap::Arg::new(name).long(name).hide(true);
        command.args(KLOG_SWITCHES.map(|name| hidden(name).go_switch())).args(KLOG_SETTINGS.map(hidden))
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for KlogFlags {
    fn from_arg_matches(matches: &clap::ArgMatches) -> Result<Self, clap::Error> {
        Ok(Self(KLOG_SWITCHES.into_iter().chain(KLOG_SETTINGS).filter(|name| matches.contains_id(name)).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &clap::ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}

fn given(setting: &Option<String>) -> Option<&str> {
    setting.as_deref().map(str::trim).filter(|text| !text.is_empty())
}

fn required<'a>(name: &str, setting: &'a Option<String>) -> Result<&'a str> {
    given(setting).ok_or_else(|| eyre!("set {name}, or pass --{}", name.to_lowercase().replace('_', "-")))
}

/// As upstream's does, it runs on with the default: a reporter that will not start holds its node.
fn span_or(default: Duration, name: &str, setting: &Option<String>) -> Duration {
    let Some(text) = given(setting) else { return default };
    let span = parse_span(text).ok().and_then(|span| span.to_std().ok()).filter(|span| !span.is_zero());
    span.unwrap_or_else(|| {
        tracing::warn!("{name} is {text:?}, not a duration such as 30s; using {}", humantime::format_duration(default));
        default
    })
}

pub async fn run(args: Args, globals: &Globals) -> Result<ExitCode> {
    let node = required("NODE_NAME", &args.node_name)?;
    if !is_subdomain(node) {
        bail!("NODE_NAME is {node:?}, which no node can be called; take it from the pod's spec.nodeName");
    }
    let condition = required("CONDITION_TYPE", &args.condition_type)?;
    let endpoint: Endpoint =
        required("CHECK_ENDPOINT", &args.check_endpoint)?.parse().map_err(|cause| eyre!("CHECK_ENDPOINT {cause}"))?;
    let metrics = given(&args.metrics_bind_address).unwrap_or(":9445");
    let metrics: BindAddress =
        metrics.parse().map_err(|cause| eyre!("METRICS_BIND_ADDRESS is {metrics:?}; {cause}"))?;
    let (api, mut located) = globals.connect_to_write("the reporter writes to its node").await?;

    start_logging(if args.verbosity >= 4 { Level::DEBUG } else { Level::INFO });
    let stop = stop_on_signal()?;
    for name in &args.ignored.0 {
        tracing::info!(flag = format!("--{name}"), "this flag has no effect in nodegate");
    }
    match given(&args.impersonate_node) {
        Some("true") => {
            // Constrained impersonation takes the user alone, and adds the group itself.
            located.config.auth_info.impersonate = Some(format!("system:node:{node}"));
            located.config.auth_info.impersonate_groups = None;
        }
        None | Some("false") => {}
        Some(other) => tracing::warn!("IMPERSONATE_NODE is {other:?}, and only \"true\" turns it on"),
    }
    let interval = span_or(CHECK_INTERVAL, "CHECK_INTERVAL", &args.check_interval);
    let heartbeat = span_or(HEARTBEAT_PERIOD, "HEARTBEAT_PERIOD", &args.heartbeat_period);
    let acting_as = located.config.auth_info.impersonate.as_deref();
    tracing::info!(version = env!("CARGO_PKG_VERSION"), node, condition, %endpoint, ?interval, acting_as, "starting");
    let api = Api::new(located.config, api.access(), Prompts::Never);
    let reporter = Arc::new(Reporter::new(api, node, condition, endpoint, heartbeat));

    let mut servers = JoinSet::new();
    match metrics.listen("metrics").await {
        Ok(Some(listener)) => {
            let reporter = reporter.clone();
            servers.spawn(serve(listener, None, SMALL_BUDGET, move |request: Request| {
                std::future::ready(match request.uri().path() {
                    "/metrics" => reporter.metrics().into_response(),
                    "/healthz" => serve::text(StatusCode::OK, "ok"),
                    _ => serve::not_found(),
                })
            }));
        }
        Ok(None) => {}
        // Two reporters on the host's network want the same port, and both must report.
        Err(error) => tracing::warn!("{error}"),
    }
    stop.run_until_cancelled(reporter.run(interval)).await;
    tracing::info!("stopped");
    Ok(ExitCode::SUCCESS)
}
