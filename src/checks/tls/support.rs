//! What the checks on TLS share.

use crate::checks::{TlsSubject, Verdict};
use crate::net::NetError;
use crate::net::tls::{Choice, Hello, Offer};

/// What the server takes from an offer, if anything. It is asked under each name, since each can have its own settings.
pub(super) async fn accepted(subject: &TlsSubject<'_>, hello: Hello<'_>) -> Result<Option<Choice>, NetError> {
    let connect = || subject.gate.connect(subject.target, subject.port);
    match connect().await?.offer(subject.host, hello).await {
        Err(NetError::Broken) => {}
        outcome => return outcome,
    }
    // Some servers refuse by hanging up. That counts only if it happens again, just after a good offer was taken.
    connect().await?.secure(subject.host, Offer::default()).await?;
    match connect().await?.offer(subject.host, hello).await {
        Err(NetError::Broken) => Ok(None),
        outcome => outcome,
    }
}

/// An earlier finding on the certificate may still hold.
pub(super) fn no_certificate() -> Verdict {
    Verdict::unsure("no certificate was read")
}
