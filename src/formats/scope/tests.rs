//! Tests each scope file format, and that no format can lose an exclusion.

use proptest::prelude::*;
use serde_json::json;

use super::{is_scope, read};
use crate::scope::{Grant, Rules};

/// Summarises a file: its inclusions, its exclusions, and the counts of skipped targets and
/// unparsed exclusions.
fn summary(text: &str) -> String {
    let file = read(text).unwrap();
    let words = |entries: &[crate::scope::Entry]| {
        entries
            .iter()
            .map(ToString::to_string)
            .collect::<Vec<_>>()
            .join(" ")
    };
    format!(
        "{}: {} | {} | {} {}",
        file.format,
        words(&file.add),
        words(&file.exclude),
        file.skipped.len(),
        file.unread.len()
    )
}

const HACKERONE: &str =
    "identifier,asset_type,instruction,eligible_for_bounty,eligible_for_submission
*.acme.test,WILDCARD,\"At most 5 requests per second,\nplease\",true,true
\"a.acme.test, api-*.acme.test\",URL,,false,true
test.acme.app,GOOGLE_PLAY_APP_ID,,true,true
pay.acme.test,URL,,true,false
Our offices,OTHER,,false,true
";

#[test]
fn hackerones_file_is_read_by_what_may_be_submitted_however_it_was_saved() {
    let semicolons = HACKERONE
        .replace(",true", ";TRUE")
        .replace(",false", ";FALSE")
        .replace(",,", ";,")
        .replace(",;", ";;");
    let semicolons = semicolons
        .replace(",WILDCARD,", ";WILDCARD;")
        .replace(",URL", ";URL")
        .replace(",GOOGLE", ";GOOGLE")
        .replace(",OTHER", ";OTHER");
    let semicolons = semicolons.replacen(',', ";", 4);
    for text in [
        HACKERONE.to_owned(),
        format!(
            "\u{feff}Acme's scope,,\r\n\r\n{}\n,,,,\n",
            HACKERONE.to_uppercase()
        ),
        semicolons,
    ] {
        assert_eq!(
            summary(&text),
            "hackerone: *.acme.test a.acme.test api-*.acme.test | pay.acme.test | 2 0",
            "{text}"
        );
        assert!(
            is_scope(&text)
                && read(&text)
                    .unwrap()
                    .notes
                    .concat()
                    .to_lowercase()
                    .contains("5 requests")
        );
    }
    let unread = read(&format!(
        "{HACKERONE}\nAll but shop.acme.test,OTHER,,false,false"
    ))
    .unwrap()
    .check_exclusions_parsed()
    .unwrap_err();
    assert!(
        unread
            .to_string()
            .contains("line 9: `All but shop.acme.test`"),
        "{unread}"
    );
}

#[test]
fn any_table_with_a_header_is_read_unless_a_row_is_in_doubt() {
    assert_eq!(
        summary("Host\tOwner\tIn scope\na.acme.test\tAnn\tYes\nb.acme.test\t\tout"),
        "csv: a.acme.test | b.acme.test | 0 0"
    );
    assert_eq!(
        summary("domain;excluded\na.acme.test;no\nb.acme.test;yes"),
        "csv: a.acme.test | b.acme.test | 0 0"
    );
    assert_eq!(
        summary("target,owner\n192.0.2.0/24,Ann"),
        "csv: 192.0.2.0/24 |  | 0 0"
    );
    assert_eq!(
        summary("Domain\na.acme.test\n[2001:db8::1]:443"),
        "list: a.acme.test [2001:db8::1]:443 |  | 0 0"
    );
    let doubtful = [
        ("host,in_scope\na.acme.test,maybe", "line 2"),
        ("host,in_scope\n\na.acme.test,", "line 3"),
        ("host,note\na.acme.test,Out of scope!", "line 2"),
        ("Exclusions\nhost,note\na.acme.test,", "line 1"),
        (
            "host,note\na.acme.test,\nLeave these,\nb.acme.test,",
            "line 3",
        ),
        ("host,in_scope\na.acme.test,yes,no", "line 2"),
    ];
    for (text, line) in doubtful {
        assert!(
            read(text).unwrap_err().to_string().starts_with(line),
            "{text}"
        );
    }
}

