//! Tests the parsers of scan results. Every sample is invented, in the shape that its tool writes.

use std::io::Cursor;

use proptest::prelude::*;

use super::{Claim, ParseError, ReadSummary, ReportedItem, TextInput, read};

/// Reads a file, and returns a line for each item with its format, location and claim.
fn read_all(bytes: impl Into<Vec<u8>>) -> Result<(Vec<String>, ReadSummary), ParseError> {
    let mut lines = Vec::new();
    let summary = read(
        TextInput::open(Cursor::new(bytes.into())).unwrap(),
        &mut |format, item| {
            let line = match item {
                ReportedItem::System { number, ranges, .. } => format!("AS{number} {ranges:?}"),
                ReportedItem::At(location, claim) => {
                    let claim = match claim {
                        Claim::Exists(fields) => {
                            fields.values().map(|value| format!(" {value}")).collect()
                        }
                        Claim::PointsTo(names) => {
                            names.iter().map(|name| format!(" >{name}")).collect()
                        }
                        Claim::Certificate { names, .. } => format!(" certificate {}", names[0]),
                        Claim::Hit(finding) => {
                            format!(
                                " {} {} {:?}",
                                finding.rule,
                                finding.severity,
                                finding.block_reason()
                            )
                        }
                    };
                    let port = location
                        .port
                        .map(|port| format!(":{port}"))
                        .unwrap_or_default();
                    let head = location
                        .url
                        .map_or_else(|| format!("{}{port}", location.host), String::from);
                    head + &location
                        .addresses
                        .iter()
                        .map(|address| format!("@{address}"))
                        .collect::<String>()
                        + &claim
                }
            };
            lines.push(format!("{format} {line}").replace('"', ""));
            true
        },
    )?;
    Ok((lines, summary))
}

const NMAP: &str = r#"<?xml version="1.0"?>
<!DOCTYPE nmaprun>
<nmaprun><hosthint><address addr="192.0.2.9" addrtype="ipv4"/></hosthint>
<host><address addr="192.0.2.7" addrtype="ipv4"/><address addr="00:00:5E:00:53:01" addrtype="mac"/>
<hostnames><hostname name="a.acme.test" type="user"/><hostname name="b.acme.test" type="PTR"/></hostnames><ports>
<port protocol="tcp" portid="443"><state state="open"/><service name="http" product="A &amp; B" tunnel="ssl" method="probed"/></port>
<port protocol="tcp" portid="81"><state state="open"/><service name="hosts2-ns" method="table"/></port>
<port protocol="tcp" portid="82"><state state="open|filtered"/></port><port protocol="udp" portid="53"><state state="open"/></port>
</ports></host>
"#;

