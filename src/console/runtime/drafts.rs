//! Keeps drafts on disk, on a thread of its own, so that typing never waits for the disk.

use std::{cell::LazyCell, collections::BTreeMap, sync::mpsc};

use color_eyre::eyre::{Result, ensure};
use tokio::{
    sync::mpsc::{UnboundedReceiver, unbounded_channel},
    time::timeout,
};

use super::disk::{AT_EXIT, MOMENT};
use crate::console::{Message, editor::Drafts};

enum Request {
    /// `None` discards the draft.
    Keep(String, Option<String>),
    List,
}

pub struct DraftKeeper {
    requests: mpsc::Sender<Request>,
    pub replies: UnboundedReceiver<Message>,
    was_given_text: bool,
}

impl DraftKeeper {
    pub fn start() -> Self {
        let ((requests, inbox), (reply, replies)) = (mpsc::channel(), unbounded_channel());
        std::thread::spawn(move || {
            // Declared first and so dropped last: its end tells that the folder has been tidied too.
            let reply = reply;
            // A console that never edits leaves nothing on disk.
            let drafts = LazyCell::new(|| Drafts::open().map_err(|error| format!("{error:#}")));
            while let Ok(first) = inbox.recv() {
                let (mut latest, mut list) = (BTreeMap::new(), false);
                for request in [first].into_iter().chain(inbox.try_iter()) {
                    match request {
                        Request::Keep(id, text) => _ = latest.insert(id, text),
                        Request::List => list = true,
                    }
                }
                for (id, text) in latest {
                    let kept = drafts.as_ref().map_err(String::clone).and_then(|drafts| {
                        let kept = text.map_or_else(|| drafts.discard(&id), |text| drafts.save(&id, &text));
                        kept.map_err(|error| format!("{error:#}"))
                    });
                    if let Err(cause) = kept {
                        _ = reply.send(Message::DraftNotKept(cause));
                    }
                }
                if list {
                    _ = reply.send(Message::Drafts(drafts.as_ref().map(Drafts::list).unwrap_or_default()));
                }
            }
        });
        Self { requests, replies, was_given_text: false }
    }

    pub fn keep(&mut self, id: String, text: Option<String>) {
        self.was_given_text |= text.is_some();
        _ = self.requests.send(Request::Keep(id, text));
    }

    /// The list is made once all that was asked before is on disk. If that takes long, it comes among the replies.
    pub async fn list(&mut self) -> Option<Message> {
        self.requests.send(Request::List).ok()?;
        timeout(MOMENT, self.replies.recv()).await.ok()?
    }

    /// Waits until every draft is on disk, but not for a disk that hangs.
    pub async fn finish(mut self) -> Result<()> {
        drop(self.requests);
        let ended = timeout(AT_EXIT, async { while self.replies.recv().await.is_some() {} }).await;
        ensure!(
            ended.is_ok() || !self.was_given_text,
            "the disk does not answer, so your last edits may be in no draft"
        );
        Ok(())
    }
}
