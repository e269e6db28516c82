//! Builds a ClientHello by hand, to offer versions and cipher suites that OpenSSL no longer
//! supports. Only the server's choice is read; no keys are exchanged.

use openssl::x509::X509;
use tokio::io::AsyncWriteExt;

use super::{ChainVerdict, Handshake, suites};
use crate::model::{DomainName, Host};
use crate::net::{NetError, Stream};

/// The contents of a ClientHello, as protocol numbers.
#[derive(Clone, Copy, Debug)]
pub struct Hello<'a> {
    /// The highest version to offer, from 0x0300 (SSL 3) to 0x0303 (TLS 1.2). The server may choose
    /// an older one.
    pub newest: u16,
    pub suites: &'a [u16],
}

/// The version and cipher suite that a server chose.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Choice {
    pub version: u16,
    pub suite: u16,
}

impl Stream {
    /// Sends `hello` for `host`. Returns `None` if the server rejects it, or chooses something that
    /// was not offered.
    pub async fn offer(self, host: &Host, hello: Hello<'_>) -> Result<Option<Choice>, NetError> {
        Ok(self
            .send_hello(host, hello, choice)
            .await?
            .filter(|choice| hello.allows(*choice)))
    }

    /// Starts a handshake with a server that is too old for [`Self::start_tls`], and returns what
    /// it shows. Returns `None` unless the server chooses SSL 3 or a weak cipher suite.
    pub async fn probe_obsolete_tls(self, host: &Host) -> Result<Option<Handshake>, NetError> {
        let suites: Vec<u16> = suites::old().collect();
        let hello = Hello {
            newest: 0x0303,
            suites: &suites,
        };
        let gate = self.gate.clone();
        let flight = self
            .send_hello(host, hello, |messages| {
                Some((choice(messages)?, chain(messages)?))
            })
            .await?;
        let Some((choice, chain)) = flight else {
            return Ok(None);
        };
        let is_obsolete = choice.version == 0x0300 || suites::weakness(choice.suite).is_some();
        if !hello.allows(choice) || !is_obsolete {
            return Ok(None);
        }
        let ChainVerdict {
            certificate,
            distrust,
        } = gate.chains.verify(&chain);
        let (version, cipher) = (choice.version_name().to_owned(), choice.suite_name());
        Ok(Some(Handshake {
            version,
            cipher,
            http2: false,
            certificate,
            distrust,
            incidental: false,
        }))
    }

    async fn send_hello<T>(
        mut self,
        host: &Host,
        hello: Hello<'_>,
        parse: fn(&[u8]) -> Option<T>,
    ) -> Result<Option<T>, NetError> {
        let policy = self.gate.wait_for_policy().await;
        policy.rules.check_not_excluded(host)?;
        policy.rules.check_port(self.target.route(), self.port)?;
        let timeout = self.gate.connect_timeout();
        tokio::time::timeout(
            timeout,
            self.transport.write_all(&hello.record(host.name())),
        )
        .await??;
        self.read_until(timeout, |bytes| read(bytes, parse)).await?
    }
}

impl Choice {
    /// Returns the version's name, as OpenSSL spells it.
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

    /// Encodes the hello as a TLS record, with `name` as its SNI.
    fn record(&self, name: Option<&DomainName>) -> Vec<u8> {
        let extension = |kind: u8, body: &[u8]| [&[0, kind][..], &length_prefixed(body)].concat();
        let mut extensions = Vec::new();
        if let Some(name) = name {
            extensions.extend(extension(
                SERVER_NAME,
                &length_prefixed(&[&[0][..], &length_prefixed(name.as_str().as_bytes())].concat()),
            ));
        }
        extensions.extend(extension(GROUPS, &u16_list(&[29, 23, 24, 25])));
        extensions.extend(extension(POINT_FORMATS, &[1, 0]));
        if self.newest >= 0x0303 {
            let schemes = [
                0x0403, 0x0503, 0x0603, 0x0804, 0x0805, 0x0401, 0x0501, 0x0601, 0x0203, 0x0201,
                0x0402, 0x0202,
            ];
            extensions.extend(extension(SIGNATURE_SCHEMES, &u16_list(&schemes)));
        }
        let (random, no_session, no_compression) = (rand::random::<[u8; 32]>(), [0], [1, 0]);
        let suites = u16_list(&[self.suites, &[SECURE_RENEGOTIATION]].concat());
        let body = [
            &self.newest.to_be_bytes()[..],
            &random,
            &no_session,
            &suites,
            &no_compression,
            &length_prefixed(&extensions),
        ];
        let message = [&[CLIENT_HELLO, 0][..], &length_prefixed(&body.concat())].concat();
        [&[HANDSHAKE, 3, 1][..], &length_prefixed(&message)].concat()
    }
}

