//! Identifies the protocol and product on an open port by probing it. The port number only decides
//! which probe is sent first.

use std::time::Duration;

use tokio::time::timeout;

use super::StageContext;
use super::open_port::{OpenPort, PLAIN_WEB, is_web};
use crate::inspect::banner::Identity;
use crate::inspect::probes::{self, ServiceProbe};
use crate::model::{Scheme, Site};
use crate::net::http::{Client, Request};
use crate::net::tls::Offer;
use crate::net::{NetError, Stream, Target};
use crate::scope::WEB_PORTS;

/// The identification of one port, while it is in progress.
struct Identifier<'a> {
    cx: &'a StageContext,
    target: &'a Target,
    service: OpenPort,
    /// The number of probes that got no response.
    timeouts: u32,
}

pub(super) async fn identify(cx: &StageContext, target: &Target, port: u16) -> OpenPort {
    let mut identifier = Identifier {
        cx,
        target,
        service: OpenPort {
            port,
            ..OpenPort::default()
        },
        timeouts: 0,
    };
    identifier.service.identity = Box::pin(identifier.run()).await.unwrap_or_default();
    if let Some(handshake) = &mut identifier.service.handshake {
        handshake.incidental = true;
    }
    identifier.service
}

/// Works like [`identify`], for a host that accepts connections on every port and is silent on
/// most. The first probes are sent concurrently, and a port that responds to none of them is not
/// probed further.
pub(super) async fn identify_on_accept_all_host(
    cx: &StageContext,
    target: &Target,
    port: u16,
) -> OpenPort {
    let identifier = || Identifier {
        cx,
        target,
        service: OpenPort {
            port,
            ..OpenPort::default()
        },
        timeouts: 0,
    };
    let sends_banner = async { identifier().read_banner().await.is_some() };
    let responds_to = async |scheme| {
        let mut identifier = identifier();
        timeout(SCREENING_TIMEOUT, Box::pin(identifier.request(scheme)))
            .await
            .is_ok()
            && identifier.timeouts == 0
    };
    let default_probe = async {
        let Some(probe) = probes::ALL.iter().find(|probe| probe.ports.contains(&port)) else {
            return false;
        };
        identifier().send_probe(probe).await.is_some()
    };
    if probes::is_fragile(port) {
        return identifier().service;
    }
    let (banner, https, http, probed) = tokio::join!(
        sends_banner,
        responds_to(Scheme::Https),
        responds_to(Scheme::Http),
        default_probe
    );
    if !(banner || https || http || probed) {
        return identifier().service;
    }
    identify(cx, target, port).await
}

