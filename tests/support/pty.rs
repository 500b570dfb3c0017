//! The real binary, in a pseudo-terminal or on pipes, with a home folder of its own.

use std::ffi::{OsStr, OsString};
use std::future::ready;
use std::io::{Read, Write};
use std::num::NonZeroU16;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::{Condvar, Mutex};
use portable_pty::{Child, CommandBuilder, ExitStatus, MasterPty, PtySize};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use super::process::Watchdog;
use super::wait;

/// `NODEGATE_BINARY` names another build to test or time. Cargo builds none for an example, so an example answers as
/// nodegate itself.
pub fn binary() -> PathBuf {
    let named = std::env::var_os("NODEGATE_BINARY").or(option_env!("CARGO_BIN_EXE_nodegate").map(OsString::from));
    named.map_or_else(
        || std::env::current_exe().expect("our own path"),
        |path| std::path::absolute(path).expect("a path"),
    )
}

/// All that the binary inherits, so that no test can see the developer's kubeconfig, settings or proxy.
fn private_environment(home: &Path) -> Vec<(&'static str, OsString)> {
    vec![
        ("PATH", std::env::var_os("PATH").unwrap_or_default()),
        ("HOME", home.into()),
        ("XDG_CONFIG_HOME", home.join(".config").into()),
        ("XDG_CACHE_HOME", home.join(".cache").into()),
        ("XDG_DATA_HOME", home.join(".local/share").into()),
        ("XDG_STATE_HOME", home.join(".local/state").into()),
        ("TERM", "xterm-256color".into()),
        ("LANG", "C.UTF-8".into()),
    ]
}

/// The binary without a terminal, living in `home`. It is killed when its handle is dropped.
pub fn command(home: &Path) -> tokio::process::Command {
    let mut command = tokio::process::Command::new(binary());
    command.env_clear().envs(private_environment(home)).kill_on_drop(true);
    command
}

/// How to start a [`Pty`]: `Pty::with(&["--controller"]).kubeconfig(path).size(120, 40).spawn()`.
pub struct PtyOptions {
    command: CommandBuilder,
    size: PtySize,
    home: TempDir,
}

impl PtyOptions {
    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn kubeconfig(self, path: impl AsRef<Path>) -> Self {
        self.env("KUBECONFIG", path.as_ref())
    }

    pub fn size(mut self, columns: u16, rows: u16) -> Self {
        self.size = size(columns, rows);
        self
    }

    /// Writes a file under the home folder, such as `.config/nodegate/config.toml`.
    pub fn file(self, path: &str, text: &str) -> Self {
        let path = self.home.path().join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
        self
    }

    pub fn spawn(self) -> Pty {
        let pair = portable_pty::native_pty_system().openpty(self.size).expect("open a pseudo-terminal");
        let child = pair.slave.spawn_command(self.command).expect("start nodegate");
        let pid = child.process_id().expect("a process id");
        let parser = vt100::Parser::new(positive(self.size.rows), positive(self.size.cols), 0);
        let output = Output { parser, bytes: Vec::new(), frozen: false, ended: false };
        let terminal = Arc::new(Terminal { output: Mutex::new(output), thawed: Condvar::new() });
        let (reader, reading) = (pair.master.try_clone_reader().unwrap(), terminal.clone());
        std::thread::spawn(move || reading.read_from(reader));
        Pty {
            watchdog: Some(Watchdog::over(pid, self.home.path())),
            input: Mutex::new(pair.master.take_writer().unwrap()),
            master: pair.master,
            child,
            pid,
            terminal,
            home: self.home,
        }
    }
}

fn size(cols: u16, rows: u16) -> PtySize {
    PtySize { rows, cols, ..PtySize::default() }
}

fn positive(length: u16) -> NonZeroU16 {
    NonZeroU16::new(length).expect("a terminal has at least one cell")
}

struct Output {
    parser: vt100::Parser,
    bytes: Vec<u8>,
    frozen: bool,
    ended: bool,
}

struct Terminal {
    output: Mutex<Output>,
    thawed: Condvar,
}

impl Terminal {
    fn read_from(&self, mut reader: impl Read) {
        let mut buffer = [0; 4096];
        while let Ok(length @ 1..) = reader.read(&mut buffer) {
            let mut output = self.output.lock();
            self.thawed.wait_while(&mut output, |output| output.frozen);
            output.parser.process(&buffer[..length]);
            output.bytes.extend_from_slice(&buffer[..length]);
        }
        self.output.lock().ended = true;
    }
}

