//! The event loop: all of the console's I/O.

mod analyst;
mod disk;
mod drafts;
mod effects;
mod files;
mod on_screen;
mod rewind;
mod session;
mod terminal;

use std::{io::IsTerminal, task::Poll, time::Duration};

use chrono::Utc;
use color_eyre::eyre::{Result, WrapErr, ensure};
use futures::StreamExt;
pub use rewind::RecordingFolder;
pub use session::{Connector, FoundCluster};
use tokio::{
    signal::unix::{SignalKind, signal},
    time::{Instant, sleep, sleep_until},
};
use tokio_util::sync::CancellationToken;

use self::{
    analyst::Analyst,
    disk::Disk,
    drafts::DraftKeeper,
    session::{Consent, Session},
    terminal::Tty,
};
use super::{Hosting, Message, Settings, State, VIEWS, View, draw, question::Answer, settle, state::Page, update};
use crate::{cluster::Follower, controller::Role, model::Kind};

/// Under steady churn the cluster is looked at this often. After a quiet spell the first few changes show at once.
const LOOK_EVERY: Duration = Duration::from_millis(200);
const LOOKS_SAVED_UP: u32 = 4;
/// Ages on screen count seconds.
const TICK: Duration = Duration::from_secs(1);
/// After a signal, how long giving up the Lease and restoring the terminal may take.
const GRACE: Duration = Duration::from_secs(6);

pub struct Launch {
    pub found: FoundCluster,
    pub connector: Connector,
    pub settings: Settings,
    pub view: &'static dyn View,
    pub host: bool,
}

struct Console {
    state: State,
    session: Session,
    analyst: Analyst,
    connector: Connector,
    disk: Disk,
    drafts: DraftKeeper,
    /// `None` while the terminal is lent to another program.
    screen: Option<Tty>,
    ending: CancellationToken,
}

/// Runs until the user quits or a signal comes. It blocks on the terminal, so it must not run on a worker thread.
pub async fn run(Launch { found, connector, settings, view, host }: Launch) -> Result<()> {
    ensure!(std::io::stdout().is_terminal(), "the console needs a terminal; `nodegate status` prints its first screen");
    let (mut session, ending) = (Session::open(found, &connector.config), CancellationToken::new());
    end_on_signal(ending.clone())?;
    terminal::exit_on_panic();
    let screen = Tty::take(connector.config.mouse).wrap_err("cannot use the terminal")?;
    if host {
        session.host(&ending, Consent::Flag);
    }
    let hosting = if host { Hosting::On(Role::Starting) } else { Hosting::Off };
    let mut state =
        State::new(settings, session.info.clone(), VIEWS, view, hosting, screen.terminal.size()?, Utc::now());
    state.archive = session.archive.clone();
    let (analyst, disk, drafts) = (Analyst::default(), Disk::default(), DraftKeeper::start());
    let mut console = Console { state, session, analyst, connector, disk, drafts, screen: Some(screen), ending };

    let outcome = console.run().await;
    console.ending.cancel();
    // The last edit becomes a draft, however the console ended.
    _ = console.settle().await;
    console.screen = None;
    console.session.stop_hosting().await;
    console.session.stop_recording().await;
    let (kept, saved) = tokio::join!(console.drafts.finish(), console.disk.finish());
    outcome.and(kept).and(saved)
}

fn end_on_signal(ending: CancellationToken) -> Result<()> {
    for kind in [SignalKind::terminate(), SignalKind::hangup(), SignalKind::interrupt(), SignalKind::quit()] {
        let (mut signals, ending) = (signal(kind)?, ending.clone());
        let from_keys = [SignalKind::interrupt(), SignalKind::quit()].contains(&kind);
        tokio::spawn(async move {
            while signals.recv().await.is_some() && from_keys && !terminal::is_taken() {}
            ending.cancel();
            sleep(GRACE).await;
            terminal::abandon()
        });
    }
    Ok(())
}

