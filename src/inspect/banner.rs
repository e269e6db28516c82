//! Identifies a service's protocol, product and version from its banner or `Server` header.

use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};

use crate::model::secrets::mask;
use crate::model::text::{clean, pattern};
use crate::net::http::Response;

/// What is known about the program that listens on a port.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    /// The protocol, such as `ssh` or `http`. It comes from the traffic, not from the port number.
    pub protocol: Option<String>,
    pub product: Option<String>,
    pub version: Option<String>,
    pub banner: Option<String>,
}

impl Identity {
    /// Builds an identity. The product and version may come from the target, so they are shortened
    /// and any secret in them is masked.
    pub fn new(protocol: &str, product: Option<&str>, version: Option<&str>) -> Self {
        let short = |text: &str| clean(&mask(text), 60);
        Self {
            protocol: Some(protocol.to_owned()),
            product: product.map(short),
            version: version.map(short),
            banner: None,
        }
    }

    /// Identifies a service from the bytes that it sent before receiving any.
    pub fn from_greeting(bytes: &[u8], port: u16) -> Self {
        static PRODUCTS: LazyLock<Vec<(&str, &str, Regex)>> = LazyLock::new(|| {
            GREETINGS
                .iter()
                .map(|(protocol, product, literal)| (*protocol, *product, pattern(literal)))
                .collect()
        });
        if let Some(database) = mysql(bytes) {
            return database;
        }
        if matches!(bytes, [0xff, 0xfb..=0xfe, ..]) {
            return Self::new("telnet", None, None);
        }
        let text = String::from_utf8_lossy(bytes.get(..1024).unwrap_or(bytes));
        let recognised = PRODUCTS.iter().find_map(|(protocol, product, regex)| {
            let found = regex.captures(&text)?;
            let group = |name: &str| found.name(name).map(|group| group.as_str());
            Some(Self::new(
                protocol,
                group("product")
                    .or(Some(*product))
                    .filter(|name| !name.is_empty()),
                group("version"),
            ))
        });
        // SMTP and FTP both greet with `220`, so the port decides if nothing else does.
        let by_port = || {
            text.starts_with("220").then(|| {
                Self::new(
                    if [25, 465, 587, 2525].contains(&port) {
                        "smtp"
                    } else {
                        "ftp"
                    },
                    None,
                    None,
                )
            })
        };
        let line = clean(&mask(text.lines().next().unwrap_or_default()), 200);
        Self {
            banner: Some(line).filter(|line| !line.is_empty()),
            ..recognised.or_else(by_port).unwrap_or_default()
        }
    }

    /// Identifies a web server from its front page. It uses the `Server` header or, for
    /// Elasticsearch and OpenSearch, which send none, the body.
    pub fn from_front_page(response: &Response) -> Self {
        if let Some(server) = response.header("server") {
            return Self::from_server_header(&server);
        }
        let body: serde_json::Value =
            crate::model::json::from_target(&response.body).unwrap_or_default();
        let challenge = response.header("www-authenticate").unwrap_or_default();
        let version = body["version"]["number"]
            .as_str()
            .filter(|_| body["cluster_name"].is_string());
        let product = if body["version"]["distribution"] == "opensearch"
            || challenge.contains("OpenSearch Security")
        {
            Some("OpenSearch")
        } else {
            (version.is_some() || body["error"]["type"] == "security_exception")
                .then_some("Elasticsearch")
        };
        Self::new("http", product, version)
    }

    /// Identifies a web server from its `Server` header.
    pub fn from_server_header(server: &str) -> Self {
        let first = server.split(" (").next().unwrap_or_default().trim();
        let (product, rest) = first
            .split_once('/')
            .or_else(|| first.split_once('('))
            .unwrap_or((first, ""));
        let version = rest
            .split([' ', ')'])
            .next()
            .map(|text| text.trim_start_matches('v'))
            .filter(|text| text.starts_with(|c: char| c.is_ascii_digit()));
        let product = match product {
            "" => None,
            "Apache" => Some("Apache HTTP Server"),
            "Microsoft-IIS" => Some("Microsoft IIS"),
            other => Some(other),
        };
        Self {
            banner: product.map(|_| clean(&mask(server), 200)),
            ..Self::new("http", product, version)
        }
    }
}

