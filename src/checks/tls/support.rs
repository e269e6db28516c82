//! Helpers that the TLS checks share.

use crate::checks::{TlsSubject, Verdict};
use crate::net::NetError;
use crate::net::tls::{Choice, Hello, Offer};

/// Sends a ClientHello, and returns the version and suite that the server chose, or `None` if it
/// refused. Each host name is tested separately, because each can have its own settings.
pub(super) async fn accepted(
    subject: &TlsSubject<'_>,
    hello: Hello<'_>,
) -> Result<Option<Choice>, NetError> {
    let connect = || subject.gate.connect(subject.target, subject.port);
    match connect().await?.offer(subject.host, hello).await {
        Err(NetError::Broken) => {}
        outcome => return outcome,
    }
    // Some servers refuse by disconnecting. That counts as a refusal only if it happens again,
    // right after a normal handshake has succeeded.
    connect()
        .await?
        .start_tls(subject.host, Offer::default())
        .await?;
    match connect().await?.offer(subject.host, hello).await {
        Err(NetError::Broken) => Ok(None),
        outcome => outcome,
    }
}

/// Returns the verdict for a handshake without a certificate. It is inconclusive, because a
/// previous finding on the certificate may still hold.
pub(super) fn no_certificate() -> Verdict {
    Verdict::could_not_tell("no certificate was read")
}
