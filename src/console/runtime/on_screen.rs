//! What is read from the cluster only for the screen: Events, a log, and the user's rights.

use std::{sync::Arc, time::Duration};

use foldhash::HashMap;
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout_at},
};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    cluster::{Api, ApiError, LogSource, PodLog, Reader},
    console::{
        State,
        sheet::{self, Sheet, Topic},
        state::Fetch,
    },
    model::{Cause, Key},
    ops::Right,
    report::{Remark, Tone},
};

const EVENTS_EVERY: Duration = Duration::from_secs(10);
/// A cursor that only passes over a pod fetches nothing.
const DWELL: Duration = Duration::from_millis(250);
/// However busy a log is, it is drawn no more often than this.
const LOG_EVERY: Duration = Duration::from_millis(100);
/// Somebody may grant a right that was refused.
const RIGHTS_EVERY: Duration = Duration::from_secs(30);

/// The latest text of the log that is open.
pub type LogSheet = Option<(Topic, Arc<Sheet>)>;

#[derive(Default)]
pub struct OnScreen {
    pub log: watch::Sender<LogSheet>,
    running: Option<(Fetch, AbortOnDropHandle<()>)>,
    asked: HashMap<Right, Instant>,
}

impl OnScreen {
    /// Starts what the screen now needs, and stops what it no longer does.
    pub fn fetch(&mut self, state: &State, reader: &Reader) {
        let wanted = state.fetch();
        let (Some(api), true) = (&reader.api, self.running.as_ref().map(|(fetch, _)| fetch) != wanted.as_ref()) else {
            return;
        };
        let wait = if state.screens.shows_view() { DWELL } else { Duration::ZERO };
        let (api, reader, log) = (api.clone(), reader.clone(), self.log.clone());
        self.running = wanted.map(|fetch| {
            let task = match fetch.clone() {
                Fetch::Log(pod, source) => tokio::spawn(follow_log(api, pod, source, log)),
                Fetch::Events(regarding) => tokio::spawn(async move {
                    sleep(wait).await;
                    loop {
                        reader.events(&regarding).await;
                        sleep(EVENTS_EVERY).await;
                    }
                }),
            };
            (fetch, AbortOnDropHandle::new(task))
        });
    }

    /// Those that the screen is unsure of, and that were not asked about lately.
    pub fn rights_due(&mut self, state: &State) -> Vec<Right> {
        self.asked.retain(|_, at| at.elapsed() < RIGHTS_EVERY);
        let mut rights = state.rights_to_check();
        rights.retain(|right| {
            !self.asked.contains_key(right) && self.asked.insert(right.clone(), Instant::now()).is_none()
        });
        rights
    }
}

async fn follow_log(api: Api, pod: Key, wanted: Option<LogSource>, sender: watch::Sender<LogSheet>) {
    let topic = Topic::Log(pod.clone(), wanted.clone());
    let publish = |sheet: Sheet| _ = sender.send_replace(Some((topic.clone(), sheet.into())));
    let failure = |error: ApiError| match error.cause() {
        Cause::Forbidden => format!("You may not get pods/log in {}: {error}", pod.namespace),
        _ => format!("Cannot get the log: {error}"),
    };
    let PodLog { source, sources, body } = match PodLog::open(&api, &pod, wanted).await {
        Ok(log) => log,
        Err(error) if error.is_not_found() => return publish(sheet::gone()),
        Err(error) => return publish(Sheet::note(format!("Log of {}", pod.name), failure(error), Tone::Bad)),
    };
    let show =
        |lines, ending| publish(Sheet { log_sources: sources.clone(), ..sheet::log(&pod, &source, lines, ending) });
    let mut tail = match body {
        Ok(tail) => tail,
        Err(error) => return show(vec![], Some(Remark::line(failure(error), Tone::Bad))),
    };
    let mut due = Some(Instant::now() + LOG_EVERY);
    let ending = loop {
        let read = match due {
            Some(at) if at <= Instant::now() => None,
            Some(at) => timeout_at(at, tail.read()).await.ok(),
            None => Some(tail.read().await),
        };
        match read {
            None => {
                show(tail.lines().collect(), None);
                due = None;
            }
            Some(Ok(true)) => _ = due.get_or_insert(Instant::now() + LOG_EVERY),
            Some(Ok(false)) => break Remark::line("The log ends here.", Tone::Quiet),
            Some(Err(error)) => break Remark::line(format!("The log broke off: {error}"), Tone::Bad),
        }
    };
    show(tail.lines().collect(), Some(ending));
}
