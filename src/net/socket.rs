//! This machine's sockets: how many there are, and how one is connected. The caller has asked the gate.

use std::io;
use std::net::SocketAddr;
use std::sync::LazyLock;
use std::time::Duration;

use tokio::net::TcpStream;

use super::NetError;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PortState {
    Open,
    Closed,
    Silent,
    /// Nothing was sent: the scope forbids it, or there is no route.
    NotAsked,
}

/// How many sockets this process can hold open, after raising its limit as far as it may.
pub fn socket_budget() -> usize {
    static BUDGET: LazyLock<usize> = LazyLock::new(|| {
        let files = rlimit::increase_nofile_limit(16_384).unwrap_or(256).min(16_384);
        usize::try_from(files).unwrap_or(256).saturating_sub(48).max(32)
    });
    *BUDGET
}

/// One attempt to connect. `None` if this machine was short of sockets, which says nothing of the other: ask again.
pub(super) async fn dial(socket: SocketAddr, patience: Duration) -> Result<Option<TcpStream>, NetError> {
    let connecting = async {
        #[expect(clippy::disallowed_methods, reason = "this is the gate")]
        let begun = mio::net::TcpStream::connect(socket)?;
        // A near machine has refused by now, and registering the socket to wait would double the cost of a probe.
        begun.take_error()?.map_or(Ok(()), Err)?;
        let stream = TcpStream::from_std(begun.into())?;
        stream.writable().await?;
        stream.take_error()?.map_or(Ok(stream), Err)
    };
    match tokio::time::timeout(patience, connecting).await? {
        // On loopback a socket can be given the very port that it dials, and meet itself.
        Ok(stream) if socket.ip().is_loopback() && stream.local_addr().ok() == Some(socket) => Err(NetError::Closed),
        Ok(stream) => Ok(Some(stream)),
        Err(error) if is_shortage(&error) => {
            tokio::time::sleep(Duration::from_millis(100)).await;
            Ok(None)
        }
        Err(error) if error.kind() == io::ErrorKind::AddrNotAvailable => Err(NetError::Unreachable),
        Err(error) => Err(error.into()),
    }
}

pub(super) fn is_shortage(error: &io::Error) -> bool {
    const TOO_MANY_FILES: [i32; 3] = [23, 24, 10_024];
    error.raw_os_error().is_some_and(|code| TOO_MANY_FILES.contains(&code))
}