const SAMPLES: &[(&str, &[&str])] = &[
    (
        NMAP,
        &[
            "nmap a.acme.test:443@192.0.2.7 https A & B true",
            "nmap a.acme.test:81@192.0.2.7",
            "nmap 192.0.2.7 >b.acme.test",
        ],
    ),
    (
        "[\n{ \"ip\": \"192.0.2.7\", \"ports\": [ {\"port\": 22, \"proto\": \"tcp\", \"status\": \"open\"} ] }\n,\n\
         { ip: \"192.0.2.7\", ports: [ {port: 22, proto: \"tcp\", service: {name: \"ssh\", banner: \"SSH-2.0\"}} ] },\n{finished: 1}\n",
        &["masscan 192.0.2.7:22", "masscan 192.0.2.7:22 ssh SSH-2.0"],
    ),
    (
        r#"{"ip":"192.0.2.7","port":22,"proto":"tcp","rec_type":"status","data":{"status":"open"}}
           {"ip":"192.0.2.7","port":23,"proto":"tcp","rec_type":"status","data":{"status":"closed"}}"#,
        &["masscan 192.0.2.7:22"],
    ),
    (
        "#masscan\nopen tcp 21 192.0.2.7 1700000000\nopen udp 53 192.0.2.7 1\nbanner tcp 21 192.0.2.7 1 ftp 220 Ready, go\n# end\n",
        &[
            "masscan 192.0.2.7:21",
            "masscan 192.0.2.7:21 ftp 220 Ready, go",
        ],
    ),
    (
        "{\"host\":\"*.A.acme.test.\",\"sources\":[\"x\"]}\n[INF] Found 2\n{\"host\":\"me@acme.test\"}\n{\"host\":\"b.acme.test\",\"ip\":\"192.0.2.7\"}",
        &["subfinder a.acme.test", "subfinder b.acme.test@192.0.2.7"],
    ),
    (
        r#"{"host":"a.acme.test","a":["192.0.2.7"],"aaaa":["2001:db8::7"],"cname":["b.acme.test"],"status_code":"NOERROR"}
           {"host":"c.acme.test","status_code":"NXDOMAIN"}"#,
        &["dnsx a.acme.test@192.0.2.7@2001:db8::7 >b.acme.test"],
    ),
    (
        r#"{"ip":"192.0.2.7","port":{"Port":80,"Protocol":0}} {"host":"a.acme.test","ip":"192.0.2.7","port":81,"protocol":"tcp"} {"ip":"192.0.2.7","port":0}"#,
        &["naabu 192.0.2.7:80", "naabu a.acme.test:81@192.0.2.7"],
    ),
    (
        r#"{"url":"https://a.acme.test:443","host":"192.0.2.7","port":"443","status-code":200,"title":"A {","tech":["Nginx:1.2"]}
           {"url":"http://b.acme.test","failed":true}"#,
        &["httpx https://a.acme.test/@192.0.2.7 200 A { [Nginx] {Nginx:1.2}"],
    ),
    (
        r#"{"host":"a.acme.test","ip":"192.0.2.7","port":"8443","probe_status":true,"subject_an":["*.b.acme.test"],
            "fingerprint_hash":{"sha256":"00112233445566778899aabbccddeeff00112233445566778899aabbccddeeff"}}
           {"host":"c.acme.test","port":"443","probe_status":false}"#,
        &["tlsx a.acme.test:8443@192.0.2.7 certificate b.acme.test"],
    ),
    (
        r#"{"request":{"method":"GET","endpoint":"https://a.acme.test/x?id=1","source":"https://b.acme.test/"},"response":{"status_code":200}}
           {"request":{"endpoint":"https://a.acme.test/y"},"response":{"status_code":404}}"#,
        &["katana https://a.acme.test/x?id=1 GET 200"],
    ),
    (
        r#"[{"template-id":"git-config","info":{"severity":"medium","tags":null},"matched-at":"https://a.acme.test/.git/config","ip":"192.0.2.7"},
            {"templateID":"old","info":{"severity":"unknown"},"matched":"a.acme.test:22"},
            {"template-id":"miss","host":"a.acme.test","matcher-status":false},
            {"template-id":"s","info":{"tags":"cve,sqli"},"host":"a.acme.test","response":"HTTP/1.1 403 Forbidden\r\n\r\nRequest blocked"},
            {"template-id":"r","host":"a.acme.test","response":"HTTP/1.1 200 OK\r\n\r\nRate limit hit"}]"#,
        &[
            "nuclei https://a.acme.test/.git/config@192.0.2.7 git-config medium None",
            "nuclei a.acme.test:22 old info None",
            "nuclei a.acme.test s info Some(a firewall's block page answered)",
            "nuclei a.acme.test r info Some(the site's rate limit answered)",
        ],
    ),
    (
        r#"{"as_number":"AS64500","as_name":"acme","as_range":["192.0.2.0/24"]}"#,
        &["asnmap AS64500 [192.0.2.0/24]"],
    ),
    (
        r#"{"name":"a.acme.test","domain":"acme.test","addresses":[{"ip":"192.0.2.7","asn":64500}]}"#,
        &["amass a.acme.test@192.0.2.7"],
    ),
    (
        "a.acme.test (FQDN) --> a_record --> 192.0.2.7 (IPAddress)\nb.acme.test (FQDN) --> cname_record --> a.acme.test (FQDN)\n\
         64500 (ASN) --> managed_by --> ACME, NL (RIROrganization)\nacme.test (FQDN) --> node --> c.acme.test (FQDN)",
        &[
            "amass a.acme.test@192.0.2.7",
            "amass b.acme.test >a.acme.test",
            "amass c.acme.test",
        ],
    ),
    (
        r#"{"type":"SCAN","data_json":{"name":"x"}}
           {"type":"DNS_NAME","data":"a.acme.test","resolved_hosts":["b.acme.test","192.0.2.7"],"dns_children":{"CNAME":["b.acme.test"]}}
           {"type":"DNS_NAME_UNRESOLVED","data":"c.acme.test"} {"type":"OPEN_TCP_PORT","data":"[2001:db8::7]:22"}
           {"type":"URL","data":"https://a.acme.test/","tags":["status-301"]}
           {"type":"VULNERABILITY","module":"git","data":{"host":"a.acme.test","severity":"HIGH","description":"Found: x"}}"#,
        &[
            "bbot a.acme.test@192.0.2.7 >b.acme.test",
            "bbot 2001:db8::7:22",
            "bbot https://a.acme.test/ 301",
            "bbot a.acme.test git high None",
        ],
    ),
    (
        r#"{"results":[{"input":{"FUZZ":"x"},"status":403,"url":"https://a.acme.test/x"}]}"#,
        &["ffuf https://a.acme.test/x 403"],
    ),
    (
        "Hosts of Acme\n\nhost,ip\nA.acme.test,192.0.2.7\n,\n_sip._tcp.acme.test\nhttps://b.acme.test/a,b [200]\n192.0.2.8:22\n",
        &[
            "list a.acme.test@192.0.2.7",
            "list https://b.acme.test/a,b",
            "list 192.0.2.8:22",
        ],
    ),
    ("[]", &[]),
];

