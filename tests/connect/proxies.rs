//! Which proxy is used, and how it is spoken to. The table of `NO_PROXY`'s forms is beside its code.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use crate::{relay::Relay, world::*};

#[track_caller]
fn assert_greeted(relay: &Relay, parts: &[&str]) {
    let greetings = relay.take_greetings();
    let has_all = |greeting: &String| parts.iter().all(|part| greeting.contains(part));
    assert!(!greetings.is_empty() && greetings.iter().all(has_all), "no {parts:?} in {greetings:?}");
}

#[tokio::test]
async fn the_environment_proxies_all_but_loopback() {
    let world = World::start().await;
    let relay = Relay::start(&world.plane).await;
    let variables = [("HTTPS_PROXY", relay.address.as_str()), ("NO_PROXY", "other.invalid,")];

    assert_connected(&world.status(world.plane.kubeconfig(), &variables).await);
    assert_eq!(relay.take_greetings(), [""; 0]);

    let far = json!({"server": "https://api.invalid", "tls-server-name": "localhost"});
    assert_connected(&world.status(world.kubeconfig(far, &world.admin), &variables).await);
    assert_greeted(&relay, &["CONNECT api.invalid:443 "]);
}

#[tokio::test]
async fn the_kubeconfigs_proxy_overrules_the_environment_and_gets_its_password() {
    let world = World::start().await;
    let relay = Relay::start(&world.plane).await;
    let server = format!("localhost:{}", world.plane.port());
    for (scheme, greeting) in [
        ("http", format!("Proxy-Authorization: Basic {}", BASE64_STANDARD.encode("me:p@ss"))),
        ("socks5", format!("SOCKS me:p@ss {server}")),
    ] {
        let proxy = format!("{scheme}://me:p%40ss@{}", relay.address);
        let config = world.kubeconfig(json!({"server": format!("https://{server}"), "proxy-url": proxy}), &world.admin);
        assert_connected(&world.status(config, &[("NO_PROXY", "*"), ("HTTPS_PROXY", "not a URL")]).await);
        assert_greeted(&relay, &[&greeting, &server]);
    }
}

#[tokio::test]
async fn plain_http_is_handed_to_its_own_proxy_with_no_token() {
    let world = World::start().await;
    let relay = Relay::start(&world.plane).await;
    let config = world.kubeconfig(json!({"server": "api.invalid:8001"}), &json!({"token": "secret"}));
    world.status(config, &[("http_proxy", &format!("me:pw@{}", relay.address))]).await.failed("418");
    let head = relay.take_greetings().remove(0);
    assert!(head.starts_with("GET http://api.invalid:8001/"), "{head}");
    assert!(head.contains("proxy-authorization: Basic bWU6cHc=") && !head.contains("secret"), "{head}");
}

#[tokio::test]
async fn a_proxy_that_is_down_is_named_without_its_password() {
    let world = World::start().await;
    // Bound and not listening, so that it refuses and nothing else can take the port.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let address = socket.local_addr().unwrap();
    let config = world.kubeconfig(json!({"proxy-url": format!("http://me:secret@{address}")}), &world.admin);
    let status = world.status(config, &[]).await;
    status.failed(&format!("through the proxy {address}: Connection refused"));
    assert!(!status.err.contains("secret"), "{status:?}");
}
