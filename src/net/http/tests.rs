//! Tests of the HTTP client against real servers on loopback.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures_util::future::join_all;
use http_body_util::Full;
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::Barrier;

use super::{MAX_CONCURRENT_REQUESTS, Request};
use crate::loopback::{StubResponse, TcpServer, WebServer};
use crate::net::NetError;
use crate::net::testing::{Bench, http2};

#[tokio::test]
async fn a_short_body_over_the_limit_keeps_the_connection_open() {
    let server = WebServer::start(None, |_| StubResponse::html("x".repeat(20_000)))
        .await
        .unwrap();
    let client = Bench::new(&[server.port])
        .await
        .client(&format!("http://acme.test:{}", server.port))
        .await;
    for _ in 0..2 {
        let response = client.fetch(Request::get("/").up_to(10)).await.unwrap();
        assert_eq!((response.body.len(), response.complete), (10, false));
    }
    assert_eq!(server.connections(), 1);
}

#[tokio::test]
async fn event_streams_do_not_mark_a_site_down() {
    let server = TcpServer::start(|mut stream| async move {
        let mut request = [0; 1024];
        let _ = stream.read(&mut request).await?;
        stream
            .write_all(
                b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\nevent: endpoint\n\n",
            )
            .await?;
        stream.read(&mut request).await.map(drop)
    });
    let server = server.await.unwrap();
    let client = Bench::new(&[server.port])
        .await
        .client(&format!("http://acme.test:{}", server.port))
        .await;
    for _ in 0..5 {
        assert_eq!(
            client.fetch(Request::get("/sse")).await.unwrap().text(),
            "event: endpoint\n\n"
        );
    }
}

#[tokio::test]
async fn a_slow_body_is_abandoned_but_a_page_that_pauses_is_read_whole() {
    let server = TcpServer::start(|mut stream| async move {
        let mut request = [0; 1024];
        let _ = stream.read(&mut request).await?;
        stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n<title>").await?;
        let (chunks, pause) = if request.starts_with(b"GET /pause") {
            (1, 2500)
        } else {
            (40, 200)
        };
        for _ in 0..chunks {
            tokio::time::sleep(Duration::from_millis(pause)).await;
            stream.write_all(b"x").await?;
        }
        Ok(())
    });
    let server = server.await.unwrap();
    let bench = Bench::new(&[server.port]).await;
    let is_whole = async |path: &str| {
        let client = bench
            .client(&format!("http://acme.test:{}", server.port))
            .await;
        client.fetch(Request::get(path)).await.unwrap().complete
    };
    assert_eq!(
        tokio::join!(is_whole("/pause"), is_whole("/trickle")),
        (true, false)
    );
}

#[tokio::test]
async fn http2_carries_six_requests_at_once_and_no_more() {
    let (open, peak) = (Arc::<AtomicUsize>::default(), Arc::<AtomicUsize>::default());
    let (tls, seen, together) = (
        http2(),
        peak.clone(),
        Arc::new(Barrier::new(MAX_CONCURRENT_REQUESTS)),
    );
    let service = hyper::service::service_fn(move |_| {
        let (open, peak, together) = (open.clone(), seen.clone(), together.clone());
        async move {
            peak.fetch_max(open.fetch_add(1, Ordering::SeqCst) + 1, Ordering::SeqCst);
            together.wait().await;
            tokio::time::sleep(Duration::from_millis(50)).await;
            open.fetch_sub(1, Ordering::SeqCst);
            Ok::<_, std::io::Error>(http::Response::new(Full::new(&b"hello"[..])))
        }
    });
    let server = TcpServer::start(move |stream| {
        let (session, service) = (openssl::ssl::Ssl::new(&tls).unwrap(), service.clone());
        async move {
            let mut tls_stream = tokio_openssl::SslStream::new(session, stream)?;
            Pin::new(&mut tls_stream)
                .accept()
                .await
                .map_err(std::io::Error::other)?;
            let server = hyper::server::conn::http2::Builder::new(TokioExecutor::new());
            server
                .serve_connection(TokioIo::new(tls_stream), service)
                .await
                .map_err(std::io::Error::other)
        }
    });
    let server = server.await.unwrap();
    let client = Bench::new(&[server.port])
        .await
        .client(&format!("https://www.acme.test:{}", server.port))
        .await;
    let responses =
        join_all((0..3 * MAX_CONCURRENT_REQUESTS).map(|_| client.fetch(Request::get("/")))).await;
    assert!(responses.iter().all(|response| {
        response
            .as_ref()
            .is_ok_and(|response| response.text() == "hello")
    }));
    assert_eq!(
        (peak.load(Ordering::SeqCst), server.connections()),
        (MAX_CONCURRENT_REQUESTS, 1)
    );
}

#[tokio::test]
async fn requests_waiting_for_the_ceiling_obey_an_exclusion_added_meanwhile() {
    let server = WebServer::start(Some(http2()), |_| StubResponse::html("hello"))
        .await
        .unwrap();
    let bench = Bench::new(&[server.port]).await;
    let client = bench
        .client(&format!("https://www.acme.test:{}", server.port))
        .await;
    bench.change(|policy| policy.settings.max_rate = Some(2));
    client.fetch(Request::get("/")).await.unwrap();
    let waiting = join_all((0..3).map(|_| client.fetch(Request::get("/admin"))));
    let exclude =
        async { bench.change(|policy| policy.rules.exclusions.push("/admin".parse().unwrap())) };
    let (responses, ()) = tokio::join!(biased; waiting, exclude);
    assert!(
        responses
            .iter()
            .all(|response| matches!(response, Err(NetError::OutOfScope(_))))
    );
    assert_eq!(server.requests().len(), 1);
}
