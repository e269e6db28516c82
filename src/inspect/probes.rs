//! Harmless requests that identify services which send no greeting, with parsers for their
//! responses.

mod deprecated;

pub use self::deprecated::*;
use super::banner::Identity;

/// A request in one protocol, and the parser for its response.
pub struct ServiceProbe {
    /// The ports on which this probe is tried first.
    pub ports: &'static [u16],
    /// Whether the probe is also tried on any other port that has responded to nothing else.
    pub anywhere: bool,
    /// The bytes to send.
    pub question: &'static [u8],
    /// Parses the response. It returns `None` if the response is not in this protocol.
    pub read: fn(&[u8]) -> Option<Identity>,
}

/// Returns whether the port usually belongs to a printer or an industrial device. Printers print
/// what they receive and devices may act on it, so the scan connects but sends nothing.
pub fn is_fragile(port: u16) -> bool {
    matches!(
        port,
        102 | 502 | 515 | 789 | 1911 | 2404 | 4911 | 9100..=9107 | 18_245 | 44_818
    )
}

/// Returns whether servers on this port usually send a greeting first. Some delay it on purpose, to
/// trip up spammers.
pub fn speaks_first(port: u16) -> bool {
    matches!(
        port,
        21..=23 | 25 | 110 | 143 | 465 | 587 | 990 | 993 | 995 | 2222 | 2525 | 3306 | 5900
    )
}

/// Returns the bytes after the first occurrence of `marker`.
pub fn bytes_after<'a>(bytes: &'a [u8], marker: &[u8]) -> Option<&'a [u8]> {
    bytes.get(
        bytes
            .windows(marker.len())
            .position(|window| window == marker)?
            + marker.len()..,
    )
}

/// Every probe.
pub const ALL: &[ServiceProbe] = &[
    ServiceProbe { ports: &[6378, 6379, 6380, 6381, 6382, 16_379, 26_379], anywhere: true, question: b"*2\r\n$4\r\nINFO\r\n$6\r\nserver\r\n", read: redis },
    ServiceProbe {
        ports: &[5432, 5433, 5434, 5439, 6432, 26_257],
        anywhere: true,
        question: b"\0\0\0\x08\x04\xd2\x16\x2f",
        read: |response| matches!(response, b"S" | b"N").then(|| Identity::new("postgresql", Some("PostgreSQL"), None)),
    },
    ServiceProbe {
        ports: &[11_211, 11_212],
        anywhere: true,
        question: b"version\r\n",
        read: memcached,
    },
    ServiceProbe {
        ports: &[27_017, 27_018, 27_019, 27_020],
        anywhere: true,
        question: b"\x3b\0\0\0\x01\0\0\0\0\0\0\0\xd4\x07\0\0\0\0\0\0admin.$cmd\0\0\0\0\0\x01\0\0\0\x14\0\0\0\x10buildinfo\0\x01\0\0\0\0",
        read: mongodb,
    },
    ServiceProbe { ports: &[53, 853, 5353], anywhere: false, question: b"\0\x1e\x56\x44\0\0\0\x01\0\0\0\0\0\0\x07version\x04bind\0\0\x10\0\x03", read: dns },
    ServiceProbe {
        ports: &[1433, 14_330],
        anywhere: false,
        question: b"\x12\x01\0\x1a\0\0\0\0\0\0\x0b\0\x06\x01\0\x11\0\x01\xff\0\0\0\0\0\0\0",
        read: sql_server,
    },
    ServiceProbe {
        ports: &[3388, 3389, 3390, 13_389, 33_389],
        anywhere: false,
        question: b"\x03\0\0\x13\x0e\xe0\0\0\0\0\0\x01\0\x08\0\x03\0\0\0",
        read: |response| matches!(response, [3, 0, _, _, _, 0xd0, ..]).then(|| Identity::new("rdp", None, None)),
    },
    ServiceProbe {
        ports: &[1521, 1522, 1523, 1524, 1525, 1526, 2483, 2484],
        anywhere: false,
        question: b"\0\x57\0\0\x01\0\0\0\x01\x36\x01\x2c\0\0\x08\0\x7f\xff\x7f\x08\0\0\0\x01\0\x1d\0\x3a\
            \0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0(CONNECT_DATA=(COMMAND=ping))",
        // An Oracle listener accepts, refuses, redirects, or asks for the packet again.
        read: |response| matches!(response, [0..=7, _, 0, 0, 2 | 4 | 5 | 11, _, 0, 0, ..]).then(|| Identity::new("oracle", Some("Oracle Database"), None)),
    },
    ServiceProbe { ports: &[5671, 5672], anywhere: false, question: b"AMQP\0\0\x09\x01", read: amqp },
    ServiceProbe {
        ports: &[2181],
        anywhere: false,
        question: b"srvr",
        read: |response| Some(Identity::new("zookeeper", Some("ZooKeeper"), word_after(response, "Zookeeper version: ")?.split('-').next())),
    },
    ServiceProbe {
        ports: &[9042, 9142, 19_042],
        anywhere: false,
        question: b"\x04\0\0\0\x05\0\0\0\0",
        read: |response| matches!(response, [0x83..=0x85, _, _, _, 0 | 6, ..]).then(|| Identity::new("cql", None, None)),
    },
    ServiceProbe {
        ports: &[9092, 9093],
        anywhere: false,
        question: b"\0\0\0\x0a\0\x12\0\0VEDE\xff\xff",
        read: |response| (response.get(4..8)? == b"VEDE").then(|| Identity::new("kafka", None, None)),
    },
    ServiceProbe {
        ports: &[389, 636, 3268, 3269, 10_389, 10_636],
        anywhere: false,
        question: b"\x30\x0c\x02\x01\x01\x60\x07\x02\x01\x03\x04\0\x80\0",
        read: |response| (response.first() == Some(&0x30) && bytes_after(response, b"\x02\x01\x01\x61").is_some()).then(|| Identity::new("ldap", None, None)),
    },
    ServiceProbe {
        ports: &[554, 8554, 10_554],
        anywhere: false,
        question: b"OPTIONS * RTSP/1.0\r\nCSeq: 1\r\n\r\n",
        read: |response| response.starts_with(b"RTSP/").then(|| Identity::new("rtsp", None, None)),
    },
];

