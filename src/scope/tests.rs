//! Example and property tests of entry parsing and of scope decisions.

use std::net::{IpAddr, Ipv4Addr};

use proptest::prelude::*;

use super::*;
use crate::model::{Host, Site};

fn rules(scope: &str, exclusions: &str) -> Rules {
    let mut rules = Rules::default();
    for entry in list::parse(scope).unwrap() {
        rules.approve(Grant {
            entry,
            by_operator: true,
        });
    }
    rules.exclusions = list::parse(exclusions).unwrap();
    rules
}

/// Parses a route that is written as `name [alias…] address`, or as an address alone.
fn route(text: &str) -> Route {
    let mut words: Vec<&str> = text.split(' ').collect();
    let address = words.pop().unwrap().parse().unwrap();
    let mut names = words.iter().map(|name| name.parse().unwrap());
    Route {
        address,
        name: names.next(),
        aliases: names.collect(),
    }
}

fn request(rules: &Rules, url: &str) -> Result<(), Refusal> {
    let url = url::Url::parse(url).unwrap();
    let site = Site::of(&url).unwrap();
    rules.check_request(
        &route(&format!("{} {PUBLIC}", site.host)),
        &site,
        url.path(),
    )
}

const PUBLIC: &str = "93.184.215.14";
const WEB_ONLY: fn() -> Result<AllowedPorts, Refusal> = || Ok(AllowedPorts::Only(vec![80, 443]));

#[test]
fn what_people_paste_is_understood() {
    let pairs = [
        ("HTTPS://Acme.com/", "https://acme.com"),
        (" Acme.com. ", "acme.com"),
        ("acme.com/", "acme.com"),
        ("bücher.example", "xn--bcher-kva.example"),
        ("*.Bücher.example.", "*.xn--bcher-kva.example"),
        ("https://*.acme.com/*", "*.acme.com"),
        ("API-*.acme.com", "api-*.acme.com"),
        ("acme.com/shop/*", "https://acme.com/shop/"),
        ("192.0.2.77/24", "192.0.2.0/24"),
        ("::ffff:192.0.2.0/120", "192.0.2.0/24"),
        ("192.0.2.5-9", "192.0.2.5-192.0.2.9"),
        ("192.0.2.5-app.acme.com", "192.0.2.5-app.acme.com"),
        ("[2001:DB8::1]:8443", "[2001:db8::1]:8443"),
        ("::1", "::1"),
        (":22", "port:22"),
        ("as64500", "AS64500"),
        ("ORG: Acme  Ltd", "org:Acme Ltd"),
    ];
    for (typed, meant) in pairs {
        assert_eq!(typed.parse::<Entry>().unwrap().to_string(), meant);
    }
}

#[test]
fn doubtful_entries_are_refused() {
    for typed in [
        "010.0.0.1",
        "10.1",
        "192.0.2.0/33",
        "192.0.2.9-192.0.2.1",
        "acme.*",
        "ftp://acme.com",
        "https://me:pw@acme.com",
        "acme.com:0",
    ] {
        assert!(typed.parse::<Entry>().is_err(), "{typed}");
    }
    for typed in [
        "*.co.uk",
        "*acme.com",
        "*.github.io",
        "10.0.0.0/15",
        "2001:db8::/64",
        "169.254.169.254",
        "port:22",
        "/admin",
        "*.army.mil",
    ] {
        assert!(
            typed.parse::<Entry>().unwrap().check_includable().is_err(),
            "{typed}"
        );
    }
}

#[test]
fn hosts_are_grouped_by_wildcard_then_by_registrable_domain() {
    let entries =
        list::parse("*.dev.acme.test a.dev.acme.test www.acme.test shop.acme.co.uk acme.co.uk")
            .unwrap();
    let shape = |group: &Group| format!("{} {} {}", group.root, group.discovers, group.hosts.len());
    let shapes: Vec<String> = groups(entries.iter()).iter().map(shape).collect();
    assert_eq!(
        shapes,
        [
            "acme.co.uk false 2",
            "acme.test false 1",
            "dev.acme.test true 1"
        ]
    );
}

#[test]
fn wildcards_admit_what_they_say() {
    let rules = rules("*.acme.com api-*.other.com", "");
    let admits = |name: &str| rules.admits(&name.parse().unwrap());
    assert!(admits("a.b.acme.com") && admits("api-v2.other.com"));
    for name in [
        "acme.com",
        "notacme.com",
        "acme.com.evil.test",
        "api.other.com",
        "x.api-v2.other.com",
        "api-x.y.other.com",
    ] {
        assert!(!admits(name), "{name}");
    }
}

