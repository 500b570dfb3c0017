//! The console's reading and writing of files. Any of it can block for ever, on a pipe or a dead mount, so it runs on
//! other threads while keys, signals and drawing go on.

use std::{collections::HashMap, future::pending, path::PathBuf, time::Duration};

use color_eyre::eyre::{Result, ensure};
use crossterm::event::{Event, KeyEventKind, MouseEventKind};
use futures::future::select_all;
use tokio::{
    task::{JoinHandle, spawn_blocking},
    time::timeout,
};

use crate::{
    cluster::Located,
    console::{
        Message,
        editor::{Handover, Save, SaveOutcome},
    },
    model::some_of,
    report::Tone,
};

/// Keys that were typed ahead are meant for what the answer opens, so they wait this long for it.
pub const MOMENT: Duration = Duration::from_millis(500);
/// How long a write may hold up the exit.
pub const AT_EXIT: Duration = Duration::from_secs(2);

pub enum DiskReply {
    Message(Box<Message>),
    SwitchTo(Box<Located>),
    LogInWith(Box<Located>),
    EditExternally(Handover),
}

impl From<Message> for DiskReply {
    fn from(message: Message) -> Self {
        Self::Message(message.into())
    }
}

#[derive(Default)]
pub struct Disk {
    /// A slow job that the user is still waiting for.
    awaited: Option<JoinHandle<Result<DiskReply>>>,
    answer: Option<Result<DiskReply>>,
    /// Slow saves. They cannot be called back, so each is heard out.
    saves: HashMap<PathBuf, JoinHandle<Message>>,
}

impl Disk {
    /// Its answer if that comes at once, and otherwise a notice that it is awaited.
    pub async fn ask(&mut self, what: &str, mut job: JoinHandle<Result<DiskReply>>) -> Result<DiskReply> {
        self.awaited = None;
        if let Ok(answer) = timeout(MOMENT, &mut job).await {
            return answer?;
        }
        self.awaited = Some(job);
        Ok(Message::Said(Tone::Bad, format!("still waiting for {what}; any key gives that up")).into())
    }

    pub async fn save(&mut self, draft: String, save: Box<Save>) -> Result<Message> {
        let path = save.file.path.clone();
        if self.saves.contains_key(&path) {
            let cause = format!("the last save of {} has not ended; try another place", path.display());
            return Ok(Message::Saved { draft, save, outcome: SaveOutcome::Failed(cause) });
        }
        let mut job = spawn_blocking(move || Message::Saved { outcome: save.write(), draft, save });
        if let Ok(message) = timeout(MOMENT, &mut job).await {
            return Ok(message?);
        }
        let notice = format!("still saving {}", path.display());
        self.saves.insert(path, job);
        Ok(Message::Said(Tone::Warning, notice))
    }

    /// Once the user has gone on to something else, a late answer must not take over the screen or switch clusters.
    pub fn give_up_on(&mut self, event: &Event) {
        let is_input = match event {
            Event::Key(key) => key.kind != KeyEventKind::Release,
            Event::Mouse(mouse) => matches!(mouse.kind, MouseEventKind::Down(_)),
            event => matches!(event, Event::Paste(_)),
        };
        if is_input {
            self.awaited = None;
        }
    }

    /// Waits for a slow job to end.
    pub async fn next(&mut self) -> Message {
        let answered = async {
            match &mut self.awaited {
                Some(job) => job.await,
                None => pending().await,
            }
        };
        tokio::select! {
            answer = answered => {
                (self.awaited, self.answer) = (None, Some(answer.unwrap_or_else(|error| Err(error.into()))));
                Message::DiskAnswered
            }
            message = next_save(&mut self.saves) => message,
        }
    }

    /// What [`Message::DiskAnswered`] announced.
    pub fn take_answer(&mut self) -> Result<Option<DiskReply>> {
        self.answer.take().transpose()
    }

    /// Gives the saves that are under way a little time.
    pub async fn finish(mut self) -> Result<()> {
        let mut unsaved = Vec::new();
        let ending = async {
            while !self.saves.is_empty() {
                if let Message::Saved { save, outcome, .. } = next_save(&mut self.saves).await
                    && !matches!(outcome, SaveOutcome::Saved(_))
                {
                    unsaved.push(save.file.path);
                }
            }
        };
        _ = timeout(AT_EXIT, ending).await;
        unsaved.extend(self.saves.into_keys());
        let names = some_of(unsaved.iter().map(|path| path.display().to_string()), 3);
        ensure!(unsaved.is_empty(), "{names} may not have been saved; look for your text among the drafts");
        Ok(())
    }
}

async fn next_save(saves: &mut HashMap<PathBuf, JoinHandle<Message>>) -> Message {
    if saves.is_empty() {
        return pending().await;
    }
    let jobs = saves.iter_mut().map(|(path, job)| Box::pin(async move { (path.clone(), job.await) }));
    let ((path, ended), ..) = select_all(jobs).await;
    saves.remove(&path);
    ended.unwrap_or_else(|error| Message::Said(Tone::Bad, format!("cannot save {}: {error}", path.display())))
}
