//! Tests loading feeds from files, including compressed, re-saved and corrupt ones.

use proptest::prelude::*;

use super::*;
use crate::model::DomainName;

fn samples() -> [(Feed, String, usize); 8] {
    [
        (Feed::Kev, KEV.into(), 1),
        (Feed::Epss, EPSS.into(), 3),
        (Feed::Cwe, CWE.into(), 2),
        (Feed::Capec, CAPEC.into(), 1),
        (Feed::Suffixes, SUFFIXES.into(), 4),
        (Feed::Cdn, AWS.into(), 1),
        (
            Feed::Osv,
            advisory("GHSA-a", json!([{ "introduced": "0" }])).to_string(),
            1,
        ),
        (Feed::Nvd, nvd(&[cve(1, &["f5:nginx:1.0.0"])]), 1),
    ]
}

#[test]
fn each_feed_is_recognised_however_it_was_saved() {
    for (feed, text, count) in samples() {
        let utf16 = format!("\u{feff}{text}")
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect();
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n")).into_bytes();
        for bytes in [
            gzip(&text),
            zip(&["A licence", &text]),
            utf16,
            windows,
            text.into_bytes(),
        ] {
            let loaded = Home::new().import(bytes).unwrap();
            assert_eq!(
                (loaded.feed, loaded.count, loaded.published.is_some()),
                (feed, count, feed != Feed::Cdn)
            );
        }
    }
}

#[test]
fn a_spreadsheets_epss_gives_the_same_scores() {
    let saved = [
        "Scores for February;;\r\n;;\r\nCVE;EPSS;Percentile\r\ncve-2031-0001;0,25;0,9\r\n;;\r\n",
        "\"EPSS\"\t\"CVE\"\r 0.25 \t\"CVE-2031-0001\"\r",
        "cve,epss,\nCVE-2031-0002,0.5,\ncve,epss,\nCVE-2031-0001,2.5E-01,",
    ];
    for text in saved {
        let home = Home::new();
        home.import(text).unwrap();
        assert_eq!(
            home.feeds().exploitation("CVE-2031-0001").epss,
            Some(0.25),
            "{text}"
        );
    }
}

#[test]
fn a_weakness_has_its_attack_patterns_from_xml_or_csv() {
    let cwe = "CWE-ID,Name,Status\n79,Markup & scripts,Stable,\n";
    let capec = "'ID,Name,Status,Related Weaknesses\n63,Planting a script,Stable,::79::20::,\n9,Old,Deprecated,::79::,";
    for files in [[CWE, CAPEC], [cwe, capec]] {
        let home = Home::new();
        assert_eq!(
            files.map(|file| home.import(file).unwrap().feed),
            [Feed::Cwe, Feed::Capec]
        );
        let expected = json!({ "id": 79, "name": "Markup & scripts", "attack_patterns": [{ "id": 63, "name": "Planting a script" }] });
        assert_eq!(json!(home.feeds().weakness(79)), expected);
        assert_eq!(home.feeds().weakness(74), None);
    }
}

#[test]
fn a_bad_file_is_refused_with_its_cause_and_changes_nothing() {
    let home = Home::new();
    home.import(EPSS).unwrap();
    home.import("cveID,vendorProject\nCVE-2031-0001,Acme\n")
        .unwrap();
    let before = home.feeds().status();
    let packed = gzip(EPSS);
    let bad: [(Vec<u8>, &str); 12] = [
        ("".into(), "it is empty"),
        ("<html>Sign in</html>".into(), "not a known feed"),
        (r#"{"CVE_Items": []}"#.into(), "retired 1.1 format"),
        ("cve,epss\n".into(), "looks like epss, but holds no CVEs"),
        (
            "cve,epss\nCVE-2031-0001,25%\n".into(),
            "line 2: `25%` is not an EPSS score",
        ),
        (
            "cve,epss\nCVE-2031-0001,0,25\n".into(),
            "line 2: it has 3 cells, and the header 2",
        ),
        (packed[..packed.len() - 4].into(), "end of file"),
        (KEV[..KEV.len() - 2].into(), "EOF"),
        (CWE.replace("</Weakness_Catalog>", "").into(), "cut short"),
        (SUFFIXES.replace("END PRIVATE", "").into(), "cut short"),
        (
            FASTLY.replace("192.0.2.128/25", "0.0.0.0/0").into(),
            "too wide",
        ),
        (zip(&[KEV, EPSS]), "both kev and epss"),
    ];
    for (bytes, cause) in bad {
        let error = home.import(bytes).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    assert_eq!(home.feeds().status(), before);
    assert_eq!(
        home.feeds().exploitation("CVE-2031-0001"),
        Exploitation {
            known_exploited: Some(true),
            epss: Some(0.25)
        }
    );
}

#[test]
fn a_reader_keeps_the_version_that_it_opened() {
    let home = Home::new();
    home.import(EPSS).unwrap();
    let reader = home.feeds();
    assert_eq!(reader.exploitation("CVE-2031-0001").epss, Some(0.25));
    home.import("cve,epss\nCVE-2031-0001,0.75").unwrap();
    assert_eq!(
        [&reader, &home.feeds()].map(|feeds| feeds.exploitation("CVE-2031-0003").epss),
        [Some(0.5), None]
    );
}

/// The suffix list is global to the process, so this test runs itself again in a child process.
#[test]
fn a_refreshed_suffix_list_replaces_the_built_in_one() {
    if std::env::var_os("VEDETTE_TEST_ALONE").is_none() {
        let mut again = std::process::Command::new(std::env::current_exe().unwrap());
        let output = again
            .arg("a_refreshed_suffix_list_replaces")
            .env("VEDETTE_TEST_ALONE", "1")
            .output()
            .unwrap();
        let stdout = String::from_utf8_lossy(&output.stdout);
        return assert!(stdout.contains("ok. 1 passed"), "{stdout}");
    }
    let registrable = |name: &str| {
        name.parse::<DomainName>()
            .unwrap()
            .registrable()
            .unwrap()
            .to_string()
    };
    assert_eq!(registrable("a.b.c.pages.test"), "pages.test");
    let home = Home::new();
    home.import(SUFFIXES).unwrap();
    home.feeds().install_suffix_list().unwrap();
    let names = ["a.b.c.pages.test", "a.www.pages.test", "a.b.bücher.test"];
    assert_eq!(
        names.map(registrable),
        ["b.c.pages.test", "www.pages.test", "b.xn--bcher-kva.test"]
    );
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_corrupt_file_is_refused_or_gives_records_that_fit_a_row(
        sample in 0..8usize, packing in 0..5u8, edits in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..3),
    ) {
        let text = &samples()[sample].1;
        let mut bytes = match packing { 0 => gzip(text), 1 => zip(&[text]), _ => text.clone().into_bytes() };
        for (index, byte) in edits {
            *index.get_mut(&mut bytes) = byte;
        }
        let (mut file, mut keys) = (tempfile::tempfile().unwrap(), Vec::new());
        file.write_all(&bytes).unwrap();
        let read = input::read(file, &mut |record| {
            keys.extend(record.links.into_iter().map(|(key, _)| key).chain([record.id]));
            Ok(())
        });
        prop_assert!(read.is_err() || !keys.is_empty());
        prop_assert!(!keys.iter().any(|key| key.contains(['\t', '\n'])));
    }
}
