//! The system's or the operator's resolvers: whose turn it is, and the sockets that lead there.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::net::UdpSocket;

use super::pace::Window;
use super::socket::is_shortage;
use super::{NetError, socket_budget};
use crate::settings::ResolverAddress;

#[derive(Debug)]
pub(super) struct Resolvers {
    pub(super) servers: Vec<Server>,
    /// The system's resolvers are a first choice and its stand-ins, and may see different names.
    /// The operator's share the load.
    take_turns: bool,
    turn: AtomicUsize,
    pub(super) window: Window,
}

#[derive(Debug)]
pub(super) struct Server {
    pub(super) address: SocketAddr,
    pub(super) usable: AtomicBool,
    /// Whether it has answered for a name on the internet, and so is expected to go on doing that.
    pub(super) reaches_outside: AtomicBool,
    /// It denies names outside the scope that are known to exist, so no such denial of its is evidence.
    pub(super) denies_outside: AtomicBool,
    /// One question at a time goes over a socket, so each in flight has a source port of its own.
    idle: Mutex<Vec<UdpSocket>>,
}

impl Resolvers {
    pub(super) fn new(chosen: &[ResolverAddress]) -> Self {
        let mut addresses: Vec<SocketAddr> = chosen.iter().map(|resolver| resolver.0).collect();
        if chosen.is_empty()
            && let Ok((system, _)) = hickory_resolver::system_conf::read_system_conf()
        {
            addresses.extend(system.name_servers.iter().map(|server| SocketAddr::new(server.ip, 53)));
        }
        let servers = addresses.into_iter().map(|address| Server {
            address,
            usable: true.into(),
            reaches_outside: false.into(),
            denies_outside: false.into(),
            idle: Mutex::default(),
        });
        Self {
            servers: servers.collect(),
            take_turns: !chosen.is_empty(),
            turn: 0.into(),
            window: Window::new((socket_budget() / 8).min(256)),
        }
    }

    pub(super) fn configured(&self) -> impl Iterator<Item = SocketAddr> {
        self.servers.iter().map(|server| server.address)
    }

    pub(super) fn in_order(&self) -> impl Iterator<Item = &Server> {
        let usable = self.servers.iter().filter(|server| server.usable.load(Ordering::Relaxed));
        let turn =
            if self.take_turns { self.turn.fetch_add(1, Ordering::Relaxed) % self.servers.len().max(1) } else { 0 };
        usable.cycle().skip(turn)
    }

    /// As [`Self::in_order`], but the first two tries go to one of these resolvers, if any of them is usable.
    pub(super) fn preferring<'a>(&'a self, preferred: &[SocketAddr]) -> impl Iterator<Item = &'a Server> + use<'a> {
        let is_preferred =
            |server: &&Server| preferred.contains(&server.address) && server.usable.load(Ordering::Relaxed);
        let first = self.servers.iter().find(is_preferred);
        first.into_iter().chain(first).chain(self.in_order())
    }

    /// Keeps a socket for the next question, but for one in a hundred, so that the source ports change.
    pub(super) fn keep(&self, server: &Server, socket: UdpSocket) {
        let mut idle = server.idle.lock();
        if idle.len() * self.servers.len() < socket_budget() / 8 && rand::random_ratio(99, 100) {
            idle.push(socket);
        }
    }
}

impl Server {
    pub(super) async fn socket(&self) -> Result<UdpSocket, NetError> {
        let any = if self.address.is_ipv4() {
            SocketAddr::from((Ipv4Addr::UNSPECIFIED, 0))
        } else {
            (Ipv6Addr::UNSPECIFIED, 0).into()
        };
        loop {
            if let Some(socket) = self.idle.lock().pop() {
                return Ok(socket);
            }
            #[expect(clippy::disallowed_methods, reason = "this is the gate")]
            match UdpSocket::bind(any).await {
                Ok(socket) => return Ok(socket.connect(self.address).await.map(|()| socket)?),
                Err(error) if is_shortage(&error) => tokio::time::sleep(Duration::from_millis(100)).await,
                Err(error) => return Err(error.into()),
            }
        }
    }
}
