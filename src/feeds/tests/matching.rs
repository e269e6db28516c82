//! Tests matching observed versions against the ranges in the NVD and OSV feeds.

use super::*;
use crate::inspect::banner::Identity;
use crate::model::Severity;

const NONE: [u32; 0] = [];

fn home_with(cves: &[Value]) -> Home {
    let home = Home::new();
    home.import(nvd(cves)).unwrap();
    home
}

#[test]
fn a_banner_leads_to_a_ranked_cve() {
    let home = home_with(&[cve(
        1,
        &["nginx:nginx StartIncluding=1.20.0 EndExcluding=1.22.2"],
    )]);
    let seen = Identity::from_server_header("nginx/1.22.1");
    let ask = || {
        home.feeds().vulnerabilities(
            &cpe_of(seen.product.as_ref().unwrap()).unwrap(),
            seen.version.as_ref().unwrap(),
        )
    };
    assert_eq!(ask().unwrap()[0].exploitation, Exploitation::default());
    home.import(KEV).unwrap();
    home.import(EPSS).unwrap();
    let expected = json!([{
        "id": "CVE-2031-0001", "summary": "A fault", "cvss": 7.5, "severity": "high", "cwes": [79], "disputed": false,
        "fixed_in": "1.22.2", "known_exploited": true, "epss": 0.25,
    }]);
    assert_eq!(json!(ask().unwrap()), expected);
    assert_eq!(
        home.feeds().exploitation("cve-2031-0002"),
        Exploitation {
            known_exploited: Some(false),
            epss: Some(0.00004)
        }
    );
}

#[test]
fn each_bound_includes_or_excludes_its_version() {
    let home = home_with(&[
        cve(1, &["f5:nginx StartIncluding=1.9.0 EndExcluding=1.10.0"]),
        cve(2, &["f5:nginx StartExcluding=1.9.0 EndIncluding=1.10.0"]),
        cve(3, &["f5:nginx:1.9.5"]),
    ]);
    let cases: [(&str, &[u32]); 6] = [
        ("1.8.9", &[]),
        ("1.9.0", &[1]),
        ("1.9.5", &[1, 2, 3]),
        ("1.10.0", &[2]),
        ("1.10.1", &[]),
        ("1", &[]),
    ];
    for (version, expected) in cases {
        assert_eq!(home.matches("nginx", version), expected, "{version}");
    }
}

#[test]
fn only_a_version_that_can_be_compared_is_ruled_out() {
    let apache = cve(
        1,
        &["apache:http_server StartIncluding=2.4.0 EndExcluding=2.4.50"],
    );
    let feeds = home_with(&[apache, cve(2, &["openbsd:openssh:9.2:p1"])]);
    let rules_out = |product, version, cve| {
        feeds
            .feeds()
            .rules_out_cve(&cpe_of(product).unwrap(), version, cve)
    };
    let versions = ["2.4.49", "2.4", "2", "latest", "2.4.50", "2.6"];
    assert_eq!(
        versions.map(|version| rules_out("Apache HTTP Server", version, "CVE-2031-0001")),
        [false, false, false, false, true, true]
    );
    let versions = ["9.2p1", "9.2", "9.2p2", "9.3"];
    assert_eq!(
        versions.map(|version| rules_out("OpenSSH", version, "CVE-2031-0002")),
        [false, false, true, true]
    );
    assert!(!rules_out("OpenSSH", "9.3", "CVE-2031-0003"));
}

#[test]
fn the_update_field_tells_patch_levels_apart() {
    let home = home_with(&[
        cve(1, &["openbsd:openssh:9.2:p1"]),
        cve(2, &["openbsd:openssh:9.2:-"]),
        cve(3, &["openbsd:openssh:9.2"]),
        cve(4, &["openbsd:openssh EndIncluding=9.2"]),
        cve(5, &["openbsd:openssh EndExcluding=9.2"]),
        cve(6, &["openbsd:openssh EndExcluding=9.2p2"]),
    ]);
    assert_eq!(home.matches("OpenSSH", "9.2p1"), [1, 3, 4, 6]);
    assert_eq!(home.matches("OpenSSH", "9.2p2"), [3, 4]);
    assert_eq!(home.matches("OpenSSH", "9.2"), [2, 3, 4]);
}

#[test]
fn what_needs_a_platform_or_has_no_bound_does_not_match() {
    let range = "f5:nginx EndExcluding=2.0";
    let mut cves = [1, 2, 3].map(|number| cve(number, &[range]));
    let nodes =
        json!([{ "cpeMatch": [criterion(range)] }, { "cpeMatch": [criterion("acme:os:-")] }]);
    cves[0]["configurations"] = json!([{ "operator": "AND", "nodes": nodes }]);
    cves[1]["configurations"][0]["nodes"][0]["negate"] = true.into();
    cves[2]["configurations"][0]["nodes"][0]["cpeMatch"][0]["vulnerable"] = false.into();
    let others = [
        "f5:nginx",
        "f5:nginx:-",
        "f5:nginx:1.2.3:*:*:*:*:windows",
        "f5:nginx:1.2.3:*:*:*:plus",
        "f5:nginx EndExcluding=r30",
    ];
    let home = home_with(
        &[
            &cves[..],
            &[
                cve(4, &others),
                cve(5, &["f5:nginx:1.2.3:*:*:*:open_source"]),
            ],
        ]
        .concat(),
    );
    assert_eq!(home.matches("nginx", "1.2.3"), [5]);
}

