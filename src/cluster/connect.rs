//! Finding a cluster, as kubectl does.

use std::{path::PathBuf, time::Duration};

use http::{HeaderValue, header::USER_AGENT};
use kube::config::{KubeConfigOptions, Kubeconfig};

/// Which cluster to talk to, and as whom.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct Target {
    /// The kubeconfig file [default: $KUBECONFIG, then ~/.kube/config, then the pod's service account]
    #[arg(long, global = true, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig context [default: the current one]
    #[arg(long, global = true, value_name = "NAME")]
    pub context: Option<String>,
    /// Act as this user
    #[arg(long = "as", global = true, value_name = "USER")]
    pub as_user: Option<String>,
    /// Act as a member of this group; repeatable
    #[arg(long, global = true, value_name = "GROUP")]
    pub as_group: Vec<String>,
}

/// A [`Target`] that was found.
#[derive(Clone)]
pub struct Located {
    pub context: String,
    /// Running in a pod, on its service account.
    pub in_cluster: bool,
    pub config: kube::Config,
}

#[derive(Debug, thiserror::Error)]
pub enum LocateError {
    #[error("no kubeconfig found; set KUBECONFIG or pass --kubeconfig, or try `nodegate demo`, which needs no cluster")]
    NoKubeconfig,
    #[error("cannot use the kubeconfig: {0}; check it with `kubectl config view`")]
    Unusable(String),
    #[error("the kubeconfig has no current context; pass --context with one of: {0}")]
    NoContext(String),
    #[error("the kubeconfig has no context {name:?}; it has: {known}")]
    UnknownContext { name: String, known: String },
    #[error("--as-group needs --as")]
    GroupWithoutUser,
}

impl Target {
    /// Reads files only: no connection is made and no credential plugin runs.
    pub async fn locate(&self) -> Result<Located, LocateError> {
        let mut located = match self.read_kubeconfig()? {
            Some(file) => self.pick_context(file).await?,
            None => {
                let config = kube::Config::incluster().map_err(|_| LocateError::NoKubeconfig)?;
                Located { context: "in-cluster".into(), in_cluster: true, config }
            }
        };
        let config = &mut located.config;
        if let Some(user) = &self.as_user {
            config.auth_info.impersonate = Some(user.clone());
            config.auth_info.impersonate_groups = Some(self.as_group.clone());
        } else if !self.as_group.is_empty() {
            return Err(LocateError::GroupWithoutUser);
        }
        // The server takes the field manager's name from this.
        config.headers.push((USER_AGENT, HeaderValue::from_static(concat!("nodegate/", env!("CARGO_PKG_VERSION")))));
        // Callers retry, with deadlines and from fresh state.
        config.default_retry = false;
        config.connect_timeout = Some(Duration::from_secs(10));
        Ok(located)
    }

    pub fn contexts(&self) -> Result<Vec<String>, LocateError> {
        Ok(self.read_kubeconfig()?.map(|file| context_names(&file)).unwrap_or_default())
    }

    fn read_kubeconfig(&self) -> Result<Option<Kubeconfig>, LocateError> {
        let paths = match (&self.kubeconfig, std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty())) {
            (Some(path), _) => vec![path.clone()],
            // kubectl passes over the files in this list that do not exist.
            (None, Some(list)) => std::env::split_paths(&list).filter(|path| path.exists()).collect(),
            (None, None) => {
                std::env::home_dir().map(|home| home.join(".kube/config")).into_iter().filter(|p| p.exists()).collect()
            }
        };
        let mut merged: Option<Kubeconfig> = None;
        for path in paths {
            // The first line names the place. The rest would quote the file, which holds secrets.
            let unusable = |error| {
                let cause = super::error::root_cause(&error);
                LocateError::Unusable(format!("{}: {}", path.display(), cause.lines().next().unwrap_or_default()))
            };
            let file = Kubeconfig::read_from(&path).map_err(unusable)?;
            merged = Some(match merged {
                Some(earlier) => earlier.merge(file).map_err(unusable)?,
                None => file,
            });
        }
        Ok(merged)
    }

    async fn pick_context(&self, file: Kubeconfig) -> Result<Located, LocateError> {
        let names = context_names(&file);
        let known = if names.is_empty() { "(none)".into() } else { crate::model::some_of(&names, 20) };
        let Some(name) = self.context.clone().or(file.current_context.clone()).filter(|name| !name.is_empty()) else {
            return Err(if names.is_empty() { LocateError::NoKubeconfig } else { LocateError::NoContext(known) });
        };
        if !names.contains(&name) {
            return Err(LocateError::UnknownContext { name, known });
        }
        let options = KubeConfigOptions { context: Some(name.clone()), ..Default::default() };
        let config = kube::Config::from_custom_kubeconfig(file, &options).await;
        let config = config.map_err(|error| LocateError::Unusable(error.to_string()))?;
        Ok(Located { context: name, in_cluster: false, config })
    }
}

fn context_names(file: &Kubeconfig) -> Vec<String> {
    file.contexts.iter().map(|context| context.name.clone()).collect()
}
