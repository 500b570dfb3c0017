//! Makes the pictures in `screenshots/` by running the demo in a pseudo-terminal and pressing keys:
//! `cargo run --release --example screenshots`.

#![allow(clippy::unwrap_used, clippy::panic)]

#[path = "../../tests/support/mod.rs"]
mod support;
mod svg;

use std::{path::Path, process::ExitCode, time::Duration};

use support::Pty;

const SIZE: (u16, u16) = (150, 38);
/// Long enough for nodes to join and an agent to crash, so that the sparklines and the timeline have something to say.
const WARM_UP: Duration = Duration::from_secs(165);
const FRAME: Duration = Duration::from_millis(500);

/// The file's name, the keys that lead there from the picture before, and what is then on screen.
const PICTURES: [(&str, &str, &str); 10] = [
    ("overview", "", "Why:"),
    ("nodes", "2g", "Node "),
    ("rules", "3Gk", "Rule security-agent"),
    ("enforce", "E", "to confirm"),
    ("pods", "\x034", "Why: pod"),
    ("labels", "5", "SET BY"),
    ("timeline", "6", "TIME"),
    ("rewind", "@44m\r1", "AS OF"),
    ("editor", ".3Gke", "Blast radius of"),
    ("help", "\x1bOP", "Keys"),
];

/// Keys, and how many frames to stay.
const FILM: [(&str, usize); 12] = [
    ("1g", 6),
    ("j", 4),
    ("j", 4),
    ("2g", 5),
    ("4", 6),
    ("3Gk", 4),
    ("E", 8),
    ("security", 1),
    ("-agent", 2),
    ("\r", 5),
    ("6", 6),
    ("1g", 5),
];

fn main() -> ExitCode {
    // With arguments, this is the program in the terminal.
    if std::env::args().len() > 1 {
        return nodegate::cli::main();
    }
    tokio::runtime::Runtime::new().expect("a runtime").block_on(make());
    ExitCode::SUCCESS
}

async fn make() {
    let save = |name: &str, frames: &[vt100::Screen]| {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("screenshots/{name}.svg"));
        std::fs::write(&path, svg::render(frames, FRAME)).expect("write a picture");
        println!("{}", path.display());
    };
    let start =
        |args: &[&str]| Pty::with(&[&["demo", "--theme", "catppuccin"], args].concat()).size(SIZE.0, SIZE.1).spawn();
    let (console, large) = (start(&[]), start(&["--nodes", "5000"]));
    tokio::time::sleep(WARM_UP).await;

    large.keys("mzone\r");
    large.await_text("Fleet by zone").await;
    save("large-fleet", &[large.cells()]);
    drop(large);

    for (name, keys, text) in PICTURES {
        console.keys(keys);
        console.await_text(text).await;
        tokio::time::sleep(FRAME).await;
        save(name, &[console.cells()]);
    }
    for _ in ["the help", "the editor"] {
        console.keys("\x1b");
        tokio::time::sleep(FRAME).await;
    }
    let mut frames = Vec::new();
    for (keys, count) in FILM {
        console.keys(keys);
        for _ in 0..count {
            tokio::time::sleep(FRAME).await;
            frames.push(console.cells());
            // A node may have joined while the name was typed.
            if console.screen().contains("confirm again") {
                console.keys("\r");
            }
        }
    }
    save("demo", &frames);
}