#[test]
fn the_address_table_is_followed_row_by_row() {
    let mut rules = rules(
        "*.acme.com typed.acme.com 10.9.0.0/24",
        "pay.acme.com 10.9.0.7",
    );
    rules.reachable_nets = vec![
        "10.8.0.0/16".parse().unwrap(),
        "169.254.0.0/16".parse().unwrap(),
    ];
    rules.self_hosted = list::parse("own.acme.com").unwrap();
    let allowed_ports = |text: &str| rules.allowed_ports(&route(text));

    assert!(matches!(
        allowed_ports("a.acme.com 10.9.0.7"),
        Err(Refusal::Excluded(_))
    ));
    assert!(matches!(
        allowed_ports("a.acme.com x.pay.acme.com 10.9.0.8"),
        Err(Refusal::Excluded(_))
    ));
    assert_eq!(
        allowed_ports(&format!("a.acme.com portal.agency.gov {PUBLIC}")),
        Err(Refusal::Guardrail)
    );
    assert_eq!(
        allowed_ports("typed.acme.com 169.254.169.254"),
        Err(Refusal::ForbiddenAddress)
    );
    assert_eq!(allowed_ports("10.9.0.8"), Ok(AllowedPorts::AllPorts));
    assert_eq!(
        allowed_ports("a.acme.com lb.provider.test 10.9.0.8"),
        Ok(AllowedPorts::AllPorts)
    );
    assert_eq!(
        allowed_ports("a.acme.com 127.0.0.1"),
        Err(Refusal::InternalAddress)
    );
    assert_eq!(
        allowed_ports("typed.acme.com 127.0.0.1"),
        Ok(AllowedPorts::AllPorts)
    );
    assert_eq!(
        allowed_ports("a.acme.com 10.8.1.1"),
        Ok(AllowedPorts::AllPorts)
    );
    assert_eq!(allowed_ports("10.8.1.1"), Err(Refusal::NotApproved));
    assert_eq!(allowed_ports("a.acme.com 104.16.0.1"), WEB_ONLY());
    assert_eq!(
        allowed_ports(&format!("a.acme.com lb.provider.test {PUBLIC}")),
        WEB_ONLY()
    );
    assert_eq!(
        allowed_ports(&format!("own.acme.com lb.provider.test {PUBLIC}")),
        Ok(AllowedPorts::AllPorts)
    );
    assert_eq!(
        allowed_ports(&format!("a.acme.com b.acme.com {PUBLIC}")),
        Ok(AllowedPorts::AllPorts)
    );
    assert_eq!(
        allowed_ports("other.test 10.9.0.8"),
        Err(Refusal::NotApproved)
    );
}

#[test]
fn a_proof_does_not_open_an_internal_address() {
    let mut rules = Rules::default();
    rules.approve(Grant {
        entry: "db.acme.com".parse().unwrap(),
        by_operator: false,
    });
    assert_eq!(
        rules.allowed_ports(&route("db.acme.com 10.0.0.1")),
        Err(Refusal::InternalAddress)
    );
}

#[test]
fn a_url_admits_only_its_scheme_port_and_prefix() {
    let rules = rules("https://acme.com/shop", "");
    assert_eq!(request(&rules, "https://acme.com/shop/cart"), Ok(()));
    for url in [
        "https://acme.com/",
        "https://acme.com/shopping",
        "https://acme.com/shop/..%2fadmin",
        "http://acme.com:443/shop",
        "https://acme.com:8443/shop",
    ] {
        assert!(request(&rules, url).is_err(), "{url}");
    }
}

#[test]
fn ports_and_paths_can_be_excluded() {
    let rules = rules(
        "*.acme.com",
        "port:22 b.acme.com:8000-8100 /private https://a.acme.com/admin",
    );
    let port = |name: &str, port| {
        rules
            .check_port(&route(&format!("{name} {PUBLIC}")), port)
            .is_ok()
    };
    assert_eq!(
        [
            port("a.acme.com", 22),
            port("a.acme.com", 8080),
            port("b.acme.com", 8080)
        ],
        [false, true, false]
    );
    assert!(request(&rules, "http://a.acme.com/admin/users").is_err());
    assert!(request(&rules, "https://c.acme.com/private").is_err());
    assert_eq!(request(&rules, "https://c.acme.com/admin"), Ok(()));
}

#[test]
fn a_third_party_machine_gets_requests_only_for_the_name_that_resolved_to_it() {
    let rules = rules("*.acme.com", "");
    let check =
        |via: &str, site: &str| rules.check_request(&route(via), &site.parse().unwrap(), "/");
    assert!(check("a.acme.com 104.16.0.1", "https://b.acme.com").is_err());
    assert!(check("a.acme.com 104.16.0.1", "https://104.16.0.1").is_err());
    assert!(check(&format!("a.acme.com {PUBLIC}"), "https://other.test").is_err());
    assert_eq!(
        check(&format!("a.acme.com {PUBLIC}"), "https://b.acme.com"),
        Ok(())
    );
}

#[test]
fn small_networks_are_seeded_without_their_exclusions() {
    let seeded = seeds(&rules(
        "*.acme.com 192.0.2.0/28 198.51.100.0/24 AS64500 org:Acme",
        "192.0.2.3",
    ));
    assert_eq!(seeded.assets.len(), 1 + (1 + 13) + 1 + 1);
}