/// nodegate in a terminal of 160 by 45, killed when dropped.
pub struct Pty {
    /// Let go once the process has ended, since its id may then be reused.
    watchdog: Option<Watchdog>,
    child: Box<dyn Child + Send + Sync>,
    pid: u32,
    input: Mutex<Box<dyn Write + Send>>,
    master: Box<dyn MasterPty + Send>,
    terminal: Arc<Terminal>,
    home: TempDir,
}

impl Pty {
    pub fn spawn(args: &[&str]) -> Self {
        Self::with(args).spawn()
    }

    pub fn with(args: &[&str]) -> PtyOptions {
        Self::of(&binary(), args)
    }

    /// An interactive shell, in which `$NODEGATE` is the binary.
    pub fn shell() -> PtyOptions {
        Self::of(Path::new("sh"), &["-i"]).env("NODEGATE", binary())
    }

    fn of(program: &Path, args: &[&str]) -> PtyOptions {
        let home = TempDir::with_prefix("nodegate-home-").expect("create a folder");
        let mut command = CommandBuilder::new(program);
        command.args(args);
        command.cwd(home.path());
        command.env_clear();
        for (name, value) in private_environment(home.path()) {
            command.env(name, value);
        }
        PtyOptions { command, size: size(160, 45), home }
    }

    /// Types raw text: `\r` is Enter, `\x1b` Escape, `\x03` Ctrl-C.
    pub fn keys(&self, keys: &str) {
        let mut input = self.input.lock();
        input.write_all(keys.as_bytes()).and_then(|()| input.flush()).expect("type into the terminal");
    }

    /// The text on the screen now.
    pub fn screen(&self) -> String {
        let screen = self.cells();
        screen.rows(0, screen.size().1.get()).collect::<Vec<_>>().join("\n")
    }

    /// The screen with its colours and modes, such as `alternate_screen()` and `hide_cursor()`.
    pub fn cells(&self) -> vt100::Screen {
        self.terminal.output.lock().parser.screen().clone()
    }

    /// Whether the terminal shows what is typed, as it does outside raw mode.
    pub fn echoes(&self) -> bool {
        let settings = self.master.get_termios().expect("the terminal's settings");
        settings.local_flags.iter_names().any(|(flag, _)| flag == "ECHO")
    }

    /// Everything that the program has written, escape sequences included.
    pub fn raw_output(&self) -> Vec<u8> {
        self.terminal.output.lock().bytes.clone()
    }

    /// Waits until the screen shows `text`, and returns that screen.
    pub async fn await_text(&self, text: &str) -> String {
        self.await_screen(text, |screen| screen.contains(text)).await
    }

    pub async fn await_screen(&self, what: &str, check: impl Fn(&str) -> bool) -> String {
        let shown = wait::poll(|| ready(Some(self.screen()).filter(|screen| check(screen)))).await;
        shown.unwrap_or_else(|| panic!("the screen never showed {what:?}:\n{}", self.screen()))
    }

    pub fn resize(&self, columns: u16, rows: u16) {
        self.terminal.output.lock().parser.set_size(positive(rows), positive(columns));
        self.master.resize(size(columns, rows)).expect("resize the terminal");
    }

    /// Stops reading, so that the program's writes block once the terminal's buffer is full.
    pub fn freeze(&self) {
        self.terminal.output.lock().frozen = true;
    }

    pub fn thaw(&self) {
        self.terminal.output.lock().frozen = false;
        self.terminal.thawed.notify_all();
    }

    pub fn pid(&self) -> u32 {
        self.pid
    }

    /// The program's home and working folder.
    pub fn home(&self) -> &Path {
        self.home.path()
    }

    pub fn signal(&self, signal: Signal) {
        assert!(self.watchdog.is_some(), "the program has already ended");
        kill_process(Pid::from_raw(self.pid.cast_signed()).unwrap(), signal).expect("send a signal");
    }

    /// Waits until the program has ended and its last output is on the screen.
    pub async fn wait_exit(&mut self) -> ExitStatus {
        let status = wait::poll(|| ready(self.child.try_wait().expect("check on the program"))).await;
        let status = status.unwrap_or_else(|| panic!("the program did not end:\n{}", self.screen()));
        self.watchdog = None;
        self.thaw();
        wait::eventually("the last output", || ready(self.terminal.output.lock().ended)).await;
        status
    }
}

impl Drop for Pty {
    fn drop(&mut self) {
        self.thaw();
        if self.watchdog.is_some() {
            let _ = self.child.kill();
            let _ = self.child.wait();
        }
    }
}