impl Identifier<'_> {
    /// Tries the probes from the most likely to the least, until one identifies the service.
    async fn run(&mut self) -> Option<Identity> {
        let port = self.service.port;
        if probes::is_fragile(port) {
            return None;
        }
        let default_probe = probes::ALL.iter().find(|probe| probe.ports.contains(&port));
        let listens_first = !is_web(port) && default_probe.is_none();
        if listens_first
            && !IMPLICIT_TLS.contains(&port)
            && let Some(identity) = self.read_banner().await
        {
            return Some(identity);
        }
        if let Some(probe) = default_probe.filter(|_| !IMPLICIT_TLS.contains(&port))
            && let Some(identity) = self.send_probe(probe).await
        {
            return Some(identity);
        }
        // A TLS server may respond to plain HTTP with a 400, so that status is accepted only after
        // TLS has been tried.
        let plain = if PLAIN_WEB.contains(&port) {
            self.request(Scheme::Http).await
        } else {
            None
        };
        if let Some((identity, _)) = plain.as_ref().filter(|(_, status)| *status != 400) {
            return Some(identity.clone());
        }
        if probes::speaks_first(port) && IMPLICIT_TLS.contains(&port) {
            self.service.tls = true;
            if let Some(identity) = self.read_banner().await {
                return Some(identity);
            }
            self.service.tls = self.service.handshake.is_some();
        }
        if let Some((identity, _)) = self.request(Scheme::Https).await {
            return Some(identity);
        }
        if !self.service.tls {
            let plain = if PLAIN_WEB.contains(&port) {
                plain
            } else {
                self.request(Scheme::Http).await
            };
            if let Some((identity, _)) = plain {
                return Some(identity);
            }
        }
        if self.timeouts == 0
            && self.service.handshake.is_none()
            && let Some(identity) = self.obsolete_tls().await
        {
            return Some(identity);
        }
        if (self.service.handshake.is_some() || !listens_first)
            && let Some(identity) = self.read_banner().await
        {
            return Some(identity);
        }
        // Ports 80 and 443 may belong to a hosting provider, which is sent nothing but HTTP.
        let fallbacks = probes::ALL.iter().filter(|probe| {
            (probe.anywhere || probe.ports.contains(&port)) && !WEB_PORTS.contains(&port)
        });
        for probe in fallbacks {
            if self.timeouts < 3
                && let Some(identity) = self.send_probe(probe).await
            {
                return Some(identity);
            }
        }
        None
    }

    async fn read_banner(&mut self) -> Option<Identity> {
        let banner_timeout = Duration::from_secs(if probes::speaks_first(self.service.port) {
            7
        } else {
            2
        });
        let greeting = self
            .connect_stream()
            .await?
            .receive(banner_timeout)
            .await
            .ok()?;
        Some(Identity::from_greeting(&greeting, self.service.port))
            .filter(|identity| *identity != Identity::default())
    }

    async fn send_probe(&mut self, probe: &ServiceProbe) -> Option<Identity> {
        let mut stream = self.connect_stream().await?;
        stream.send(probe.question).await.ok()?;
        let reply = stream.receive(PROBE_TIMEOUT).await;
        self.timeouts += u32::from(reply == Err(NetError::Silent));
        (probe.read)(&reply.ok()?)
    }

    /// Returns the server's identity and status code, if the port speaks HTTP under this scheme.
    async fn request(&mut self, scheme: Scheme) -> Option<(Identity, u16)> {
        let site = Site {
            scheme,
            host: self.target.host(),
            port: self.service.port,
        };
        let path = self
            .cx
            .gate
            .policy()
            .rules
            .entry_paths(&site)
            .into_iter()
            .next()?;
        let client = Client::new(&self.cx.gate, self.target, &site);
        let result = client.try_once(Request::get(&path).up_to(0)).await;
        self.timeouts += u32::from(matches!(result, Err(NetError::Silent)));
        if let Some(handshake) = client.handshake() {
            self.service.handshake = Some(Box::new(handshake));
        }
        self.service.tls |=
            self.service.handshake.is_some() || matches!(result, Err(NetError::TlsRefused));
        let mut response = result.ok()?;
        // Some databases identify themselves only in a short JSON body.
        if response.media_type() == "application/json" && response.header("server").is_none() {
            response = client
                .try_once(Request::get(path).up_to(4096))
                .await
                .unwrap_or(response);
        }
        Some((Identity::from_front_page(&response), response.status))
    }

    /// Tests whether a server whose handshake failed supports only TLS versions or ciphers that
    /// OpenSSL has dropped. The protocol inside the TLS stays unknown.
    async fn obsolete_tls(&mut self) -> Option<Identity> {
        let stream = self
            .cx
            .gate
            .connect(self.target, self.service.port)
            .await
            .ok()?;
        self.service.handshake = Some(Box::new(
            stream
                .probe_obsolete_tls(&self.target.host())
                .await
                .ok()??,
        ));
        self.service.tls = true;
        Some(Identity::new("tls", None, None))
    }

    /// Opens a connection, and starts TLS if the port is known to use it.
    async fn connect_stream(&mut self) -> Option<Stream> {
        let stream = self
            .cx
            .gate
            .connect(self.target, self.service.port)
            .await
            .ok()?;
        if !self.service.tls {
            return Some(stream);
        }
        let (stream, handshake) = stream
            .start_tls(&self.target.host(), Offer::default())
            .await
            .ok()?;
        self.service.handshake = Some(Box::new(handshake));
        Some(stream)
    }
}

const IMPLICIT_TLS: [u16; 8] = [465, 636, 853, 990, 993, 995, 3269, 5671];
const SCREENING_TIMEOUT: Duration = Duration::from_secs(6);
const PROBE_TIMEOUT: Duration = Duration::from_secs(3);

#[cfg(test)]
mod tests {
    use tokio::io::AsyncReadExt;

    use super::*;
    use crate::loopback::{StubResponse, TcpServer, WebServer};
    use crate::stages::testing::TestEstate;

    #[tokio::test]
    async fn an_accept_all_host_shows_its_web_server_and_a_silent_port_gets_three_probes() {
        let silent_server = TcpServer::start(|mut stream| async move {
            stream.read_to_end(&mut Vec::new()).await.map(drop)
        });
        let (silent_server, web) = (
            silent_server.await.unwrap(),
            WebServer::start(None, |_| StubResponse::html("hello"))
                .await
                .unwrap(),
        );
        let estate = TestEstate::new(&[silent_server.port, web.port]).await;
        let cx = estate.context();
        let target = cx
            .gate
            .locate(&"www.acme.test".parse().unwrap(), web.port)
            .await
            .unwrap();
        let (silent, site) = tokio::join!(
            identify_on_accept_all_host(&cx, &target, silent_server.port),
            identify_on_accept_all_host(&cx, &target, web.port)
        );
        assert_eq!((silent.is_silent(), silent_server.connections()), (true, 3));
        assert_eq!(site.identity.protocol.as_deref(), Some("http"));
    }
}
