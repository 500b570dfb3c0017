use std::fs;

use nodegate::{
    cluster::saved,
    model::{Cluster, Kind},
};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{fixtures::*, support::merged};

fn load(bytes: impl AsRef<[u8]>) -> Result<Cluster, String> {
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("saved");
    fs::write(&file, bytes).unwrap();
    saved::load(&[file]).map_err(|error| error.to_string())
}

fn nodes() -> [Value; 2] {
    [node("a", &[("n", "1")], &[("X", "True")]), node("b", &[], &[])]
}

fn yaml(value: &Value) -> String {
    serde_saphyr::to_string(value).unwrap()
}

fn pretty(value: &Value) -> String {
    serde_json::to_string_pretty(value).unwrap() + "\n"
}

fn kindless(object: Value) -> Value {
    merged(object, json!({"kind": null, "apiVersion": null}))
}

fn reversed(object: &Value) -> Value {
    object.as_object().unwrap().iter().rev().map(|(key, value)| (key.clone(), value.clone())).collect()
}

#[test]
fn every_layout_and_encoding_gives_the_same_nodes() {
    let [a, b] = nodes();
    let foreign =
        json!({"apiVersion": "longhorn.io/v1beta2", "kind": "Node", "metadata": {"name": "c"}, "spec": {"taints": 1}});
    let service = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "s"}});
    let typed = json!({"kind": "NodeList", "apiVersion": "v1", "metadata": {}, "items": nodes().map(kindless)});
    let documents = [
        json!({"apiVersion": "v1", "items": [a, foreign, service, b], "kind": "List"}),
        json!({"items": [reversed(&a), merged(b.clone(), json!({"apiVersion": null}))], "kind": "List"}),
        json!([a, b]),
        reversed(&typed),
        typed,
    ];
    let mut texts: Vec<_> = documents.iter().flat_map(|it| [it.to_string(), pretty(it), yaml(it)]).collect();
    texts.extend([
        format!("{a}\n\n{}\n", reversed(&b)),
        format!("{}\u{feff}{}", pretty(&a), pretty(&b)),
        format!("# saved\n---\n{}---\n---\n# nothing\n--- # next\n{}...\n---\nnull\n---", yaml(&a), yaml(&b)),
        format!("---\n{}---\n{}", pretty(&a), yaml(&b).replace("\"True\"", "True")),
    ]);
    let expected = cluster(&nodes()).nodes;
    for text in texts {
        let utf16 = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [text.clone().into_bytes(), format!("\u{feff}{}", text.replace('\n', "\r\n")).into_bytes(), utf16]
        {
            let cluster = load(bytes).unwrap_or_else(|error| panic!("{error} in:\n{text}"));
            assert_eq!(cluster.nodes, expected, "{text}");
        }
    }
}

#[test]
fn logs_in_a_dump_are_passed_over_whatever_they_hold() {
    let pods = json!({"apiVersion": "v1", "items": [kindless(pod("p", "a", "web", json!({})))], "kind": "PodList"});
    for (print, mark) in [(pretty as fn(&Value) -> String, ""), (yaml, "---\n")] {
        let log =
            format!("==== START logs for container c of pod default/p ====\n{}\n---\n{{ ", node("ghost", &[], &[]));
        let rest = format!("==== END logs for container c of pod default/p ====\n{mark}{}", print(&pods));
        let cluster = load([print(&nodes()[0]).as_bytes(), log.as_bytes(), b"\xff", rest.as_bytes()].concat()).unwrap();
        assert_eq!((cluster.nodes.len(), cluster.pods.len()), (1, 1));
    }
}

