//! `nodegate audit` on files.

use std::fs;

use serde_json::json;
use tempfile::TempDir;

use crate::{hints::owned, support::Finished, *};

pub async fn run(arguments: &[&str]) -> Finished {
    run_with_input(arguments, b"").await
}

pub async fn run_with_input(arguments: &[&str], input: &[u8]) -> Finished {
    run_configured(arguments, input, "").await
}

async fn run_configured(arguments: &[&str], input: &[u8], config: &str) -> Finished {
    let home = TempDir::new().unwrap();
    let (stdin, folder) = (home.path().join("stdin"), home.path().join("nodegate"));
    fs::write(&stdin, input).unwrap();
    fs::create_dir(&folder).unwrap();
    fs::write(folder.join("config.toml"), config).unwrap();
    let mut command = support::command(home.path());
    command.env("XDG_CONFIG_HOME", home.path()).current_dir(case("")).args(arguments);
    support::finish(command.stdin(fs::File::open(stdin).unwrap())).await
}

const BOTH: [&str; 5] = ["audit", "--from", "nodes-plugin-off.json", "--audit-log", "audit-plugin-off-request.jsonl"];

#[tokio::test]
async fn reports_in_text_and_markdown() {
    for format in ["text", "markdown"] {
        let run = run(&[&BOTH[..], &["-o", format]].concat()).await;
        assert_eq!(run.code, 1, "{run:?}");
        insta::assert_snapshot!(format, run.out);
    }
}

#[tokio::test]
async fn every_json_finding_has_the_contracts_fields() {
    let report = run(&[&BOTH[..], &["-o", "json"]].concat()).await.json();
    assert_eq!(report["findings"].as_array().unwrap().len(), 7);
    for finding in report["findings"].as_array().unwrap() {
        for field in ["kind", "severity", "message", "nodes", "label", "evidence"] {
            assert!(finding.get(field).is_some(), "{field} in {finding}");
        }
    }
    assert_eq!(report["guards"]["nodeRestriction"]["answer"], "unknown");
}

#[tokio::test]
async fn a_log_needs_no_cluster_and_may_be_utf16() {
    let text = fs::read_to_string(case("audit-plugin-on-metadata.jsonl")).unwrap();
    let wide: Vec<_> = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (level, code) in [("error", 0), ("warning", 1)] {
        let run = run_with_input(&["audit", "--audit-log", "-", "-o", "json", "--fail-on", level], &wide).await;
        assert_eq!(
            (run.code, &run.json()["logs"][0]["events"], &run.json()["nodeCount"]),
            (code, &json!(21), &json!(null))
        );
    }
}

#[tokio::test]
async fn trusted_prefixes_come_from_the_config_or_a_flag() {
    let node = owned("n", "kubelet", &[("corp.example/pci", "yes")]).to_string();
    let code = async |flags: &[&str], config| {
        run_configured(&[&["audit", "--from", "-"], flags].concat(), node.as_bytes(), config).await.code
    };
    assert_eq!(code(&[], "").await, 0);
    assert_eq!(code(&[], "trusted-prefixes = ['corp.example/']").await, 1);
    assert_eq!(code(&["--trusted-prefix", "corp.example/"], "").await, 1);
}

#[tokio::test]
async fn cluster_text_stays_text() {
    let node = owned("n", "\u{1b}[2J<script>\n# x/status", &[(FIPS, "true")]).to_string();
    for format in ["text", "markdown"] {
        let run = run_with_input(&["audit", "--from", "-", "-o", format], node.as_bytes()).await;
        assert!(run.out.contains("script") && !run.out.contains(['\u{1b}']) && !run.out.contains("\n# x"), "{run:?}");
    }
}

#[tokio::test]
async fn an_empty_log_is_not_called_clean() {
    let run = run(&["audit", "--audit-log", "-"]).await;
    assert!(run.out.starts_with("info: unreadable-events: standard input: it is empty"), "{run:?}");
}

#[tokio::test]
async fn bad_input_is_named() {
    for (arguments, says) in [
        (&["--audit-log", "absent.log"][..], "cannot read absent.log: No such file"),
        (&["--audit-log", "nodes-plugin-on.json"], "nodes-plugin-on.json: no Kubernetes audit event in it"),
        (&["--audit-log", "labels.tsv"], "labels.tsv: no Kubernetes audit event in it (line 1 "),
        (&["--audit-log", "-", "--from", "-"], "standard input can be read only once"),
        (&["--probe", "--from", "nodes-plugin-on.json"], "needs a cluster"),
    ] {
        let run = run(&[&["audit"], arguments].concat()).await;
        assert!(run.code == 2 && run.err.contains(says) && run.out.is_empty(), "{run:?}");
    }
}
