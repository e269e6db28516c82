//! Learns from the wire what an open port speaks. The port's number only decides what is tried first.

use std::time::Duration;

use tokio::time::timeout;

use super::StageContext;
use super::service::{PLAIN_WEB, Service, is_web};
use crate::inspect::banner::Identity;
use crate::inspect::probes::{self, ServiceProbe};
use crate::model::{Scheme, Site};
use crate::net::http::{Client, Request};
use crate::net::tls::Offer;
use crate::net::{NetError, Stream, Target};
use crate::scope::WEB_PORTS;

struct Inquiry<'a> {
    cx: &'a StageContext,
    target: &'a Target,
    service: Service,
    /// Questions that were met with silence.
    silences: u32,
}

pub(super) async fn identify(cx: &StageContext, target: &Target, port: u16) -> Service {
    let mut inquiry = Inquiry {
        cx,
        target,
        service: Service {
            port,
            ..Service::default()
        },
        silences: 0,
    };
    inquiry.service.identity = Box::pin(inquiry.pursue()).await.unwrap_or_default();
    if let Some(handshake) = &mut inquiry.service.handshake {
        handshake.incidental = true;
    }
    inquiry.service
}

/// As [`identify`], where every port accepts and most say nothing. The first questions are put side by side, and a port
/// that meets them all with silence is asked no more.
pub(super) async fn identify_among_mutes(cx: &StageContext, target: &Target, port: u16) -> Service {
    let inquiry = || Inquiry {
        cx,
        target,
        service: Service {
            port,
            ..Service::default()
        },
        silences: 0,
    };
    let greets = async { inquiry().listen().await.is_some() };
    let answers = async |scheme| {
        let mut inquiry = inquiry();
        timeout(SCREENING, Box::pin(inquiry.request(scheme)))
            .await
            .is_ok()
            && inquiry.silences == 0
    };
    let usual = async {
        let Some(probe) = probes::ALL.iter().find(|probe| probe.ports.contains(&port)) else {
            return false;
        };
        inquiry().ask(probe).await.is_some()
    };
    if probes::is_fragile(port)
        || tokio::join!(greets, answers(Scheme::Https), answers(Scheme::Http), usual)
            == Default::default()
    {
        return inquiry().service;
    }
    identify(cx, target, port).await
}

impl Inquiry<'_> {
    async fn pursue(&mut self) -> Option<Identity> {
        let port = self.service.port;
        if probes::is_fragile(port) {
            return None;
        }
        let usual = probes::ALL.iter().find(|probe| probe.ports.contains(&port));
        let listens_first = !is_web(port) && usual.is_none();
        if listens_first
            && !IMPLICIT_TLS.contains(&port)
            && let Some(identity) = self.listen().await
        {
            return Some(identity);
        }
        if let Some(probe) = usual.filter(|_| !IMPLICIT_TLS.contains(&port))
            && let Some(identity) = self.ask(probe).await
        {
            return Some(identity);
        }
        // A TLS server may answer plain HTTP with a 400, so any such answer waits until TLS has been tried.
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
            if let Some(identity) = self.listen().await {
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
        if self.silences == 0
            && self.service.handshake.is_none()
            && let Some(identity) = self.obsolete_tls().await
        {
            return Some(identity);
        }
        if (self.service.handshake.is_some() || !listens_first)
            && let Some(identity) = self.listen().await
        {
            return Some(identity);
        }
        // The web's own ports may be a provider's, which is sent nothing but HTTP.
        let last_resorts = probes::ALL.iter().filter(|probe| {
            (probe.anywhere || probe.ports.contains(&port)) && !WEB_PORTS.contains(&port)
        });
        for probe in last_resorts {
            if self.silences < 3
                && let Some(identity) = self.ask(probe).await
            {
                return Some(identity);
            }
        }
        None
    }

    async fn listen(&mut self) -> Option<Identity> {
        let patience = Duration::from_secs(if probes::speaks_first(self.service.port) {
            7
        } else {
            2
        });
        let greeting = self.open().await?.receive(patience).await.ok()?;
        Some(Identity::from_greeting(&greeting, self.service.port))
            .filter(|identity| *identity != Identity::default())
    }

    async fn ask(&mut self, probe: &ServiceProbe) -> Option<Identity> {
        let mut stream = self.open().await?;
        stream.send(probe.question).await.ok()?;
        let reply = stream.receive(QUESTION_PATIENCE).await;
        self.silences += u32::from(reply == Err(NetError::Silent));
        (probe.read)(&reply.ok()?)
    }

    /// What the site says it is, and its status, if the port answers HTTP under this scheme.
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
        let outcome = client.try_once(Request::get(&path).up_to(0)).await;
        self.silences += u32::from(matches!(outcome, Err(NetError::Silent)));
        if let Some(handshake) = client.handshake() {
            self.service.handshake = Some(Box::new(handshake));
        }
        self.service.tls |=
            self.service.handshake.is_some() || matches!(outcome, Err(NetError::TlsRefused));
        let mut response = outcome.ok()?;
        // Some data stores name themselves only in a short JSON body.
        if response.media_type() == "application/json" && response.header("server").is_none() {
            response = client
                .try_once(Request::get(path).up_to(4096))
                .await
                .unwrap_or(response);
        }
        Some((Identity::from_front_page(&response), response.status))
    }

    /// A server with which the handshake failed may speak only what OpenSSL no longer does. What lies inside stays unknown.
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

    /// A connection, inside TLS once the port is known to speak that.
    async fn open(&mut self) -> Option<Stream> {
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
const SCREENING: Duration = Duration::from_secs(6);
const QUESTION_PATIENCE: Duration = Duration::from_secs(3);

#[cfg(test)]
mod tests {
    use tokio::io::AsyncReadExt;

    use super::*;
    use crate::loopback::{StubResponse, TcpServer, WebServer};
    use crate::stages::testing::Estate;

    #[tokio::test]
    async fn among_mute_ports_a_web_server_is_recognised_and_a_mute_one_is_asked_three_times() {
        let mute = TcpServer::start(|mut stream| async move {
            stream.read_to_end(&mut Vec::new()).await.map(drop)
        });
        let (mute, web) = (
            mute.await.unwrap(),
            WebServer::start(None, |_| StubResponse::html("hello"))
                .await
                .unwrap(),
        );
        let estate = Estate::new(&[mute.port, web.port]).await;
        let cx = estate.context();
        let target = cx
            .gate
            .locate(&"www.acme.test".parse().unwrap(), web.port)
            .await
            .unwrap();
        let (silent, site) = tokio::join!(
            identify_among_mutes(&cx, &target, mute.port),
            identify_among_mutes(&cx, &target, web.port)
        );
        assert_eq!((silent.is_mute(), mute.connections()), (true, 3));
        assert_eq!(site.identity.protocol.as_deref(), Some("http"));
    }
}
