//! Helpers for checks on an open port: its protocol, a connection to it, and common verdicts.

use crate::checks::{ServiceSubject, Verdict, Violation};
use crate::model::Severity;
use crate::net::tls::Offer;
use crate::net::{NetError, Stream};
use crate::scope::AddressClass;

/// Returns the port's protocol. If it was not identified in this run, the check is inconclusive,
/// because the port may still run the same service as before.
pub(super) fn protocol<'a>(subject: &ServiceSubject<'a>) -> Result<&'a str, Verdict> {
    let known = subject
        .identity
        .protocol
        .as_deref()
        .filter(|protocol| *protocol != "tls");
    known.ok_or_else(|| Verdict::could_not_tell("the port's protocol was not recognised"))
}

/// Connects to the port, with TLS if the port needs it. The check does not apply unless the port
/// speaks the protocol `wanted`.
pub(super) async fn connect(subject: &ServiceSubject<'_>, wanted: &str) -> Result<Stream, Verdict> {
    if protocol(subject)? != wanted {
        return Err(Verdict::DoesNotApply);
    }
    let stream = subject.gate.connect(subject.target, subject.port).await?;
    Ok(if subject.tls {
        start_tls(subject, stream).await?
    } else {
        stream
    })
}

/// Starts TLS on an open connection.
pub(super) async fn start_tls(
    subject: &ServiceSubject<'_>,
    stream: Stream,
) -> Result<Stream, NetError> {
    Ok(stream
        .start_tls(&subject.target.host(), Offer::default())
        .await?
        .0)
}

/// Reports that the scanner can reach a service. `name` goes into the title, so it must not come
/// from the target.
///
/// On an internal address the severity is info, because that shows nothing about access from the
/// internet.
pub(super) fn exposed(
    subject: &ServiceSubject<'_>,
    name: &'static str,
    severity: Severity,
) -> Verdict {
    let internal = is_internal(subject);
    let (address, severity) = if internal {
        ("an internal address", Severity::Info)
    } else {
        ("a public address", severity)
    };
    let violation = Violation::from_evidence("protocol", &subject.identity.protocol)
        .and("product", &subject.identity.product)
        .and("internal", internal)
        .with_title(format!("{name} is reachable on {address}"))
        .with_severity(severity);
    Verdict::Fail(vec![violation])
}

pub(super) fn is_internal(subject: &ServiceSubject<'_>) -> bool {
    subject.gate.policy().rules.class(subject.target.address()) != AddressClass::Public
}

/// Reports a request that succeeded without credentials.
pub(super) fn no_auth(request: &str, response: &str) -> Verdict {
    Verdict::Fail(vec![
        Violation::from_evidence("asked", request).and("answer", response),
    ])
}

/// Returns the verdict for a response that neither grants access nor refuses it.
pub(super) fn unexpected_response() -> Verdict {
    Verdict::could_not_tell("the response neither granted nor refused access")
}

/// Returns the first line, once it has arrived in full.
pub(super) fn first_line(bytes: &[u8]) -> Option<String> {
    let end = bytes.iter().position(|byte| *byte == b'\n')?;
    Some(String::from_utf8_lossy(&bytes[..end]).trim_end().to_owned())
}
