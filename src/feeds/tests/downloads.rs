//! Tests downloading each feed from a mock server, and paging through the NVD API.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use super::*;
use crate::loopback::{RecordedRequest, StubResponse, WebServer};
use crate::scope::CdnRanges;

/// Returns an updater that downloads every feed from `server`.
fn updater(home: &Home, server: &WebServer) -> Updater {
    let base_urls = Feed::ALL.iter().map(|feed| {
        (
            feed.to_string(),
            format!("http://127.0.0.1:{}/", server.port),
        )
    });
    Updater {
        home: home.0.path().to_owned(),
        base_urls: base_urls.collect(),
        nvd_key: None,
        request_interval: Duration::ZERO,
    }
}

async fn update(updater: &Updater, feed: Feed) -> Result<usize, String> {
    let outcome = updater.update(&[feed], |_| {}).await.remove(0).outcome;
    outcome
        .map(|loaded| loaded.count)
        .map_err(|error| error.to_string())
}

/// Starts a server that sends these responses in order, and then repeats the last.
async fn scripted(responses: Vec<StubResponse>) -> WebServer {
    let turn = Arc::new(AtomicUsize::new(0));
    WebServer::start(None, move |_| {
        responses[turn.fetch_add(1, SeqCst).min(responses.len() - 1)].clone()
    })
    .await
    .unwrap()
}

fn ok(body: impl Into<Vec<u8>>) -> StubResponse {
    StubResponse::new(200, "application/octet-stream", body)
}

fn parameter(request: &RecordedRequest, name: &str) -> Option<String> {
    url::form_urlencoded::parse(request.query.as_bytes())
        .find(|(key, _)| key == name)
        .map(|(_, value)| value.into())
}

fn nginx(number: u32) -> Value {
    cve(number, &["f5:nginx:1.0.0"])
}

#[tokio::test]
async fn every_feed_is_fetched_and_only_the_nvd_sees_its_key() {
    let server = WebServer::start(None, |request| match request.path.as_str() {
        "/sites/default/files/feeds/known_exploited_vulnerabilities.json" => ok(KEV),
        "/epss_scores-current.csv.gz" => StubResponse::redirect("epss_scores-2031-02-03.csv.gz"),
        "/epss_scores-2031-02-03.csv.gz" => ok(gzip(EPSS)),
        "/data/xml/cwec_latest.xml.zip" => ok(zip(&[CWE])),
        "/data/xml/capec_latest.xml" => ok(CAPEC),
        "/list/public_suffix_list.dat" => ok(SUFFIXES),
        "/client/v4/ips" => ok(CLOUDFLARE),
        "/public-ip-list" => ok(FASTLY),
        "/ip-ranges.json" => ok(AWS),
        "/npm/all.zip" => ok(zip(&[advisory("GHSA-a", json!([{ "introduced": "0" }]))])),
        "/rest/json/cves/2.0" => ok(nvd(&[nginx(1)])),
        _ => StubResponse::not_found(),
    });
    let (home, server) = (Home::new(), server.await.unwrap());
    let updater = Updater {
        nvd_key: Some("k3y".into()),
        ..updater(&home, &server)
    };
    let reports = tokio::spawn(async move { updater.update(Feed::ALL, |_| {}).await })
        .await
        .unwrap();
    let counts: Vec<usize> = reports
        .into_iter()
        .map(|report| report.outcome.unwrap().count)
        .collect();
    assert_eq!(counts, [1, 3, 2, 1, 4, 3, 1, 1]);
    assert_eq!(home.feeds().missing(), []);
    for request in server.requests() {
        assert_eq!(
            request.header("apikey"),
            request.path.starts_with("/rest/").then_some("k3y")
        );
    }
    let mut ranges = CdnRanges::default();
    ranges.extend(&home.feeds().cdn_table());
    let providers = ["192.0.2.1", "192.0.2.200", "2001:db8:2::1", "198.51.100.1"]
        .map(|ip| ranges.provider(ip.parse().unwrap()));
    assert_eq!(
        providers,
        [Some("cloudflare"), Some("fastly"), Some("cloudfront"), None]
    );
}

