//! `nodegate controller`, which also answers as upstream's `/manager`.

use std::{
    path::{Path, PathBuf},
    process::ExitCode,
    sync::Arc,
    time::Duration,
};

use color_eyre::eyre::Result;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tracing::Level;

use super::{
    Globals,
    daemon::{GoSwitch, start_logging, stop_on_signal},
};
use crate::{
    cluster::{Api, Located, Store, Watches},
    controller::{self, Election, Options, metrics::Metrics, webhook::Webhooks},
    model::Kind,
    ops::install::WEBHOOK_CERT_DIR,
    serve::{self, BindAddress, Guard, Request, SMALL_BUDGET, Tls, serve},
};

/// A Service goes on sending to a pod for a moment after it is told to stop.
const WEBHOOK_LINGER: Duration = Duration::from_secs(2);

const EXAMPLES: &str = "\
Examples:
  nodegate controller
  nodegate controller --leader-elect=false --health-probe-bind-address=0";

#[derive(clap::Args)]
#[group(skip)]
#[command(args_override_self = true)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Enforce only while holding the Lease [default: true; false when run as `manager`]
    #[arg(long, go_switch())]
    leader_elect: Option<bool>,
    /// Where the Lease is [default: the pod's namespace; outside a pod, wherever it is found]
    #[arg(long, value_name = "NAMESPACE")]
    leader_election_namespace: Option<String>,
    /// Serve /healthz and /readyz here; 0 is off
    #[arg(long, value_name = "ADDRESS", default_value = ":8081")]
    health_probe_bind_address: BindAddress,
    /// Serve /metrics here; 0 is off
    #[arg(long, value_name = "ADDRESS", default_value = "0")]
    metrics_bind_address: BindAddress,
    /// Serve metrics over TLS, to callers whom RBAC allows to get /metrics
    #[arg(long, go_switch(), default_value = "false")]
    metrics_secure: bool,
    /// The folder with tls.crt and tls.key for metrics; without them the certificate is self-signed
    #[arg(long, value_name = "FOLDER", default_value = "/tmp/k8s-metrics-server/serving-certs")]
    metrics_cert_dir: String,
    /// Also report node_readiness_nodes_by_state
    #[arg(long, go_switch(), default_value = "false")]
    enable_node_state_metrics: bool,
    /// Serve the webhooks that check rules and taint joining nodes
    #[arg(long, go_switch(), default_value = "false")]
    enable_webhook: bool,
    /// Serve the webhooks here
    #[arg(long, value_name = "ADDRESS", default_value = ":9443")]
    webhook_bind_address: BindAddress,
    /// The folder with tls.crt and tls.key for the webhooks
    #[arg(long, value_name = "FOLDER", default_value = WEBHOOK_CERT_DIR)]
    webhook_cert_dir: PathBuf,
    /// The most writes to nodes a second; -1 is no limit
    #[arg(long, value_name = "N", default_value = "-1", allow_negative_numbers = true, value_parser = rate)]
    kube_api_qps: f64,
    /// Write to this many nodes at once, if that is more than the default
    #[arg(long, value_name = "N")]
    node_concurrent_reconciles: Option<u16>,
    /// debug, info, warn or error; a number means debug
    #[arg(long, value_name = "LEVEL", default_value = "info", value_parser = level)]
    zap_log_level: Level,
    /// Upstream's, which its standard manifests pass.
    #[arg(long, hide = true, go_switch(), default_value = "false")]
    enable_node_readiness_evaluation: bool,
    #[command(flatten)]
    ignored: Ignored,
}

// Upstream's flags that mean nothing here.
#[derive(clap::Args)]
struct Ignored {
    #[arg(long, hide = true, allow_negative_numbers = true)]
    kube_api_burst: Option<String>,
    #[arg(long, hide = true)]
    rule_concurrent_reconciles: Option<String>,
    #[arg(long, hide = true)]
    pprof_bind_address: Option<String>,
    #[arg(long, hide = true, go_switch())]
    zap_devel: Option<bool>,
    #[arg(long, hide = true)]
    zap_encoder: Option<String>,
    #[arg(long, hide = true)]
    zap_stacktrace_level: Option<String>,
    #[arg(long, hide = true)]
    zap_time_encoding: Option<String>,
}

impl Ignored {
    fn given(&self) -> impl Iterator<Item = &'static str> {
        let flags = [
            ("--kube-api-burst", self.kube_api_burst.is_some()),
            ("--rule-concurrent-reconciles", self.rule_concurrent_reconciles.is_some()),
            ("--pprof-bind-address", self.pprof_bind_address.is_some()),
            ("--zap-devel", self.zap_devel.is_some()),
            ("--zap-encoder", self.zap_encoder.is_some()),
            ("--zap-stacktrace-level", self.zap_stacktrace_level.is_some()),
            ("--zap-time-encoding", self.zap_time_encoding.is_some()),
        ];
        flags.into_iter().filter_map(|(flag, given)| given.then_some(flag))
    }
}

