//! The test support itself: a harness that is wrong would make every other test lie.

use std::time::Duration;

use serde_json::json;

use crate::support::{self, ControlPlane, Json, NODES, Options, Proxy, client_for, eventually, programs};

#[tokio::test]
async fn the_control_plane_knows_identities_and_survives_breakage() {
    let plane = ControlPlane::with(Options { audit: Some("Request"), ..Options::default() }).await;
    let api = plane.json();
    assert!(support::taint_keys(&api.add_node(&support::node("a", &[], &[])).await).is_empty());

    let kubelet = Json::new(client_for(plane.identity("system:node:a", &["extra", "system:nodes"])).await);
    let crown = json!({"metadata": {"labels": {"node-restriction.kubernetes.io/fips": "true"}}});
    let refusal = kubelet.try_merge_patch(&format!("{NODES}/a"), &crown).await.unwrap_err();
    assert!(refusal.body.to_string().contains("is not allowed to modify labels"), "{refusal:?}");
    let audited = || async { std::fs::read_to_string(plane.audit_log()).unwrap().contains("system:node:a") };
    eventually("the refusal in the audit log", audited).await;

    api.create("/api/v1/namespaces/default/serviceaccounts", &json!({"metadata": {"name": "robot"}})).await;
    let robot = Json::new(client_for(plane.service_account_kubeconfig("default", "robot").await).await);
    assert_eq!(robot.try_get(NODES).await.unwrap_err().code, 403);

    let proxy = Proxy::start(&plane).await;
    let distant = Json::new(client_for(proxy.kubeconfig()).await);
    assert_eq!(distant.list(NODES).await.len(), 1);
    proxy.go_silent();
    assert!(tokio::time::timeout(Duration::from_millis(300), distant.try_get(NODES)).await.is_err());
    proxy.cut();
    assert_eq!(distant.try_get(NODES).await.unwrap_err().code, 0);
    proxy.resume();
    plane.restart_api().await;
    assert_eq!(distant.list(NODES).await.len(), 1);
}

#[test]
fn an_archive_is_unpacked_only_if_its_checksum_matches() {
    let folder = tempfile::tempdir().unwrap();
    let (archive, target) = (folder.path().join("release.tar.gz"), folder.path().join("unpacked"));
    std::fs::write(folder.path().join("etcd"), "program").unwrap();
    let tar = std::process::Command::new("tar").args(["-czf", "release.tar.gz", "etcd"]).current_dir(&folder).status();
    assert!(tar.unwrap().success());
    let url = format!("file://{}", archive.display());

    let failure = programs::download_and_unpack(&url, "00", &target).unwrap_err();
    assert!(failure.to_string().contains("SHA-512"), "{failure}");
    assert!(!target.exists());
    programs::download_and_unpack(&url, &programs::sha512_of(&archive).unwrap(), &target).unwrap();
    assert_eq!(std::fs::read_to_string(target.join("etcd")).unwrap(), "program");
}
