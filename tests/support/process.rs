//! Child processes that cannot outlive the test.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use super::{programs, wait};

/// Kills a process and removes its folder when this process dies without running destructors.
///
/// It is a shell that waits on a pipe, which the system closes however we end.
pub struct Watchdog(Child);

impl Watchdog {
    pub fn over(pid: u32, folder: &Path) -> Self {
        let shell = Command::new("sh")
            .args(["-c", r#"read -r _; kill -9 "$1"; rm -rf "$2""#, "watchdog", &pid.to_string()])
            .arg(folder)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            // Out of reach of the Ctrl-C that ends the tests.
            .process_group(0)
            .spawn();
        Self(shell.expect("start sh"))
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        stop(&mut self.0);
    }
}

fn stop(child: &mut Child) {
    let _ = child.kill();
    let _ = child.wait();
}

/// One server of a control plane, logging to `NAME.log` in its folder.
pub struct Server {
    name: &'static str,
    child: Child,
    log: PathBuf,
    _watchdog: Watchdog,
}

impl Server {
    pub async fn spawn(name: &'static str, flags: &[String], folder: &Path) -> Self {
        let program = tokio::task::spawn_blocking(|| programs::find(name)).await.expect("find the program");
        let log = folder.join(format!("{name}.log"));
        let output = File::create(&log).expect("create a log");
        let child = Command::new(program)
            .args(flags)
            .stdin(Stdio::null())
            .stdout(output.try_clone().expect("share the log"))
            .stderr(output)
            .spawn()
            .unwrap_or_else(|error| panic!("cannot start {name}: {error}"));
        Self { name, _watchdog: Watchdog::over(child.id(), folder), child, log }
    }

    /// Waits for the line that says that the server has its port. Probing the port could reach whoever took it first.
    pub async fn await_listening(mut self, line: &str) -> Result<Self, PortTaken> {
        let listening = wait::poll(|| {
            let exited = self.child.try_wait().expect("check on the server").is_some();
            std::future::ready(if exited { Some(false) } else { self.log().contains(line).then_some(true) })
        });
        match listening.await {
            Some(true) => Ok(self),
            _ if self.log().contains("address already in use") => Err(PortTaken),
            _ => panic!("{} did not start:\n{}", self.name, self.log_tail()),
        }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).expect("read the log")).into_owned()
    }

    pub fn log_tail(&self) -> String {
        let log = self.log();
        let lines: Vec<_> = log.lines().collect();
        lines[lines.len().saturating_sub(20)..].join("\n")
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        stop(&mut self.child);
    }
}

#[derive(Debug)]
pub struct PortTaken;
