//! A web server, with or without TLS, that remembers what it was asked. It speaks HTTP/2 if its TLS settings choose that.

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

pub struct WebServer {
    pub port: u16,
    log: Arc<Mutex<Vec<Asked>>>,
    tcp: TcpServer,
}

#[derive(Clone, Debug)]
pub struct Asked {
    pub method: String,
    /// Without the port.
    pub host: String,
    pub path: String,
    pub query: String,
    pub headers: HeaderMap,
    pub body: Bytes,
}

#[derive(Clone, Debug)]
pub struct Reply(http::Response<Bytes>);

impl WebServer {
    pub async fn start(
        tls: Option<SslContext>,
        answer: impl Fn(&Asked) -> Reply + Send + Sync + 'static,
    ) -> io::Result<Self> {
        let log = Arc::<Mutex<Vec<Asked>>>::default();
        let (kept, answer) = (log.clone(), Arc::new(answer));
        let service = hyper::service::service_fn(move |request| {
            let (log, answer) = (kept.clone(), answer.clone());
            async move {
                let asked = Asked::read(request).await;
                let Reply(response) = answer(&asked);
                log.lock().push(asked);
                Ok::<_, Infallible>(response.map(Full::new))
            }
        });
        let tcp = TcpServer::start(move |stream| {
            let (tls, service) = (tls.clone(), service.clone());
            async move {
                let server = http1::Builder::new();
                let Some(tls) = tls else {
                    return server.serve_connection(TokioIo::new(stream), service).await.map_err(io::Error::other);
                };
                let mut secured = SslStream::new(Ssl::new(&tls)?, stream)?;
                Pin::new(&mut secured).accept().await.map_err(io::Error::other)?;
                if secured.ssl().selected_alpn_protocol() == Some(b"h2") {
                    let server = http2::Builder::new(TokioExecutor::new());
                    return server.serve_connection(TokioIo::new(secured), service).await.map_err(io::Error::other);
                }
                server.serve_connection(TokioIo::new(secured), service).await.map_err(io::Error::other)
            }
        });
        let tcp = tcp.await?;
        Ok(Self { port: tcp.port, log, tcp })
    }

    /// Every request so far, in order.
    pub fn asked(&self) -> Vec<Asked> {
        self.log.lock().clone()
    }

    pub fn connections(&self) -> usize {
        self.tcp.connections()
    }
}

impl Asked {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    async fn read(request: http::Request<Incoming>) -> Self {
        let (head, body) = request.into_parts();
        let authority =
            head.headers.get("host").and_then(|host| host.to_str().ok()).or(head.uri.host()).unwrap_or_default();
        Self {
            method: head.method.to_string(),
            host: authority.split(':').next().unwrap_or_default().to_owned(),
            path: head.uri.path().to_owned(),
            query: head.uri.query().unwrap_or_default().to_owned(),
            body: Limited::new(body, 1 << 20).collect().await.map(|all| all.to_bytes()).unwrap_or_default(),
            headers: head.headers,
        }
    }
}

impl Reply {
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

    /// Adds a header, unless it cannot be one.
    #[must_use]
    pub fn header(mut self, name: &str, value: &str) -> Self {
        if let (Ok(name), Ok(value)) = (name.parse::<HeaderName>(), HeaderValue::from_str(value)) {
            self.0.headers_mut().append(name, value);
        }
        self
    }
}
