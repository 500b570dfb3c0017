//! The flags that every command takes, and the cluster that they name.

use std::path::PathBuf;

use color_eyre::eyre::{Result, bail};

use crate::{
    cluster::{self, Access, Api, Located, Prompts, Target},
    config::Config,
    model::{Cluster, Kind},
};

#[derive(clap::Args)]
pub struct Globals {
    #[command(flatten)]
    pub target: Target,
    /// Read saved objects instead of a cluster: a file, a folder or - for standard input; repeatable
    #[arg(long, global = true, value_name = "PATH")]
    pub from: Vec<PathBuf>,
    /// Make every write to the cluster impossible
    #[arg(long, global = true)]
    pub readonly: bool,
}

impl Globals {
    pub async fn connect(&self) -> Result<(Api, Located)> {
        if !self.from.is_empty() {
            bail!("this needs a cluster, and --from names saved files");
        }
        let located = self.target.locate().await?;
        let access = Config::load_headless()?.access(&located.context, self.readonly);
        Ok((Api::new(located.config.clone(), access, Prompts::Allowed), located))
    }

    /// Fails where nodegate is read-only. `need` is like "the controller writes to nodes".
    pub async fn connect_to_write(&self, need: &str) -> Result<(Api, Located)> {
        let (api, located) = self.connect().await?;
        if api.access() == Access::ReadOnly {
            bail!("{need}, and nodegate is read-only on {}", located.context);
        }
        Ok((api, located))
    }

    /// The saved files, or else one list of each kind. It fails if there are no nodes to be had.
    pub async fn snapshot(&self, kinds: &[Kind]) -> Result<Cluster> {
        let cluster = if self.from.is_empty() {
            cluster::snapshot(&self.connect().await?.0, kinds).await
        } else {
            cluster::saved::load(&self.from)?
        };
        if let Some(outage) = &cluster.feed(Kind::Nodes).outage {
            bail!("{}", outage.message);
        }
        Ok(cluster)
    }
}
