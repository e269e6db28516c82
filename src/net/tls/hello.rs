//! A hello built by hand, to offer what OpenSSL no longer can. The server's choice is read, and no key is exchanged.

use openssl::x509::X509;
use tokio::io::AsyncWriteExt;

use super::{Handshake, Judged, suites};
use crate::model::{DomainName, Host};
use crate::net::{NetError, Stream};

/// What to offer, in the numbers of the wire.
#[derive(Clone, Copy, Debug)]
pub struct Hello<'a> {
    /// From 0x0300 (SSL 3) to 0x0303 (TLS 1.2). The server may choose an older one.
    pub newest: u16,
    pub suites: &'a [u16],
}

/// What a server chose from an offer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Choice {
    pub version: u16,
    pub suite: u16,
}

impl Stream {
    /// Offers a hello for `host`. `None` if the server refuses it, or chooses what was not offered.
    pub async fn offer(self, host: &Host, hello: Hello<'_>) -> Result<Option<Choice>, NetError> {
        Ok(self.greet(host, hello, choice).await?.filter(|choice| hello.allows(*choice)))
    }

    /// The start of a handshake with a server that chooses what `secure` cannot speak. `None` for any other.
    pub async fn glimpse_obsolete(self, host: &Host) -> Result<Option<Handshake>, NetError> {
        let suites: Vec<u16> = suites::old().collect();
        let hello = Hello { newest: 0x0303, suites: &suites };
        let gate = self.gate.clone();
        let flight = self.greet(host, hello, |messages| Some((choice(messages)?, chain(messages)?))).await?;
        let obsolete = |choice: Choice| choice.version == 0x0300 || suites::weakness(choice.suite).is_some();
        Ok(flight.filter(|(choice, _)| hello.allows(*choice) && obsolete(*choice)).map(|(choice, chain)| {
            let Judged { certificate, distrust } = gate.chains.judge(&chain);
            let (version, cipher) = (choice.version_name().to_owned(), choice.suite_name());
            Handshake { version, cipher, http2: false, certificate, distrust, incidental: false }
        }))
    }

    async fn greet<T>(
        mut self,
        host: &Host,
        hello: Hello<'_>,
        parse: fn(&[u8]) -> Option<T>,
    ) -> Result<Option<T>, NetError> {
        let policy = self.gate.policy_in_window().await;
        policy.rules.check_not_excluded(host)?;
        policy.rules.check_port(self.target.route(), self.port)?;
        let patience = self.gate.connect_timeout();
        tokio::time::timeout(patience, self.transport.write_all(&hello.record(host.name()))).await??;
        self.gather(patience, |bytes| read(bytes, parse)).await?
    }
}

impl Choice {
    /// As OpenSSL spells it.
    pub fn version_name(self) -> &'static str {
        match self.version {
            0x0300 => "SSLv3",
            0x0301 => "TLSv1",
            0x0302 => "TLSv1.1",
            _ => "TLSv1.2",
        }
    }

    pub fn suite_name(self) -> String {
        format!("0x{:04X}", self.suite)
    }
}

impl Hello<'_> {
    fn allows(&self, choice: Choice) -> bool {
        (0x0300..=self.newest).contains(&choice.version) && self.suites.contains(&choice.suite)
    }

    fn record(&self, name: Option<&DomainName>) -> Vec<u8> {
        let extension = |kind: u8, body: &[u8]| [&[0, kind][..], &sized(body)].concat();
        let mut extensions = Vec::new();
        if let Some(name) = name {
            extensions.extend(extension(SERVER_NAME, &sized(&[&[0][..], &sized(name.as_str().as_bytes())].concat())));
        }
        extensions.extend(extension(GROUPS, &list(&[29, 23, 24, 25])));
        extensions.extend(extension(POINT_FORMATS, &[1, 0]));
        if self.newest >= 0x0303 {
            let schemes =
                [0x0403, 0x0503, 0x0603, 0x0804, 0x0805, 0x0401, 0x0501, 0x0601, 0x0203, 0x0201, 0x0402, 0x0202];
            extensions.extend(extension(SIGNATURE_SCHEMES, &list(&schemes)));
        }
        let (random, no_session, no_compression) = (rand::random::<[u8; 32]>(), [0], [1, 0]);
        let suites = list(&[self.suites, &[SECURE_RENEGOTIATION]].concat());
        let body =
            [&self.newest.to_be_bytes()[..], &random, &no_session, &suites, &no_compression, &sized(&extensions)];
        let message = [&[CLIENT_HELLO, 0][..], &sized(&body.concat())].concat();
        [&[HANDSHAKE, 3, 1][..], &sized(&message)].concat()
    }
}