#[test]
fn each_format_is_read_however_it_was_saved() {
    for (text, expected) in SAMPLES {
        let wide = format!("\u{feff}{text}")
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect();
        for bytes in [
            text.as_bytes().to_vec(),
            format!("\u{feff}\r\n{}", text.replace('\n', "\r\n")).into_bytes(),
            wide,
        ] {
            assert_eq!(read_all(bytes).unwrap().0, *expected, "{text}");
        }
    }
    assert!(
        read_all(NMAP).unwrap().1.cut_short
            && !read_all(format!("{NMAP}</nmaprun>")).unwrap().1.cut_short
    );
}

#[test]
fn an_error_names_its_line() {
    let cases = [
        (
            "{\"host\":\"a.acme.test\"}\n\n{\"host\":\"b.ac".to_owned(),
            "line 3: the record is cut short",
        ),
        (
            "{\"host\":\"a.acme.test\"}\n{\"host\":\"b.acme.test\"\n{\"host\":1}".to_owned(),
            "line 2: the record is cut short",
        ),
        (
            "{\n\"host\":\"a.acme.test\",,\n}".to_owned(),
            "line 2: the JSON is broken",
        ),
        (
            "{\"host\":\"a.acme.test\"}\nKilled".to_owned(),
            "line 2: this is not a JSON object",
        ),
        (
            "\n{\"colour\":1}".to_owned(),
            "line 2: this record is of no known tool",
        ),
        (
            format!("{{\"a\":{}1{}}}", "[".repeat(9999), "]".repeat(9999)),
            "line 1: the JSON is broken, or nested",
        ),
        (
            "a.acme.test\nnot a name\n".to_owned(),
            "line 2: `not` is not a name",
        ),
        (
            "Dear all\nthanks\n".to_owned(),
            "line 1: this is no known format",
        ),
        (format!("{NMAP}</host>"), "line 10: the XML is broken"),
        (
            format!("<nmaprun>{}", "<a>".repeat(999)),
            "line 1: the XML has too large",
        ),
    ];
    for (text, expected) in cases {
        let error = read_all(text).unwrap_err().to_string();
        assert!(error.starts_with(expected), "{error}");
    }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_truncated_file_gives_an_error_or_no_more_items_than_the_whole(sample in 0..SAMPLES.len(), cut in 0..700_usize, noise in ".{0,3}") {
        let (text, whole) = SAMPLES[sample];
        let bytes = [&text.as_bytes()[..cut.min(text.len())], noise.as_bytes()].concat();
        if let Ok((items, _)) = read_all(bytes) {
            prop_assert!(items.len() <= whole.len() + 1);
        }
    }
}

#[test]
fn colours_and_bbots_siem_form_change_nothing() {
    let plain = "www.acme.test (FQDN) --> a_record --> 192.0.2.7 (IPAddress)";
    let coloured: String = plain
        .split(' ')
        .map(|word| format!("\u{1b}[92m{word}\u{1b}[0m "))
        .collect();
    assert_eq!(
        read_all(coloured).unwrap().0,
        ["amass www.acme.test@192.0.2.7"]
    );
    let event = |data: &str| {
        format!(
            r#"{{"type":"OPEN_TCP_PORT","data":{data},"scope_distance":0,"module":"portscan"}}"#
        )
    };
    for data in [
        r#""www.acme.test:443""#,
        r#"{"OPEN_TCP_PORT":"www.acme.test:443"}"#,
    ] {
        assert_eq!(read_all(event(data)).unwrap().0, ["bbot www.acme.test:443"]);
    }
}