#[tokio::test]
async fn a_bad_download_leaves_the_last_good_copy() {
    let (home, elsewhere) = (Home::new(), scripted(vec![ok(EPSS)]).await);
    home.import(EPSS).unwrap();
    let before = home.feeds().status();
    let bad = [
        (StubResponse::new(503, "text/html", ""), "HTTP status 503"),
        (
            StubResponse::new(429, "text/html", "").header("retry-after", "86400"),
            "HTTP status 429",
        ),
        (
            StubResponse::html("<html>Sign in to the guest network</html>"),
            "not a known feed",
        ),
        (ok(KEV), "it is kev, not epss"),
        (
            ok("cve,epss\nCVE-2031-0001,0.5"),
            "the download has 1 CVEs and the local copy 3",
        ),
        (
            StubResponse::redirect(&format!("http://127.0.0.1:{}/", elsewhere.port)),
            "redirects to another site",
        ),
    ];
    for (response, cause) in bad {
        let error = update(&updater(&home, &scripted(vec![response]).await), Feed::Epss)
            .await
            .unwrap_err();
        assert!(error.contains(cause), "{error}");
        assert_eq!(home.feeds().status(), before);
    }
    assert_eq!(elsewhere.connections(), 0);
}

#[tokio::test]
async fn the_nvd_is_paged_resumed_and_then_followed() {
    let mut rejected = nginx(1);
    rejected["vulnStatus"] = "Rejected".into();
    let last = page(2, 3, &[nginx(3)]);
    let server = scripted(vec![
        StubResponse::new(403, "text/html", ""),
        ok(page(0, 3, &[nginx(1), nginx(2)])),
        ok(page(2, 3, &[nginx(9)]).trim_end_matches('}')),
        ok(last),
        ok(page(0, 2, &[rejected, nginx(4)])),
        ok(page(0, 0, &[])),
    ]);
    let (home, server) = (Home::new(), server.await);
    let updater = updater(&home, &server);
    assert!(
        update(&updater, Feed::Nvd)
            .await
            .unwrap_err()
            .starts_with("at CVE 2")
    );
    assert!(home.feeds().missing().contains(&Feed::Nvd));
    assert_eq!(update(&updater, Feed::Nvd).await, Ok(3));
    assert_eq!(home.matches("nginx", "1.0.0"), [1, 2, 3]);
    assert_eq!(
        (
            update(&updater, Feed::Nvd).await,
            update(&updater, Feed::Nvd).await
        ),
        (Ok(3), Ok(3))
    );
    assert_eq!(home.matches("nginx", "1.0.0"), [2, 3, 4]);
    let shape = |request: &RecordedRequest| {
        (
            parameter(request, "startIndex").unwrap(),
            parameter(request, "lastModStartDate").is_some(),
        )
    };
    let expected = [
        ("0", false),
        ("0", false),
        ("2", false),
        ("2", false),
        ("0", true),
        ("0", true),
    ];
    assert_eq!(
        server.requests().iter().map(shape).collect::<Vec<_>>(),
        expected.map(|(index, window)| (index.to_owned(), window))
    );
}

#[tokio::test]
async fn a_long_gap_is_read_in_windows_and_a_shrinking_one_loses_nothing() {
    let home = Home::new();
    let long_ago = Timestamp::now()
        .checked_sub(SignedDuration::from_hours(200 * 24))
        .unwrap();
    writer::Writer::new(home.0.path())
        .unwrap()
        .commit(Feed::Nvd, None, writer::CommitMode::Sync(long_ago))
        .unwrap();
    // CVE 1 changes again after the first page, and so moves to the second window.
    let pages = [
        page(0, 3, &[nginx(1), nginx(2)]),
        page(2, 2, &[]),
        page(1, 2, &[nginx(3)]),
        page(0, 1, &[nginx(1)]),
    ];
    let server = scripted(pages.map(ok).into()).await;
    assert_eq!(update(&updater(&home, &server), Feed::Nvd).await, Ok(3));
    let window = |request: &RecordedRequest| {
        ["lastModStartDate", "lastModEndDate"].map(|name| {
            parameter(request, name)
                .unwrap()
                .parse::<Timestamp>()
                .unwrap()
        })
    };
    let ([start, end], [next, _]) = (window(&server.requests()[0]), window(&server.requests()[3]));
    assert!(start <= long_ago && end.duration_since(start) <= SignedDuration::from_hours(120 * 24));
    assert_eq!(next, end);
}

#[tokio::test]
async fn an_empty_first_download_of_the_nvd_is_rejected() {
    let (home, server) = (Home::new(), scripted(vec![ok(page(0, 0, &[]))]).await);
    assert!(
        update(&updater(&home, &server), Feed::Nvd)
            .await
            .unwrap_err()
            .contains("not the page")
    );
    assert!(home.feeds().missing().contains(&Feed::Nvd));
}
