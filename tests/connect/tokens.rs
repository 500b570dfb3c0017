//! Tokens in files.

use serde_json::json;

use crate::world::*;

#[tokio::test]
async fn a_token_file_may_end_in_a_newline_and_overrules_a_stale_token() {
    let world = World::start().await;
    world.write("token", &format!("{}\n", world.token("me").await));
    for user in [json!({"tokenFile": "token"}), json!({"tokenFile": "token", "token": "stale"})] {
        assert_connected(&world.status(world.kubeconfig(json!({}), &user), &[]).await);
    }
}

#[tokio::test]
async fn a_rotated_token_file_is_read_again() {
    let world = World::start().await;
    let token = world.token("me").await;
    world.write("token", "revoked\n");
    let api = api_for(&world.kubeconfig(json!({}), &json!({"tokenFile": "token", "token": "stale"}))).await;
    assert_eq!(list_nodes(&api).await.unwrap_err().code(), Some(401));
    world.write("token", &format!("{token}\n"));
    list_nodes(&api).await.unwrap();
}

#[tokio::test]
async fn an_oidc_provider_sends_its_id_token() {
    let world = World::start().await;
    // A ServiceAccount's token is a JWT with an expiry too, which is all that the provider looks at.
    let provider = json!({"name": "oidc", "config": {"id-token": world.token("me").await}});
    assert_connected(&world.status(world.kubeconfig(json!({}), &json!({"auth-provider": provider})), &[]).await);
}
