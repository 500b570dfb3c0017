//! Keeps drafts on disk, on a thread of its own, so that typing never waits for the disk.

use std::{cell::LazyCell, collections::BTreeMap, sync::mpsc, thread::JoinHandle};

use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use crate::console::{Message, editor::Drafts};

enum Errand {
    /// `None` discards the draft.
    Keep(String, Option<String>),
    List,
}

pub struct DraftKeeper {
    errands: mpsc::Sender<Errand>,
    pub replies: UnboundedReceiver<Message>,
    thread: JoinHandle<()>,
}

impl DraftKeeper {
    pub fn start() -> Self {
        let ((errands, inbox), (reply, replies)) = (mpsc::channel(), unbounded_channel());
        let thread = std::thread::spawn(move || {
            // A console that never edits leaves nothing on disk.
            let drafts = LazyCell::new(|| Drafts::open().map_err(|error| format!("{error:#}")));
            while let Ok(first) = inbox.recv() {
                let (mut latest, mut list) = (BTreeMap::new(), false);
                for errand in [first].into_iter().chain(inbox.try_iter()) {
                    match errand {
                        Errand::Keep(id, text) => _ = latest.insert(id, text),
                        Errand::List => list = true,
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
        Self { errands, replies, thread }
    }

    pub fn keep(&self, id: String, text: Option<String>) {
        _ = self.errands.send(Errand::Keep(id, text));
    }

    /// Answers once all that was asked before is on disk.
    pub async fn list(&mut self) -> Option<Message> {
        self.errands.send(Errand::List).ok()?;
        self.replies.recv().await
    }

    /// Waits until every draft is on disk.
    pub fn finish(self) {
        drop(self.errands);
        _ = self.thread.join();
    }
}
