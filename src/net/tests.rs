//! Tests of the gate against real sockets on loopback.

use std::collections::BTreeMap;

use openssl::ssl::SslVersion;

use super::dns::{DnsOutcome, RecordType};
use super::http::Request;
use super::testing::Bench;
use super::{NetError, PortState, Prober, Target};
use crate::loopback::{CertificateSpec, StubResponse, WebServer};
use crate::scope::Refusal;

#[tokio::test]
async fn a_new_exclusion_acts_on_a_connection_that_is_open() {
    let server = WebServer::start(None, |_| StubResponse::html("hello"))
        .await
        .unwrap();
    let bench = Bench::new(&[server.port]).await;
    let client = bench
        .client(&format!("http://www.acme.test:{}", server.port))
        .await;
    assert_eq!(
        client.fetch(Request::get("/admin")).await.unwrap().text(),
        "hello"
    );

    bench.change(|policy| policy.rules.exclusions.push("/admin".parse().unwrap()));
    for path in ["/admin", "/ADMIN/x", "/x/../admin", "/%61dmin"] {
        let refused = client.fetch(Request::get(path)).await.unwrap_err();
        assert!(
            matches!(refused, NetError::OutOfScope(Refusal::Excluded(_))),
            "{path}"
        );
    }
    assert_eq!(server.requests().len(), 1);
}

#[tokio::test]
async fn an_address_is_not_in_scope_because_a_name_once_led_there() {
    let server = WebServer::start(None, |_| StubResponse::html("hello"))
        .await
        .unwrap();
    let bench = Bench::new(&[server.port]).await;
    let named = bench
        .gate
        .locate(&"www.acme.test".parse().unwrap(), server.port)
        .await
        .unwrap();
    let refused = bench
        .gate
        .connect(&Target::direct(named.address()), server.port)
        .await
        .err();
    assert_eq!(refused, Some(Refusal::NotApproved.into()));
    assert_eq!(server.connections(), 0);
}

#[tokio::test]
async fn every_request_carries_the_operators_identification() {
    let server = WebServer::start(None, |_| StubResponse::html("hello"))
        .await
        .unwrap();
    let bench = Bench::new(&[server.port]).await;
    bench.change(|policy| {
        policy.settings.header = Some("X-Assessment: ticket 42".parse().unwrap());
        policy.settings.user_agent = "red team".parse().unwrap();
    });
    bench
        .client(&format!("http://www.acme.test:{}", server.port))
        .await
        .follow("/")
        .await
        .unwrap();
    let request = &server.requests()[0];
    assert_eq!(
        (request.header("x-assessment"), request.header("user-agent")),
        (Some("ticket 42"), Some("red team"))
    );
}

#[tokio::test]
async fn tls_1_0_with_an_expired_certificate_is_read() {
    let mut tls = CertificateSpec {
        days_left: -3,
        ..CertificateSpec::new(&["old.acme.test"])
    }
    .tls()
    .unwrap();
    tls.set_security_level(0);
    tls.set_max_proto_version(Some(SslVersion::TLS1)).unwrap();
    let server = WebServer::start(Some(tls.build()), |_| StubResponse::html("hello"))
        .await
        .unwrap();
    let bench = Bench::new(&[server.port]).await;
    let client = bench
        .client(&format!("https://old.acme.test:{}", server.port))
        .await;
    assert_eq!(client.fetch(Request::get("/")).await.unwrap().status, 200);
    let handshake = client.handshake().unwrap();
    assert_eq!(handshake.version, "TLSv1");
    assert_eq!(handshake.certificate.unwrap().names, ["old.acme.test"]);
}

#[tokio::test]
async fn a_truncated_dns_response_is_retried_over_tcp() {
    let records: String = (0..40)
        .map(|n| format!("acme.test TXT verification-{n}={}\n", "x".repeat(60)))
        .collect();
    let bench = Bench::with_records(&records, &[]).await;
    assert_eq!(
        bench
            .gate
            .lookup(&"acme.test".parse().unwrap(), RecordType::TXT)
            .await
            .texts()
            .count(),
        40
    );
}

#[tokio::test]
async fn each_outcome_of_a_lookup_is_told_apart() {
    let bench =
        Bench::with_records("a.b.acme.test A 127.0.0.1\nbroken.acme.test SERVFAIL", &[]).await;
    let cases = [
        ("a.b", DnsOutcome::Records),
        ("b", DnsOutcome::NoData),
        ("c", DnsOutcome::NoName),
        ("broken", DnsOutcome::Unknown),
    ];
    for (label, outcome) in cases {
        let name = format!("{label}.acme.test").parse().unwrap();
        assert_eq!(
            bench.gate.lookup(&name, RecordType::A).await.outcome,
            outcome,
            "{label}"
        );
    }
}

#[tokio::test]
async fn an_excluded_name_is_not_even_looked_up() {
    let bench = Bench::new(&[]).await;
    bench.change(|policy| {
        policy
            .rules
            .exclusions
            .push("pay.acme.test".parse().unwrap())
    });
    assert!(
        !bench
            .gate
            .resolve(&"www.pay.acme.test".parse().unwrap())
            .await
            .is_known()
    );
    assert!(bench.dns.queried_names().is_empty());
}

#[tokio::test]
async fn a_resolver_that_invents_answers_is_dropped() {
    let bench = Bench::with_records("*.invalid A 127.0.0.1", &[]).await;
    assert_eq!(bench.gate.vet_resolvers().await.len(), 1);
    assert!(!bench.gate.has_resolver());
}

#[tokio::test]
async fn half_open_probes_agree_with_connections_and_pass_the_same_gate() {
    if super::syn::RawSocket::open([127, 0, 0, 1].into()).is_err() {
        return crate::skip("half-open probes need CAP_NET_RAW");
    }
    let server = WebServer::start(None, |_| StubResponse::html("hello"))
        .await
        .unwrap();
    // These ports are bound, so they belong to this test, but nothing listens on them.
    let closed: Vec<_> = (0..20)
        .map(|_| tokio::net::TcpSocket::new_v4().unwrap())
        .collect();
    closed
        .iter()
        .for_each(|socket| socket.bind(([127, 0, 0, 1], 0).into()).unwrap());
    let mut ports: Vec<u16> = closed
        .iter()
        .map(|socket| socket.local_addr().unwrap().port())
        .collect();
    ports.push(server.port);
    let bench = Bench::new(&ports[1..]).await;
    let target = bench
        .gate
        .locate(&"www.acme.test".parse().unwrap(), server.port)
        .await
        .unwrap();

    let mut expected: BTreeMap<u16, PortState> = ports
        .iter()
        .map(|port| (*port, PortState::Closed))
        .collect();
    expected.extend([
        (ports[0], PortState::NotAsked),
        (server.port, PortState::Open),
    ]);
    assert_eq!(
        BTreeMap::from_iter(Prober::new(&bench.gate, &target).scan(&ports, 3).await),
        expected
    );
    assert_eq!(server.connections(), 0);
    bench.change(|policy| policy.settings.syn_probes = false);
    assert_eq!(
        BTreeMap::from_iter(Prober::new(&bench.gate, &target).scan(&ports, 3).await),
        expected
    );
}
