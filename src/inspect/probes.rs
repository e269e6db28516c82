//! Harmless questions for services that wait to be spoken to, and how to read their answers.

use super::banner::Identity;

pub struct Probe {
    /// Where it is tried first.
    pub ports: &'static [u16],
    /// Whether it is also tried on a port that has answered nothing else.
    pub anywhere: bool,
    pub question: &'static [u8],
    pub read: fn(&[u8]) -> Option<Identity>,
}

/// Printers print what they are sent, and industrial devices may act on it. These get a connection and no byte.
pub fn is_fragile(port: u16) -> bool {
    matches!(port, 102 | 502 | 515 | 789 | 1911 | 2404 | 4911 | 9100..=9107 | 18_245 | 44_818)
}

/// Ports whose servers usually speak first, some after a pause that is meant to trip up spammers.
pub fn greets(port: u16) -> bool {
    matches!(port, 21..=23 | 25 | 110 | 143 | 465 | 587 | 990 | 993 | 995 | 2222 | 2525 | 3306 | 5900)
}

/// What follows the first `marker`.
pub fn find<'a>(bytes: &'a [u8], marker: &[u8]) -> Option<&'a [u8]> {
    bytes.get(bytes.windows(marker.len()).position(|window| window == marker)? + marker.len()..)
}

pub const ALL: &[Probe] = &[
    Probe { ports: &[6378, 6379, 6380, 6381, 6382, 16_379, 26_379], anywhere: true, question: b"*2\r\n$4\r\nINFO\r\n$6\r\nserver\r\n", read: redis },
    Probe {
        ports: &[5432, 5433, 5434, 5439, 6432, 26_257],
        anywhere: true,
        question: b"\0\0\0\x08\x04\xd2\x16\x2f",
        read: |reply| matches!(reply, b"S" | b"N").then(|| Identity::new("postgresql", Some("PostgreSQL"), None)),
    },
    Probe {
        ports: &[11_211, 11_212],
        anywhere: true,
        question: b"version\r\n",
        read: memcached,
    },
    Probe {
        ports: &[27_017, 27_018, 27_019, 27_020],
        anywhere: true,
        question: b"\x3b\0\0\0\x01\0\0\0\0\0\0\0\xd4\x07\0\0\0\0\0\0admin.$cmd\0\0\0\0\0\x01\0\0\0\x14\0\0\0\x10buildinfo\0\x01\0\0\0\0",
        read: mongodb,
    },
    Probe { ports: &[53, 853, 5353], anywhere: false, question: b"\0\x1e\x56\x44\0\0\0\x01\0\0\0\0\0\0\x07version\x04bind\0\0\x10\0\x03", read: dns },
    Probe {
        ports: &[1433, 14_330],
        anywhere: false,
        question: b"\x12\x01\0\x1a\0\0\0\0\0\0\x0b\0\x06\x01\0\x11\0\x01\xff\0\0\0\0\0\0\0",
        read: sql_server,
    },
    Probe {
        ports: &[3388, 3389, 3390, 13_389, 33_389],
        anywhere: false,
        question: b"\x03\0\0\x13\x0e\xe0\0\0\0\0\0\x01\0\x08\0\x03\0\0\0",
        read: |reply| matches!(reply, [3, 0, _, _, _, 0xd0, ..]).then(|| Identity::new("rdp", None, None)),
    },
    Probe {
        ports: &[1521, 1522, 1523, 1524, 1525, 1526, 2483, 2484],
        anywhere: false,
        question: b"\0\x57\0\0\x01\0\0\0\x01\x36\x01\x2c\0\0\x08\0\x7f\xff\x7f\x08\0\0\0\x01\0\x1d\0\x3a\
            \0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0(CONNECT_DATA=(COMMAND=ping))",
        // A listener accepts, refuses, redirects, or asks for the packet again.
        read: |reply| matches!(reply, [0..=7, _, 0, 0, 2 | 4 | 5 | 11, _, 0, 0, ..]).then(|| Identity::new("oracle", Some("Oracle Database"), None)),
    },
    Probe { ports: &[5671, 5672], anywhere: false, question: b"AMQP\0\0\x09\x01", read: amqp },
    Probe {
        ports: &[2181],
        anywhere: false,
        question: b"srvr",
        read: |reply| Some(Identity::new("zookeeper", Some("ZooKeeper"), word_after(reply, "Zookeeper version: ")?.split('-').next())),
    },
    Probe {
        ports: &[9042, 9142, 19_042],
        anywhere: false,
        question: b"\x04\0\0\0\x05\0\0\0\0",
        read: |reply| matches!(reply, [0x83..=0x85, _, _, _, 0 | 6, ..]).then(|| Identity::new("cql", None, None)),
    },
    Probe {
        ports: &[9092, 9093],
        anywhere: false,
        question: b"\0\0\0\x0a\0\x12\0\0VEDE\xff\xff",
        read: |reply| (reply.get(4..8)? == b"VEDE").then(|| Identity::new("kafka", None, None)),
    },
    Probe {
        ports: &[389, 636, 3268, 3269, 10_389, 10_636],
        anywhere: false,
        question: b"\x30\x0c\x02\x01\x01\x60\x07\x02\x01\x03\x04\0\x80\0",
        read: |reply| (reply.first() == Some(&0x30) && find(reply, b"\x02\x01\x01\x61").is_some()).then(|| Identity::new("ldap", None, None)),
    },
    Probe {
        ports: &[554, 8554, 10_554],
        anywhere: false,
        question: b"OPTIONS * RTSP/1.0\r\nCSeq: 1\r\n\r\n",
        read: |reply| reply.starts_with(b"RTSP/").then(|| Identity::new("rtsp", None, None)),
    },
];

