//! Leader election on upstream's Lease, with upstream's timing.

use std::{sync::Arc, time::Duration};

use chrono::Utc;
use parking_lot::Mutex;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};

use super::{Election, Role};
use crate::{
    cluster::{Api, ApiError, Call, Optional, Store, list, paths},
    model::{GUEST_PREFIX, IDENTITY_PREFIX, Kind, LEASE_NAME, Lease, Time, micro_stamp},
};

const LEASE_SECONDS: u64 = 15;
const RENEW_EVERY: Duration = Duration::from_secs(2);
/// Writing stops this long after the last renewal was sent, well before anybody else may take over.
const RENEW_DEADLINE: Duration = Duration::from_secs(10);
const POLL_EVERY: Duration = Duration::from_secs(1);
const REQUEST_DEADLINE: Duration = Duration::from_secs(4);

/// The right to write, which lapses unless it is renewed.
#[derive(Clone)]
pub struct Authority(Option<Arc<Mutex<Moment>>>);

/// By both clocks: the monotonic one stops while a laptop sleeps, and the wall clock can be set back.
#[derive(Clone, Copy)]
struct Moment(Instant, Time);

impl Moment {
    fn now() -> Self {
        Self(Instant::now(), Utc::now())
    }

    fn elapsed(self, now: Self) -> Duration {
        (now.0 - self.0).max((now.1 - self.1).to_std().unwrap_or_default())
    }
}

impl Authority {
    pub fn unlimited() -> Self {
        Self(None)
    }

    pub fn is_valid(&self) -> bool {
        !self.remaining(Moment::now()).is_zero()
    }

    fn remaining(&self, now: Moment) -> Duration {
        self.0.as_ref().map_or(Duration::MAX, |renewed| RENEW_DEADLINE.saturating_sub(renewed.lock().elapsed(now)))
    }

    fn renew(&self, sent: Moment) {
        if let Some(renewed) = &self.0 {
            *renewed.lock() = sent;
        }
    }
}

pub struct Elector {
    api: Api,
    store: Store,
    election: Election,
    identity: String,
    /// Where we last tried to write the Lease, and so may have to give it up.
    namespace: Option<String>,
    /// The Lease as we last wrote it.
    written: Option<Value>,
    watched: Option<Watched>,
    may_list: bool,
}

/// Another holder's Lease, as we have seen it.
struct Watched {
    version: Value,
    unchanged_since: Instant,
    /// We saw this version replace another, so we know its age by our own clock.
    timed: bool,
}

enum Attempt {
    Held,
    HeldBy(String),
}

impl Elector {
    pub fn new(api: Api, store: Store, election: Election) -> Self {
        let prefix = if election == Election::Guest { GUEST_PREFIX } else { IDENTITY_PREFIX };
        let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
        let identity = format!("{prefix}{}_{:016x}", host.trim_start_matches(IDENTITY_PREFIX), fastrand::u64(..));
        Self { api, store, election, identity, namespace: None, written: None, watched: None, may_list: true }
    }

    /// Waits until the Lease is ours.
    pub async fn acquire(&mut self, announce: &impl Fn(Role)) -> Authority {
        // Whoever cannot see nodes and rules must not keep the Lease from one who can.
        self.store.until(|cluster| cluster.feed(Kind::Nodes).listed && cluster.feed(Kind::Rules).listed).await;
        loop {
            let sent = Moment::now();
            match self.campaign().await {
                Ok(Attempt::Held) => return Authority(Some(Arc::new(Mutex::new(sent)))),
                Ok(Attempt::HeldBy(holder)) => announce(Role::StandingBy(holder)),
                Err(error) if error.is_conflict() => {}
                Err(error) => announce(Role::Blocked(error.to_string())),
            }
            sleep(POLL_EVERY).await;
        }
    }

    /// Renews the Lease, and returns when it is lost.
    pub async fn keep(&mut self, authority: &Authority) {
        let (store, own) = (self.store.clone(), self.namespace.clone().unwrap_or_default());
        let is_guest = self.election == Election::Guest;
        let outranked = store.until(|cluster| {
            // Of two consoles that started at once, the one in the first namespace stays.
            let outranks = |lease: &Lease| !lease.holder.starts_with(GUEST_PREFIX) || *lease.namespace < *own;
            cluster.leases.values().any(|lease| lease.namespace != *own && lease.is_live(Utc::now()) && outranks(lease))
        });
        let renewals = async {
            let mut pause = RENEW_EVERY;
            loop {
                sleep(pause.min(authority.remaining(Moment::now()))).await;
                let sent = Moment::now();
                if !authority.is_valid() {
                    return;
                }
                pause = match timeout(authority.remaining(sent), self.claim(&own)).await {
                    Ok(Ok(Attempt::Held)) => {
                        authority.renew(sent);
                        RENEW_EVERY
                    }
                    // Somebody else wrote the Lease, and may be enforcing already.
                    Ok(Err(error)) if error.is_conflict() && !pause.is_zero() => Duration::ZERO,
                    Ok(Err(error)) => {
                        tracing::warn!("cannot renew the Lease: {error}");
                        error.retry_after().unwrap_or(POLL_EVERY)
                    }
                    Ok(Ok(Attempt::HeldBy(_))) | Err(_) => return,
                };
            }
        };
        tokio::select! {
            () = renewals => {}
            _ = outranked, if is_guest => {}
        }
    }

