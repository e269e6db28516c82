//! Accepts connections, and ends those of clients that are too slow.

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

/// Returns once `closing` is cancelled and the requests under way are answered.
pub(crate) async fn serve(listener: TcpListener, router: Router, closing: CancellationToken) {
    serve_with(listener, router, closing, PATIENCE).await;
}

async fn serve_with(
    mut listener: TcpListener,
    router: Router,
    closing: CancellationToken,
    patience: Duration,
) {
    let connections = TaskTracker::new();
    while let Some((stream, client)) = closing
        .run_until_cancelled(Listener::accept(&mut listener))
        .await
    {
        // This ends a client that stops reading. Without it such a client only lasts longer.
        #[cfg(target_os = "linux")]
        let _ = socket2::SockRef::from(&stream).set_tcp_user_timeout(Some(patience));
        let (router, closing) = (TowerToHyperService::new(router.clone()), closing.clone());
        let service = service_fn(move |mut request: http::Request<Incoming>| {
            request.extensions_mut().insert(ConnectInfo(client));
            router.call(request)
        });
        connections.spawn(async move {
            let mut builder = http1::Builder::new();
            builder
                .timer(TokioTimer::new())
                .header_read_timeout(patience);
            let mut connection =
                std::pin::pin!(builder.serve_connection(TokioIo::new(stream), service));
            if closing
                .run_until_cancelled(connection.as_mut())
                .await
                .is_none()
            {
                connection.as_mut().graceful_shutdown();
                // How a client's connection ended is no fault of the server's.
                let _ = connection.await;
            }
        });
    }
    drop(listener);
    connections.close();
    connections.wait().await;
}

/// For the head of a request, which is also how long an idle connection is kept, and for a client to read on.
const PATIENCE: Duration = Duration::from_secs(30);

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
            let (mut client, mut answer) =
                (TcpStream::connect(address).await.unwrap(), String::new());
            client.write_all(sent.as_bytes()).await.unwrap();
            client.read_to_string(&mut answer).await.unwrap();
            assert_eq!(
                answer.starts_with("HTTP/1.1 404"),
                sent.ends_with("\r\n\r\n"),
                "{answer}"
            );
        }
    }
}
