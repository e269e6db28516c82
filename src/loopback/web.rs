//! An HTTP server for tests and the demo, with or without TLS.

use std::convert::Infallible;
use std::io;
use std::pin::Pin;
use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper::server::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use openssl::ssl::{Ssl, SslContext};
use parking_lot::Mutex;
use tokio_openssl::SslStream;

use super::TcpServer;

/// A server on 127.0.0.1 that records every request. It stops when dropped.
pub struct WebServer {
    pub port: u16,
    log: Arc<Mutex<Vec<RecordedRequest>>>,
    tcp: TcpServer,
}

/// A request that a [`WebServer`] received.
#[derive(Clone, Debug)]
pub struct RecordedRequest {
    pub method: String,
    /// The requested host, without the port.
    pub host: String,
    pub path: String,
    pub query: String,
    pub headers: HeaderMap,
    pub body: Bytes,
}

/// The response that a [`WebServer`]'s handler returns.
#[derive(Clone, Debug)]
pub struct StubResponse(http::Response<Bytes>);

impl WebServer {
    /// Starts a server that responds with `handler`. It speaks HTTP/2 if `tls` selects that by
    /// ALPN.
    pub async fn start(
        tls: Option<SslContext>,
        handler: impl Fn(&RecordedRequest) -> StubResponse + Send + Sync + 'static,
    ) -> io::Result<Self> {
        let log = Arc::<Mutex<Vec<RecordedRequest>>>::default();
        let (server_log, handler) = (log.clone(), Arc::new(handler));
        let service = hyper::service::service_fn(move |request| {
            let (log, handler) = (server_log.clone(), handler.clone());
            async move {
                let request = RecordedRequest::read(request).await;
                let StubResponse(response) = handler(&request);
                log.lock().push(request);
                Ok::<_, Infallible>(response.map(Full::new))
            }
        });
        let tcp = TcpServer::start(move |stream| {
            let (tls, service) = (tls.clone(), service.clone());
            async move {
                let server = http1::Builder::new();
                let Some(tls) = tls else {
                    return server
                        .serve_connection(TokioIo::new(stream), service)
                        .await
                        .map_err(io::Error::other);
                };
                let mut tls_stream = SslStream::new(Ssl::new(&tls)?, stream)?;
                Pin::new(&mut tls_stream)
                    .accept()
                    .await
                    .map_err(io::Error::other)?;
                if tls_stream.ssl().selected_alpn_protocol() == Some(b"h2") {
                    let server = http2::Builder::new(TokioExecutor::new());
                    return server
                        .serve_connection(TokioIo::new(tls_stream), service)
                        .await
                        .map_err(io::Error::other);
                }
                server
                    .serve_connection(TokioIo::new(tls_stream), service)
                    .await
                    .map_err(io::Error::other)
            }
        });
        let tcp = tcp.await?;
        Ok(Self {
            port: tcp.port,
            log,
            tcp,
        })
    }

    /// Returns every request received so far, in order.
    pub fn requests(&self) -> Vec<RecordedRequest> {
        self.log.lock().clone()
    }

    pub fn connections(&self) -> usize {
        self.tcp.connections()
    }
}

impl RecordedRequest {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    async fn read(request: http::Request<Incoming>) -> Self {
        let (head, body) = request.into_parts();
        let authority = head
            .headers
            .get("host")
            .and_then(|host| host.to_str().ok())
            .or(head.uri.host())
            .unwrap_or_default();
        Self {
            method: head.method.to_string(),
            host: authority.split(':').next().unwrap_or_default().to_owned(),
            path: head.uri.path().to_owned(),
            query: head.uri.query().unwrap_or_default().to_owned(),
            body: Limited::new(body, 1 << 20)
                .collect()
                .await
                .map(|all| all.to_bytes())
                .unwrap_or_default(),
            headers: head.headers,
        }
    }
}

impl StubResponse {
    pub fn new(status: u16, media_type: &str, body: impl Into<Vec<u8>>) -> Self {
        let mut response = http::Response::new(Bytes::from(body.into()));
        *response.status_mut() = StatusCode::from_u16(status).unwrap_or_default();
        Self(response).header("content-type", media_type)
    }

    pub fn html(body: impl Into<Vec<u8>>) -> Self {
        Self::new(200, "text/html; charset=utf-8", body)
    }

    pub fn not_found() -> Self {
        Self::new(404, "text/html", "<title>Not found</title>")
    }

    pub fn redirect(location: &str) -> Self {
        Self::new(302, "text/html", "").header("location", location)
    }

    /// Adds a header. An invalid name or value is ignored.
    #[must_use]
    pub fn header(mut self, name: &str, value: &str) -> Self {
        if let (Ok(name), Ok(value)) = (name.parse::<HeaderName>(), HeaderValue::from_str(value)) {
            self.0.headers_mut().append(name, value);
        }
        self
    }
}
