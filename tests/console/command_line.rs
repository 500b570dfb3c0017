//! The ways in to the program.

use std::{path::Path, process::Stdio};

use crate::support::command;

#[tokio::test]
async fn kubectl_runs_it_as_a_plugin() {
    let folder = Path::new(env!("CARGO_BIN_EXE_kubectl-nodegate")).parent().unwrap();
    let mut plugin = tokio::process::Command::new("kubectl-nodegate");
    let output = plugin.env("PATH", folder).arg("--version").output().await.unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout).trim(), concat!("nodegate ", env!("CARGO_PKG_VERSION")));
}

#[tokio::test]
async fn every_command_has_examples_and_completions() {
    let home = tempfile::tempdir().unwrap();
    let printed = async |args: &[&str]| {
        String::from_utf8(command(home.path()).args(args).output().await.unwrap().stdout).unwrap()
    };
    let (help, script) = (printed(&["--help"]).await, printed(&["completions", "bash"]).await);
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let names: Vec<_> =
        listed.filter_map(|line| line.split_whitespace().next()).filter(|name| *name != "help").collect();
    assert_eq!(names.len(), 14);
    for name in names {
        assert!(printed(&[name, "--help"]).await.contains("\nExample"), "{name}");
        assert!(script.contains(name), "{name}");
    }
}

#[tokio::test]
async fn a_closed_pipe_is_no_error() {
    let home = tempfile::tempdir().unwrap();
    for args in [&["install", "--print"][..], &["completions", "zsh"], &["--help"]] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let running = command(home.path()).args(args).stdout(writer).stderr(Stdio::piped()).spawn().unwrap();
        let output = running.wait_with_output().await.unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{args:?}: {output:?}");
    }
}
