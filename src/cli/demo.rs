//! `nodegate demo`.

use std::{
    io::{IsTerminal, Write},
    process::ExitCode,
};

use clap::builder::RangedU64ValueParser;
use color_eyre::eyre::{Result, WrapErr, ensure};
use tokio_util::sync::CancellationToken;
use tracing::Level;

use super::{
    Globals, console,
    daemon::{start_logging, stop_on_signal},
    report::print,
};
use crate::{
    cluster::{Access, Api, Store, Watches},
    controller::{self, Election},
    demo::{self, Fleet},
    model::{Kind, printable},
};

const EXAMPLES: &str = "\
Examples:
  nodegate demo                      60 nodes, in memory
  nodegate demo --nodes 5000         a large fleet
  nodegate demo --cluster            on the current context, which must be an empty cluster
  nodegate demo --cluster --clean    remove it from there";

#[derive(clap::Args)]
#[group(skip)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// How many nodes: 20 to 100000, and at most 1000 with --cluster
    #[arg(long, value_name = "N", default_value_t = Fleet::default().nodes, value_parser = node_count())]
    nodes: usize,
    /// Decides the ages of the nodes, and which of them fail
    #[arg(long, value_name = "S", default_value_t = Fleet::default().seed)]
    seed: u64,
    /// Pods a node on average, up to 60 [default: 10; 6 past 1000 nodes; 4 past 10000]
    #[arg(long, value_name = "N")]
    pods_per_node: Option<usize>,
    /// Play on a real, empty cluster: kind, kwok or a bare API server. With no terminal, play until a signal
    #[arg(long)]
    cluster: bool,
    /// Remove what --cluster created, and nothing else
    #[arg(long, requires = "cluster", conflicts_with_all = ["nodes", "seed", "pods_per_node"])]
    clean: bool,
    #[command(flatten)]
    console: console::Args,
}

fn node_count() -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(*Fleet::NODES.start() as u64..=*Fleet::NODES.end() as u64)
}

pub async fn run(args: Args, globals: &Globals) -> Result<ExitCode> {
    ensure!(globals.from.is_empty(), "the demo makes its own cluster, and --from names saved files");
    let fleet = Fleet { nodes: args.nodes, seed: args.seed, pods_per_node: args.pods_per_node };
    let stop = CancellationToken::new();
    let _stops_the_fleet = stop.clone().drop_guard();
    if !args.cluster {
        let access = if globals.readonly { Access::ReadOnly } else { Access::ReadWrite };
        let api = Api::from_client(demo::start(fleet, stop)?, access);
        return console::open_demo("demo", api, args.console, globals).await;
    }

    let (api, located) = globals.connect_to_write("--cluster writes to the cluster").await?;
    if args.clean {
        return clean(&api).await.wrap_err(located.context);
    }
    let say = |step: String| _ = writeln!(std::io::stderr(), "{}", printable(&format!("{}: {step}", located.context)));
    demo::play(&api, fleet, stop, say).await.wrap_err_with(|| located.context.clone())?;
    let outcome = if std::io::stdin().is_terminal() && std::io::stdout().is_terminal() {
        console::open_demo(&format!("demo on {}", located.context), api, args.console, globals).await
    } else {
        enforce_until_signal(api).await
    };
    say("the fleet is still there; `nodegate demo --cluster --clean` removes it".into());
    outcome
}

async fn clean(api: &Api) -> Result<ExitCode> {
    let mut found = false;
    let report = |step: String| {
        found = true;
        // Nobody reading is no reason to leave the job half done.
        _ = print(format!("{}\n", printable(&step)));
    };
    demo::clean(api, report).await?;
    if !found {
        print("nothing of the demo is there\n")?;
    }
    Ok(ExitCode::SUCCESS)
}

async fn enforce_until_signal(api: Api) -> Result<ExitCode> {
    start_logging(Level::INFO);
    let (store, stop) = (Store::default(), stop_on_signal()?);
    let _watches = Watches::start(&api, &store, &[Kind::Nodes, Kind::Rules, Kind::Leases]);
    controller::run(api, store, controller::Options { election: Election::Guest, ..Default::default() }, stop).await;
    Ok(ExitCode::SUCCESS)
}
