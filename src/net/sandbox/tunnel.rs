//! The way out for a program that sends its own packets. None of its packets leaves the sandbox.
//!
//! For each SYN to a checked port of the one address, this process tries that port itself. A closed port's SYN gets a
//! reset, and a silent one's nothing. An open port's connection is turned back into the sandbox, to a listener of this
//! process's, so that the kernel there speaks TCP with the program. What arrives on it is carried to the real port.

use std::collections::{HashMap, HashSet};
use std::io;
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::time::Duration;

use futures_util::stream::{FuturesUnordered, StreamExt};
use parking_lot::Mutex;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::net::TcpListener;

use super::forward;
use super::packet::Packet;
use crate::net::{NetError, Share, socket_budget};

pub(super) struct Tunnel<'a> {
    share: &'a Share<'a>,
    device: AsyncFd<OwnedFd>,
    listener_port: u16,
    connections: Mutex<Connections>,
}

/// The listener knows each connection by a made-up port of the target's, which stands for the two real ports.
#[derive(Default)]
struct Connections {
    made_up: HashMap<(u16, u16), u16>,
    real: HashMap<u16, (u16, u16)>,
    latest: u16,
}

impl<'a> Tunnel<'a> {
    pub(super) fn new(share: &'a Share<'a>, device: OwnedFd, listener: &TcpListener) -> io::Result<Self> {
        #[expect(unsafe_code, reason = "Tokio has no safe way to wait on a device")]
        // SAFETY: an `OwnedFd` stays open and the same for as long as it is owned.
        let device = unsafe { AsyncFd::register(device) }?;
        let listener_port = listener.local_addr()?.port();
        Ok(Self { share, device, listener_port, connections: Mutex::default() })
    }

    pub(super) async fn carry(self, listener: TcpListener) -> io::Error {
        let this = &self;
        let connect = |inner, from: SocketAddr| async move {
            let (_, port) = this.connections.lock().real.get(&from.port()).copied()?;
            forward::to_port(this.share, inner, port).await
        };
        tokio::select! {
            error = forward::each_connection(listener, connect) => error,
            error = self.switch() => error,
        }
    }

    async fn switch(&self) -> io::Error {
        let (mut buffer, mut probes) = ([0; 2048], FuturesUnordered::new());
        let (checked, mut latest): (HashSet<u16>, Option<Packet>) = (self.share.ports.iter().copied().collect(), None);
        let mut heartbeat = tokio::time::interval(Duration::from_millis(250));
        loop {
            let read = self.device.async_io(Interest::READABLE, |device| Ok(rustix::io::read(device, &mut buffer)?));
            let size = tokio::select! {
                size = read => match size {
                    Ok(size) => size,
                    Err(error) => return error,
                },
                Some(()) = probes.next() => continue,
                // libpcap hands masscan its packets, and lets it end, only when another packet arrives.
                _ = heartbeat.tick() => {
                    latest.iter().for_each(|syn| self.send(&syn.clone().refusal().turned((0, 0)).turned((0, 0))));
                    continue;
                }
            };
            let is_to_target = |packet: &Packet| packet.destination() == Some(self.share.target().address());
            let Some(packet) = buffer.get(..size).and_then(Packet::read).filter(is_to_target) else { continue };
            let ((from, to), connections) = (packet.ports(), self.connections.lock());
            let answered = connections.real.get(&to).filter(|_| from == self.listener_port);
            if let Some((own, port)) = answered {
                self.send(&packet.turned((*port, *own)));
            } else if let Some(made_up) = connections.made_up.get(&(from, to)) {
                self.send(&packet.turned((*made_up, self.listener_port)));
            } else if packet.opens_connection() && checked.contains(&to) && probes.len() < socket_budget() / 4 {
                latest = Some(packet.clone());
                probes.push(self.probe(packet));
            }
        }
    }

    async fn probe(&self, syn: Packet) {
        match self.share.connect(syn.ports().1, PATIENCE).await {
            Ok(_) => {
                let made_up = self.connections.lock().add(syn.ports());
                self.send(&syn.turned((made_up, self.listener_port)));
            }
            Err(NetError::Closed) => self.send(&syn.refusal()),
            Err(_) => {}
        }
    }

    fn send(&self, packet: &Packet) {
        // It is lost, as on any wire.
        let _ = rustix::io::write(&self.device, packet.bytes());
    }
}

impl Connections {
    /// After 65,535 connections the oldest is forgotten.
    fn add(&mut self, ports: (u16, u16)) -> u16 {
        if let Some(known) = self.made_up.get(&ports) {
            return *known;
        }
        self.latest = self.latest.checked_add(1).unwrap_or(1);
        if let Some(oldest) = self.real.insert(self.latest, ports) {
            self.made_up.remove(&oldest);
        }
        self.made_up.insert(ports, self.latest);
        self.latest
    }
}

/// Port scanners wait no longer than this for an answer.
const PATIENCE: Duration = Duration::from_secs(2);
