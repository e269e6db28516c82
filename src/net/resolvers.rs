//! The DNS resolvers, from the system or from the settings: the order in which they are tried, and
//! the UDP sockets for each.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::net::UdpSocket;

use super::pace::AdaptiveWindow;
use super::socket::is_out_of_descriptors;
use super::{NetError, socket_budget};
use crate::settings::ResolverAddress;

#[derive(Debug)]
pub(super) struct Resolvers {
    pub(super) servers: Vec<Resolver>,
    /// Whether the resolvers share the load, as those from the settings do. The system's are a
    /// primary and its fallbacks, which may see different names.
    round_robin: bool,
    turn: AtomicUsize,
    /// Limits the queries in flight.
    pub(super) window: AdaptiveWindow,
}

/// One resolver, and what its health tests have shown.
#[derive(Debug)]
pub(super) struct Resolver {
    pub(super) address: SocketAddr,
    pub(super) usable: AtomicBool,
    /// Whether it has answered for a name on the internet, and is therefore expected to keep doing
    /// so.
    pub(super) reaches_outside: AtomicBool,
    /// Whether it denies out-of-scope names that are known to exist. If so, its NXDOMAIN for such a
    /// name proves nothing.
    pub(super) denies_outside: AtomicBool,
    /// Unused sockets. A socket carries one query at a time, so each query in flight has its own
    /// source port.
    idle: Mutex<Vec<UdpSocket>>,
}

impl Resolvers {
    pub(super) fn new(chosen: &[ResolverAddress]) -> Self {
        let mut addresses: Vec<SocketAddr> = chosen.iter().map(|resolver| resolver.0).collect();
        if chosen.is_empty()
            && let Ok((system, _)) = hickory_resolver::system_conf::read_system_conf()
        {
            addresses.extend(
                system
                    .name_servers
                    .iter()
                    .map(|server| SocketAddr::new(server.ip, 53)),
            );
        }
        let servers = addresses.into_iter().map(|address| Resolver {
            address,
            usable: true.into(),
            reaches_outside: false.into(),
            denies_outside: false.into(),
            idle: Mutex::default(),
        });
        Self {
            servers: servers.collect(),
            round_robin: !chosen.is_empty(),
            turn: 0.into(),
            window: AdaptiveWindow::new((socket_budget() / 8).min(256)),
        }
    }

    pub(super) fn configured(&self) -> impl Iterator<Item = SocketAddr> {
        self.servers.iter().map(|server| server.address)
    }

    /// Yields the usable resolvers in the order in which to try them, repeating endlessly.
    pub(super) fn in_order(&self) -> impl Iterator<Item = &Resolver> {
        let usable = self
            .servers
            .iter()
            .filter(|server| server.usable.load(Ordering::Relaxed));
        let turn = if self.round_robin {
            self.turn.fetch_add(1, Ordering::Relaxed) % self.servers.len().max(1)
        } else {
            0
        };
        usable.cycle().skip(turn)
    }

    /// Works like [`Self::in_order`], but the first two attempts go to one of the `preferred`
    /// resolvers, if any of them is usable.
    pub(super) fn preferring<'a>(
        &'a self,
        preferred: &[SocketAddr],
    ) -> impl Iterator<Item = &'a Resolver> + use<'a> {
        let is_preferred = |server: &&Resolver| {
            preferred.contains(&server.address) && server.usable.load(Ordering::Relaxed)
        };
        let first = self.servers.iter().find(is_preferred);
        first.into_iter().chain(first).chain(self.in_order())
    }

    /// Keeps a socket for a later query. One in a hundred is closed instead, so that the source
    /// ports keep changing.
    pub(super) fn recycle(&self, server: &Resolver, socket: UdpSocket) {
        let mut idle = server.idle.lock();
        if idle.len() * self.servers.len() < socket_budget() / 8 && rand::random_ratio(99, 100) {
            idle.push(socket);
        }
    }
}

impl Resolver {
    /// Returns an unused socket that is connected to this resolver, opening one if necessary.
    pub(super) async fn socket(&self) -> Result<UdpSocket, NetError> {
        let local_address = if self.address.is_ipv4() {
            SocketAddr::from((Ipv4Addr::UNSPECIFIED, 0))
        } else {
            (Ipv6Addr::UNSPECIFIED, 0).into()
        };
        loop {
            if let Some(socket) = self.idle.lock().pop() {
                return Ok(socket);
            }
            #[expect(clippy::disallowed_methods, reason = "this is the gate")]
            match UdpSocket::bind(local_address).await {
                Ok(socket) => return Ok(socket.connect(self.address).await.map(|()| socket)?),
                Err(error) if is_out_of_descriptors(&error) => {
                    tokio::time::sleep(Duration::from_millis(100)).await
                }
                Err(error) => return Err(error.into()),
            }
        }
    }
}
