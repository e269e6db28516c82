//! Reports archives, database dumps and copies of configuration files in the web root.

use super::signatures::{Matcher, PHP, Signature, is_markup, match_signatures};
use crate::checks::{Check, CheckFn};
use crate::model::Severity;
use crate::net::http::Response;

pub(super) const CHECK: Check = Check {
    id: "exposed_backup",
    title: "A backup or a database dump can be downloaded",
    severity: Severity::High,
    cwe: 530,
    tests: "A common name for a backup returns the first bytes of an archive, an SQL dump, or the \
        source of a PHP configuration file.",
    impact: "Anyone can download the file, which may contain source code, customer data and \
        database passwords.",
    traffic: "GET requests read the first 16 KiB of seven paths, two more on a PHP site, and four \
        more on WordPress.",
    remedy: "Move the file out of the web root, and rotate the credentials in it.",
    reference: "https://cwe.mitre.org/data/definitions/530.html",
    intrusive: false,
    run: CheckFn::Site(|subject| Box::pin(match_signatures(subject, SIGNATURES))),
};

/// Recognises a tar archive with or without gzip. If the server declares gzip as the content
/// encoding, the body arrives already decompressed.
fn is_tar(response: &Response, _: &str) -> bool {
    response.body.starts_with(b"\x1f\x8b\x08") || response.body.get(257..262) == Some(b"ustar")
}

fn is_dump(_: &Response, text: &str) -> bool {
    let openings = [
        "-- MySQL dump",
        "-- MariaDB dump",
        "-- PostgreSQL database dump",
        "CREATE TABLE ",
        "INSERT INTO ",
    ];
    !is_markup(text)
        && text
            .lines()
            .any(|line| openings.iter().any(|opening| line.starts_with(opening)))
}

fn is_php_configuration(_: &Response, text: &str) -> bool {
    !is_markup(text) && text.contains("<?php") && text.to_lowercase().contains("pass")
}

const SIGNATURES: &[Signature] = &[
    Signature::new(
        "ZIP archive",
        "A ZIP backup can be downloaded",
        Matcher::BodyStartsWith(b"PK\x03\x04"),
    )
    .at(&["backup.zip", "www.zip"]),
    Signature::new(
        "tar archive",
        "A tar backup can be downloaded",
        Matcher::Custom(is_tar),
    )
    .at(&["backup.tar.gz"]),
    Signature::new(
        "SQL dump",
        "An SQL dump can be downloaded",
        Matcher::Custom(is_dump),
    )
    .at(&["backup.sql", "dump.sql", "database.sql", "db.sql"]),
    Signature::new(
        "PHP configuration",
        "A backup of a PHP configuration file can be downloaded",
        Matcher::Custom(is_php_configuration),
    )
    .at(&["config.php.bak", "config.php~"])
    .if_hinted(PHP),
    Signature::new(
        "WordPress configuration",
        "A backup of WordPress's wp-config.php can be downloaded",
        Matcher::Custom(is_php_configuration),
    )
    .at(&[
        "wp-config.php.bak",
        "wp-config.php~",
        "wp-config.php.old",
        "wp-config.php.save",
    ])
    .if_hinted(&["wp-content", "wp-includes", "wp-json"])
    .with_severity(Severity::Critical),
];

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::Verdict;
    use crate::checks::test_site::*;

    #[tokio::test]
    async fn archives_and_dumps_are_known_by_their_content() {
        let files = [
            ("/www.zip", plain(*b"PK\x03\x04index")),
            (
                "/db.sql",
                plain("-- MySQL dump\nINSERT INTO users VALUES ('Ada');"),
            ),
        ];
        let verdict = over_http(&CHECK, serving(files)).await;
        assert_eq!(verdict.violations().len(), 2);
        assert!(!format!("{verdict:?}").contains("Ada"));
        let pages = [
            ("/www.zip", StubResponse::html("Soon")),
            (
                "/db.sql",
                StubResponse::html("<p>CREATE TABLE is explained here</p>"),
            ),
        ];
        assert_eq!(over_http(&CHECK, serving(pages)).await, Verdict::Pass);
    }

    #[tokio::test]
    async fn product_files_are_requested_only_after_a_hint() {
        let copy = || {
            (
                "/wp-config.php~",
                plain("<?php define('DB_PASSWORD', 'x');"),
            )
        };
        let hinted = serving([
            ("/", StubResponse::html("<img src=/wp-content/a.png>")),
            copy(),
        ]);
        assert_eq!(
            only_violation(over_http(&CHECK, hinted).await).severity,
            Some(Severity::Critical)
        );
        let site = TestSite::start(false, serving([copy()])).await;
        site.verdict(&CHECK).await;
        assert!(
            site.server
                .requests()
                .iter()
                .all(|request| !request.path.contains("php"))
        );
    }
}
