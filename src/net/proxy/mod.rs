//! An HTTP proxy on loopback for one external scanner.
//!
//! This file authenticates the scanner and terminates its TLS, so that every request is visible.
//! `forward` then checks each request and sends it again through the gate.

mod deprecated;
mod forward;
#[cfg(test)]
mod tests;

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::pin::Pin;
use std::sync::Arc;

use bytes::Bytes;
pub use deprecated::*;
use forward::Forwarder;
pub use forward::ProxyStats;
use http::header::{PROXY_AUTHENTICATE, PROXY_AUTHORIZATION, USER_AGENT};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use openssl::ssl::{Ssl, SslContext};
use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, BufReader};
use tokio::net::TcpStream;
use tokio_openssl::SslStream;

use super::generated_certificate::CertificateSpec;
use super::listener::TcpServer;
use super::{Gate, Target};
use crate::model::{Scheme, Site};

/// A running proxy. Dropping it closes every connection, to the scanner and to the targets.
pub struct Proxy {
    handler: Arc<ProxyHandler>,
    server: TcpServer,
}

/// Serves the scanner's connections.
struct ProxyHandler {
    forwarder: Forwarder,
    password: String,
    tls: SslContext,
}

impl Proxy {
    /// Starts a proxy. `own` is the site to be scanned, with the address that the run resolved for
    /// it. Other sites are resolved when they are first requested.
    pub async fn start(gate: &Arc<Gate>, own: Option<(Site, Target)>) -> io::Result<Self> {
        let handler = Arc::new(ProxyHandler {
            forwarder: Forwarder::new(gate, own),
            password: hex::encode(rand::random::<[u8; 16]>()),
            tls: CertificateSpec::new(&["proxy.vedette.invalid"])
                .tls()?
                .build(),
        });
        let server_handler = handler.clone();
        Ok(Self {
            server: TcpServer::start(move |stream| server_handler.clone().serve(stream)).await?,
            handler,
        })
    }

    pub fn address(&self) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, self.server.port).into()
    }

    /// Returns the proxy's URL, including its user name and password.
    pub fn url(&self) -> String {
        format!("http://{USER}:{}@{}", self.handler.password, self.address())
    }

    /// Returns the proxy's password. A browser cannot take one on its command line, so the proxy
    /// also accepts it as the last word of the `User-Agent`.
    pub fn password(&self) -> &str {
        &self.handler.password
    }

    /// Returns what has happened so far to the requests for the scanner's own site.
    pub fn stats(&self) -> ProxyStats {
        self.handler.forwarder.stats()
    }
}

impl ProxyHandler {
    async fn serve(self: Arc<Self>, stream: TcpStream) -> io::Result<()> {
        stream.set_nodelay(true)?;
        let tunnel = Mutex::new(None);
        let service = service_fn(|request| self.respond(request, &tunnel));
        let connection = http1::Builder::new().serve_connection(TokioIo::new(stream), service);
        connection.with_upgrades().await.map_err(io::Error::other)?;
        let opened = tunnel.lock().take();
        let Some((upgrade, site)) = opened else {
            return Ok(());
        };

        // Some scanners send plain HTTP through a CONNECT tunnel too.
        let mut inside = BufReader::new(TokioIo::new(upgrade.await.map_err(io::Error::other)?));
        if inside.fill_buf().await?.first() != Some(&TLS_HANDSHAKE) {
            return self
                .serve_tunnel(
                    inside,
                    &Site {
                        scheme: Scheme::Http,
                        ..site
                    },
                )
                .await;
        }
        let mut tls_stream = SslStream::new(Ssl::new(&self.tls)?, inside)?;
        Pin::new(&mut tls_stream)
            .accept()
            .await
            .map_err(io::Error::other)?;
        self.serve_tunnel(tls_stream, &site).await
    }

    /// Serves the requests inside a CONNECT tunnel. No bytes are passed on unparsed, so any
    /// protocol other than HTTP ends here.
    async fn serve_tunnel(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin,
        site: &Site,
    ) -> io::Result<()> {
        let service = service_fn(|request: http::Request<Incoming>| {
            self.forwarder.forward(site, request.into_parts().0)
        });
        http1::Builder::new()
            .serve_connection(TokioIo::new(stream), service)
            .await
            .map_err(io::Error::other)
    }

    /// Responds to a request to the proxy itself. An accepted CONNECT is left in `tunnel`.
    async fn respond(
        &self,
        mut request: http::Request<Incoming>,
        tunnel: &Mutex<Option<(OnUpgrade, Site)>>,
    ) -> io::Result<http::Response<Full<Bytes>>> {
        let mut response = http::Response::default();
        if !self.is_authenticated(request.headers()) {
            *response.status_mut() = StatusCode::PROXY_AUTHENTICATION_REQUIRED;
            response.headers_mut().insert(
                PROXY_AUTHENTICATE,
                HeaderValue::from_static("Basic realm=\"vedette\""),
            );
            return Ok(response);
        }
        let uri = request.uri();
        let origin = format!(
            "{}://{}",
            uri.scheme_str().unwrap_or("https"),
            uri.authority().map_or("", |authority| authority.as_str())
        );
        let site: Site = origin.parse().map_err(io::Error::other)?;
        if request.method() != Method::CONNECT {
            return self.forwarder.forward(&site, request.into_parts().0).await;
        }
        if self.forwarder.may_reach(&site) {
            *tunnel.lock() = Some((hyper::upgrade::on(&mut request), site));
        } else {
            *response.status_mut() = StatusCode::FORBIDDEN;
        }
        Ok(response)
    }

    fn is_authenticated(&self, headers: &HeaderMap) -> bool {
        let ends_with = |name, secret: &[u8]| {
            let value = headers
                .get(name)
                .map(HeaderValue::as_bytes)
                .unwrap_or_default();
            let last = value
                .rsplit(|byte| *byte == b' ')
                .next()
                .unwrap_or_default();
            last.len() == secret.len() && openssl::memcmp::eq(last, secret)
        };
        let basic = openssl::base64::encode_block(format!("{USER}:{}", self.password).as_bytes());
        ends_with(PROXY_AUTHORIZATION, basic.as_bytes())
            || ends_with(USER_AGENT, self.password.as_bytes())
    }
}

const USER: &str = "vedette";
/// The first byte of a TLS handshake record.
const TLS_HANDSHAKE: u8 = 0x16;