#[test]
fn bugcrowds_three_forms_are_read() {
    let inside = json!([
        { "name": "*.acme.test", "uri": "https://acme.test", "category": "website" },
        { "name": "The API", "uri": "https://api.acme.test/v2", "category": "api" },
        { "name": "test.acme.app", "uri": "", "category": "android" },
    ]);
    let outside = json!([{ "name": "pay.acme.test", "uri": null, "category": "website" }]);
    let forms = [
        json!({ "data": { "scope": [{ "inScope": true, "targets": inside }, { "inScope": false, "targets": outside }] } }),
        json!({ "groups": [{ "in_scope": true, "targets": inside }, { "in_scope": false, "targets": outside }] }),
        json!([{ "targets": { "in_scope": inside, "out_of_scope": [{ "type": "website", "target": "pay.acme.test" }] } }]),
    ];
    for text in forms.map(|form| format!("{form:#}")) {
        assert!(is_scope(&text));
        assert_eq!(
            summary(&text),
            "bugcrowd: *.acme.test https://api.acme.test/v2 | pay.acme.test | 1 0"
        );
    }
    assert!(
        read(r#"{"groups": [{"in_scope": false, "targets_url": "/x"}]}"#)
            .unwrap_err()
            .to_string()
            .contains("only links")
    );
}

#[test]
fn burps_usual_shapes_are_converted_and_no_other_exclusion_is_lost() {
    let rule = |host, port, file| json!({ "enabled": true, "protocol": "https", "host": host, "port": port, "file": file });
    let scope = json!({ "target": { "scope": {
        "advanced_mode": true,
        "include": [
            rule(r"^.*\.acme\.test$", "^443$", "^/.*"), rule(r"^shop\.test$", "^8443$", "^/cart/.*"), rule("acme", "", ""),
            rule(r"^.*\.other\.test$", "", "^/app.*"), { "enabled": false, "host": "off.test" }, { "enabled": true, "prefix": "http://plain.test/a" },
        ],
        "exclude": [
            rule(r"^pay\.acme\.test$", "", ""), rule(r"^a\.acme\.test$", "^443$", "^/admin.*"), rule(r"^.*\.acme\.test$", "", "^/logout$"),
            rule("", "^22$", ""), rule(r"^(a|b)\.acme\.test$", "", ""), rule("", "", r".*\.pdf"),
        ],
    } } });
    assert!(is_scope(&scope.to_string()));
    let expected = "burp: *.acme.test https://shop.test:8443/cart/ http://plain.test/a | pay.acme.test https://a.acme.test/admin /logout port:22 | 2 2";
    assert_eq!(summary(&scope.to_string()), expected);
}

#[test]
fn every_field_of_an_excluded_target_counts() {
    let row = |name: &str, uri: &str| json!({ "type": "website", "target": uri, "uri": uri, "name": name });
    let dump = |inside: &[_], outside: &[_]| {
        let lists: [&[serde_json::Value]; 2] = [inside, outside];
        summary(
            &json!({ "targets": { "in_scope": lists[0], "out_of_scope": lists[1] } }).to_string(),
        )
    };
    let wide = [row("*.acme.test", "https://www.acme.test/")];
    let outside = [
        row("*.labs.acme.test", "https://labs.acme.test"),
        row("Payments (pay.acme.test)", "https://pay.acme.test/"),
    ];
    assert_eq!(
        dump(&wide, &outside),
        "bugcrowd: *.acme.test | labs.acme.test *.labs.acme.test pay.acme.test | 0 0"
    );
    assert_eq!(
        dump(
            &wide,
            &[row("The shop, and *.cdn.acme.test", "shop.acme.test")]
        ),
        "bugcrowd: *.acme.test | shop.acme.test | 0 1"
    );
    assert_eq!(
        dump(&wide, &[row("The front page", "https://acme.test")]),
        "bugcrowd: *.acme.test | https://acme.test | 0 0"
    );
    assert_eq!(
        summary("name,url,in scope\n*.b.acme.test,a.acme.test|c.acme.test,no"),
        "csv:  | a.acme.test c.acme.test *.b.acme.test | 0 0"
    );
}

#[test]
fn intigritis_two_forms_are_read() {
    let dump = json!({ "targets": {
        "in_scope": [{ "type": "wildcard", "endpoint": "*.acme.test", "impact": "Tier 2" }],
        "out_of_scope": [{ "type": "url", "endpoint": "pay.acme.test", "impact": "Out of scope" }],
    } });
    let domain = |endpoint, tier| json!({ "type": { "value": "Url" }, "endpoint": endpoint, "tier": { "value": tier } });
    let api = json!({ "domains": { "content": [domain("*.acme.test", "Tier 2"), domain("pay.acme.test", "Out Of Scope")] } });
    for text in [dump.to_string(), api.to_string()] {
        assert!(is_scope(&text));
        assert_eq!(
            summary(&text),
            "intigriti: *.acme.test | pay.acme.test | 0 0"
        );
    }
}

#[test]
fn a_burp_exclusion_without_an_anchor_fits_anywhere() {
    let scope =
        json!({ "scope": { "exclude": [{ "host": r"pay\.acme\.test" }, { "file": "/logout" }] } });
    assert_eq!(
        summary(&scope.to_string()),
        "burp:  | pay.acme.test *pay.acme.test /logout /*/logout | 0 0"
    );
}

/// Returns a file in each format that includes `*.acme.test` and excludes `host`. `text` is how the
/// file spells the host.
fn files_excluding(host: &str, text: &str, label: &str) -> Vec<String> {
    let wildcard = "*.acme.test";
    let bugcrowd = |name: &str, uri: &str| {
        let groups = [
            (true, wildcard, "https://www.acme.test"),
            (false, name, uri),
        ];
        let groups = groups.map(
            |(is_in_scope, name, uri)| json!({ "inScope": is_in_scope, "targets": [{ "name": name, "uri": uri }] }),
        );
        json!({ "scope": groups }).to_string()
    };
    let dump = |field: &str| {
        let outside = json!({ "target": label, field: text });
        json!({ "targets": { "in_scope": [{ field: wildcard }], "out_of_scope": [outside] } })
            .to_string()
    };
    let rule = |host: &str| json!({ "protocol": "https", "port": "^443$", "host": format!("^{}$", host.replace('.', r"\.").replace('*', ".*")) });
    vec![
        format!(
            "identifier,asset_type,eligible_for_submission\n{wildcard},WILDCARD,true\n{text},URL,false"
        ),
        format!("name;url;in scope\n;{wildcard};yes\n{text};{label};no"),
        bugcrowd(text, label),
        bugcrowd(label, text),
        dump("name"),
        dump("endpoint"),
        dump("asset_identifier"),
        json!({ "scope": { "include": [rule(wildcard)], "exclude": [rule(host)] } }).to_string(),
    ]
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn no_format_leaves_a_port_of_an_excluded_host_in_scope(
        host in r"(\*\.)?[a-z]{1,6}(\.[a-z]{1,6})?\.acme\.test",
        scheme in "(https?://)?",
        ending in r"(/|/\*)?",
        label in r"|Our shop|https://other\.acme\.test",
        port in 1..=u16::MAX,
    ) {
        for text in files_excluding(&host, &format!("{scheme}{host}{ending}"), &label) {
            let (file, mut rules) = (read(&text).unwrap(), Rules::default());
            prop_assert!(file.unread.is_empty() && file.add.len() == 1, "{text}: {file:?}");
            rules.exclusions = file.exclude;
            file.add.into_iter().for_each(|entry| rules.approve(Grant { entry, by_operator: true }));
            let check = |name: &str| rules.check_host_port(&name.parse().unwrap(), port).is_ok();
            prop_assert!(check("wide-open.acme.test") && !check(&host.replace('*', "any")), "{text}");
        }
    }

    #[test]
    fn whatever_is_out_of_scope_is_excluded_or_unread_and_never_added(text in r"[a-z.*/:^$\\(|) 0-9-]{1,24}") {
        let files = [
            format!("identifier,asset_type,eligible_for_submission\n\"{text}\",URL,false"),
            json!({ "targets": { "out_of_scope": [{ "type": "website", "target": text }] } }).to_string(),
            json!({ "target": { "scope": { "exclude": [{ "host": text }] } } }).to_string(),
            json!({ "target": { "scope": { "exclude": [{ "host": "acme.test", "file": text }] } } }).to_string(),
        ];
        for file in files.iter().filter_map(|text| read(text).ok()) {
            prop_assert!(file.add.is_empty() && file.exclude.len() + file.unread.len() > 0, "{file:?}");
        }
    }
}
