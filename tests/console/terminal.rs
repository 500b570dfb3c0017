//! The terminal is given back as it was found.

use rustix::process::Signal;

use crate::{
    support::{Pty, command, eventually, node},
    world::ESCAPE,
};

const DEMO: [&str; 3] = ["demo", "--nodes", "20"];

fn is_restored(console: &Pty) -> bool {
    let cells = console.cells();
    let mouse_off = cells.mouse_protocol_mode() == vt100::MouseProtocolMode::None;
    !cells.alternate_screen() && !cells.hide_cursor() && !cells.bracketed_paste() && mouse_off && console.echoes()
}

#[tokio::test]
async fn after_a_quit_or_a_signal() {
    for signal in [None, Some(Signal::TERM), Some(Signal::INT), Some(Signal::HUP)] {
        let mut console = Pty::spawn(&["demo", "--nodes", "20", "--mouse"]);
        console.await_text("enforcer: this console").await;
        assert!(!is_restored(&console));
        signal.map_or_else(|| console.keys("q"), |signal| console.signal(signal));
        assert!(console.wait_exit().await.success(), "{signal:?}");
        assert!(is_restored(&console), "{signal:?}");
    }
}

#[tokio::test]
async fn while_suspended() {
    // The kernel stops only a job that a shell could continue.
    let shell = Pty::shell().spawn();
    shell.keys(&format!("\"$NODEGATE\" {}\r", DEMO.join(" ")));
    shell.await_text("enforcer: this console").await;
    shell.keys("\x1a");
    shell.await_text("Stopped").await;
    assert!(is_restored(&shell));
    shell.keys("fg\r");
    shell.await_text("enforcer: this console").await;
    shell.keys("q");
    eventually("the shell", || async { is_restored(&shell) }).await;
}

#[tokio::test]
async fn the_demo_lives_and_copies_through_the_terminal() {
    let console = Pty::with(&DEMO).env("NO_COLOR", "1").spawn();
    console.await_text("deadlock").await;
    console.keys("/deadlock\r");
    console.await_text("copy fix").await;
    console.keys("c");
    console.await_text("sent the fix").await;
    assert!(String::from_utf8_lossy(&console.raw_output()).contains("\x1b]52;c;"));
    let cells = console.cells();
    let all = || {
        (0..45)
            .flat_map(|row| (0..160).map(move |column| (row, column)))
            .filter_map(|(row, column)| cells.cell(row, column))
    };
    assert!(all().all(|cell| cell.fgcolor() == vt100::Color::Default) && all().any(|cell| cell.inverse()));

    console.keys(&format!("{ESCAPE}6"));
    console.await_text("confirmed").await;
    console.resize(80, 24);
    console
        .await_screen("the footer on the last line", |screen| {
            screen.lines().nth(23).is_some_and(|line| line.contains("q quit"))
        })
        .await;
}

#[tokio::test]
async fn saved_files_open_read_only_and_a_pipe_gets_advice() {
    let console = Pty::with(&["--from", "nodes.json", "--view", "nodes"])
        .file("nodes.json", &node("kept", &[], &[]).to_string())
        .spawn();
    console.await_text("● open").await;
    console.keys("C");
    console.await_text("these are saved files").await;
    console.keys("y");
    console.await_text("name: kept").await;

    let piped = command(console.home()).args(DEMO).output().await.unwrap();
    assert_eq!(piped.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&piped.stderr).contains("`nodegate status`"));
}
