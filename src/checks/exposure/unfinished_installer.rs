use super::signs::{Proof, Seen, Sign, look_for};
use crate::checks::{Check, Run};
use crate::model::Severity;

pub(super) const CHECK: Check = Check {
    id: "unfinished_installer",
    title: "An installer waits for anyone to finish it",
    severity: Severity::Critical,
    cwe: 306,
    tests: "The front page is, or redirects to, a step in the set-up of WordPress, Drupal, Joomla, Nextcloud, Gitea or Matomo. An installer that says that it has run does not count.",
    traffic: "On WordPress, GET of `/wp-admin/install.php`. No step is taken.",
    remedy: "Finish or remove the installation now. Whoever finishes it first becomes its administrator.",
    intrusive: false,
    run: Run::Site(|subject| Box::pin(look_for(subject, SIGNS))),
};

const SIGNS: &[Sign] = &[
    Sign::new(
        "WordPress",
        Proof::Test(|_, text| {
            text.contains("wp-core-ui")
                && ["id=\"setup\"", "setup-config.php?step="].iter().any(|step| text.contains(step))
        }),
    )
    .on(Seen::Front)
    .at(&["wp-admin/install.php"])
    .if_hinted(&["wp-content", "wp-includes", "wp-admin"]),
    Sign::new("Drupal", Proof::Says(&["id=\"install-select-language-form\""])).on(Seen::Front),
    Sign::new("Joomla", Proof::Says(&["<title>Joomla", "Installer</title>", "<form"])).on(Seen::Front),
    Sign::new("Nextcloud or ownCloud", Proof::Says(&["name=\"adminlogin\"", "name=\"install\""])).on(Seen::Front),
    Sign::new("Gitea or Forgejo", Proof::Says(&["<title>Installation - ", "name=\"db_type\""])).on(Seen::Front),
    Sign::new("Matomo", Proof::Says(&["<title>Matomo", "id=\"installation\"", "action=systemCheck"])).on(Seen::Front),
];

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::Verdict;
    use crate::checks::testing_site::*;

    async fn wordpress(step: &str) -> Verdict {
        let installer = Reply::html(format!("<body class=\"wp-core-ui\">{step}"));
        over_http(
            &CHECK,
            serving([("/", Reply::redirect("/wp-admin/install.php")), ("/wp-admin/install.php", installer)]),
        )
        .await
    }

    #[tokio::test]
    async fn only_an_installer_that_has_not_run_fails() {
        assert_eq!(only_failure(wordpress("<form id=\"setup\" method=\"post\">").await).instance, "WordPress");
        assert_eq!(wordpress("<h1>Already Installed</h1>").await, Verdict::Pass);
    }
}
