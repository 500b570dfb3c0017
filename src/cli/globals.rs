//! The flags that every command takes, and the cluster that they name.

use std::path::PathBuf;

use color_eyre::eyre::{Result, WrapErr, bail, ensure};

use crate::{
    cluster::{self, Access, Api, Located, Prompts, Reader, Store, Target},
    config::Config,
    model::{Cluster, When},
    recording::{Player, Recording},
    report::Destination,
};

#[derive(clap::Args)]
pub struct Globals {
    #[command(flatten)]
    pub target: Target,
    /// Read saved objects instead of a cluster: a file, a folder or - for standard input; repeatable. Or one recording
    #[arg(long, global = true, value_name = "PATH")]
    pub from: Vec<PathBuf>,
    /// The moment of the recording: 2027-01-08T09:41:00Z, 09:41 in UTC, or 10m before its end [default: its end]
    #[arg(long, global = true, value_name = "TIME")]
    pub at: Option<When>,
    /// Make every write to the cluster impossible
    #[arg(long, global = true)]
    pub readonly: bool,
}

/// `-n`, for the commands that read pods.
#[derive(clap::Args, Clone, Default, PartialEq)]
#[group(skip)]
pub struct Namespace {
    /// List the Pending pods of this namespace only, and read it if you may not read them all [default: the context's]
    #[arg(short, long, value_name = "NAME")]
    pub namespace: Option<String>,
}

/// The cluster or the saved files that a report is about.
pub struct Source {
    pub reader: Reader,
    pub config: Config,
    /// `None` for saved files.
    pub context: Option<String>,
    pub destination: Destination,
    /// The one that the store holds a moment of.
    pub recording: Option<Recording>,
}

impl Globals {
    pub fn target_in(&self, Namespace { namespace }: &Namespace) -> Target {
        Target { namespace: namespace.clone(), ..self.target.clone() }
    }

    pub async fn connect(&self) -> Result<(Api, Located)> {
        if !self.from.is_empty() {
            bail!("this needs a cluster, and --from names saved files");
        }
        let located = self.target.locate().await?;
        Ok((self.api(&located, &Config::load_headless()?), located))
    }

    fn api(&self, located: &Located, config: &Config) -> Api {
        Api::new(located.config.clone(), config.access(&located.context, self.readonly), Prompts::Allowed)
    }

    /// Fails where nodegate is read-only. `need` is like "the controller writes to nodes".
    pub async fn connect_to_write(&self, need: &str) -> Result<(Api, Located)> {
        let (api, located) = self.connect().await?;
        if api.access() == Access::ReadOnly {
            bail!("{need}, and nodegate is read-only on {}", located.context);
        }
        Ok((api, located))
    }

    /// `others` are the files that the command reads beside those of `--from`.
    pub fn check_stdin_is_read_once(&self, others: &[PathBuf]) -> Result<()> {
        let readers = others.iter().chain(&self.from).filter(|path| *path == "-");
        ensure!(readers.count() <= 1, "standard input can be read only once, and - is given more than once");
        Ok(())
    }

    /// What `--from` names: saved files, or a recording and its moment.
    pub fn saved(&self, config: &Config) -> Result<(Cluster, Option<Recording>)> {
        let Some(path) = self.from.iter().find(|path| Recording::is_at(path)) else {
            ensure!(self.at.is_none(), "--at needs a recording, and --from names saved files, which hold one moment");
            return Ok((cluster::saved::load(&self.from)?, None));
        };
        ensure!(self.from.len() == 1, "{} is a recording, and goes with no other --from", path.display());
        let recording = Recording::open(path).wrap_err("cannot read the recording")?;
        let end = recording.span().1;
        let cluster =
            Player::new(recording.clone(), config.knowledge()).at(self.at.map_or(end, |at| at.before(end)))?;
        Ok((cluster, Some(recording)))
    }

    /// Saved files are read whole, and a cluster not yet at all.
    pub async fn source(&self, namespace: &Namespace) -> Result<Source> {
        let config = Config::load_headless()?;
        let ((mut cluster, recording), located) = if self.from.is_empty() {
            ((Cluster::default(), None), Some(self.target_in(namespace).locate().await?))
        } else {
            (self.saved(&config)?, None)
        };
        cluster.knowledge = config.knowledge();
        let reader =
            Reader { api: located.as_ref().map(|located| self.api(located, &config)), store: Store::new(cluster) };
        let (context, destination) = located.map(|located| (located.context, located.destination)).unzip();
        let context = context.or_else(|| recording.as_ref()?.context().filter(|name| !name.is_empty()));
        Ok(Source { reader, config, context, destination: destination.unwrap_or_default(), recording })
    }
}
