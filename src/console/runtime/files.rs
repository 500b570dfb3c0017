//! The effects that need files, and what follows once the disk has answered.

use std::path::PathBuf;

use color_eyre::eyre::Result;
use tokio::task::{JoinHandle, spawn_blocking};

use super::{Console, disk::DiskReply, session::Session};
use crate::{
    cluster::{Located, Target, read_regular_file},
    console::{Message, Theme, editor::Handover},
    report::Tone,
};

const KUBECONFIG: &str = "the kubeconfig";

impl Console {
    pub(super) async fn open_file(&mut self, path: PathBuf) -> Result<Option<Message>> {
        let name = path.display().to_string();
        let read = move || match read_regular_file(&path) {
            Ok(text) => Ok(Message::Opened(path, text).into()),
            Err(error) => Ok(Message::NotOpened(path, error.to_string()).into()),
        };
        self.ask_disk(&name, spawn_blocking(read)).await
    }

    pub(super) async fn load_theme(&mut self, name: String) -> Result<Option<Message>> {
        let load = move || Ok(Message::Theme(Theme::load(&name)?.into()).into());
        self.ask_disk("the theme's file", spawn_blocking(load)).await
    }

    pub(super) async fn edit_externally(&mut self, text: String) -> Result<Option<Message>> {
        let write = move || Handover::write(text).map(DiskReply::EditExternally);
        self.ask_disk("the temporary folder", spawn_blocking(write)).await
    }

    pub(super) async fn list_contexts(&mut self) -> Result<Option<Message>> {
        let target = self.connector.target.clone();
        self.ask_disk(KUBECONFIG, spawn_blocking(move || Ok(Message::Contexts(target.contexts()?).into()))).await
    }

    pub(super) async fn switch_context(&mut self, name: String) -> Result<Option<Message>> {
        self.locate(name, DiskReply::SwitchTo).await
    }

    pub(super) async fn log_in(&mut self) -> Result<Option<Message>> {
        self.locate(self.state.info.name.clone(), DiskReply::LogInWith).await
    }

    pub(super) async fn take_disk_answer(&mut self) -> Result<Option<Message>> {
        let Some(answer) = self.disk.take_answer()? else { return Ok(None) };
        self.act_on(answer).await
    }

    async fn locate(&mut self, context: String, purpose: fn(Box<Located>) -> DiskReply) -> Result<Option<Message>> {
        let target = Target { context: Some(context), ..self.connector.target.clone() };
        self.ask_disk(KUBECONFIG, tokio::spawn(async move { Ok(purpose(target.locate().await?.into())) })).await
    }

    async fn ask_disk(&mut self, what: &str, job: JoinHandle<Result<DiskReply>>) -> Result<Option<Message>> {
        let answer = self.disk.ask(what, job).await?;
        self.act_on(answer).await
    }

    /// To lend the terminal to another program, it drops the screen.
    async fn act_on(&mut self, answer: DiskReply) -> Result<Option<Message>> {
        match answer {
            DiskReply::Message(message) => Ok(Some(*message)),
            DiskReply::SwitchTo(located) => {
                self.session.stop_hosting().await;
                self.reopen(Session::open(self.connector.at(*located), &self.connector.config));
                Ok(None)
            }
            DiskReply::LogInWith(located) => {
                if let Some(api) = &self.session.api {
                    self.screen = None;
                    self.ending.run_until_cancelled(api.log_in_interactively(located.config)).await.transpose()?;
                }
                self.state.rights.clear();
                self.session.retry_watches();
                Ok(Some(Message::Said(Tone::Good, "connecting again".into())))
            }
            DiskReply::EditExternally(handover) => {
                self.screen = None;
                let edited = self.ending.run_until_cancelled(spawn_blocking(|| handover.edit())).await;
                Ok(edited.transpose()?.transpose()?.map(Message::Edited))
            }
        }
    }
}