/// Recognises the first packet of MySQL or MariaDB: a handshake (10) or an error (0xff).
fn mysql(bytes: &[u8]) -> Option<Identity> {
    let [low, high, 0, 0, kind, rest @ ..] = bytes else {
        return None;
    };
    if usize::from(u16::from_le_bytes([*low, *high])) != rest.len() + 1 {
        return None;
    }
    let text = String::from_utf8_lossy(rest.split(|byte| *byte == 0).next()?);
    let product = if text.contains("MariaDB") {
        "MariaDB"
    } else {
        "MySQL"
    };
    match kind {
        10 => Some(Identity::new(
            "mysql",
            Some(product),
            text.trim_start_matches("5.5.5-").split('-').next(),
        )),
        0xff => Some(Identity::new("mysql", Some(product), None)),
        _ => None,
    }
}

/// The protocol, product and pattern of each known greeting. The first match wins.
const GREETINGS: &[(&str, &str, &str)] = &[
    (
        "ssh",
        "OpenSSH",
        r"(?m)^SSH-[\d.]+-OpenSSH_(?:for_Windows_)?(?<version>[\w.]+)",
    ),
    (
        "ssh",
        "Dropbear",
        r"(?m)^SSH-[\d.]+-dropbear(?:_(?<version>[\d.]+))?",
    ),
    (
        "ssh",
        "",
        r"(?m)^SSH-[\d.]+-(?<product>[A-Za-z][A-Za-z0-9]*)?(?:[_ -]v?(?<version>\d[\w.]*))?",
    ),
    (
        "smtp",
        "Postfix",
        r"^220[ -].*\sPostfix\b(?: \(?(?<version>\d+\.\d[\d.]*))?",
    ),
    (
        "smtp",
        "Exim",
        r"^220[ -].*\bExim(?: (?<version>\d[\d.]*))?",
    ),
    (
        "smtp",
        "Sendmail",
        r"^220[ -].*\bSendmail(?: (?<version>\d[\d.]*))?",
    ),
    (
        "smtp",
        "Microsoft Exchange",
        r"^220[ -].*Microsoft ESMTP MAIL Service",
    ),
    (
        "smtp",
        "",
        r"^220[ -].*\b(?<product>OpenSMTPD|Haraka|MDaemon|Zimbra)\b(?:[ /](?<version>\d[\d.]*))?",
    ),
    ("smtp", "", r"^(?:220|421|554)[ -].*\bE?SMTP\b"),
    ("ftp", "vsftpd", r"^220[ -].*\(vsFTPd (?<version>[\d.]+)\)"),
    (
        "ftp",
        "",
        r"^220[ -].*?\b(?<product>ProFTPD|Pure-FTPd|FileZilla Server|Microsoft FTP Service|Serv-U)(?: (?:version )?v?(?<version>\d[\w.]*))?",
    ),
    ("ftp", "", r"(?i)^220[ -].*ftp"),
    (
        "vmware-auth",
        "VMware Authentication Daemon",
        r"^220 VMware Authentication Daemon(?: Version (?<version>[\d.]+))?",
    ),
    (
        "imap",
        "",
        r"^\* (?:OK|PREAUTH)\b(?:.*?\b(?<product>Dovecot|Courier|Cyrus|Microsoft Exchange))?",
    ),
    (
        "pop3",
        "",
        r"^\+OK\b(?:.*?\b(?<product>Dovecot|Courier|Cyrus|Microsoft Exchange))?",
    ),
    ("vnc", "", r"^RFB \d{3}\.\d{3}"),
    ("rsync", "rsync", r"^@RSYNCD: "),
    (
        "nats",
        "NATS",
        r#"^INFO \{.*?"version":"(?<version>[\w.]+)""#,
    ),
    ("sieve", "", r#"^"IMPLEMENTATION" "(?<product>\w+)"#),
    ("ami", "Asterisk", r"^Asterisk Call Manager/"),
    ("irc", "", r"^:\S+ NOTICE "),
];

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn summary(identity: Identity) -> String {
        [identity.protocol, identity.product, identity.version]
            .map(Option::unwrap_or_default)
            .join("|")
    }

    #[test]
    fn greetings_give_protocol_product_and_version() {
        let cases: [(&[u8], &str); 11] = [
            (b"SSH-2.0-OpenSSH_8.9p1 Ubuntu-3\r\n", "ssh|OpenSSH|8.9p1"),
            (b"SSH-2.0-libssh_0.9.6\r\n", "ssh|libssh|0.9.6"),
            (
                b"220 mx.acme.test ESMTP Exim 4.96 Mon, 1 Jun\r\n",
                "smtp|Exim|4.96",
            ),
            (
                b"220 mx.acme.test ESMTP Postfix (Debian/GNU)\r\n",
                "smtp|Postfix|",
            ),
            (
                b"220 mx.acme.test ESMTP Postfix (3.7.11)\r\n",
                "smtp|Postfix|3.7.11",
            ),
            (b"220 mx.acme.test ESMTP\r\n", "smtp||"),
            (b"220 (vsFTPd 3.0.3)\r\n", "ftp|vsftpd|3.0.3"),
            (
                b"* OK [CAPABILITY IMAP4rev1] Dovecot ready.\r\n",
                "imap|Dovecot|",
            ),
            (
                b"\x18\0\0\0\x0a5.5.5-10.11.6-MariaDB\0\x01",
                "mysql|MariaDB|10.11.6",
            ),
            (b"\xff\xfd\x18", "telnet||"),
            (b"hello\r\n", "||"),
        ];
        for (greeting, expected) in cases {
            assert_eq!(summary(Identity::from_greeting(greeting, 9)), expected);
        }
    }

    #[test]
    fn server_headers_give_product_and_version() {
        assert_eq!(
            summary(Identity::from_server_header("Apache/2.4.62 (Debian)")),
            "http|Apache HTTP Server|2.4.62"
        );
        assert_eq!(
            summary(Identity::from_server_header("Jetty(9.4.5)")),
            "http|Jetty|9.4.5"
        );
        assert_eq!(
            summary(Identity::from_server_header("nginx")),
            "http|nginx|"
        );
        assert_eq!(summary(Identity::from_server_header("")), "http||");
    }

    #[test]
    fn a_search_engine_is_known_by_its_body() {
        let front = |body: &str| {
            summary(Identity::from_front_page(&Response::made_up(
                "http://a.test",
                200,
                &[],
                body,
            )))
        };
        assert_eq!(
            front(r#"{"cluster_name":"a","version":{"number":"8.1.0"}}"#),
            "http|Elasticsearch|8.1.0"
        );
        assert_eq!(
            front(
                r#"{"cluster_name":"a","version":{"distribution":"opensearch","number":"2.9.0"}}"#
            ),
            "http|OpenSearch|2.9.0"
        );
        assert_eq!(
            front(r#"{"error":{"type":"security_exception"}}"#),
            "http|Elasticsearch|"
        );
        assert_eq!(front(r#"{"version":{"number":"1.0"}}"#), "http||");
        assert_eq!(front("[1]"), "http||");
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_greeting_gives_a_clean_banner(bytes in prop::collection::vec(any::<u8>(), 0..1500)) {
            let banner = Identity::from_greeting(&bytes, 25).banner.unwrap_or_default();
            prop_assert!(banner.chars().count() <= 200 && !banner.contains(char::is_control));
        }
    }
}