fn redis(reply: &[u8]) -> Option<Identity> {
    let open =
        |product: &str, field: &str| Some(Identity::new("redis", Some(product), Some(word_after(reply, field)?)));
    let locked = [&b"-NOAUTH"[..], b"-DENIED Redis", b"-NOPERM"].iter().any(|start| reply.starts_with(start));
    open("Valkey", "valkey_version:")
        .or_else(|| open("Redis", "redis_version:"))
        .or_else(|| locked.then(|| Identity::new("redis", Some("Redis"), None)))
}

fn memcached(reply: &[u8]) -> Option<Identity> {
    let version = reply.strip_prefix(b"VERSION").and_then(|rest| word_after(rest, " "));
    let locked = reply.starts_with(b"CLIENT_ERROR unauthenticated");
    (version.is_some() || locked).then(|| Identity::new("memcached", Some("Memcached"), version))
}

fn mongodb(reply: &[u8]) -> Option<Identity> {
    let version =
        || std::str::from_utf8(find(reply, b"\x02version\0")?.get(4..)?.split(|byte| *byte == 0).next()?).ok();
    (reply.get(8..16)? == b"\x01\0\0\0\x01\0\0\0").then(|| Identity::new("mongodb", Some("MongoDB"), version()))
}

fn dns(reply: &[u8]) -> Option<Identity> {
    let [_, _, 0x56, 0x44, 0x80..=0xff, ..] = reply else { return None };
    let text = || {
        let [length, rest @ ..] = reply.get(32 + 12..)? else { return None };
        std::str::from_utf8(rest.get(..usize::from(*length))?).ok().filter(|_| reply.get(8..10) == Some(&[0, 1]))
    };
    let words: Vec<&str> = text().unwrap_or_default().split([' ', '-']).collect();
    let at = words.iter().position(|word| word.starts_with(|c: char| c.is_ascii_digit()) && word.contains('.'));
    let product = at.map(|at| if at == 0 { "BIND" } else { words[0] });
    Some(Identity::new("dns", product, at.and_then(|at| words.get(at).copied())))
}

