//! Puts a command into its namespace, and carries its traffic.

use std::io::{self, IoSliceMut};
use std::mem::MaybeUninit;
use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::OwnedFd;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::select_all;
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags};
use tokio::io::Interest;
use tokio::net::{TcpListener, UdpSocket, UnixDatagram};
use tokio::process::Command;
use tokio::sync::OnceCell;

use super::namespace::{MAX_SOCKETS, Plan};
use super::tunnel::Tunnel;
use super::{RESOLVER_INSIDE, Ways, forward, providers};
use crate::net::{Gate, PortState, Prober};

/// The parent's end of a namespace that is made when its command is spawned.
pub(crate) struct Sandbox(UnixDatagram);

impl Sandbox {
    /// Fails, with the reason, if this machine and account cannot make a sandbox. It is tried once.
    pub(crate) async fn check(sends_packets: bool) -> Result<(), String> {
        static TRIED: [OnceCell<Result<(), String>>; 2] = [OnceCell::const_new(), OnceCell::const_new()];
        let attempt = async || {
            let (_parent, child) = std::os::unix::net::UnixDatagram::pair()?;
            let anywhere = SocketAddr::from((Ipv4Addr::LOCALHOST, 0));
            let target = sends_packets.then_some([192, 0, 2, 1].into());
            let mut command = Command::new("/");
            Plan::new(child.into(), RESOLVER_INSIDE, vec![anywhere], target).rehearse_in(&mut command);
            command.status().await.map(drop)
        };
        let explain = |error: io::Error| match sends_packets {
            false => format!("the kernel refuses this account a network namespace ({error})"),
            true => format!("the kernel refuses this account a network namespace or /dev/net/tun ({error})"),
        };
        TRIED[usize::from(sends_packets)].get_or_init(|| attempt().map(|it| it.map_err(explain))).await.clone()
    }

    pub(crate) async fn enclose(command: &mut Command, gate: &Arc<Gate>, ways: Ways<'_>) -> io::Result<Self> {
        let (mut listeners, mut target) = (vec![ways.proxy], ways.share.map(|share| share.target().address()));
        // No route can lead a loopback address out of the namespace, so each of its open ports gets a listener there.
        if let Some((share, address)) = ways.share.zip(target.take_if(|address| address.is_loopback())) {
            let states = Prober::new(gate, share.target()).sweep(&share.ports, 2).await;
            let open = states.into_iter().filter(|(_, state)| *state == PortState::Open);
            let open = open.map(|(port, _)| SocketAddr::new(address, port)).filter(|socket| *socket != ways.proxy);
            listeners.extend(open.take(MAX_SOCKETS - 2));
        }
        let (parent, child) = std::os::unix::net::UnixDatagram::pair()?;
        parent.set_nonblocking(true)?;
        Plan::new(child.into(), RESOLVER_INSIDE, listeners, target).carry_out_in(command);
        Ok(Self(UnixDatagram::from_std(parent)?))
    }

    /// Carries the program's traffic for as long as it is polled, and ends only with a fault. Dropping it cuts the
    /// program off, and whatever that has started.
    pub(crate) async fn carry(self, gate: &Arc<Gate>, ways: Ways<'_>) -> io::Error {
        let carrying = async {
            let mut sockets = self.receive().await?.into_iter();
            let mut next = || sockets.next().ok_or(io::ErrorKind::UnexpectedEof);
            let listener = |socket: OwnedFd| TcpListener::from_std(socket.into());
            let (resolver, proxy) = (UdpSocket::from_std(next()?.into())?, listener(next()?)?);
            let mut parts = vec![forward::datagrams(resolver, ways.resolver).boxed()];
            parts.push(match ways.asks_providers {
                true => forward::each_connection(proxy, |inner, _| providers::connect(gate, inner)).boxed(),
                false => forward::each_connection(proxy, |inner, _| forward::connection(inner, ways.proxy)).boxed(),
            });
            match ways.share {
                Some(share) if !share.target().address().is_loopback() => {
                    let (listener, device) = (listener(next()?)?, next()?);
                    parts.push(Tunnel::new(share, device, &listener)?.carry(listener).boxed());
                }
                Some(share) => {
                    for socket in sockets {
                        let listener = listener(socket)?;
                        let port = listener.local_addr()?.port();
                        parts.push(
                            forward::each_connection(listener, move |it, _| forward::to_port(share, it, port)).boxed(),
                        );
                    }
                }
                None => {}
            }
            Ok(select_all(parts).await.0)
        };
        carrying.await.unwrap_or_else(|error: io::Error| error)
    }

    /// In the order in which [`Plan`] sends them.
    async fn receive(&self) -> io::Result<Vec<OwnedFd>> {
        let receive = || {
            let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_SOCKETS))];
            let mut control = RecvAncillaryBuffer::new(&mut space);
            rustix::net::recvmsg(&self.0, &mut [IoSliceMut::new(&mut [0])], &mut control, RecvFlags::CMSG_CLOEXEC)?;
            let sockets = control.drain().filter_map(|message| match message {
                RecvAncillaryMessage::ScmRights(sockets) => Some(sockets),
                _ => None,
            });
            Ok(sockets.flatten().collect())
        };
        self.0.async_io(Interest::READABLE, receive).await
    }
}