/// Reads TLS records until `parse` accepts their handshake messages. Returns `None` while more
/// bytes are needed, and `Some(Ok(None))` after a fatal alert.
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

/// Parses a ServerHello: a 4-byte header, the version, 32 random bytes, the length-prefixed session
/// id, and the cipher suite.
fn choice(message: &[u8]) -> Option<Choice> {
    let number = |at: usize| Some(u16::from_be_bytes(*message.get(at..)?.first_chunk()?));
    Some(Choice {
        version: number(4)?,
        suite: number(39 + usize::from(*message.get(38)?))?,
    })
}

/// Parses the certificates in the message after the ServerHello. Returns `None` until that message
/// is complete, and an empty list if it is of another type.
fn chain(messages: &[u8]) -> Option<Vec<X509>> {
    let (_hello, rest) = split_length_prefixed(messages.get(1..)?)?;
    let (&CERTIFICATES, rest) = rest.split_first()? else {
        return Some(Vec::new());
    };
    let mut listed = split_length_prefixed(rest)?.0.get(3..).unwrap_or_default();
    let certificates = std::iter::from_fn(|| {
        let der;
        (der, listed) = split_length_prefixed(listed)?;
        X509::from_der(der).ok()
    });
    Some(certificates.collect())
}

/// Splits off a field with a 3-byte length prefix. Returns the field and the bytes after it.
fn split_length_prefixed(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let (&[high, middle, low], rest) = bytes.split_first_chunk()?;
    rest.split_at_checked(usize::try_from(u32::from_be_bytes([0, high, middle, low])).ok()?)
}

fn u16_list(numbers: &[u16]) -> Vec<u8> {
    length_prefixed(
        &numbers
            .iter()
            .flat_map(|number| number.to_be_bytes())
            .collect::<Vec<_>>(),
    )
}

/// Returns `bytes` with a 2-byte length prefix.
fn length_prefixed(bytes: &[u8]) -> Vec<u8> {
    [
        &u16::try_from(bytes.len()).unwrap_or_default().to_be_bytes()[..],
        bytes,
    ]
    .concat()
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
    fn an_alert_is_a_refusal_and_another_protocol_is_an_error() {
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
            bytes.extend(message.chunks(size).flat_map(|part| [&[HANDSHAKE, 3, 0][..], &length_prefixed(part)].concat()));
            prop_assert_eq!(read(&bytes), Some(Ok(Some(Choice { version: 0x0300, suite }))));
            prop_assert_eq!(read(&bytes[..bytes.len() - 1]), None);
        }

        #[test]
        fn a_damaged_list_gives_no_certificates(list in prop::collection::vec(0u8..4, 0..60)) {
            let messages = [&[SERVER_HELLO, 0, 0, 0, CERTIFICATES, 0][..], &length_prefixed(&list)].concat();
            prop_assert_eq!(chain(&messages), Some(Vec::new()));
        }

        #[test]
        fn only_a_server_hello_gives_a_choice(fragment in prop::collection::vec(any::<u8>(), 0..300)) {
            let chosen = matches!(read(&[&[HANDSHAKE, 3, 1][..], &length_prefixed(&fragment)].concat()), Some(Ok(Some(_))));
            prop_assert!(!chosen || fragment[0] == SERVER_HELLO);
        }
    }
}