fn sql_server(reply: &[u8]) -> Option<Identity> {
    let [4, 1, _, _, _, _, _, _, 0, high, low, ..] = reply else { return None };
    let [major, minor, build_high, build_low, ..] = reply.get(8 + usize::from(u16::from_be_bytes([*high, *low]))..)?
    else {
        return None;
    };
    let version = format!("{major}.{minor}.{}", u16::from_be_bytes([*build_high, *build_low]));
    Some(Identity::new("mssql", Some("Microsoft SQL Server"), Some(&version)))
}

fn amqp(reply: &[u8]) -> Option<Identity> {
    let field = |name: &[u8]| {
        let [0, 0, 0, length, rest @ ..] = find(reply, name)? else { return None };
        std::str::from_utf8(rest.get(..usize::from(*length))?).ok()
    };
    let started = matches!(reply, [1, 0, 0, _, _, _, _, 0, 10, 0, 10, ..] | [b'A', b'M', b'Q', b'P', ..]);
    started.then(|| Identity::new("amqp", field(b"\x07productS"), field(b"\x07versionS")))
}

fn word_after<'a>(bytes: &'a [u8], marker: &str) -> Option<&'a str> {
    std::str::from_utf8(find(bytes, marker.as_bytes())?.split(u8::is_ascii_whitespace).next()?).ok()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn answered(port: u16, reply: &[u8]) -> Option<String> {
        let identity = (ALL.iter().find(|probe| probe.ports.contains(&port)).unwrap().read)(reply)?;
        Some([identity.protocol, identity.product, identity.version].map(Option::unwrap_or_default).join("|"))
    }

    #[test]
    fn answers_are_recognised() {
        assert_eq!(answered(6379, b"$99\r\n# Server\r\nredis_version:7.0.15\r\n").unwrap(), "redis|Redis|7.0.15");
        assert_eq!(answered(6379, b"-NOAUTH Authentication required.\r\n").unwrap(), "redis|Redis|");
        assert_eq!(answered(11_211, b"VERSION 1.6.18\r\n").unwrap(), "memcached|Memcached|1.6.18");
        assert_eq!(answered(11_211, b"CLIENT_ERROR unauthenticated\r\n").unwrap(), "memcached|Memcached|");
        assert_eq!(answered(1521, b"\0\x08\0\0\x0b\0\0\0").unwrap(), "oracle|Oracle Database|");
        let dns = b"\0\x34VD\x80\0\0\x01\0\x01\0\0\0\0\x07version\x04bind\0\0\x10\0\x03\xc0\x0c\0\x10\0\x03\0\0\0\0\0\x0a\x09NSD 4.6.1";
        assert_eq!(answered(53, dns).unwrap(), "dns|NSD|4.6.1");
        assert_eq!(
            answered(1433, b"\x04\x01\0\x14\0\0\x01\0\0\0\x06\0\x06\xff\x0f\0\x07\xd0\0\0").unwrap(),
            "mssql|Microsoft SQL Server|15.0.2000"
        );
    }

    #[test]
    fn a_web_server_or_an_echo_passes_for_none_of_them() {
        for probe in ALL {
            assert_eq!((probe.read)(b"HTTP/1.1 400 Bad Request\r\nServer: nginx\r\n\r\n"), None);
            assert!(!probe.anywhere || (probe.read)(probe.question).is_none());
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_reply_is_read_or_passed_over(start in 0usize..3, tail in prop::collection::vec(any::<u8>(), 0..80)) {
            let starts: [&[u8]; 3] = [b"\0\0VD\x80\0\0\0\0\x01", b"\x04\x01\0\0\0\0\0\0\0", b"AMQP\x07productS\0\0\0"];
            let reply = [starts[start], &tail].concat();
            for identity in ALL.iter().filter_map(|probe| (probe.read)(&reply)) {
                prop_assert!(identity.protocol.is_some());
            }
        }
    }
}