/// Reads records up to a fatal alert, or until `parse` has enough of their messages. `None` while more bytes are needed.
fn read<T>(mut bytes: &[u8], parse: fn(&[u8]) -> Option<T>) -> Option<Result<Option<T>, NetError>> {
    let mut message = Vec::new();
    loop {
        let (&[kind, major, _, high, low], rest) = bytes.split_first_chunk()?;
        if major != 3 || ![ALERT, HANDSHAKE].contains(&kind) {
            return Some(Err(NetError::Protocol));
        }
        let fragment;
        (fragment, bytes) = rest.split_at_checked(u16::from_be_bytes([high, low]).into())?;
        match (kind, fragment) {
            (ALERT, [WARNING, _]) => {}
            (ALERT, _) => return Some(Ok(None)),
            _ => message.extend_from_slice(fragment),
        }
        if message.first().is_some_and(|kind| *kind != SERVER_HELLO) {
            return Some(Err(NetError::Protocol));
        }
        if let Some(parsed) = parse(&message) {
            return Some(Ok(Some(parsed)));
        }
    }
}

/// After four bytes of heading come the version, 32 random bytes, the session behind its length, and the suite.
fn choice(message: &[u8]) -> Option<Choice> {
    let number = |at: usize| Some(u16::from_be_bytes(*message.get(at..)?.first_chunk()?));
    Some(Choice { version: number(4)?, suite: number(39 + usize::from(*message.get(38)?))? })
}

/// The certificates in the message after the hello, once that is whole. None if it is of another kind.
fn chain(messages: &[u8]) -> Option<Vec<X509>> {
    let (_hello, rest) = split_sized(messages.get(1..)?)?;
    let (&CERTIFICATES, rest) = rest.split_first()? else { return Some(Vec::new()) };
    let mut listed = split_sized(rest)?.0.get(3..).unwrap_or_default();
    let certificates = std::iter::from_fn(|| {
        let der;
        (der, listed) = split_sized(listed)?;
        X509::from_der(der).ok()
    });
    Some(certificates.collect())
}

/// The bytes behind a length of three bytes, and what follows them.
fn split_sized(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let (&[high, middle, low], rest) = bytes.split_first_chunk()?;
    rest.split_at_checked(usize::try_from(u32::from_be_bytes([0, high, middle, low])).ok()?)
}

fn list(numbers: &[u16]) -> Vec<u8> {
    sized(&numbers.iter().flat_map(|number| number.to_be_bytes()).collect::<Vec<_>>())
}

/// Bytes behind their length.
fn sized(bytes: &[u8]) -> Vec<u8> {
    [&u16::try_from(bytes.len()).unwrap_or_default().to_be_bytes()[..], bytes].concat()
}

const ALERT: u8 = 21;
const HANDSHAKE: u8 = 22;
const WARNING: u8 = 1;
const CLIENT_HELLO: u8 = 1;
const SERVER_HELLO: u8 = 2;
const CERTIFICATES: u8 = 11;
const SERVER_NAME: u8 = 0;
const GROUPS: u8 = 10;
const POINT_FORMATS: u8 = 11;
const SIGNATURE_SCHEMES: u8 = 13;
const SECURE_RENEGOTIATION: u16 = 0x00ff;

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn read(bytes: &[u8]) -> Option<Result<Option<Choice>, NetError>> {
        super::read(bytes, choice)
    }

    #[test]
    fn an_alert_is_a_refusal_and_other_talk_an_error() {
        assert_eq!(read(&[ALERT, 3, 3, 0, 2, 2, 70]), Some(Ok(None)));
        assert_eq!(read(b"HTTP/1.1 400"), Some(Err(NetError::Protocol)));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_hello_is_read_after_a_warning_however_it_is_split(size in 1usize..90, session in 0u8..33, suite: u16) {
            let message =
                [&[SERVER_HELLO, 0, 0, 70, 3, 0][..], &[7; 32], &[session], &vec![9; session.into()], &suite.to_be_bytes()].concat();
            let mut bytes = vec![ALERT, 3, 0, 0, 2, WARNING, 112];
            bytes.extend(message.chunks(size).flat_map(|part| [&[HANDSHAKE, 3, 0][..], &sized(part)].concat()));
            prop_assert_eq!(read(&bytes), Some(Ok(Some(Choice { version: 0x0300, suite }))));
            prop_assert_eq!(read(&bytes[..bytes.len() - 1]), None);
        }

        #[test]
        fn a_damaged_list_gives_no_certificates(list in prop::collection::vec(0u8..4, 0..60)) {
            let messages = [&[SERVER_HELLO, 0, 0, 0, CERTIFICATES, 0][..], &sized(&list)].concat();
            prop_assert_eq!(chain(&messages), Some(Vec::new()));
        }

        #[test]
        fn only_a_server_hello_gives_a_choice(fragment in prop::collection::vec(any::<u8>(), 0..300)) {
            let chosen = matches!(read(&[&[HANDSHAKE, 3, 1][..], &sized(&fragment)].concat()), Some(Ok(Some(_))));
            prop_assert!(!chosen || fragment[0] == SERVER_HELLO);
        }
    }
}