fn redis(response: &[u8]) -> Option<Identity> {
    let open = |product: &str, field: &str| {
        Some(Identity::new(
            "redis",
            Some(product),
            Some(word_after(response, field)?),
        ))
    };
    let locked = [&b"-NOAUTH"[..], b"-DENIED Redis", b"-NOPERM"]
        .iter()
        .any(|start| response.starts_with(start));
    open("Valkey", "valkey_version:")
        .or_else(|| open("Redis", "redis_version:"))
        .or_else(|| locked.then(|| Identity::new("redis", Some("Redis"), None)))
}

fn memcached(response: &[u8]) -> Option<Identity> {
    let version = response
        .strip_prefix(b"VERSION")
        .and_then(|rest| word_after(rest, " "));
    let locked = response.starts_with(b"CLIENT_ERROR unauthenticated");
    (version.is_some() || locked).then(|| Identity::new("memcached", Some("Memcached"), version))
}

fn mongodb(response: &[u8]) -> Option<Identity> {
    let version = || {
        std::str::from_utf8(
            bytes_after(response, b"\x02version\0")?
                .get(4..)?
                .split(|byte| *byte == 0)
                .next()?,
        )
        .ok()
    };
    (response.get(8..16)? == b"\x01\0\0\0\x01\0\0\0")
        .then(|| Identity::new("mongodb", Some("MongoDB"), version()))
}

/// Parses the response to a `version.bind` query, which was sent with the id 0x5644.
fn dns(response: &[u8]) -> Option<Identity> {
    let [_, _, 0x56, 0x44, 0x80..=0xff, ..] = response else {
        return None;
    };
    let text = || {
        let [length, rest @ ..] = response.get(32 + 12..)? else {
            return None;
        };
        std::str::from_utf8(rest.get(..usize::from(*length))?)
            .ok()
            .filter(|_| response.get(8..10) == Some(&[0, 1]))
    };
    let words: Vec<&str> = text().unwrap_or_default().split([' ', '-']).collect();
    let at = words
        .iter()
        .position(|word| word.starts_with(|c: char| c.is_ascii_digit()) && word.contains('.'));
    let product = at.map(|at| if at == 0 { "BIND" } else { words[0] });
    Some(Identity::new(
        "dns",
        product,
        at.and_then(|at| words.get(at).copied()),
    ))
}

