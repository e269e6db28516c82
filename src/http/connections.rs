//! Accepts connections, and closes those of clients that are too slow.

use std::time::Duration;

use axum::Router;
use axum::extract::ConnectInfo;
use axum::serve::Listener;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

/// Serves `router` until `closing` is cancelled and the requests in progress have finished.
pub(crate) async fn serve(listener: TcpListener, router: Router, closing: CancellationToken) {
    serve_with(listener, router, closing, CLIENT_TIMEOUT).await;
}

async fn serve_with(
    mut listener: TcpListener,
    router: Router,
    closing: CancellationToken,
    timeout: Duration,
) {
    let connections = TaskTracker::new();
    while let Some((stream, client)) = closing
        .run_until_cancelled(Listener::accept(&mut listener))
        .await
    {
        // This disconnects a client that stops reading. If it fails, such a client only stays
        // connected for longer.
        #[cfg(target_os = "linux")]
        let _ = socket2::SockRef::from(&stream).set_tcp_user_timeout(Some(timeout));
        let (router, closing) = (TowerToHyperService::new(router.clone()), closing.clone());
        let service = service_fn(move |mut request: http::Request<Incoming>| {
            request.extensions_mut().insert(ConnectInfo(client));
            router.call(request)
        });
        connections.spawn(async move {
            let mut builder = http1::Builder::new();
            builder
                .timer(TokioTimer::new())
                .header_read_timeout(timeout);
            let mut connection =
                std::pin::pin!(builder.serve_connection(TokioIo::new(stream), service));
            if closing
                .run_until_cancelled(connection.as_mut())
                .await
                .is_none()
            {
                connection.as_mut().graceful_shutdown();
                // An error here only says how the client went away.
                let _ = connection.await;
            }
        });
    }
    drop(listener);
    connections.close();
    connections.wait().await;
}

/// The timeout for a request's headers, for an idle connection, and for a client that stops
/// reading.
const CLIENT_TIMEOUT: Duration = Duration::from_secs(30);

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::TcpStream;

    use super::*;

    #[tokio::test]
    #[expect(
        clippy::disallowed_methods,
        reason = "it connects to the test's own server"
    )]
    async fn a_client_that_never_finishes_its_request_is_hung_up_on() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        tokio::spawn(serve_with(
            listener,
            Router::new(),
            CancellationToken::new(),
            Duration::from_millis(100),
        ));
        for sent in [
            "",
            "GET / HTTP/1.1\r\nHost: a",
            "GET / HTTP/1.1\r\nHost: a\r\n\r\n",
        ] {
            let (mut client, mut response) =
                (TcpStream::connect(address).await.unwrap(), String::new());
            client.write_all(sent.as_bytes()).await.unwrap();
            client.read_to_string(&mut response).await.unwrap();
            assert_eq!(
                response.starts_with("HTTP/1.1 404"),
                sent.ends_with("\r\n\r\n"),
                "{response}"
            );
        }
    }
}
