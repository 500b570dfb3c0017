//! The loop that enforces the rules.

mod attempts;
mod contests;
mod election;
mod enforcer;
mod events;
mod lease_guard;
pub mod metrics;
mod observe;
mod pacing;
mod queue;
mod reservations;
mod rivals;
mod rule_state;
mod rule_writer;
mod status;
pub mod webhook;
mod writes;

use std::sync::Arc;

pub use observe::{Observer, Operation};
use tokio::{sync::watch, time::Instant};
use tokio_util::sync::CancellationToken;

use self::{election::Elector, enforcer::Enforcer, lease_guard::LeaseGuard};
use crate::{
    cluster::{Api, Store},
    model::{Cluster, Kind, Subject, What},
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
    /// A console. It gives way to any controller that takes the Lease in another namespace.
    Guest,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Role {
    #[default]
    Starting,
    /// Somebody else holds the Lease.
    StandingBy(String),
    /// The Lease cannot be read or written, or nodes or rules cannot be watched.
    Blocked(String),
    Leading,
}

/// One spell of leading.
struct Term {
    guard: LeaseGuard,
    /// Nobody else can have led since our last term, so the store has all writes but our own.
    is_unbroken: bool,
    /// Until when a write may land from a leader that did not hand over.
    inherited_doubt: Option<Instant>,
}

fn can_see(cluster: &Cluster) -> bool {
    cluster.is_live(&[Kind::Nodes, Kind::Rules])
}

/// Enforces the rules in `store` until `stop`. It returns once it has given up the Lease, or left it to run out.
///
/// It spawns no task and reads the time only from `store` and tokio, so a simulation can pause and replay it.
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
        let term = Term { guard: LeaseGuard::unlimited(&store), is_unbroken: true, inherited_doubt: None };
        while stop.run_until_cancelled(store.until(can_see)).await.is_some() {
            enforcer.run(&term, &stop).await;
        }
        return announce(Role::Starting);
    }
    let mut elector = Elector::new(api, store.clone(), options.election.clone());
    while let Some(term) = stop.run_until_cancelled(elector.acquire(enforcer.may_land_until(), &announce)).await {
        announce(Role::Leading);
        tokio::select! {
            biased;
            () = elector.keep(&term.guard) => {}
            () = enforcer.run(&term, &stop) => {}
        }
        enforcer.abandon_writes();
        if !elector.is_leading() {
            announce(Role::Starting);
        }
    }
    announce(Role::Starting);
    elector.release(enforcer.may_land_until()).await;
}
