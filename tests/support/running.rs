//! The real controller, in this process.

use nodegate::{
    cluster::{Api, Store, Watches},
    controller::{self, Election, Options, Role},
    model::Kind,
};
use tokio::sync::watch;
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use super::wait::eventually;

/// Dropping it is a crash: nothing more is written.
pub struct Running {
    pub store: Store,
    role: watch::Receiver<Role>,
    stop: CancellationToken,
    task: AbortOnDropHandle<()>,
    _watches: Watches,
}

impl Running {
    pub fn start(api: Api, store: Store, kinds: &[Kind], options: Options) -> Self {
        let (stop, role) = (CancellationToken::new(), options.role.subscribe());
        let watches = Watches::start(&api, &store, kinds);
        let task = AbortOnDropHandle::new(tokio::spawn(controller::run(api, store.clone(), options, stop.clone())));
        Self { store, role, stop, task, _watches: watches }
    }

    pub fn role(&self) -> Role {
        self.role.borrow().clone()
    }

    pub async fn await_role(&self, what: &str, check: impl Fn(&Role) -> bool) {
        eventually(what, || async { check(&self.role()) }).await;
    }

    pub async fn stop(self) {
        self.stop.cancel();
        self.task.await.unwrap();
    }
}

pub fn unelected() -> Options {
    Options { election: Election::Off, ..Options::default() }
}
