//! The Linux sandbox, as the parent process sees it: it puts a command into a namespace, and
//! forwards its traffic.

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

use super::namespace::{MAX_SOCKETS, NamespacePlan};
use super::tunnel::Tunnel;
use super::{RESOLVER_INSIDE, SandboxEgress, forward, providers, upstream_proxy};
use crate::net::{Gate, PortState, Prober};

/// The parent's handle to a namespace, which is created when its command is spawned.
pub(crate) struct Sandbox(UnixDatagram);

impl Sandbox {
    /// Checks that this machine and account can create a sandbox, and returns the reason if not.
    /// The result is cached. `sends_packets` also checks for the TUN device that such a scanner
    /// needs.
    pub(crate) async fn check(sends_packets: bool) -> Result<(), String> {
        static RESULTS: [OnceCell<Result<(), String>>; 2] =
            [OnceCell::const_new(), OnceCell::const_new()];
        let attempt = async || {
            let (_parent, child) = std::os::unix::net::UnixDatagram::pair()?;
            let anywhere = SocketAddr::from((Ipv4Addr::LOCALHOST, 0));
            let target = sends_packets.then_some([192, 0, 2, 1].into());
            let mut command = Command::new("/");
            NamespacePlan::new(child.into(), RESOLVER_INSIDE, vec![anywhere], target)
                .dry_run_in(&mut command);
            command.status().await.map(drop)
        };
        let explain = |error: io::Error| {
            let device = if sends_packets {
                " or /dev/net/tun"
            } else {
                ""
            };
            format!("the kernel refuses this account a network namespace{device} ({error})")
        };
        let result = RESULTS[usize::from(sends_packets)]
            .get_or_init(|| attempt().map(|result| result.map_err(explain)));
        result.await.clone()
    }

    /// Arranges for `command` to enter a new sandbox when it is spawned.
    pub(crate) async fn attach(
        command: &mut Command,
        gate: &Arc<Gate>,
        egress: SandboxEgress<'_>,
    ) -> io::Result<Self> {
        let (mut listeners, mut target) = (
            vec![egress.proxy],
            egress.share.map(|share| share.target().address()),
        );
        // A loopback address cannot be routed out of the namespace, so each of its open ports gets
        // a listener inside.
        if let Some((share, address)) = egress
            .share
            .zip(target.take_if(|address| address.is_loopback()))
        {
            let states = Prober::new(gate, share.target())
                .scan(&share.ports, 2)
                .await;
            let open = states
                .into_iter()
                .filter(|(_, state)| *state == PortState::Open);
            let open = open
                .map(|(port, _)| SocketAddr::new(address, port))
                .filter(|socket| *socket != egress.proxy);
            listeners.extend(open.take(MAX_SOCKETS - 2));
        }
        let (parent, child) = std::os::unix::net::UnixDatagram::pair()?;
        parent.set_nonblocking(true)?;
        NamespacePlan::new(child.into(), RESOLVER_INSIDE, listeners, target).apply_to(command);
        Ok(Self(UnixDatagram::from_std(parent)?))
    }

    /// Forwards the scanner's traffic for as long as it is polled, and returns only on an error.
    /// Dropping the future cuts off the scanner and every process that it has started.
    pub(crate) async fn forward_traffic(
        self,
        gate: &Arc<Gate>,
        egress: SandboxEgress<'_>,
    ) -> io::Error {
        let forwarding = async {
            let mut sockets = self.receive().await?.into_iter();
            let mut next = || sockets.next().ok_or(io::ErrorKind::UnexpectedEof);
            let listener = |socket: OwnedFd| TcpListener::from_std(socket.into());
            let (resolver, proxy) = (UdpSocket::from_std(next()?.into())?, listener(next()?)?);
            let mut forwarders = vec![forward::datagrams(resolver, egress.resolver).boxed()];
            if egress.asks_providers {
                let serve = |inner, _| providers::serve(gate, inner, upstream_proxy());
                forwarders.push(forward::each_connection(proxy, serve).boxed());
            } else {
                let serve = |inner, _| forward::connection(inner, egress.proxy);
                forwarders.push(forward::each_connection(proxy, serve).boxed());
            }
            match egress.share {
                Some(share) if !share.target().address().is_loopback() => {
                    let (listener, device) = (listener(next()?)?, next()?);
                    forwarders.push(
                        Tunnel::new(share, device, &listener)?
                            .forward_traffic(listener)
                            .boxed(),
                    );
                }
                Some(share) => {
                    for socket in sockets {
                        let listener = listener(socket)?;
                        let port = listener.local_addr()?.port();
                        forwarders.push(
                            forward::each_connection(listener, move |inner, _| {
                                forward::to_port(share, inner, port)
                            })
                            .boxed(),
                        );
                    }
                }
                None => {}
            }
            Ok(select_all(forwarders).await.0)
        };
        forwarding.await.unwrap_or_else(|error: io::Error| error)
    }

    /// Receives the sockets that the child opened, in the order in which [`NamespacePlan`] sends
    /// them.
    async fn receive(&self) -> io::Result<Vec<OwnedFd>> {
        let receive = || {
            let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_SOCKETS))];
            let mut control = RecvAncillaryBuffer::new(&mut space);
            rustix::net::recvmsg(
                &self.0,
                &mut [IoSliceMut::new(&mut [0])],
                &mut control,
                RecvFlags::CMSG_CLOEXEC,
            )?;
            let sockets = control.drain().filter_map(|message| match message {
                RecvAncillaryMessage::ScmRights(sockets) => Some(sockets),
                _ => None,
            });
            Ok(sockets.flatten().collect())
        };
        self.0.async_io(Interest::READABLE, receive).await
    }
}
