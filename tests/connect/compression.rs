//! gzip, by the bytes that cross the wire.

use nodegate::cluster::Call;
use serde_json::{Value, json};

use crate::{relay::Relay, support::NODES, world::*};

#[tokio::test]
async fn each_request_chooses_unless_the_kubeconfig_forbids_it() {
    let world = World::start().await;
    let relay = Relay::start(&world.plane).await;
    // The server compresses only answers above 128 KiB.
    let filler = "x".repeat(200_000);
    let patch = json!({"metadata": {"annotations": {"filler": filler}}});
    world.plane.json().merge_patch(&format!("{NODES}/only"), &patch).await;

    for (server, disabled, wanted, compressed) in [
        ("https://localhost", false, None, false),
        ("https://localhost", false, Some(true), true),
        ("https://api.invalid", false, None, true),
        ("https://api.invalid", false, Some(false), false),
        ("https://api.invalid", true, Some(true), false),
    ] {
        let cluster = json!({
            "server": server, "tls-server-name": "localhost",
            "proxy-url": format!("http://{}", relay.address), "disable-compression": disabled,
        });
        let api = api_for(&world.kubeconfig(cluster, &world.admin)).await;
        let call = wanted.into_iter().fold(Call::get(NODES), Call::compressed);
        let list: Value = api.send(call).await.unwrap().json().unwrap();
        assert_eq!(list["items"][0]["metadata"]["annotations"]["filler"], filler);
        let bytes = relay.take_bytes_from_server();
        assert_eq!(bytes < filler.len(), compressed, "{bytes} from {server}, disabled: {disabled}, asked: {wanted:?}");
    }
}
