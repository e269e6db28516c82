//! Opens TCP connections, and finds how many sockets this process may have. Nothing here checks the
//! scope, so the caller must have done so.

use std::io;
use std::net::SocketAddr;
use std::sync::LazyLock;
use std::time::Duration;

use tokio::net::TcpStream;

use super::NetError;

/// The result of probing a TCP port.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PortState {
    Open,
    Closed,
    /// The probe timed out, which port scanners usually call filtered.
    Silent,
    /// No probe was sent, because the scope forbids it or there is no route.
    NotAsked,
}

/// Returns how many sockets this process can hold open, after raising its file limit as far as
/// allowed.
pub fn socket_budget() -> usize {
    static BUDGET: LazyLock<usize> = LazyLock::new(|| {
        let files = rlimit::increase_nofile_limit(16_384)
            .unwrap_or(256)
            .min(16_384);
        usize::try_from(files)
            .unwrap_or(256)
            .saturating_sub(48)
            .max(32)
    });
    *BUDGET
}

/// Makes one attempt to connect. Returns `None` if this machine is out of file descriptors, which
/// says nothing about the target, so the caller should retry.
pub(super) async fn dial(
    socket: SocketAddr,
    timeout: Duration,
) -> Result<Option<TcpStream>, NetError> {
    let connecting = async {
        #[expect(clippy::disallowed_methods, reason = "this is the gate")]
        let pending = mio::net::TcpStream::connect(socket)?;
        // A nearby host has already refused by now. Checking first avoids registering the socket
        // with the runtime, which would double the cost of a probe.
        if let Some(error) = pending.take_error()? {
            return Err(error);
        }
        let stream = TcpStream::from_std(pending.into())?;
        stream.writable().await?;
        stream.take_error()?.map_or(Ok(stream), Err)
    };
    match tokio::time::timeout(timeout, connecting).await? {
        // On loopback a socket can be assigned the very port that it dials, and connect to itself.
        Ok(stream) if socket.ip().is_loopback() && stream.local_addr().ok() == Some(socket) => {
            Err(NetError::Closed)
        }
        Ok(stream) => Ok(Some(stream)),
        Err(error) if is_out_of_descriptors(&error) => {
            tokio::time::sleep(Duration::from_millis(100)).await;
            Ok(None)
        }
        Err(error) if error.kind() == io::ErrorKind::AddrNotAvailable => Err(NetError::Unreachable),
        Err(error) => Err(error.into()),
    }
}

pub(super) fn is_out_of_descriptors(error: &io::Error) -> bool {
    // These are ENFILE, EMFILE and Windows' WSAEMFILE.
    const TOO_MANY_FILES: [i32; 3] = [23, 24, 10_024];
    error
        .raw_os_error()
        .is_some_and(|code| TOO_MANY_FILES.contains(&code))
}