fn rate(text: &str) -> Result<f64, &'static str> {
    let usable = |rate: &f64| rate.is_finite() && (*rate <= 0.0 || *rate >= 0.001);
    text.parse().ok().filter(usable).ok_or("write a number from 0.001 up, or -1 for no limit")
}

fn level(text: &str) -> Result<Level, &'static str> {
    match text.to_lowercase().as_str() {
        "debug" => Ok(Level::DEBUG),
        "info" => Ok(Level::INFO),
        "warn" => Ok(Level::WARN),
        "error" | "panic" => Ok(Level::ERROR),
        number if number.parse::<u8>().is_ok() => Ok(Level::DEBUG),
        _ => Err("write debug, info, warn, error or a number"),
    }
}

pub async fn run(args: Args, globals: &Globals) -> Result<ExitCode> {
    let (api, located) = globals.connect_to_write("the controller writes to nodes").await?;
    start_logging(args.zap_log_level);
    let stop = stop_on_signal()?;
    tracing::info!(version = env!("CARGO_PKG_VERSION"), context = located.context, "starting");
    for flag in args.ignored.given() {
        tracing::info!(flag, "this flag has no effect in nodegate");
    }
    if args.enable_node_readiness_evaluation {
        tracing::warn!("nodegate does not keep NodeReadinessEvaluations, so any that exist will go out of date");
    }

    let store = Store::default();
    let mut options = Options { election: args.election(&located), ..Options::default() };
    options.writes_per_second = Some(args.kube_api_qps).filter(|rate| *rate > 0.0);
    options.writes_in_flight = options.writes_in_flight.max(args.node_concurrent_reconciles.unwrap_or(0).into());
    let mut servers = JoinSet::new();
    args.serve_probes(&mut servers, &store, &stop).await?;
    args.serve_webhooks(&mut servers, &api, &store).await?;
    if let Some(metrics) = args.serve_metrics(&mut servers, &api, &store).await? {
        options.observer = metrics;
    }

    let _watches = Watches::start(&api, &store, &[Kind::Nodes, Kind::Rules]);
    controller::run(api, store, options, stop).await;
    if args.enable_webhook {
        tokio::time::sleep(WEBHOOK_LINGER).await;
    }
    tracing::info!("stopped");
    Ok(ExitCode::SUCCESS)
}

impl Args {
    fn election(&self, located: &Located) -> Election {
        // Upstream's chart turns the election off by leaving the flag out.
        let as_manager = std::env::args_os().next().is_some_and(|program| Path::new(&program).ends_with("manager"));
        if !self.leader_elect.unwrap_or(!as_manager) {
            return Election::Off;
        }
        let named = self.leader_election_namespace.clone().filter(|namespace| !namespace.is_empty());
        let own = located.in_cluster.then(|| located.config.default_namespace.clone());
        Election::Lease { namespace: named.or(own) }
    }

    async fn serve_probes(&self, servers: &mut JoinSet<()>, store: &Store, stop: &CancellationToken) -> Result<()> {
        let Some(listener) = self.health_probe_bind_address.listen("probes").await? else { return Ok(()) };
        let (store, stop) = (store.clone(), stop.clone());
        servers.spawn(serve(listener, None, SMALL_BUDGET, move |request: Request| {
            std::future::ready(serve::probe(request.uri().path(), &store.snapshot(), stop.is_cancelled()))
        }));
        Ok(())
    }

    async fn serve_webhooks(&self, servers: &mut JoinSet<()>, api: &Api, store: &Store) -> Result<()> {
        if !self.enable_webhook {
            return Ok(());
        }
        let tls = Tls::from_folder(&self.webhook_cert_dir)?;
        let Some(listener) = self.webhook_bind_address.listen("webhooks").await? else { return Ok(()) };
        let webhooks = Arc::new(Webhooks::new(api.clone(), store.clone()));
        servers.spawn(serve(listener, Some(tls), Webhooks::BUDGET, move |request| {
            let webhooks = webhooks.clone();
            async move { webhooks.answer(request).await }
        }));
        Ok(())
    }

    async fn serve_metrics(&self, servers: &mut JoinSet<()>, api: &Api, store: &Store) -> Result<Option<Arc<Metrics>>> {
        let Some(listener) = self.metrics_bind_address.listen("metrics").await? else { return Ok(None) };
        let folder = Path::new(&self.metrics_cert_dir);
        let tls = self.metrics_secure.then(|| Tls::from_folder_or_self_signed(folder)).transpose()?;
        let metrics = Arc::new(Metrics::new(store.clone(), self.enable_node_state_metrics));
        let shared = (metrics.clone(), self.metrics_secure.then(|| Arc::new(Guard::new(api.clone(), "/metrics"))));
        servers.spawn(serve(listener, tls, SMALL_BUDGET, move |request: Request| {
            let (metrics, guard) = shared.clone();
            async move {
                if request.uri().path() != "/metrics" {
                    return serve::not_found();
                }
                if let Some(guard) = &guard
                    && let Err(status) = guard.authorize(request.headers()).await
                {
                    return serve::text(status, status.to_string());
                }
                metrics.page(chrono::Utc::now()).into_response()
            }
        }));
        Ok(Some(metrics))
    }
}