#[test]
fn a_folder_is_read_to_its_depth_and_later_files_win() {
    let folder = TempDir::new().unwrap();
    let write = |name: &str, text: String| fs::write(folder.path().join(name), text).unwrap();
    fs::create_dir_all(folder.path().join("default/p")).unwrap();
    write("nodes.json", json!(nodes()).to_string());
    write("update.YAML", yaml(&node("a", &[("n", "2")], &[])));
    write("version.json", json!({"major": "1"}).to_string());
    write("default/pods.jsonl", pod("p", "a", "web", json!({})).to_string());
    write("default/p/logs.txt", "{ not json".into());
    let cluster = saved::load(&[folder.path().into()]).unwrap();
    assert_eq!((cluster.nodes.len(), cluster.pods.len()), (2, 1));
    assert_eq!(cluster.nodes["a"].labels.get("n").unwrap(), "2");
}

#[test]
fn an_empty_list_is_zero_and_a_missing_one_is_not() {
    let kubelets_lease = merged(lease(0), json!({"metadata": {"name": "a"}}));
    let cluster =
        load(json!([nodes()[0], kubelets_lease, {"kind": "PodList", "apiVersion": "v1", "items": null}]).to_string())
            .unwrap();
    assert!(cluster.feed(Kind::Pods).is_live());
    assert!(cluster.leases.is_empty());
    assert_has(&cluster.feed(Kind::Rules).outage.as_ref().unwrap().message, "hold no nodereadinessrules");
}

#[test]
fn the_clock_is_the_latest_time_that_has_come() {
    let ahead = merged(node("c", &[], &[]), json!({"metadata": {"creationTimestamp": "9999-01-01T00:00:00Z"}}));
    assert_eq!(load(json!([nodes()[0], ahead]).to_string()).unwrap().saved_at, Some(now()));
}

#[test]
fn a_broken_file_is_named_with_its_line() {
    let head = "apiVersion: v1\nkind: Node\nmetadata:\n  name: a\n";
    for (text, line, cause) in [
        (format!("{head}---\n{head}spec:\n  taints: 7\n"), 11, "expected"),
        (format!("{head}{head}"), 5, "duplicate"),
        (format!("{head}status:\n  allocatable: {{cpu: 4GB}}\n"), 6, "quantity"),
        (format!("{}\n\n{{\"kind\": oops}}", nodes()[0]), 3, "expected value"),
        ("{\"items\": [\n{\"kind\":".into(), 2, "cut short"),
        ("{\"apiVersion\": \"v1\", \"kind\": \"Node\",\n\"metadata\": {}}".into(), 2, "no metadata.name"),
        ("NAME   STATUS\na      Ready\n".into(), 1, "-o yaml"),
    ] {
        let error = load(&text).unwrap_err();
        assert_has(&error, &format!("saved: line {line}: "));
        assert_has(&error, cause);
    }
    assert_has(&load(b"kind: Node\n# \xff\n").unwrap_err(), "line 2: this is not UTF-8");
    assert_has(&load("").unwrap_err(), "holds no Kubernetes object");
}

#[test]
fn floods_are_refused_but_a_large_list_is_not() {
    let aliases = (1..12).map(|i| format!("a{i}: &a{i} [{}]\n", vec![format!("*a{}", i - 1); 9].join(",")));
    assert!(load(format!("kind: List\na0: &a0 [x]\n{}", aliases.collect::<String>())).is_err());
    assert!(load("{\"items\":[".repeat(100_000)).is_err());
    assert!(load("[".repeat(100_000)).is_err());

    let items = (0..300).map(|i| format!("- {{metadata: {{name: n{i}}}, x: [{}]}}\n", "1,".repeat(900)));
    let cluster = load(format!("apiVersion: v1\nkind: NodeList\nitems:\n{}", items.collect::<String>())).unwrap();
    assert_eq!(cluster.nodes.len(), 300);
}

#[test]
fn a_node_whose_clock_is_ahead_does_not_set_the_time() {
    let mut ahead = node("c", &[], &[]);
    ahead["status"]["conditions"][0]["lastHeartbeatTime"] = ago(-60).into();
    let saved_at = |lease| load(json!([nodes(), [ahead, lease]]).to_string()).unwrap().saved_at.unwrap();
    assert_eq!(saved_at(lease(0)), now());
    // A Lease that lapsed long ago says nothing of the time.
    assert!(saved_at(lease(600)) > now());
}
