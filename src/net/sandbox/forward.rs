//! Carries connections and datagrams from a socket inside a sandbox to their end outside it.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use futures_util::{TryStreamExt, stream};
use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio::time::timeout;

use crate::net::Share;
use crate::net::socket::dial;

/// Ends only if the listener fails. How one connection ends is the program's affair.
pub(super) async fn each_connection<F: Future<Output = Option<()>>>(
    listener: TcpListener,
    carry: impl Fn(TcpStream, SocketAddr) -> F,
) -> io::Error {
    let accepted = stream::try_unfold((), |()| async { Ok(Some((listener.accept().await?, ()))) });
    let carried = accepted.try_for_each_concurrent(AT_ONCE, |(inner, from)| {
        let carrying = carry(inner, from);
        async move {
            carrying.await;
            Ok(())
        }
    });
    carried.await.err().unwrap_or_else(|| io::ErrorKind::UnexpectedEof.into())
}

/// To one of the gate's own servers on loopback.
pub(super) async fn connection(inner: TcpStream, server: SocketAddr) -> Option<()> {
    join(inner, dial(server, PATIENCE).await.ok()??).await
}

pub(super) async fn to_port(share: &Share<'_>, inner: TcpStream, port: u16) -> Option<()> {
    join(inner, share.connect(port, PATIENCE).await.ok()?).await
}

pub(super) async fn join(mut inner: TcpStream, mut outer: TcpStream) -> Option<()> {
    inner.set_nodelay(true).and(outer.set_nodelay(true)).ok()?;
    copy_bidirectional(&mut inner, &mut outer).await.ok().map(drop)
}

/// Each datagram is a question to the gate's resolver, which gets at most one answer.
pub(super) async fn datagrams(inner: UdpSocket, resolver: SocketAddr) -> io::Error {
    let receive = async |()| {
        let mut question = Vec::with_capacity(DATAGRAM);
        let (_, from) = inner.recv_buf_from(&mut question).await?;
        Ok(Some(((question, from), ())))
    };
    let ask = async |question: Vec<u8>, from: SocketAddr| {
        #[expect(clippy::disallowed_methods, reason = "it leads to the gate's own resolver")]
        let outer = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        outer.connect(resolver).await?;
        outer.send(&question).await?;
        let mut answer = Vec::with_capacity(DATAGRAM);
        timeout(PATIENCE, outer.recv_buf(&mut answer)).await??;
        inner.send_to(&answer, from).await
    };
    let carried = stream::try_unfold((), &receive).try_for_each_concurrent(AT_ONCE, |(question, from)| {
        let asking = ask(question, from);
        async move {
            // A program that gets no answer asks again.
            let _: io::Result<usize> = asking.await;
            Ok(())
        }
    });
    carried.await.err().unwrap_or_else(|| io::ErrorKind::UnexpectedEof.into())
}

pub(super) const PATIENCE: Duration = Duration::from_secs(10);
const AT_ONCE: usize = 128;
const DATAGRAM: usize = 8192;
