//! Reports web applications whose installation wizard is still open.

use super::signatures::{Matcher, PageKind, Signature, match_signatures};
use crate::checks::{Check, CheckFn};
use crate::model::Severity;

pub(super) const CHECK: Check = Check {
    id: "unfinished_installer",
    title: "An unfinished installer is exposed",
    severity: Severity::Critical,
    cwe: 306,
    tests: "The front page is, or redirects to, a setup step of WordPress, Drupal, Joomla, \
        Nextcloud, Gitea or Matomo. An installer that says it has already run is not reported.",
    impact: "Whoever finishes the installation first becomes its administrator, and can usually \
        run code on the server.",
    traffic: "A WordPress site gets one GET request for `/wp-admin/install.php`. No setup step is \
        submitted.",
    remedy: "Finish or remove the installation now.",
    reference: "https://cwe.mitre.org/data/definitions/306.html",
    intrusive: false,
    run: CheckFn::Site(|subject| Box::pin(match_signatures(subject, SIGNATURES))),
};

const SIGNATURES: &[Signature] = &[
    Signature::new(
        "WordPress",
        "The WordPress installer is exposed",
        Matcher::Custom(|_, text| {
            text.contains("wp-core-ui")
                && ["id=\"setup\"", "setup-config.php?step="]
                    .iter()
                    .any(|step| text.contains(step))
        }),
    )
    .on(PageKind::FrontPage)
    .at(&["wp-admin/install.php"])
    .if_hinted(&["wp-content", "wp-includes", "wp-admin"]),
    Signature::new(
        "Drupal",
        "The Drupal installer is exposed",
        Matcher::BodyContains(&["id=\"install-select-language-form\""]),
    )
    .on(PageKind::FrontPage),
    Signature::new(
        "Joomla",
        "The Joomla installer is exposed",
        Matcher::BodyContains(&["<title>Joomla", "Installer</title>", "<form"]),
    )
    .on(PageKind::FrontPage),
    Signature::new(
        "Nextcloud or ownCloud",
        "The Nextcloud or ownCloud installer is exposed",
        Matcher::BodyContains(&["name=\"adminlogin\"", "name=\"install\""]),
    )
    .on(PageKind::FrontPage),
    Signature::new(
        "Gitea or Forgejo",
        "The Gitea or Forgejo installer is exposed",
        Matcher::BodyContains(&["<title>Installation - ", "name=\"db_type\""]),
    )
    .on(PageKind::FrontPage),
    Signature::new(
        "Matomo",
        "The Matomo installer is exposed",
        Matcher::BodyContains(&["<title>Matomo", "id=\"installation\"", "action=systemCheck"]),
    )
    .on(PageKind::FrontPage),
];

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::Verdict;
    use crate::checks::test_site::*;

    async fn wordpress(step: &str) -> Verdict {
        let installer = StubResponse::html(format!("<body class=\"wp-core-ui\">{step}"));
        over_http(
            &CHECK,
            serving([
                ("/", StubResponse::redirect("/wp-admin/install.php")),
                ("/wp-admin/install.php", installer),
            ]),
        )
        .await
    }

    #[tokio::test]
    async fn only_an_installer_that_has_not_run_fails() {
        assert_eq!(
            only_violation(wordpress("<form id=\"setup\" method=\"post\">").await).instance,
            "WordPress"
        );
        assert_eq!(wordpress("<h1>Already Installed</h1>").await, Verdict::Pass);
    }
}
