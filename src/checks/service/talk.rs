//! What the checks on services share: whether one applies, a connection, and who could reach the port.

use crate::checks::{Failure, ServiceSubject, Verdict};
use crate::model::Severity;
use crate::net::tls::Offer;
use crate::net::{NetError, Stream};
use crate::scope::AddressClass;

/// The port's protocol. One that did not show it this time may still be what it was, so nothing is concluded.
pub(super) fn protocol<'a>(subject: &ServiceSubject<'a>) -> Result<&'a str, Verdict> {
    let known = subject.identity.protocol.as_deref().filter(|protocol| *protocol != "tls");
    known.ok_or_else(|| Verdict::unsure("the port's protocol was not recognised"))
}

/// A connection, if the port speaks `wanted`. It is inside TLS where the port needs that.
pub(super) async fn open(subject: &ServiceSubject<'_>, wanted: &str) -> Result<Stream, Verdict> {
    if protocol(subject)? != wanted {
        return Err(Verdict::DoesNotApply);
    }
    let stream = subject.gate.connect(subject.target, subject.port).await?;
    Ok(if subject.tls { secure(subject, stream).await? } else { stream })
}

pub(super) async fn secure(subject: &ServiceSubject<'_>, stream: Stream) -> Result<Stream, NetError> {
    Ok(stream.secure(&subject.target.host(), Offer::default()).await?.0)
}

/// A port that is open to the scanner. On an internal address that shows nothing about the internet, so it is only noted.
pub(super) fn exposed(subject: &ServiceSubject<'_>, severity: Severity) -> Verdict {
    let (identity, internal) = (subject.identity, is_internal(subject));
    let failure = Failure::shown_by("protocol", &identity.protocol).and("product", &identity.product);
    Verdict::Fail(vec![failure.and("internal", internal).rated(if internal { Severity::Info } else { severity })])
}

pub(super) fn is_internal(subject: &ServiceSubject<'_>) -> bool {
    subject.gate.policy().rules.class(subject.target.address()) != AddressClass::Public
}

/// A question that was answered without a password.
pub(super) fn answered(asked: &str, answer: &str) -> Verdict {
    Verdict::Fail(vec![Failure::shown_by("asked", asked).and("answer", answer)])
}

pub(super) fn unclear() -> Verdict {
    Verdict::unsure("the answer was neither a yes nor a refusal")
}

/// The first line, once it is whole.
pub(super) fn line(bytes: &[u8]) -> Option<String> {
    let end = bytes.iter().position(|byte| *byte == b'\n')?;
    Some(String::from_utf8_lossy(&bytes[..end]).trim_end().to_owned())
}
