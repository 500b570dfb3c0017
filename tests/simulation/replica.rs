//! A machine that runs the controller. Its process can be stopped, killed and paused, and its clock can be wrong.

use std::{
    future::poll_fn,
    ops::Range,
    pin::pin,
    sync::Arc,
    task::{Poll, ready},
    time::Duration,
};

use chrono::TimeDelta;
use nodegate::{
    cluster::{Access, Api, Clock, Store, watch},
    controller::{self, Election, Options, Role},
    model::{Cluster, Kind},
};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use crate::{
    network::{Link, Weather},
    world::World,
};

pub struct Replica {
    pub name: &'static str,
    pub weather: Arc<Mutex<Weather>>,
    /// How far its clock is ahead.
    pub skew: Arc<Mutex<TimeDelta>>,
    election: Election,
    process: Option<Process>,
    /// Processes that were told to stop, and may not have yet.
    stopping: Vec<Process>,
    starts: u32,
}

struct Process {
    role: tokio::sync::watch::Receiver<Role>,
    stop: CancellationToken,
    pause: Arc<Mutex<Option<Range<Instant>>>>,
    task: AbortOnDropHandle<()>,
}

impl Replica {
    pub fn new(name: &'static str, election: Election, skew: TimeDelta) -> Self {
        let (weather, skew) = (Arc::default(), Arc::new(Mutex::new(skew)));
        Self { name, weather, skew, election, process: None, stopping: vec![], starts: 0 }
    }

    pub fn is_leading(&self) -> bool {
        self.process.as_ref().is_some_and(|process| *process.role.borrow() == Role::Leading)
    }

    pub fn is_running(&self) -> bool {
        self.process.is_some()
    }

    /// The controller must not return, or panic, unless it was told to stop.
    pub fn has_died(&self) -> bool {
        self.process.as_ref().is_some_and(|process| process.task.is_finished())
    }

    pub fn start(&mut self, world: &Arc<World>) {
        self.starts += 1;
        let name = format!("{}{}", self.name, self.starts);
        world.log(|| format!("{name} starts: {:?}, clock ahead by {}", self.election, self.skew.lock()));
        let api = Api::from_client(Link::new(name, world, &self.weather).client(), Access::ReadWrite);
        let (true_clock, skew) = (world.clock.clone(), self.skew.clone());
        let store = Store::with_clock(Cluster::default(), Clock::new(move || true_clock.now() + *skew.lock()));
        let options = Options { election: self.election.clone(), ..Options::default() };
        let (role, stop, pause) = (options.role.subscribe(), CancellationToken::new(), Arc::<Mutex<_>>::default());
        let stopped = stop.clone();
        let process = async move {
            tokio::select! {
                biased;
                () = watch(&api, &store, Kind::Nodes) => {}
                () = watch(&api, &store, Kind::Rules) => {}
                () = controller::run(api.clone(), store.clone(), options, stopped) => {}
            }
        };
        let task = AbortOnDropHandle::new(tokio::spawn(pausable(process, pause.clone())));
        self.process = Some(Process { role, stop, pause, task });
    }

    /// SIGKILL.
    pub fn crash(&mut self) {
        self.process = None;
    }

    /// SIGTERM.
    pub fn stop(&mut self) {
        if let Some(process) = self.process.take() {
            process.stop.cancel();
            self.stopping.push(process);
        }
    }

    /// SIGSTOP, and later SIGCONT. What it is doing at this instant it finishes first.
    pub fn pause(&self, span: Duration) {
        if let Some(process) = &self.process {
            let (mut pause, from) = (process.pause.lock(), Instant::now() + Duration::from_micros(1));
            if pause.as_ref().is_none_or(|pause| pause.end < from) {
                *pause = Some(from..from + span);
            }
        }
    }
}

/// Runs `process`, except during the pause. Its timers run on.
async fn pausable(process: impl Future<Output = ()>, pause: Arc<Mutex<Option<Range<Instant>>>>) {
    let (mut process, mut wake) = (pin!(process), pin!(sleep_until(Instant::now())));
    poll_fn(|context| -> Poll<()> {
        if let Some(pause) = pause.lock().clone().filter(|pause| pause.contains(&Instant::now())) {
            wake.as_mut().reset(pause.end);
            ready!(wake.as_mut().poll(context));
        }
        process.as_mut().poll(context)
    })
    .await;
}
