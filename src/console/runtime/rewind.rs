//! The session's past: recording it, and going to its moments.

use std::{
    path::PathBuf,
    sync::{Arc, OnceLock},
};

use chrono::TimeDelta;
use color_eyre::eyre::{Result, eyre};
use tokio_util::sync::CancellationToken;

use crate::{
    analysis::history::History,
    cluster::Store,
    console::message::Seek,
    demo,
    model::{Cluster, Knowledge, Subject, Time, Update, What},
    recording::{Archive, Player, Recorder, Recording, Sink},
};

/// A larger demo starts with no past, which would cost it more than it shows.
const LARGEST_DEMO: usize = 500;

/// Records the store until `stop`. A demo's recording starts hours earlier.
pub async fn record(mut recorder: Recorder<impl Sink>, store: Store, is_demo: bool, stop: CancellationToken) {
    if is_demo
        && let Some(present) = stop.run_until_cancelled(store.until(Cluster::is_settled)).await
        && present.nodes.len() <= LARGEST_DEMO
    {
        let store = store.clone();
        let made = tokio::task::spawn_blocking(move || {
            let past = demo::past(&present, store.now(), |cluster, at| _ = recorder.observe(cluster, at));
            store.apply(Update::Past(past));
            _ = recorder.observe(&store.snapshot(), store.now());
            recorder
        });
        let Ok(with_past) = made.await else { return };
        recorder = with_past;
    }
    let noted = store.clone();
    let tell = move |outcome: Result<(), &std::io::Error>| {
        if let Err(error) = outcome {
            noted.record(Subject::Cluster, || What::Failure(format!("cannot write the recording: {error}")));
        }
    };
    _ = recorder.follow(&store, stop, tell).await;
}

/// Where `--record` writes, opened before the console takes the terminal so that a refusal can be read.
pub struct RecordingFolder {
    pub path: PathBuf,
    pub sink: crate::recording::Folder,
}

/// One visit to the past, in the recording as it was when the visit began.
pub struct Rewinder {
    player: Player,
    pub history: WholeHistory,
}

/// The incidents of the whole recording, worked out once by whoever needs them first.
#[derive(Clone)]
pub struct WholeHistory(Arc<(Recording, Knowledge, OnceLock<Arc<History>>)>);

impl WholeHistory {
    pub fn get(&self) -> Arc<History> {
        let (recording, knowledge, history) = &*self.0;
        history
            .get_or_init(|| recording.history(knowledge, None, recording.span().1).unwrap_or_default().into())
            .clone()
    }
}

impl Rewinder {
    pub fn open(archive: &Archive, knowledge: Knowledge) -> Result<Self> {
        let recording = archive.open().map_err(|error| eyre!("there is no past to go to yet: {error}"))?;
        let history = WholeHistory(Arc::new((recording.clone(), knowledge.clone(), OnceLock::new())));
        Ok(Self { player: Player::new(recording, knowledge), history })
    }

    /// `None` if there is nothing later to go to.
    pub fn seek(&mut self, seek: Seek, now: Time) -> Result<Option<Cluster>> {
        let (first, last) = self.player.recording().span();
        let incidents = || {
            let history = self.history.get();
            Vec::from_iter(history.incidents.iter().map(|incident| incident.worst_moment().clamp(first, last)))
        };
        let at = match seek {
            Seek::Earlier if now <= first => return Err(eyre!("this is the start of the recording")),
            Seek::Earlier => Some(self.player.previous_change(now)?.unwrap_or(first)),
            Seek::Later => self.player.next_change(now)?,
            Seek::EarlierIncident => {
                let earlier = incidents().into_iter().filter(|at| *at < now).max();
                Some(earlier.ok_or_else(|| eyre!("the recording has no earlier incident"))?)
            }
            Seek::LaterIncident => {
                let later = incidents().into_iter().filter(|at| now < *at).min();
                Some(later.ok_or_else(|| eyre!("the recording has no later incident"))?)
            }
            Seek::To(when) => Some(when.before(last + TimeDelta::milliseconds(1))),
            Seek::End => Some(last),
        };
        Ok(at.map(|at| self.player.at(at)).transpose()?)
    }
}
