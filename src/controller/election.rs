//! Leader election on upstream's Lease, with upstream's timing.
//!
//! Within a namespace the Lease's resourceVersion decides any race. Across namespaces each candidate first takes its
//! own Lease and then looks for others, so of two that start at once, at least one sees the other.

use std::time::Duration;

use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};

use super::{
    Election, Role, Term, can_see,
    lease_guard::{LeaseGuard, Moment},
    rivals::{LEASE_DURATION, Rivals},
};
use crate::{
    cluster::{Api, ApiError, Call, Optional, Store, list, paths},
    model::{GUEST_PREFIX, IDENTITY_PREFIX, Kind, LEASE_NAME, Lease, micro_stamp},
};

const RENEW_EVERY: Duration = Duration::from_secs(2);
const POLL_EVERY: Duration = Duration::from_secs(1);
const REQUEST_DEADLINE: Duration = Duration::from_secs(4);
/// How long to go without asking for the Leases of all namespaces, once that was refused.
const LIST_PAUSE: Duration = Duration::from_secs(60);

pub struct Elector {
    api: Api,
    store: Store,
    election: Election,
    identity: String,
    /// Where we last tried to write the Lease, and so may have to give it up.
    namespace: Option<String>,
    /// The Lease as we last wrote it.
    written: Option<Value>,
    /// That of our latest term.
    guard: Option<LeaseGuard>,
    rivals: Rivals,
    list_again_at: Instant,
}

enum Claim {
    /// It was ours already.
    Renewed,
    Taken,
    HeldBy(String),
}

impl Elector {
    pub fn new(api: Api, store: Store, election: Election) -> Self {
        let prefix = if election == Election::Guest { GUEST_PREFIX } else { IDENTITY_PREFIX };
        let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
        let identity = format!("{prefix}{}_{:016x}", host.trim_start_matches(IDENTITY_PREFIX), fastrand::u64(..));
        let (rivals, list_again_at) = (Rivals::default(), Instant::now());
        Self { api, store, election, identity, namespace: None, written: None, guard: None, rivals, list_again_at }
    }

