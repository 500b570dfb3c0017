//! Files that change under the editor, and files that never answer.

use std::{fs, future::ready, os::unix::fs::FileTypeExt, path::Path, process::Command};

use nodegate::console::{Effect, Message, editor::SaveOutcome};
use rustix::process::Signal;
use serde_json::json;

use crate::{
    driver::{Driver, cluster_of},
    support::{Pty, PtyOptions, eventually, node},
    world::{ESCAPE, SAVE, await_gone, pick},
};

const CHANGED: &str = "has changed on disk";

fn on_saved_nodes() -> PtyOptions {
    Pty::with(&["--from", "nodes.json", "--view", "nodes"]).file("nodes.json", &node("kept", &[], &[]).to_string())
}

async fn started(options: PtyOptions) -> Pty {
    let console = options.spawn();
    console.await_text("● open").await;
    console
}

fn make_fifo(path: &Path) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    assert!(Command::new("mkfifo").arg(path).status().unwrap().success());
}

fn read(console: &Pty, name: &str) -> String {
    fs::read_to_string(console.home().join(name)).unwrap()
}

/// A console that has typed into `rule.yaml`, and has tried to save it after somebody else did.
async fn in_conflict() -> Pty {
    let console = started(on_saved_nodes().file("rule.yaml", "# opened\n")).await;
    console.keys("nopen a file\rrule.yaml\r");
    console.await_text("# opened").await;
    fs::write(console.home().join("rule.yaml"), "# theirs\n").unwrap();
    console.keys(&format!("# mine\r{SAVE}\r"));
    console.await_text(CHANGED).await;
    assert_eq!(read(&console, "rule.yaml"), "# theirs\n");
    console
}

#[tokio::test]
async fn a_changed_file_is_left_alone_by_default() {
    let console = in_conflict().await;
    console.keys("\r\r");
    console.await_text(CHANGED).await;
    console.keys("\r\x15other.yaml\r");
    console.await_text("saved other.yaml").await;
    assert_eq!([read(&console, "rule.yaml"), read(&console, "other.yaml")], ["# theirs\n", "# mine\n# opened\n"]);
}

#[tokio::test]
async fn a_changed_file_is_overwritten_only_beside_a_copy() {
    let console = in_conflict().await;
    console.keys("overwrite\r");
    console.await_text("the version that was there is now rule.yaml.orig").await;
    assert_eq!([read(&console, "rule.yaml"), read(&console, "rule.yaml.orig")], ["# mine\n# opened\n", "# theirs\n"]);

    console.keys(&format!("# more\r{SAVE}\r"));
    eventually("the next save to ask nothing", || ready(read(&console, "rule.yaml").contains("# more"))).await;
}

#[tokio::test]
async fn loading_a_changed_file_keeps_the_text_as_a_draft() {
    let console = in_conflict().await;
    console.keys("load\r");
    console.await_screen("their text", |screen| screen.contains("# theirs") && !screen.contains("# mine")).await;
    console.keys(&format!("# merged\r{SAVE}\r"));
    console.await_text("saved rule.yaml").await;
    assert!(["# theirs", "# merged"].iter().all(|line| read(&console, "rule.yaml").contains(line)));

    console.keys(ESCAPE);
    console.await_text("● open").await;
    pick(&console, "n", "draft:").await;
    console.await_text("# mine").await;
}

#[tokio::test]
async fn the_editor_refuses_what_is_not_a_regular_file() {
    let console = started(on_saved_nodes().file("rule.yaml", "# opened\n")).await;
    let drafts = console.home().join(".local/state/nodegate/drafts");
    for path in [console.home().join("pipe"), drafts.join("pipe"), drafts.join("folder/pipe.yaml")] {
        make_fifo(&path);
    }
    fs::write(drafts.join("folder/real.yaml"), "name: survivor").unwrap();
    console.keys("n");
    console.await_text("draft: survivor").await;

    console.keys("open a file\r");
    for name in ["pipe", "/dev/tty", "/dev/zero", "."] {
        console.keys(&format!("\x15{name}\r"));
        console.await_text(&format!("cannot read {name}: it is not a regular file")).await;
    }
    console.keys("\x15rule.yaml\r");
    console.await_text("# opened").await;
    console.keys(&format!("{SAVE}\x15pipe\r"));
    console.await_text("cannot save pipe: it is not a regular file").await;
    assert!(console.home().join("pipe").metadata().unwrap().file_type().is_fifo());
}

#[tokio::test]
async fn a_file_that_never_answers_stops_neither_keys_nor_signals() {
    let mut console = started(on_saved_nodes()).await;
    for (path, keys, awaited) in [
        (".config/nodegate/themes/mono.toml", ":theme\rmono\r", "still waiting for the theme's file"),
        (".kube/config", "K", "still waiting for the kubeconfig"),
    ] {
        make_fifo(&console.home().join(path));
        console.keys(keys);
        console.await_text(awaited).await;
        console.keys("y");
        console.await_text("name: kept").await;
        console.keys(ESCAPE);
        await_gone(&console, "name: kept").await;
    }
    console.keys("K");
    console.await_text("still waiting for the kubeconfig").await;
    console.signal(Signal::TERM);
    assert!(console.wait_exit().await.success());
    assert!(console.echoes() && !console.cells().alternate_screen());
}

#[tokio::test]
async fn a_slow_file_is_used_when_it_answers() {
    let console = started(on_saved_nodes()).await;
    let path = console.home().join(".kube/config");
    make_fifo(&path);
    console.keys("K");
    console.await_text("still waiting for the kubeconfig").await;
    fs::write(path, json!({"contexts": [{"name": "from-afar"}]}).to_string()).unwrap();
    console
        .await_screen("the contexts", |screen| screen.contains("from-afar") && !screen.contains("still waiting"))
        .await;
}

#[test]
fn a_slow_save_neither_takes_keys_nor_forgets_what_was_typed_since() {
    let mut driver = Driver::new(cluster_of(&[], &[]), 160, 40);
    driver.send(Message::Opened("rule.yaml".into(), "# opened\n".into()));
    let mut save_and_type_on = |outcome| {
        driver.keys("<ctrl-s><enter>#");
        let Some(Effect::Save { draft, save }) = driver.effects.pop() else { panic!("no save was asked for") };
        let effects = nodegate::console::update(&mut driver.state, Message::Saved { draft, save, outcome });
        (driver.screen(), effects)
    };
    let (screen, _) = save_and_type_on(SaveOutcome::Changed(None));
    assert!(screen.contains("rule.yaml was not saved") && !screen.contains("overwrite it"), "{screen}");
    let (_, effects) = save_and_type_on(SaveOutcome::Saved(None));
    assert!(matches!(&effects[..], [Effect::KeepDraft(_, Some(text))] if text == "### opened\n"), "{effects:?}");
}