/// Rewrites each character in one of the encodings that are equivalent in a host name.
fn respelt_name(name: &str, ways: &[u8]) -> String {
    let spell = |(c, way): (char, &u8)| match (c, way % 5) {
        ('.', 1) => "。".to_owned(),
        (_, 1) => c.to_ascii_uppercase().to_string(),
        (_, 2) => char::from_u32(c as u32 + 0xFEE0).unwrap().to_string(),
        (_, 3) => format!("%{:02x}", c as u32),
        (_, 4) => format!("{c}\u{ad}"),
        _ => c.to_string(),
    };
    name.chars().zip(ways.iter().cycle()).map(spell).collect()
}

fn address_spellings(address: Ipv4Addr) -> Vec<String> {
    let ([a, b, c, d], bits) = (address.octets(), address.to_bits());
    let (high, low) = (bits >> 16, bits & 0xffff);
    vec![
        address.to_string(),
        format!("{address}."),
        bits.to_string(),
        format!("0x{bits:X}"),
        format!("0{a:o}.0{b:o}.0{c:o}.0{d:o}"),
        format!("{a}.{b}.{low}"),
        format!("[::ffff:{address}]"),
        format!("[0:0:0:0:0:FFFF:{high:04X}:{low:04X}]"),
        format!("[::{address}]"),
        format!("[64:ff9b::{address}]"),
        format!("[2002:{high:x}:{low:x}::1]"),
        format!("[2001:0:1:2:3:4:{:x}:{:x}]", !high & 0xffff, !low & 0xffff),
    ]
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn no_spelling_of_a_name_gets_past_its_exclusion(
        label in "[a-z][a-z0-9]{0,8}",
        below in "([a-z]{1,5}\\.){0,2}",
        dot in "\\.?",
        ways in prop::collection::vec(any::<u8>(), 2..9),
        form in 0..3,
    ) {
        let excluded = match form {
            0 => respelt_name(&format!("{label}.acme.com"), &ways[1..]),
            1 => format!("{}*.ACME.com.", &label[..1]),
            _ => "*.acme.com".to_owned(),
        };
        let rules = rules(&format!("*.acme.com {below}{label}.acme.com"), &excluded);
        let spelt = respelt_name(&format!("{below}{label}.acme.com{dot}"), &ways);
        let site: Site = format!("https://user@{spelt}/").parse().unwrap();
        prop_assert!(matches!(rules.check_url(&site, "/"), Err(Refusal::Excluded(_))));
        let name = spelt.parse().unwrap();
        let aliased = Route { aliases: vec![name], ..route(&format!("www.acme.com {PUBLIC}")) };
        prop_assert!(rules.check_port(&aliased, 443).is_err());
    }

    #[test]
    fn no_spelling_of_an_address_gets_past_its_exclusion(bits in 0x0100_0000u32..0xdf00_0000, length in 8u8..=32, form in 0..4) {
        let address = Ipv4Addr::from(bits);
        let excluded = [address.to_string(), format!("{address}/{length}"), format!("{address}-223.0.0.0"), format!("::ffff:{address}")];
        let mut rules = rules(&format!("typed.acme.com {address}"), &excluded[form as usize]);
        rules.reachable_nets = vec!["0.0.0.0/0".parse().unwrap(), "::/0".parse().unwrap()];
        for spelling in address_spellings(address) {
            let Host::Address(spelt) = spelling.parse().unwrap() else { panic!("{spelling} is a name") };
            let named = Route { address: spelt, ..route("typed.acme.com ::1") };
            prop_assert!(matches!(rules.check_port(&named, 80), Err(Refusal::Excluded(_))), "{}", spelling);
        }
        let mapped = Route { address: IpAddr::V6(address.to_ipv6_mapped()), ..route("typed.acme.com ::1") };
        prop_assert!(rules.check_port(&mapped, 80).is_err());
    }

    #[test]
    fn no_spelling_of_a_path_gets_past_its_exclusion(
        detour in "(/|//|/\\./|/x/\\.\\./|/x/\\.\\.;/|/x/%2e%2e/|/x%2f\\.\\.%2f|/;a=b/|\\\\)",
        word in "(admin|ADMIN|%61dmin|%2561dmin|aDm%49n)",
        rest in "(|/|/users|;x=1|/a%2f\\.\\.%2f\\.\\.%2fb)",
    ) {
        // A server that decodes one slash also decodes the other, which takes the path back out of
        // the excluded prefix.
        prop_assume!(!(detour.contains("%2f") && rest.contains("%2f")));
        for exclusion in ["/admin", "https://a.acme.com/Admin/"] {
            let url = format!("https://a.acme.com{detour}{word}{rest}");
            prop_assert!(request(&rules("*.acme.com", exclusion), &url).is_err(), "{}", url);
        }
    }

    #[test]
    fn an_entry_reads_back_the_same(text in "(https?://|org:|port:|as)?[a-c*.0-2:/ü-]{0,16}|\\PC{0,20}") {
        if let Ok(entry) = text.parse::<Entry>() {
            prop_assert_eq!(entry.to_string().parse(), Ok(entry));
        }
        let _ = list::parse(&text);
    }
}
