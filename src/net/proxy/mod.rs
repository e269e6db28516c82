//! An HTTP proxy on loopback, lent to one external program. It ends TLS, so that the gate sees each request.

mod forward;
#[cfg(test)]
mod tests;

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::pin::Pin;
use std::sync::Arc;

use bytes::Bytes;
use forward::Forwarder;
pub use forward::Tally;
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

use super::{Gate, Target};
use crate::loopback::{CertificateSpec, TcpServer};
use crate::model::{Scheme, Site};

/// Dropping it closes every connection, to the program and to the targets.
pub struct Proxy {
    door: Arc<Door>,
    server: TcpServer,
}

struct Door {
    forwarder: Forwarder,
    password: String,
    tls: SslContext,
}

impl Proxy {
    /// `own` is the program's site, at the address that the run looked up. Others are looked up when asked for.
    pub async fn start(gate: &Arc<Gate>, own: Option<(Site, Target)>) -> io::Result<Self> {
        let door = Arc::new(Door {
            forwarder: Forwarder::new(gate, own),
            password: hex::encode(rand::random::<[u8; 16]>()),
            tls: CertificateSpec::new(&["proxy.vedette.invalid"]).tls()?.build(),
        });
        let served = door.clone();
        Ok(Self { server: TcpServer::start(move |stream| served.clone().serve(stream)).await?, door })
    }

    pub fn address(&self) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, self.server.port).into()
    }

    /// With the user and password in it.
    pub fn url(&self) -> String {
        format!("http://{USER}:{}@{}", self.door.password, self.address())
    }

    /// A browser takes no proxy password from its command line, so it may end its `User-Agent` with this instead.
    pub fn password(&self) -> &str {
        &self.door.password
    }

    pub fn tally(&self) -> Tally {
        self.door.forwarder.tally()
    }
}

impl Door {
    async fn serve(self: Arc<Self>, stream: TcpStream) -> io::Result<()> {
        stream.set_nodelay(true)?;
        let tunnel = Mutex::new(None);
        let service = service_fn(|request| self.answer(request, &tunnel));
        let connection = http1::Builder::new().serve_connection(TokioIo::new(stream), service);
        connection.with_upgrades().await.map_err(io::Error::other)?;
        let opened = tunnel.lock().take();
        let Some((upgrade, site)) = opened else { return Ok(()) };

        // Some programs send plain HTTP through a tunnel too.
        let mut inside = BufReader::new(TokioIo::new(upgrade.await.map_err(io::Error::other)?));
        if inside.fill_buf().await?.first() != Some(&TLS_HANDSHAKE) {
            return self.serve_tunnel(inside, &Site { scheme: Scheme::Http, ..site }).await;
        }
        let mut secured = SslStream::new(Ssl::new(&self.tls)?, inside)?;
        Pin::new(&mut secured).accept().await.map_err(io::Error::other)?;
        self.serve_tunnel(secured, &site).await
    }

    /// Whatever is not HTTP ends here: no byte is passed on as it came.
    async fn serve_tunnel(&self, stream: impl AsyncRead + AsyncWrite + Unpin, site: &Site) -> io::Result<()> {
        let service = service_fn(|request: http::Request<Incoming>| self.forwarder.pass(site, request.into_parts().0));
        http1::Builder::new().serve_connection(TokioIo::new(stream), service).await.map_err(io::Error::other)
    }

    async fn answer(
        &self,
        mut request: http::Request<Incoming>,
        tunnel: &Mutex<Option<(OnUpgrade, Site)>>,
    ) -> io::Result<http::Response<Full<Bytes>>> {
        let mut response = http::Response::default();
        if !self.knows(request.headers()) {
            *response.status_mut() = StatusCode::PROXY_AUTHENTICATION_REQUIRED;
            response.headers_mut().insert(PROXY_AUTHENTICATE, HeaderValue::from_static("Basic realm=\"vedette\""));
            return Ok(response);
        }
        let uri = request.uri();
        let origin =
            format!("{}://{}", uri.scheme_str().unwrap_or("https"), uri.authority().map_or("", |it| it.as_str()));
        let site: Site = origin.parse().map_err(io::Error::other)?;
        if request.method() != Method::CONNECT {
            return self.forwarder.pass(&site, request.into_parts().0).await;
        }
        if self.forwarder.may_reach(&site) {
            *tunnel.lock() = Some((hyper::upgrade::on(&mut request), site));
        } else {
            *response.status_mut() = StatusCode::FORBIDDEN;
        }
        Ok(response)
    }

    fn knows(&self, headers: &HeaderMap) -> bool {
        let ends_with = |name, secret: &[u8]| {
            let value = headers.get(name).map(HeaderValue::as_bytes).unwrap_or_default();
            let last = value.rsplit(|byte| *byte == b' ').next().unwrap_or_default();
            last.len() == secret.len() && openssl::memcmp::eq(last, secret)
        };
        let basic = openssl::base64::encode_block(format!("{USER}:{}", self.password).as_bytes());
        ends_with(PROXY_AUTHORIZATION, basic.as_bytes()) || ends_with(USER_AGENT, self.password.as_bytes())
    }
}

const USER: &str = "vedette";
const TLS_HANDSHAKE: u8 = 0x16;
