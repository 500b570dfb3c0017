//! Finding a cluster, as kubectl does.

mod address;
mod kubeconfig;
mod proxy;

use std::{path::PathBuf, time::Duration};

pub(super) use address::{host_and_port, is_loopback};
use http::{HeaderValue, header::USER_AGENT};
use kube::config::Kubeconfig;

use crate::report::Destination;

/// What stands for the context's name in a pod that runs on its service account.
const IN_CLUSTER: &str = "in-cluster";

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
    /// In place of the context's. Only some commands have a flag for it.
    #[arg(skip)]
    pub namespace: Option<String>,
}

/// A [`Target`] that was found.
#[derive(Clone)]
pub struct Located {
    pub context: String,
    /// Running in a pod, on its service account.
    pub in_cluster: bool,
    pub config: kube::Config,
    /// What a command that we suggest needs, to reach the same cluster as the same user.
    pub destination: Destination,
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
    #[error("cannot use the proxy in {variable}: {cause}")]
    Proxy { variable: &'static str, cause: &'static str },
    #[error("--as-group needs --as")]
    GroupWithoutUser,
}

impl Target {
    /// Reads files only: no connection is made and no credential plugin runs.
    pub async fn locate(&self) -> Result<Located, LocateError> {
        let target = self.clone();
        let located = tokio::task::spawn_blocking(move || target.read()).await;
        located.map_err(|error| LocateError::Unusable(error.to_string()))?
    }

    fn read(&self) -> Result<Located, LocateError> {
        let file = kubeconfig::read(self.kubeconfig.as_deref())?;
        let mut located = if file.contexts.is_empty() { self.service_account()? } else { self.pick_context(&file)? };
        located.destination = self.destination(&located.context, file.current_context.as_deref());
        let config = &mut located.config;
        if let Some(namespace) = &self.namespace {
            config.default_namespace = namespace.clone();
        }
        if let Some(user) = &self.as_user {
            config.auth_info.impersonate = Some(user.clone());
            config.auth_info.impersonate_groups = Some(self.as_group.clone());
        } else if !self.as_group.is_empty() {
            return Err(LocateError::GroupWithoutUser);
        }
        // The server takes the field manager's name from this.
        config.headers.push((USER_AGENT, HeaderValue::from_static(concat!("nodegate/", env!("CARGO_PKG_VERSION")))));
        config.connect_timeout = Some(Duration::from_secs(10));
        Ok(located)
    }

    fn destination(&self, context: &str, current: Option<&str>) -> Destination {
        let file = self.kubeconfig.iter().map(|path| std::path::absolute(path).unwrap_or_else(|_| path.clone()));
        let mut flags: Vec<_> = file.map(|path| ("--kubeconfig", path.display().to_string())).collect();
        if current != Some(context) && context != IN_CLUSTER {
            flags.push(("--context", context.into()));
        }
        flags.extend(self.as_user.iter().map(|user| ("--as", user.clone())));
        flags.extend(self.as_group.iter().map(|group| ("--as-group", group.clone())));
        Destination(flags.into_iter().flat_map(|(flag, value)| [flag.into(), value]).collect())
    }

    pub fn contexts(&self) -> Result<Vec<String>, LocateError> {
        Ok(context_names(&kubeconfig::read(self.kubeconfig.as_deref())?))
    }

    fn service_account(&self) -> Result<Located, LocateError> {
        // The pod's own cluster must not stand in for a context that was asked for by name.
        if self.context.as_deref().is_some_and(|name| !name.is_empty() && name != IN_CLUSTER) {
            return Err(LocateError::NoKubeconfig);
        }
        let config = kube::Config::incluster().map_err(|_| LocateError::NoKubeconfig)?;
        Ok(Located { context: IN_CLUSTER.into(), in_cluster: true, config, destination: Destination::default() })
    }

    fn pick_context(&self, file: &Kubeconfig) -> Result<Located, LocateError> {
        let known = crate::model::some_of(context_names(file), 20);
        let Some(name) = self.context.iter().chain(&file.current_context).find(|name| !name.is_empty()).cloned() else {
            return Err(LocateError::NoContext(known));
        };
        let Some(named) = file.contexts.iter().find(|context| context.name == name) else {
            return Err(LocateError::UnknownContext { name, known });
        };
        let config = kubeconfig::config_of(file, named)?;
        Ok(Located { context: name, in_cluster: false, config, destination: Destination::default() })
    }
}

fn context_names(file: &Kubeconfig) -> Vec<String> {
    file.contexts.iter().map(|context| context.name.clone()).collect()
}