/// Parses the version from a TDS pre-login response.
fn sql_server(response: &[u8]) -> Option<Identity> {
    let [4, 1, _, _, _, _, _, _, 0, high, low, ..] = response else {
        return None;
    };
    let [major, minor, build_high, build_low, ..] =
        response.get(8 + usize::from(u16::from_be_bytes([*high, *low]))..)?
    else {
        return None;
    };
    let version = format!(
        "{major}.{minor}.{}",
        u16::from_be_bytes([*build_high, *build_low])
    );
    Some(Identity::new(
        "mssql",
        Some("Microsoft SQL Server"),
        Some(&version),
    ))
}

/// Parses an AMQP `Connection.Start` frame, or the protocol header that rejects our version.
fn amqp(response: &[u8]) -> Option<Identity> {
    let field = |name: &[u8]| {
        let [0, 0, 0, length, rest @ ..] = bytes_after(response, name)? else {
            return None;
        };
        std::str::from_utf8(rest.get(..usize::from(*length))?).ok()
    };
    let started = matches!(
        response,
        [1, 0, 0, _, _, _, _, 0, 10, 0, 10, ..] | [b'A', b'M', b'Q', b'P', ..]
    );
    started.then(|| Identity::new("amqp", field(b"\x07productS"), field(b"\x07versionS")))
}

fn word_after<'a>(bytes: &'a [u8], marker: &str) -> Option<&'a str> {
    std::str::from_utf8(
        bytes_after(bytes, marker.as_bytes())?
            .split(u8::is_ascii_whitespace)
            .next()?,
    )
    .ok()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn identify(port: u16, response: &[u8]) -> Option<String> {
        let identity = (ALL
            .iter()
            .find(|probe| probe.ports.contains(&port))
            .unwrap()
            .read)(response)?;
        Some(
            [identity.protocol, identity.product, identity.version]
                .map(Option::unwrap_or_default)
                .join("|"),
        )
    }

    #[test]
    fn responses_are_recognised() {
        assert_eq!(
            identify(6379, b"$99\r\n# Server\r\nredis_version:7.0.15\r\n").unwrap(),
            "redis|Redis|7.0.15"
        );
        assert_eq!(
            identify(6379, b"-NOAUTH Authentication required.\r\n").unwrap(),
            "redis|Redis|"
        );
        assert_eq!(
            identify(11_211, b"VERSION 1.6.18\r\n").unwrap(),
            "memcached|Memcached|1.6.18"
        );
        assert_eq!(
            identify(11_211, b"CLIENT_ERROR unauthenticated\r\n").unwrap(),
            "memcached|Memcached|"
        );
        assert_eq!(
            identify(1521, b"\0\x08\0\0\x0b\0\0\0").unwrap(),
            "oracle|Oracle Database|"
        );
        let dns = b"\0\x34VD\x80\0\0\x01\0\x01\0\0\0\0\x07version\x04bind\0\0\x10\0\x03\xc0\x0c\0\x10\0\x03\0\0\0\0\0\x0a\x09NSD 4.6.1";
        assert_eq!(identify(53, dns).unwrap(), "dns|NSD|4.6.1");
        assert_eq!(
            identify(
                1433,
                b"\x04\x01\0\x14\0\0\x01\0\0\0\x06\0\x06\xff\x0f\0\x07\xd0\0\0"
            )
            .unwrap(),
            "mssql|Microsoft SQL Server|15.0.2000"
        );
    }

    #[test]
    fn a_web_server_or_an_echo_matches_no_probe() {
        for probe in ALL {
            assert_eq!(
                (probe.read)(b"HTTP/1.1 400 Bad Request\r\nServer: nginx\r\n\r\n"),
                None
            );
            assert!(!probe.anywhere || (probe.read)(probe.question).is_none());
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_reply_is_read_or_passed_over(start in 0usize..3, tail in prop::collection::vec(any::<u8>(), 0..80)) {
            let starts: [&[u8]; 3] = [b"\0\0VD\x80\0\0\0\0\x01", b"\x04\x01\0\0\0\0\0\0\0", b"AMQP\x07productS\0\0\0"];
            let response = [starts[start], &tail].concat();
            for identity in ALL.iter().filter_map(|probe| (probe.read)(&response)) {
                prop_assert!(identity.protocol.is_some());
            }
        }
    }
}