impl Console {
    async fn run(&mut self) -> Result<()> {
        let mut next_look = Instant::now();
        while !self.ending.is_cancelled() {
            self.settle().await?;
            let next_question = self.analyst.consider(&self.state);
            self.session.serve(&self.state);
            if let Some(screen) = &mut self.screen {
                screen.terminal.draw(|frame| draw(&self.state, frame)).wrap_err("cannot draw")?;
            }

            let tick = Instant::now() + TICK;
            let mut wake = next_question.map_or(tick, |at| at.min(tick));
            let message = loop {
                match self.receive(&mut next_look, wake).await? {
                    // A question fell due, and nothing on screen has changed.
                    None if wake < tick && !self.ending.is_cancelled() => {
                        wake = self.analyst.consider(&self.state).map_or(tick, |at| at.min(tick));
                    }
                    message => break message,
                }
            };
            self.handle(Message::Clock(Utc::now())).await?;
            if let Some(message) = message {
                self.handle(message).await?;
            }
            // Keys that came in a burst share one frame.
            while !self.ending.is_cancelled()
                && let Some(screen) = &mut self.screen
                && let Poll::Ready(Some(event)) = futures::poll!(screen.events.next())
            {
                self.handle(Message::Terminal(event.wrap_err("cannot read the terminal")?)).await?;
            }
        }
        Ok(())
    }

    async fn settle(&mut self) -> Result<()> {
        let effects = settle(&mut self.state);
        self.carry_out(effects).await
    }

    /// The next message, or `None` at `wake` or at the end.
    async fn receive(&mut self, next_look: &mut Instant, wake: Instant) -> Result<Option<Message>> {
        let is_paused = self.state.screens.page().is_some_and(Page::is_paused_log);
        let Self { session, analyst, screen: Some(screen), ending, disk, drafts, .. } = self else { return Ok(None) };
        let changed = async {
            if Instant::now() < *next_look {
                sleep_until(*next_look).await;
            }
            session.follower.changed().await;
        };
        Ok(tokio::select! {
            biased;
            () = ending.cancelled() => None,
            Some(event) = screen.events.next() => Some(Message::Terminal(event.wrap_err("cannot read the terminal")?)),
            Some(answer) = analyst.next() => Some(Message::Answer(answer)),
            Some(ended) = session.tasks.join_next() => ended.ok().flatten(),
            Some(message) = drafts.replies.recv() => Some(message),
            message = disk.next() => Some(message),
            Ok(()) = session.role.changed() => Some(Message::Role(session.role.borrow_and_update().clone())),
            Ok(()) = session.log.changed(), if !is_paused => {
                session.log.borrow_and_update().clone().map(|(topic, sheet)| Message::Answer(Answer::Sheet(topic, sheet)))
            }
            () = changed => Some(look(&session.follower, next_look)),
            () = sleep_until(wake) => None,
        })
    }

    async fn handle(&mut self, message: Message) -> Result<()> {
        match &message {
            Message::Cluster(..) if self.state.is_rewound() => {}
            Message::Cluster(cluster, touched) if touched.rule_intent || self.state.learns_from(cluster) => {
                self.analyst.hurry()
            }
            Message::Terminal(event) => self.disk.give_up_on(event),
            Message::Performed(..) => self.session.retry_watches(),
            _ => {}
        }
        let effects = update(&mut self.state, message);
        self.carry_out(effects).await
    }
}

/// Takes what has changed, and sets when the next look is due.
fn look(follower: &Follower, next_look: &mut Instant) -> Message {
    let (cluster, touched) = follower.take();
    let saved_up = Instant::now().checked_sub(LOOK_EVERY * LOOKS_SAVED_UP).unwrap_or(*next_look);
    // Lists and outages are few, and what the user is waiting for.
    let awaited = touched.feeds || !cluster.feed(Kind::Nodes).is_settled();
    *next_look = if awaited { saved_up } else { saved_up.max(*next_look) + LOOK_EVERY };
    Message::Cluster(Box::new(cluster), touched)
}
