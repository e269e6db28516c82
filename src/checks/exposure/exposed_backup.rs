use super::signs::{PHP, Proof, Sign, is_markup, look_for};
use crate::checks::{Check, Run};
use crate::model::Severity;
use crate::net::http::Response;

pub(super) const CHECK: Check = Check {
    id: "exposed_backup",
    title: "A backup or a database dump can be downloaded",
    severity: Severity::High,
    cwe: 530,
    tests: "A usual name for a backup gives the first bytes of an archive, an SQL dump, or the source of a PHP configuration file.",
    traffic: "GET of the first 16 KiB of seven paths, of two more on a PHP site, and of four more on WordPress.",
    remedy: "Move the file out of the web root, and replace the credentials in it.",
    intrusive: false,
    run: Run::Site(|subject| Box::pin(look_for(subject, SIGNS))),
};

/// A server that declares the compression as the content encoding has it undone on the way.
fn is_tar(answer: &Response, _: &str) -> bool {
    answer.body.starts_with(b"\x1f\x8b\x08") || answer.body.get(257..262) == Some(b"ustar")
}

fn is_dump(_: &Response, text: &str) -> bool {
    let openings = ["-- MySQL dump", "-- MariaDB dump", "-- PostgreSQL database dump", "CREATE TABLE ", "INSERT INTO "];
    !is_markup(text) && text.lines().any(|line| openings.iter().any(|opening| line.starts_with(opening)))
}

fn is_php_configuration(_: &Response, text: &str) -> bool {
    !is_markup(text) && text.contains("<?php") && text.to_lowercase().contains("pass")
}

const SIGNS: &[Sign] = &[
    Sign::new("ZIP archive", Proof::Begins(b"PK\x03\x04")).at(&["backup.zip", "www.zip"]),
    Sign::new("tar archive", Proof::Test(is_tar)).at(&["backup.tar.gz"]),
    Sign::new("SQL dump", Proof::Test(is_dump)).at(&["backup.sql", "dump.sql", "database.sql", "db.sql"]),
    Sign::new("PHP configuration", Proof::Test(is_php_configuration))
        .at(&["config.php.bak", "config.php~"])
        .if_hinted(PHP),
    Sign::new("WordPress configuration", Proof::Test(is_php_configuration))
        .at(&["wp-config.php.bak", "wp-config.php~", "wp-config.php.old", "wp-config.php.save"])
        .if_hinted(&["wp-content", "wp-includes", "wp-json"])
        .rated(Severity::Critical),
];

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::Verdict;
    use crate::checks::testing_site::*;

    #[tokio::test]
    async fn archives_and_dumps_are_known_by_their_content() {
        let files = [
            ("/www.zip", plain(*b"PK\x03\x04index")),
            ("/db.sql", plain("-- MySQL dump\nINSERT INTO users VALUES ('Ada');")),
        ];
        let verdict = over_http(&CHECK, serving(files)).await;
        assert_eq!(verdict.failures().len(), 2);
        assert!(!format!("{verdict:?}").contains("Ada"));
        let pages =
            [("/www.zip", Reply::html("Soon")), ("/db.sql", Reply::html("<p>CREATE TABLE is explained here</p>"))];
        assert_eq!(over_http(&CHECK, serving(pages)).await, Verdict::Pass);
    }

    #[tokio::test]
    async fn a_products_files_are_asked_for_only_on_a_hint() {
        let copy = || ("/wp-config.php~", plain("<?php define('DB_PASSWORD', 'x');"));
        let hinted = serving([("/", Reply::html("<img src=/wp-content/a.png>")), copy()]);
        assert_eq!(only_failure(over_http(&CHECK, hinted).await).severity, Some(Severity::Critical));
        let site = TestSite::start(false, serving([copy()])).await;
        site.verdict(&CHECK).await;
        assert!(site.server.asked().iter().all(|asked| !asked.path.contains("php")));
    }
}
