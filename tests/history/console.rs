//! Rewinding, in a real terminal.

use crate::support::Pty;

#[tokio::test]
async fn the_demo_rewinds_to_its_incident_with_writes_off_and_comes_back() {
    let pty = Pty::with(&["demo"]).size(120, 40).spawn();
    pty.await_text("recovered").await;
    pty.keys("6");
    pty.await_text("security-agent held ").await;
    pty.keys("@41m\r");
    pty.await_text("AS OF ").await;
    pty.await_text("security-agent has held ").await;
    pty.keys("3E");
    pty.await_text("this is the past").await;
    pty.keys(".");
    pty.await_screen("the present", |screen| screen.contains("● live") && !screen.contains("AS OF")).await;
    pty.keys("/security\rE");
    pty.await_text("it would have held ").await;
}

#[tokio::test]
async fn a_recording_opens_at_its_end_and_steps_by_incident_and_by_change() {
    let file = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/history/format-1.ngr");
    let pty = Pty::with(&["--from", file]).size(120, 40).spawn();
    let moment = |screen: &str| screen.split_once("AS OF ").map(|(_, rest)| rest[..19].to_owned());
    let end = moment(&pty.await_text("writes off").await).unwrap();
    pty.keys("{");
    let incident =
        moment(&pty.await_screen("an incident", |screen| moment(screen).is_some_and(|at| at < end)).await).unwrap();
    pty.keys("[[[[[[");
    pty.await_screen("an earlier change", |screen| moment(screen).is_some_and(|at| at < incident)).await;
    pty.keys(".");
    pty.await_screen("the end", |screen| moment(screen).as_ref() == Some(&end)).await;
    pty.keys("@30h\r");
    pty.await_text("the recording covers ").await;
}
