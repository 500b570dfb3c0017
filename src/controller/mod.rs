//! The loop that enforces the rules.

mod attempts;
mod books;
mod enforcer;
mod events;
mod lease;
pub mod metrics;
mod observe;
mod paperwork;
mod queue;
pub mod serve;
mod status;
pub mod webhook;
mod writes;

use std::sync::Arc;

pub use observe::*;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use self::{
    enforcer::Enforcer,
    lease::{Authority, Elector},
};
use crate::{
    cluster::{Api, Store},
    model::{Subject, What},
};

#[derive(Clone)]
pub struct Options {
    pub election: Election,
    pub observer: Arc<dyn Observer>,
    pub writes_in_flight: usize,
    pub writes_per_second: Option<f64>,
    /// Told what the controller is doing.
    pub role: watch::Sender<Role>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            election: Election::Lease { namespace: None },
            observer: Arc::new(()),
            writes_in_flight: 16,
            writes_per_second: None,
            role: watch::Sender::default(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Election {
    Off,
    /// With no namespace: where the Lease already is, else `nrr-system` if that exists, else `kube-system`.
    Lease {
        namespace: Option<String>,
    },
    /// A console. It also steps down as soon as its store shows a live Lease in another namespace.
    Guest,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Role {
    #[default]
    Starting,
    /// Somebody else holds the Lease.
    StandingBy(String),
    /// The Lease cannot be read or written.
    Blocked(String),
    Leading,
}

/// Enforces the rules in `store` until `stop`. It returns once the Lease is given up.
pub async fn run(api: Api, store: Store, options: Options, stop: CancellationToken) {
    let announce = |role: Role| {
        if options.role.send_replace(role.clone()) == role {
            return;
        }
        options.observer.leading(role == Role::Leading);
        let text = match role {
            Role::Starting => "stopped enforcing".to_owned(),
            Role::StandingBy(holder) => format!("standing by while {holder} holds the Lease"),
            Role::Blocked(cause) => format!("cannot take the Lease: {cause}"),
            Role::Leading => "enforcing the rules".to_owned(),
        };
        tracing::info!("{text}");
        store.record(Subject::Cluster, || What::Notice(text));
    };
    let mut enforcer = Enforcer::new(api.clone(), store.clone(), options.clone());
    if options.election == Election::Off {
        announce(Role::Leading);
        enforcer.run(Authority::unlimited(), &stop).await;
        return announce(Role::Starting);
    }
    let mut elector = Elector::new(api, store.clone(), options.election.clone());
    while let Some(authority) = stop.run_until_cancelled(elector.acquire(&announce)).await {
        announce(Role::Leading);
        tokio::select! {
            () = elector.keep(&authority) => {}
            () = enforcer.run(authority.clone(), &stop) => {}
        }
        enforcer.abandon_writes();
        announce(Role::Starting);
    }
    elector.release().await;
}