#[test]
fn a_fixed_lts_release_does_not_match_the_weekly_range() {
    let lines = [
        "jenkins:jenkins:*:*:*:*:- EndExcluding=2.442",
        "jenkins:jenkins:*:*:*:*:lts EndExcluding=2.426.3",
    ];
    let home = home_with(&[cve(1, &lines)]);
    assert_eq!(
        ["2.426.2", "2.426.3", "2.441"]
            .map(|version| home.matches("jenkins:jenkins", version).len()),
        [1, 0, 1]
    );
}

#[test]
fn files_add_up_and_the_newer_record_wins_in_any_order() {
    let old = [
        cve(1, &["f5:nginx:1.0.0"]),
        cve(2, &["f5:nginx:1.0.0"]),
        cve(3, &["f5:nginx:1.0.0"]),
    ];
    let mut new = [cve(1, &["redis:redis:1.0.0"]), cve(2, &["f5:nginx:1.0.0"])];
    new.iter_mut()
        .for_each(|cve| cve["lastModified"] = "2031-06-01T00:00:00.000".into());
    new[1]["vulnStatus"] = "Rejected".into();
    for (first, second) in [(&old[..], &new[..]), (&new, &old)] {
        let home = home_with(first);
        assert_eq!(home.import(gzip(&nvd(second))).unwrap().count, 2);
        assert_eq!(
            (
                home.matches("nginx", "1.0.0"),
                home.matches("Redis", "1.0.0")
            ),
            (vec![3], vec![1])
        );
    }
}

#[test]
fn not_knowing_is_an_error_and_never_an_empty_list() {
    let (home, nginx) = (Home::new(), cpe_of("nginx").unwrap());
    assert_eq!(
        home.feeds().vulnerabilities(&nginx, "1.0"),
        Err(FeedError::Missing(Feed::Nvd))
    );
    assert_eq!(
        home.feeds().missing(),
        [
            Feed::Kev,
            Feed::Epss,
            Feed::Cwe,
            Feed::Capec,
            Feed::Osv,
            Feed::Nvd
        ]
    );
    home.import(nvd(&[cve(1, &[])])).unwrap();
    assert_eq!(home.matches("nginx", "1.0"), NONE);
    assert!(matches!(
        home.feeds().vulnerabilities(&nginx, "latest"),
        Err(FeedError::Unmatchable { .. })
    ));

    let path = copy::path(home.0.path(), Feed::Nvd);
    let whole = std::fs::read(&path).unwrap();
    std::fs::write(&path, &whole[..whole.len() - 1]).unwrap();
    assert_eq!(
        home.feeds().vulnerabilities(&nginx, "1.0"),
        Err(FeedError::Damaged(Feed::Nvd))
    );
    std::fs::write(&path, "vedette-feed 99\n").unwrap();
    assert!(
        home.feeds()
            .status()
            .pop()
            .unwrap()
            .problem
            .unwrap()
            .contains("another version's format")
    );
    assert_eq!(home.import(nvd(&[cve(1, &[])])).unwrap().count, 1);
}

#[test]
fn npm_versions_fall_into_osv_ranges() {
    let mut all = [
        advisory(
            "GHSA-a",
            json!([{ "introduced": "2.0.0" }, { "fixed": "2.1.0" }, { "introduced": "0" }, { "fixed": "1.10.0" }]),
        ),
        advisory(
            "GHSA-b",
            json!([{ "introduced": "2.1.0" }, { "last_affected": "2.1.0" }]),
        ),
        advisory("GHSA-c", json!([{ "introduced": "3.0.0" }])),
        advisory("GHSA-withdrawn", json!([{ "introduced": "0" }])),
        advisory("GHSA-python", json!([{ "introduced": "0" }])),
        advisory(
            "GHSA-unreadable",
            json!([{ "introduced": "0" }, { "fixed": "soon" }]),
        ),
    ];
    all[0]["severity"] =
        json!([{ "type": "CVSS_V3", "score": "CVSS:3.1/AV:N/AC:L/PR:N/UI:R/S:C/C:L/I:L/A:N" }]);
    all[2]["affected"][0]["database_specific"] =
        json!({ "last_known_affected_version_range": "< 4.0.0" });
    all[3]["withdrawn"] = "2031-01-03T00:00:00Z".into();
    all[4]["affected"][0]["package"]["ecosystem"] = "PyPI".into();
    let home = Home::new();
    home.import(zip(&all)).unwrap();
    home.import(KEV).unwrap();
    let found = |version: &str| home.feeds().advisories("widget", version).unwrap();
    let ids = |version| {
        found(version)
            .into_iter()
            .map(|advisory| advisory.id)
            .collect::<String>()
    };
    let versions = [
        "1.9.0",
        "1.10.0",
        "2.1.0-rc.1",
        "2.1.0",
        "2.1.1",
        "3.9.0",
        "4.0.0",
    ];
    assert_eq!(
        versions.map(ids),
        ["GHSA-a", "", "GHSA-a", "GHSA-b", "", "GHSA-c", ""]
    );
    let first = found("1.9.0").remove(0);
    assert_eq!(
        (first.cvss, first.severity, first.cwes),
        (Some(6.1), Severity::Medium, vec![79])
    );
    assert_eq!(
        (
            first.fixed_in.as_deref(),
            first.exploitation.known_exploited
        ),
        (Some("1.10.0"), Some(true))
    );
    assert_eq!(found("2.1.0")[0].severity, Severity::Low);
    assert!(home.feeds().advisories("widget", "1.9").is_err());
}
