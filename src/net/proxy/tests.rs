//! Tests of the scanner proxy, with an HTTP client in the scanner's place.

use http::Method;

use super::Proxy;
use crate::loopback::{CertificateSpec, StubResponse, WebServer};
use crate::net::testing::Bench;

#[expect(
    clippy::disallowed_methods,
    reason = "it speaks to the test's own proxy"
)]
fn proxied_client(proxy: &str) -> reqwest::Client {
    let builder = reqwest::Client::builder().proxy(reqwest::Proxy::all(proxy).unwrap());
    builder
        .tls_danger_accept_invalid_certs(true)
        .build()
        .unwrap()
}

#[tokio::test]
async fn the_gate_sees_each_request_inside_tls_and_passes_only_what_is_in_scope_and_harmless() {
    let tls = CertificateSpec::new(&["www.acme.test"])
        .tls()
        .unwrap()
        .build();
    let web = WebServer::start(Some(tls), |request| {
        StubResponse::html(request.path.clone())
    })
    .await
    .unwrap();
    let bench = Bench::with_records(
        "*.acme.test A 127.0.0.1\nother.test A 127.0.0.1",
        &[web.port],
    )
    .await;
    bench.change(|policy| {
        policy
            .rules
            .exclusions
            .extend(["/admin", "pay.acme.test"].map(|entry| entry.parse().unwrap()))
    });
    let url = |host: &str, path: &str| format!("https://{host}:{}{path}", web.port);
    let target = bench
        .gate
        .locate(&"www.acme.test".parse().unwrap(), web.port)
        .await
        .unwrap();
    let proxy = Proxy::start(
        &bench.gate,
        Some((url("www.acme.test", "").parse().unwrap(), target)),
    )
    .await
    .unwrap();
    let (client, unauthenticated) = (
        proxied_client(&proxy.url()),
        proxied_client(&format!("http://{}", proxy.address())),
    );

    assert_eq!(
        client
            .get(url("www.acme.test", "/a"))
            .send()
            .await
            .unwrap()
            .text()
            .await
            .unwrap(),
        "/a"
    );
    let refused = [
        client.get(url("www.acme.test", "/admin/users")),
        client.get(url("www.acme.test", "/logout")),
        client.get(url("pay.acme.test", "/")),
        client.get(url("other.test", "/")),
        client.get(url("127.0.0.1", "/")),
        client.request(Method::POST, url("www.acme.test", "/a")),
        client
            .get(url("www.acme.test", "/a"))
            .basic_auth("admin", Some("admin")),
        client
            .get(url("www.acme.test", "/a"))
            .header("host", "pay.acme.test"),
        client
            .get(url("www.acme.test", "/a"))
            .header("x-original-url", "/admin"),
        unauthenticated.get(url("www.acme.test", "/a")),
    ];
    for request in refused {
        assert!(request.send().await.is_err());
    }
    assert_eq!(
        web.requests()
            .iter()
            .map(|request| request.path.as_str())
            .collect::<Vec<_>>(),
        ["/a"]
    );
    assert!(
        web.requests()[0]
            .header("user-agent")
            .unwrap()
            .contains("Vedette")
    );
    assert_eq!(
        (proxy.stats().answered, proxy.stats().withheld.len()),
        (1, 4)
    );
}
