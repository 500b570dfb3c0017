//! Reading and merging kubeconfigs.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use crate::{
    support::{command, finish, merged},
    world::*,
};

#[tokio::test]
async fn an_empty_field_in_an_earlier_file_hides_nothing() {
    let world = World::start().await;
    let first = world.write("first", "apiVersion: ''\nkind: Config\ncurrent-context: ''\nclusters: null\n");
    let list = [first, world.write("blank", ""), "missing".into(), "".into(), world.plane.kubeconfig()];
    assert_connected(&world.status(std::env::join_paths(list).unwrap(), &[]).await);
}

#[tokio::test]
async fn empty_fields_are_not_set_and_base64_may_be_wrapped() {
    let world = World::start().await;
    let authority = world.cluster["certificate-authority-data"].as_str().unwrap();
    world.write("authority.pem", &String::from_utf8(BASE64_STANDARD.decode(authority).unwrap()).unwrap());
    let empty = json!({"token": "", "tokenFile": "", "username": "", "password": "", "as": "", "client-key": ""});
    for cluster in [
        json!({"certificate-authority": "", "proxy-url": "", "tls-server-name": ""}),
        json!({"certificate-authority": "authority.pem", "certificate-authority-data": ""}),
        json!({"certificate-authority-data": format!("{}\n{}\n", &authority[..64], &authority[64..])}),
        json!({"certificate-authority-data": null, "insecure-skip-tls-verify": true}),
    ] {
        let config = world.kubeconfig(cluster, &merged(world.admin.clone(), empty.clone()));
        assert_connected(&world.status(config, &[]).await);
    }
}

#[tokio::test]
async fn a_server_with_no_scheme_is_plain_http_and_tls_is_still_checked() {
    let world = World::start().await;
    for (cluster, cause) in [
        (json!({"server": format!("127.0.0.1:{}", world.plane.port())}), "`server` must start with https://"),
        (json!({"tls-server-name": "other.invalid"}), "not valid for name"),
    ] {
        world.status(world.kubeconfig(cluster, &world.admin), &[]).await.failed(cause);
    }
}

#[tokio::test]
async fn a_mistake_is_named_and_no_secret_shown() {
    let home = tempfile::tempdir().unwrap();
    let server = "https://127.0.0.1:0";
    for (cluster, cause) in [
        (json!(null), "names the cluster \"test\", which is not there"),
        (json!({"server": ""}), "the `server` of the cluster \"test\" will not do: it is not set"),
        (json!({"server": "https://me:secret@127.0.0.1:port"}), "its port is not a number"),
        (json!({"server": server, "proxy-url": "ftp://me:secret@127.0.0.1:0"}), "the `proxy-url` of"),
        (json!({"server": server, "certificate-authority-data": "secret!"}), "its data is not base64"),
        (json!({"server": server, "certificate-authority": "gone.pem"}), "gone.pem: No such file"),
    ] {
        let path = home.path().join("config");
        std::fs::write(&path, kubeconfig(&cluster, &json!({})).to_string()).unwrap();
        let status = finish(command(home.path()).arg("status").env("KUBECONFIG", path)).await;
        status.failed(cause);
        assert!(!status.err.contains("secret"), "{status:?}");
    }
}
