//! Running the binary to its end, and signalling one that runs on.

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tokio::process::{Child, Command};

use super::wait::PATIENCE;

/// A command that has ended.
#[derive(Debug, PartialEq)]
pub struct Finished {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl Finished {
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }

    #[track_caller]
    pub fn said(&self, text: &str) {
        assert!(self.code == 0 && self.out.contains(text), "no {text:?} in {self:?}");
    }

    #[track_caller]
    pub fn failed(&self, cause: &str) {
        assert!(self.code == 2 && self.err.contains(cause), "no {cause:?} in {self:?}");
    }
}

pub async fn finish(command: &mut Command) -> Finished {
    let output = tokio::time::timeout(PATIENCE, command.output()).await.expect("it ends").expect("it starts");
    let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Finished { code: output.status.code().unwrap_or_else(|| panic!("{}: {err}", output.status)), out, err }
}

pub fn signal(child: &Child, signal: Signal) {
    let pid = child.id().expect("it is running").cast_signed();
    kill_process(Pid::from_raw(pid).unwrap(), signal).expect("send a signal");
}
