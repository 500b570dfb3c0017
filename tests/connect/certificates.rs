//! Client certificates of old and unusual kinds.

use serde_json::json;

use crate::{support::pki::p521_key, world::*};

#[tokio::test]
async fn a_version_1_certificate_works() {
    let world = World::start().await;
    let credential = world.plane.authority().client_v1("old", "system:masters");
    world.write("old.crt", &credential.certificate);
    // `openssl ecparam -genkey` puts the curve's name in front of the key.
    let curve = "-----BEGIN EC PARAMETERS-----\nBgUrgQQAIg==\n-----END EC PARAMETERS-----\n";
    world.write("old.key", &format!("{curve}{}", credential.key));
    let user = json!({"client-certificate": "old.crt", "client-key": "old.key"});
    assert_connected(&world.status(world.kubeconfig(json!({}), &user), &[]).await);
}

#[tokio::test]
async fn a_key_that_will_not_do_gets_advice() {
    let world = World::start().await;
    world.write("p521.key", &p521_key());
    world.write("other.key", &world.plane.authority().client("other", &[]).key);
    for (key, cause) in [
        ("p521.key", "not P-521; have a certificate issued for such a key, or run `kubectl proxy`"),
        ("other.key", "does not belong to the client certificate"),
        ("ca.crt", "not a PEM private key"),
        ("", "`client-key` will not do: it is not set"),
    ] {
        let user = json!({"client-certificate-data": world.admin["client-certificate-data"], "client-key": key});
        world.status(world.kubeconfig(json!({}), &user), &[]).await.failed(cause);
    }
}
