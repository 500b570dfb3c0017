//! `nodegate lint`, as CI runs it.

use std::fs;

use serde_json::json;

use crate::{
    PLAIN, plain_with,
    support::{self, Finished},
};

/// Standard input is the first file.
async fn lint(files: &[(&str, &[u8])], arguments: &[&str]) -> Finished {
    let home = tempfile::tempdir().unwrap();
    for (name, bytes) in files {
        let path = home.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
    let input = fs::File::open(home.path().join(files[0].0)).unwrap();
    support::finish(support::command(home.path()).current_dir(home.path()).arg("lint").args(arguments).stdin(input))
        .await
}

#[tokio::test]
async fn shows_each_problem_in_its_source_and_no_line_of_other_kinds() {
    let unquoted = plain_with("\"True\"", "True # \u{202e}");
    let evicting = PLAIN.replace("disk", "other").replace("NoSchedule", "NoExecute");
    let files = [
        ("rules/a.yaml", unquoted.as_bytes()),
        ("rules/more/b.yml", evicting.as_bytes()),
        ("rules/secret.yaml", b"kind: Secret\nstringData:\n  token: hunter2: x\n"),
        ("rules/notes.txt", b"["),
        ("rules/.git/c.yaml", b"["),
    ];
    let Finished { code, out, .. } = lint(&files, &["rules"]).await;
    assert!(code == 1 && !out.contains("hunter2"));
    insta::assert_snapshot!(out);
}

#[tokio::test]
async fn exit_codes_and_json_serve_ci() {
    let evicting = plain_with("NoSchedule", "NoExecute");
    let files = [("a.yaml", evicting.as_bytes()), ("latin.yaml", b"a: b\n# caf\xe9\n")];
    assert_eq!(lint(&files, &["a.yaml"]).await.code, 0);
    let run = lint(&files, &["-", "-o", "json", "--fail-on", "warning"]).await;
    let report = run.json();
    let expected = json!({"kind": "no-execute", "severity": "warning", "line": 11, "column": 13, "nodes": []});
    assert_eq!(report["findings"][0]["facts"], json!({"flaw": "no-execute", "unbraked": true}));
    assert_eq!((run.code, &report["findings"][0]), (1, &support::merged(report["findings"][0].clone(), expected)));

    let Finished { code, out, err } = lint(&files, &["gone.yaml", "latin.yaml", "a.yaml", "--fail-on", "never"]).await;
    assert!(code == 2 && out.contains("no-execute"), "{out}");
    assert!(err.contains("cannot read gone.yaml") && err.contains("latin.yaml: line 2 is not UTF-8"), "{err}");
}

#[tokio::test]
async fn a_file_from_windows_gives_the_same_report() {
    let text = plain_with("NoSchedule", "Noschedule");
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let utf16: Vec<_> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let expected = lint(&[("a.yaml", text.as_bytes())], &["a.yaml"]).await;
    for bytes in [windows.as_bytes(), &utf16] {
        assert_eq!(lint(&[("a.yaml", bytes)], &["a.yaml"]).await, expected);
    }
}
