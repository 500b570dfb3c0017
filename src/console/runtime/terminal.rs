//! Taking the terminal over, and giving it back whatever happens.

use std::{
    io::{self, BufWriter, Stdout},
    sync::atomic::{AtomicBool, Ordering},
};

use crossterm::{
    clipboard::CopyToClipboard,
    cursor::Show,
    event::{DisableBracketedPaste, DisableMouseCapture, EnableBracketedPaste, EnableMouseCapture, EventStream},
    execute,
    terminal::{EnterAlternateScreen, LeaveAlternateScreen, disable_raw_mode, enable_raw_mode},
};
use ratatui::{Terminal, backend::CrosstermBackend};

static TAKEN: AtomicBool = AtomicBool::new(false);

/// Dropping it restores the terminal, and stops reading keys so that another program can.
pub struct Tty {
    pub terminal: Terminal<CrosstermBackend<BufWriter<Stdout>>>,
    pub events: EventStream,
}

impl Tty {
    pub fn take(mouse: bool) -> io::Result<Self> {
        // A whole frame goes out in one write.
        let terminal = Terminal::new(CrosstermBackend::new(BufWriter::with_capacity(1 << 16, io::stdout())))?;
        enable_raw_mode()?;
        TAKEN.store(true, Ordering::SeqCst);
        let screen = Self { terminal, events: EventStream::new() };
        execute!(io::stdout(), EnterAlternateScreen, EnableBracketedPaste)?;
        if mouse {
            execute!(io::stdout(), EnableMouseCapture)?;
        }
        Ok(screen)
    }

    /// By an escape sequence, so that it works over SSH.
    pub fn copy(&self, text: &str) -> io::Result<()> {
        execute!(io::stdout(), CopyToClipboard::to_clipboard_from(text))
    }
}

impl Drop for Tty {
    fn drop(&mut self) {
        restore();
    }
}

/// False while the terminal is lent to an editor or a login, whose Ctrl-C reaches this process too.
pub fn is_taken() -> bool {
    TAKEN.load(Ordering::SeqCst)
}

fn restore() {
    if TAKEN.swap(false, Ordering::SeqCst) {
        _ = disable_raw_mode();
        _ = execute!(io::stdout(), DisableMouseCapture, DisableBracketedPaste, LeaveAlternateScreen, Show);
    }
}

/// A panic on any thread ends the program: a console whose watch or controller has died must not look alive.
pub fn exit_on_panic() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        restore();
        report(panic);
        std::process::exit(2);
    }));
}

/// For a terminal that takes no output: it gets its line discipline back, which needs no write.
pub fn abandon() -> ! {
    _ = disable_raw_mode();
    std::process::exit(2)
}