    /// Waits until the Lease is ours and we can see nodes and rules. A Lease of ours that stands in another's way is
    /// given up, but not before `may_land_until`.
    pub async fn acquire(&mut self, may_land_until: Option<Instant>, announce: &impl Fn(Role)) -> Term {
        loop {
            // After an outage, the resourceVersion that we wrote may be that of another's Lease in a restored etcd.
            self.written = None;
            let sent = Moment::now(&self.store);
            let cluster = self.store.snapshot();
            if !can_see(&cluster) {
                // Whoever cannot see must not keep the Lease from one who can. A short outage costs no hand-over.
                let outage = [Kind::Nodes, Kind::Rules].iter().find_map(|&kind| cluster.feed(kind).outage.as_ref());
                if let (Some(outage), false) = (outage, self.is_leading()) {
                    announce(Role::Blocked(outage.message.clone()));
                    self.release(may_land_until).await;
                }
                _ = timeout(POLL_EVERY, self.store.until(can_see)).await;
                continue;
            }
            let outcome = self.campaign(may_land_until).await;
            let is_unbroken = matches!(outcome, Ok(Claim::Renewed)) && self.is_leading();
            match outcome {
                Ok(Claim::Renewed | Claim::Taken) => {
                    let guard = self.guard.insert(LeaseGuard::since(sent, &self.store)).clone();
                    let inherited_doubt = self.rivals.may_land_until();
                    return Term { guard, is_unbroken, inherited_doubt };
                }
                Ok(Claim::HeldBy(holder)) => {
                    self.guard = None;
                    announce(Role::StandingBy(holder));
                }
                Err(error) if error.is_conflict() || self.is_leading() => {}
                Err(error) => announce(Role::Blocked(error.to_string())),
            }
            // Uneven, so that two candidates in different namespaces do not keep making way for each other.
            sleep(POLL_EVERY.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
        }
    }

    pub fn is_leading(&self) -> bool {
        self.guard.as_ref().is_some_and(LeaseGuard::is_valid)
    }

    /// Renews the Lease, and returns when it is lost or a rival leads in another namespace.
    pub async fn keep(&mut self, guard: &LeaseGuard) {
        let namespace = self.namespace.clone().unwrap_or_default();
        let mut pause = RENEW_EVERY;
        loop {
            sleep(pause.min(guard.remaining())).await;
            let sent = Moment::now(&self.store);
            if !guard.is_valid() {
                break;
            }
            pause = match timeout(guard.remaining(), self.claim(&namespace)).await {
                Ok(Ok(Claim::Renewed)) => {
                    guard.renew(sent);
                    // A rival that may not look beyond its own namespace leads without asking.
                    _ = timeout(RENEW_EVERY, self.look_everywhere()).await;
                    if self.rival_to(&namespace).is_some() {
                        break;
                    }
                    RENEW_EVERY
                }
                // Somebody else wrote the Lease, and may be enforcing already.
                Ok(Err(error)) if error.is_conflict() && !pause.is_zero() => Duration::ZERO,
                Ok(Err(error)) => {
                    tracing::warn!("cannot renew the Lease: {error}");
                    error.retry_after().unwrap_or(POLL_EVERY)
                }
                Ok(Ok(Claim::Taken | Claim::HeldBy(_))) | Err(_) => break,
            };
        }
        self.guard = None;
    }

    /// Lets the next leader start at once, which tells it that no write of ours is on its way. So before
    /// `may_land_until` the Lease is left to run out instead.
    pub async fn release(&mut self, may_land_until: Option<Instant>) {
        // Our word also covers the leader that we took the Lease from.
        if may_land_until.max(self.rivals.ousted_may_land_until()).is_some_and(|until| Instant::now() < until) {
            return;
        }
        let Some(namespace) = self.namespace.take() else { return };
        self.written = None;
        self.guard = None;
        let path = lease_path(&namespace);
        let giving_up = async {
            let mut lease: Value = self.api.get(&path).await?;
            if lease["spec"]["holderIdentity"] == *self.identity {
                lease["spec"]["holderIdentity"] = "".into();
                lease["spec"]["leaseDurationSeconds"] = 1.into();
                self.api.send(Call::replace(&path, &lease)).await?;
            }
            Ok::<_, ApiError>(())
        };
        if !matches!(timeout(REQUEST_DEADLINE, giving_up).await, Ok(Ok(()))) {
            tracing::warn!("could not give up the Lease; it runs out within {LEASE_DURATION:?}");
        }
    }

    async fn campaign(&mut self, may_land_until: Option<Instant>) -> Result<Claim, ApiError> {
        let leases = self.look_everywhere().await?;
        let namespace = self.choose_namespace(&leases).await?;
        // Where Leases cannot be listed, only a claim reads ours.
        let is_seen = |rival: &&Lease| !leases.is_empty() || rival.namespace != *namespace;
        let rival = self.rival_to(&namespace).filter(is_seen).map(|rival| rival.holder_name().to_owned());
        if rival.is_some() || self.namespace.as_ref() != Some(&namespace) {
            self.release(may_land_until).await;
        }
        if let Some(holder) = rival {
            return Ok(Claim::HeldBy(holder));
        }
        let claim = self.claim(&namespace).await?;
        if !matches!(claim, Claim::HeldBy(_)) {
            self.look_everywhere().await?;
        }
        Ok(self.rivals.alive(&namespace).next().map_or(claim, |rival| Claim::HeldBy(rival.holder_name().into())))
    }

    /// A holder to make way for. A console in another namespace is none, unless we are one too: it steps down when it
    /// sees our Lease, so we keep that and wait.
    fn rival_to<'a>(&'a self, namespace: &'a str) -> Option<&'a Lease> {
        let is_guest = self.election == Election::Guest;
        self.rivals.alive(namespace).find(|rival| is_guest || rival.namespace == *namespace || !rival.held_by_console())
    }

    /// The Leases of all namespaces. None, if we may not look beyond our own, as under upstream's role.
    async fn look_everywhere(&mut self) -> Result<Vec<Lease>, ApiError> {
        let asked = Instant::now();
        let mut leases = Vec::new();
        if self.list_again_at <= asked {
            match list::<Lease>(&self.api, paths::collection(Kind::Leases, None), drop).await {
                Ok(listing) => leases = listing.objects,
                Err(error) if error.code() == Some(403) => self.list_again_at = asked + LIST_PAUSE,
                Err(error) => return Err(error),
            }
        }
        for lease in &leases {
            self.rivals.observe(lease, &self.identity, asked);
        }
        if self.list_again_at <= asked {
            self.rivals.observe_absence(|namespace| leases.iter().all(|lease| lease.namespace != *namespace), asked);
        }
        Ok(leases)
    }

    async fn choose_namespace(&self, leases: &[Lease]) -> Result<String, ApiError> {
        if let Election::Lease { namespace: Some(namespace) } = &self.election {
            return Ok(namespace.clone());
        }
        if let Some(lease) = leases.iter().max_by_key(|lease| (lease.holder == *self.identity, lease.renewed)) {
            return Ok(lease.namespace.to_string());
        }
        match self.api.get::<IgnoredAny>("/api/v1/namespaces/nrr-system").await {
            Ok(_) => Ok("nrr-system".into()),
            Err(error) if matches!(error.code(), Some(403 | 404)) => Ok("kube-system".into()),
            Err(error) => Err(error),
        }
    }

    /// Takes or renews the Lease, unless another holds it.
    async fn claim(&mut self, namespace: &str) -> Result<Claim, ApiError> {
        let (path, asked) = (lease_path(namespace), Instant::now());
        let stored = match self.written.take() {
            Some(lease) if self.namespace.as_deref() == Some(namespace) => Some(lease),
            _ => {
                let reply = self.api.send(Call::get(&path).deadline(REQUEST_DEADLINE)).await;
                reply.and_then(|reply| reply.json()).optional()?
            }
        };
        let seen = stored.as_ref().map(read).transpose()?;
        match &seen {
            Some(lease) => self.rivals.observe(lease, &self.identity, asked),
            None => self.rivals.observe_absence(|other| other == namespace, asked),
        }
        if let Some(rival) = self.rivals.alive(namespace).find(|rival| rival.namespace == *namespace) {
            return Ok(Claim::HeldBy(rival.holder_name().into()));
        }
        let is_ours = seen.is_some_and(|lease| lease.holder == *self.identity);
        let call = self.write(stored, namespace, is_ours);
        self.namespace = Some(namespace.into());
        let written = self.api.send(call.deadline(REQUEST_DEADLINE)).await?.json()?;
        self.rivals.observe(&read(&written)?, &self.identity, asked);
        self.written = Some(written);
        Ok(if is_ours { Claim::Renewed } else { Claim::Taken })
    }

    /// The request that makes us the holder.
    fn write(&self, stored: Option<Value>, namespace: &str, is_ours: bool) -> Call {
        let now = micro_stamp(self.store.now());
        let mut spec = json!({
            "holderIdentity": self.identity, "leaseDurationSeconds": LEASE_DURATION.as_secs(),
            "acquireTime": now, "renewTime": now, "leaseTransitions": 0,
        });
        let Some(mut lease) = stored else {
            let metadata = json!({"name": LEASE_NAME, "namespace": namespace});
            let lease =
                json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata, "spec": spec});
            return Call::create(paths::leases(namespace), &lease);
        };
        let transitions = lease["spec"]["leaseTransitions"].as_i64().unwrap_or(0);
        if is_ours {
            spec["acquireTime"] = lease["spec"]["acquireTime"].take();
            spec["leaseTransitions"] = transitions.into();
        } else {
            spec["leaseTransitions"] = (transitions + 1).min(i32::MAX.into()).into();
        }
        lease["spec"] = spec;
        Call::replace(lease_path(namespace), &lease)
    }
}

fn read(lease: &Value) -> Result<Lease, ApiError> {
    Lease::deserialize(lease).map_err(|error| ApiError::Garbled(error.to_string()))
}

fn lease_path(namespace: &str) -> String {
    format!("{}/{LEASE_NAME}", paths::leases(namespace))
}
