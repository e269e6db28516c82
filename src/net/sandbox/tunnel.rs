//! Network access for a scanner that sends its own packets. None of those packets leaves the
//! sandbox.
//!
//! For each SYN to an allowed port of the target, this process tries that port itself. If the port
//! is closed, the scanner gets an RST, and if it is silent, nothing. If it is open, the connection
//! is reflected back into the sandbox, to a listener that this process owns, so that the kernel
//! there speaks TCP with the scanner. Data that arrives on the listener is forwarded to the real
//! port.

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
use crate::net::{NetError, RateShare, socket_budget};

/// The parent's end of a sandbox's TUN device.
pub(super) struct Tunnel<'a> {
    share: &'a RateShare<'a>,
    device: AsyncFd<OwnedFd>,
    listener_port: u16,
    connections: Mutex<Connections>,
}

/// A NAT table. The listener sees each connection as coming from a virtual port of the target,
/// which stands for the pair of the scanner's port and the real target port.
#[derive(Default)]
struct Connections {
    /// The virtual port for each pair of real ports.
    virtual_ports: HashMap<(u16, u16), u16>,
    /// The pair of real ports for each virtual port.
    real_ports: HashMap<u16, (u16, u16)>,
    /// The virtual port that was assigned last.
    latest: u16,
}

impl<'a> Tunnel<'a> {
    pub(super) fn new(
        share: &'a RateShare<'a>,
        device: OwnedFd,
        listener: &TcpListener,
    ) -> io::Result<Self> {
        #[expect(unsafe_code, reason = "Tokio has no safe way to wait on a device")]
        // SAFETY: an `OwnedFd` stays open and the same for as long as it is owned.
        let device = unsafe { AsyncFd::register(device) }?;
        let listener_port = listener.local_addr()?.port();
        Ok(Self {
            share,
            device,
            listener_port,
            connections: Mutex::default(),
        })
    }

    /// Forwards the scanner's traffic, and returns only if the device or the listener fails.
    pub(super) async fn forward_traffic(self, listener: TcpListener) -> io::Error {
        let this = &self;
        let connect = |inner, from: SocketAddr| async move {
            let (_, port) = this
                .connections
                .lock()
                .real_ports
                .get(&from.port())
                .copied()?;
            forward::to_port(this.share, inner, port).await
        };
        tokio::select! {
            error = forward::each_connection(listener, connect) => error,
            error = self.route_packets() => error,
        }
    }

    /// Reads the scanner's packets, reflects those of known connections, and probes for new ones.
    async fn route_packets(&self) -> io::Error {
        let (mut buffer, mut probes) = ([0; 2048], FuturesUnordered::new());
        let (allowed_ports, mut last_syn): (HashSet<u16>, Option<Packet>) =
            (self.share.ports.iter().copied().collect(), None);
        let mut heartbeat = tokio::time::interval(Duration::from_millis(250));
        loop {
            let read = self.device.async_io(Interest::READABLE, |device| {
                Ok(rustix::io::read(device, &mut buffer)?)
            });
            let size = tokio::select! {
                size = read => match size {
                    Ok(size) => size,
                    Err(error) => return error,
                },
                Some(()) = probes.next() => continue,
                // libpcap delivers packets to masscan, and lets it exit, only when another packet
                // arrives.
                _ = heartbeat.tick() => {
                    if let Some(syn) = &last_syn {
                        self.send(&syn.clone().heartbeat());
                    }
                    continue;
                }
            };
            let is_to_target =
                |packet: &Packet| packet.destination() == Some(self.share.target().address());
            let Some(packet) = buffer
                .get(..size)
                .and_then(Packet::read)
                .filter(is_to_target)
            else {
                continue;
            };
            let ((from, to), connections) = (packet.ports(), self.connections.lock());
            let from_listener = connections
                .real_ports
                .get(&to)
                .filter(|_| from == self.listener_port);
            if let Some((scanner_port, port)) = from_listener {
                self.send(&packet.reflected((*port, *scanner_port)));
            } else if let Some(virtual_port) = connections.virtual_ports.get(&(from, to)) {
                self.send(&packet.reflected((*virtual_port, self.listener_port)));
            } else if packet.opens_connection()
                && allowed_ports.contains(&to)
                && probes.len() < socket_budget() / 4
            {
                last_syn = Some(packet.clone());
                probes.push(self.probe(packet));
            }
        }
    }

    /// Tries the real port that `syn` is for, and responds to the scanner as that port did.
    async fn probe(&self, syn: Packet) {
        match self.share.connect(syn.ports().1, PROBE_TIMEOUT).await {
            Ok(_) => {
                let virtual_port = self.connections.lock().add(syn.ports());
                self.send(&syn.reflected((virtual_port, self.listener_port)));
            }
            Err(NetError::Closed) => self.send(&syn.reset()),
            Err(_) => {}
        }
    }

    fn send(&self, packet: &Packet) {
        // A failed write is a lost packet, as on any network.
        let _ = rustix::io::write(&self.device, packet.bytes());
    }
}

impl Connections {
    /// Returns the virtual port for a pair of real ports. After 65,535 connections the oldest is
    /// forgotten.
    fn add(&mut self, ports: (u16, u16)) -> u16 {
        if let Some(known) = self.virtual_ports.get(&ports) {
            return *known;
        }
        self.latest = self.latest.checked_add(1).unwrap_or(1);
        if let Some(oldest) = self.real_ports.insert(self.latest, ports) {
            self.virtual_ports.remove(&oldest);
        }
        self.virtual_ports.insert(ports, self.latest);
        self.latest
    }
}

/// Port scanners wait no longer than this for a response.
const PROBE_TIMEOUT: Duration = Duration::from_secs(2);
