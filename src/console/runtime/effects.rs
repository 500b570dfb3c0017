//! Doing what the state asked for.

use std::collections::VecDeque;

use chrono::Utc;
use color_eyre::eyre::Result;
use crossterm::event::Event;
use rustix::process::{Signal, kill_current_process_group};

use super::{
    Console,
    analyst::Analyst,
    session::{Consent, Session},
    terminal::Tty,
};
use crate::{
    console::{Departure, Effect, Hosting, Message, State, message::Effects, update},
    ops::apply_rule,
    report::Tone,
};

impl Console {
    pub(super) async fn carry_out(&mut self, effects: Effects) -> Result<()> {
        let mut queue = VecDeque::from(effects);
        while let Some(effect) = queue.pop_front() {
            let answer =
                self.perform(effect).await.unwrap_or_else(|error| Some(Message::Said(Tone::Bad, format!("{error:#}"))));
            if self.screen.is_none() && !self.ending.is_cancelled() {
                let screen = self.screen.insert(Tty::take(self.connector.config.mouse)?);
                let size = screen.terminal.size()?;
                update(&mut self.state, Message::Terminal(Event::Resize(size.width, size.height)));
            }
            queue.extend(answer.into_iter().flat_map(|message| update(&mut self.state, message)));
        }
        Ok(())
    }

    /// An error is for the user to read. To lend the terminal to another program, it drops the screen.
    async fn perform(&mut self, effect: Effect) -> Result<Option<Message>> {
        let session = &mut self.session;
        match effect {
            Effect::Leave(departure) => return self.leave(departure).await,
            Effect::Host => session.host(&self.ending, Consent::Dialog),
            Effect::Perform(proposal, confirmed) => session.request(|api, store| async move {
                Message::Performed(proposal.clone(), proposal.perform(*confirmed, &api, &store).await)
            }),
            Effect::Check(rule) => session.request(|api, _| async move {
                let verdict = apply_rule(&api, &rule, true).await;
                Message::Checked(rule, verdict.map_err(|error| error.explain("create", crate::model::Kind::Rules)))
            }),
            Effect::Rewind(seek) => {
                let cluster = session.rewind(seek, self.state.now()).await?;
                // What is being worked out is of another time.
                self.analyst = Analyst::default();
                return Ok(Some(Message::Rewound(cluster.into())));
            }
            Effect::FetchYaml(item) => session.fetch_yaml(item, self.state.cluster.clone()),
            Effect::FetchGuards(probe) => session.fetch_guards(probe),
            Effect::Record(subject, what) => session.store.record(subject, || what),
            Effect::ListContexts => return self.list_contexts().await,
            Effect::LogIn => return self.log_in().await,
            Effect::LoadTheme(name) => return self.load_theme(name).await,
            Effect::Copy(text) => {
                if let Some(screen) = &self.screen {
                    screen.copy(&text)?;
                }
            }
            Effect::Redraw => {
                // Resizing clears, and unlike `clear` it does not ask the terminal where its cursor is.
                let area = ratatui::layout::Rect::from((ratatui::layout::Position::ORIGIN, self.state.size));
                if let Some(screen) = &mut self.screen {
                    screen.terminal.resize(area)?;
                }
            }
            Effect::ListDrafts => return Ok(self.drafts.list().await),
            Effect::KeepDraft(id, text) => self.drafts.keep(id, text),
            Effect::Open(path) => return self.open_file(path).await,
            Effect::Save { draft, save } => return self.disk.save(draft, save).await.map(Some),
            Effect::EditExternally(text) => return self.edit_externally(text).await,
            Effect::TakeDiskAnswer => return self.take_disk_answer().await,
        }
        Ok(None)
    }

    async fn leave(&mut self, departure: Departure) -> Result<Option<Message>> {
        match departure {
            Departure::Quit => self.ending.cancel(),
            Departure::Watch => _ = self.session.stop_hosting().await,
            Departure::Suspend => {
                let was_hosting = self.session.stop_hosting().await;
                self.screen = None;
                // The whole group, as the terminal would do it: under `kubectl` or `cargo run` we are not alone.
                let suspended = kill_current_process_group(Signal::TSTP);
                if was_hosting {
                    self.session.host(&self.ending, Consent::Dialog);
                }
                suspended?;
            }
            Departure::Context(name) => return self.switch_context(name).await,
        }
        Ok(None)
    }

    pub(super) fn reopen(&mut self, session: Session) {
        let State { settings, views, view, size, .. } = &self.state;
        self.state = State::new(settings.clone(), session.info.clone(), views, *view, Hosting::Off, *size, Utc::now());
        self.state.archive = session.archive.clone();
        self.session = session;
        self.analyst = Analyst::default();
    }
}