    /// Lets the next enforcer start at once. If this fails, it waits for the Lease to run out.
    pub async fn release(&mut self) {
        let Some(namespace) = self.namespace.take() else { return };
        self.written = None;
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
            tracing::warn!("could not give up the Lease; it runs out within {LEASE_SECONDS} s");
        }
    }

    async fn campaign(&mut self) -> Result<Attempt, ApiError> {
        let leases = self.leases_everywhere().await?;
        let namespace = match &self.election {
            Election::Lease { namespace: Some(namespace) } => namespace.clone(),
            _ => match leases.iter().max_by_key(|lease| (lease.is_live(Utc::now()), lease.renewed)) {
                Some(lease) => lease.namespace.to_string(),
                None => self.default_namespace().await?,
            },
        };
        // A console gives way by itself, so only another console waits for it.
        let is_guest = self.election == Election::Guest;
        let rival = leases.iter().find(|lease| {
            lease.namespace != *namespace
                && lease.is_live(Utc::now())
                && lease.holder != *self.identity
                && (is_guest || !lease.holder.starts_with(GUEST_PREFIX))
        });
        if rival.is_some() || self.namespace.as_ref() != Some(&namespace) {
            self.release().await;
        }
        match rival {
            Some(rival) => Ok(Attempt::HeldBy(rival.holder_name().into())),
            None => self.claim(&namespace).await,
        }
    }

    /// Empty if we may not look beyond our own namespace, as under upstream's role.
    async fn leases_everywhere(&mut self) -> Result<Vec<Lease>, ApiError> {
        if !self.may_list {
            return Ok(vec![]);
        }
        match list::<Lease>(&self.api, paths::collection(Kind::Leases, ""), drop).await {
            Ok((mut leases, _)) => {
                // A store that watches leases has timed their renewals by our own clock.
                let watched = self.store.snapshot().leases;
                for lease in &mut leases {
                    lease.renewed = match watched.get(&lease.namespace) {
                        Some(seen) if seen.claimed_renewal == lease.claimed_renewal => seen.renewed,
                        seen => lease.renewed.max(seen.and_then(|seen| seen.renewed)),
                    };
                }
                Ok(leases)
            }
            Err(error) if error.code() == Some(403) => {
                self.may_list = false;
                Ok(vec![])
            }
            Err(error) => Err(error),
        }
    }

    async fn default_namespace(&self) -> Result<String, ApiError> {
        match self.api.get::<IgnoredAny>("/api/v1/namespaces/nrr-system").await {
            Ok(_) => Ok("nrr-system".into()),
            Err(error) if matches!(error.code(), Some(403 | 404)) => Ok("kube-system".into()),
            Err(error) => Err(error),
        }
    }

    /// Takes or renews the Lease, unless another holds it. The resourceVersion decides any race.
    async fn claim(&mut self, namespace: &str) -> Result<Attempt, ApiError> {
        let path = lease_path(namespace);
        let current = match self.written.take() {
            Some(lease) => Some(lease),
            None => {
                let reply = self.api.send(Call::get(&path).deadline(REQUEST_DEADLINE)).await;
                reply.and_then(|reply| reply.json()).optional()?
            }
        };
        let now = micro_stamp(Utc::now());
        let mut spec = json!({
            "holderIdentity": self.identity, "leaseDurationSeconds": LEASE_SECONDS,
            "acquireTime": now, "renewTime": now, "leaseTransitions": 0,
        });
        let call = if let Some(mut lease) = current {
            let seen = Lease::deserialize(&lease).map_err(|error| ApiError::Garbled(error.to_string()))?;
            let transitions = lease["spec"]["leaseTransitions"].as_i64().unwrap_or(0);
            if seen.holder == *self.identity {
                spec["acquireTime"] = lease["spec"]["acquireTime"].clone();
                spec["leaseTransitions"] = transitions.into();
            } else if self.is_abandoned(&seen, &lease["metadata"]["resourceVersion"]) {
                spec["leaseTransitions"] = (transitions + 1).min(i32::MAX.into()).into();
            } else {
                return Ok(Attempt::HeldBy(seen.holder_name().into()));
            }
            lease["spec"] = spec;
            Call::replace(path, &lease)
        } else {
            let metadata = json!({"name": LEASE_NAME, "namespace": namespace});
            let lease =
                json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata, "spec": spec});
            Call::create(paths::leases(namespace), &lease)
        };
        self.namespace = Some(namespace.into());
        self.written = Some(self.api.send(call.deadline(REQUEST_DEADLINE)).await?.json()?);
        Ok(Attempt::Held)
    }

    /// The holder's clock may be wrong, so its timestamp counts only if we never saw it renew, and saw it miss a turn.
    fn is_abandoned(&mut self, lease: &Lease, version: &Value) -> bool {
        let timed = self.watched.take_if(|watched| watched.version != *version).is_some();
        let fresh = || Watched { version: version.clone(), unchanged_since: Instant::now(), timed };
        let watched = self.watched.get_or_insert_with(fresh);
        let unchanged = watched.unchanged_since.elapsed();
        lease.holder.is_empty()
            || unchanged >= lease.duration.to_std().unwrap_or_default()
            || !watched.timed && unchanged >= 2 * RENEW_EVERY && !lease.is_live(Utc::now())
    }
}

fn lease_path(namespace: &str) -> String {
    format!("{}/{LEASE_NAME}", paths::leases(namespace))
}

#[cfg(test)]
mod tests {
    use chrono::TimeDelta;

    use super::*;

    #[test]
    fn authority_lapses_when_either_clock_says_so() {
        let renewed = Moment::now();
        let authority = Authority(Some(Arc::new(Mutex::new(renewed))));
        for (running, wall, valid) in [(9, 9, true), (10, 10, false), (1, 3600, false), (11, -3600, false)] {
            let now = Moment(renewed.0 + Duration::from_secs(running), renewed.1 + TimeDelta::seconds(wall));
            assert_eq!(!authority.remaining(now).is_zero(), valid, "{running} s running, {wall} s on the wall");
        }
    }
}
