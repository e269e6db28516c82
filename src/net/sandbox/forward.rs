//! Forwards connections and datagrams from a socket inside a sandbox (`inner`) to their destination
//! outside it (`outer`).

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use futures_util::{TryStreamExt, stream};
use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio::time::timeout;

use crate::net::RateShare;
use crate::net::socket::dial;

/// Runs `handle` for each accepted connection. It returns only if the listener fails; the failure
/// of one connection is left for the scanner to notice.
pub(super) async fn each_connection<F: Future<Output = Option<()>>>(
    listener: TcpListener,
    handle: impl Fn(TcpStream, SocketAddr) -> F,
) -> io::Error {
    let accepted = stream::try_unfold((), |()| async { Ok(Some((listener.accept().await?, ()))) });
    let serving = accepted.try_for_each_concurrent(MAX_CONCURRENT, |(inner, from)| {
        let handling = handle(inner, from);
        async move {
            handling.await;
            Ok(())
        }
    });
    serving
        .await
        .err()
        .unwrap_or_else(|| io::ErrorKind::UnexpectedEof.into())
}

/// Forwards a connection to one of the gate's own servers on loopback.
pub(super) async fn connection(inner: TcpStream, server: SocketAddr) -> Option<()> {
    join(inner, dial(server, TIMEOUT).await.ok()??).await
}

/// Forwards a connection to a port of the share's target, within its scope and rate.
pub(super) async fn to_port(share: &RateShare<'_>, inner: TcpStream, port: u16) -> Option<()> {
    join(inner, share.connect(port, TIMEOUT).await.ok()?).await
}

/// Copies bytes in both directions until both sides have closed.
pub(super) async fn join(mut inner: TcpStream, mut outer: TcpStream) -> Option<()> {
    inner.set_nodelay(true).and(outer.set_nodelay(true)).ok()?;
    copy_bidirectional(&mut inner, &mut outer)
        .await
        .ok()
        .map(drop)
}

/// Forwards each datagram as a DNS query to the gate's `resolver`, and passes back at most one
/// response.
pub(super) async fn datagrams(inner: UdpSocket, resolver: SocketAddr) -> io::Error {
    let receive = async |()| {
        let mut query = Vec::with_capacity(MAX_DATAGRAM_BYTES);
        let (_, from) = inner.recv_buf_from(&mut query).await?;
        Ok(Some(((query, from), ())))
    };
    let relay = async |query: Vec<u8>, from: SocketAddr| {
        #[expect(
            clippy::disallowed_methods,
            reason = "it leads to the gate's own resolver"
        )]
        let outer = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        outer.connect(resolver).await?;
        outer.send(&query).await?;
        let mut response = Vec::with_capacity(MAX_DATAGRAM_BYTES);
        timeout(TIMEOUT, outer.recv_buf(&mut response)).await??;
        inner.send_to(&response, from).await
    };
    let serving = stream::try_unfold((), &receive).try_for_each_concurrent(
        MAX_CONCURRENT,
        |(query, from)| {
            let relaying = relay(query, from);
            async move {
                // An error is ignored, because a scanner that gets no response retries.
                let _: io::Result<usize> = relaying.await;
                Ok(())
            }
        },
    );
    serving
        .await
        .err()
        .unwrap_or_else(|| io::ErrorKind::UnexpectedEof.into())
}

pub(super) const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_CONCURRENT: usize = 128;
const MAX_DATAGRAM_BYTES: usize = 8192;
