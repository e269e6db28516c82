//! Reports API keys, tokens and passwords in the JavaScript that a site serves.

use crate::checks::{Check, CheckFn, SiteSubject, Verdict, Violation};
use crate::model::Severity;

pub(super) const CHECK: Check = Check {
    id: "secret_in_script",
    title: "JavaScript exposes a secret",
    severity: Severity::High,
    cwe: 798,
    tests: "A script, inline code or a source map contains a key, token or password of a known \
        kind. Placeholders, documented examples and keys that are public by design are ignored. \
        The secret is masked, and is never tried.",
    impact: "Any visitor can copy the secret and use the account behind it, with all of that \
        account's permissions.",
    traffic: "None.",
    remedy: "Revoke the secret first, since anyone may have a copy. Then move the calls that need \
        it to the server, and remove old bundles that still contain it.",
    reference: "https://cheatsheetseries.owasp.org/cheatsheets/Secrets_Management_Cheat_Sheet.html",
    intrusive: false,
    run: CheckFn::Site(|subject| Box::pin(async { run(subject) })),
};

fn run(subject: &SiteSubject<'_>) -> Verdict {
    let secrets = &subject.survey.secrets;
    let violations = secrets.items.iter().map(|(secret, url)| {
        Violation::from_evidence("kind", secret.kind)
            .and("masked", &secret.masked)
            .and("url", url)
            // The instance leaves out the script's name, which changes with every build.
            .instance(format!("{} {}", secret.kind, secret.mark))
            .with_title(format!(
                "JavaScript exposes a secret ({})",
                secret.kind.replace('_', " ")
            ))
            .with_severity(secret.severity)
    });
    super::verdict_by_location(subject, violations, secrets.extent)
}

#[cfg(test)]
mod tests {
    use super::super::testing::{run_after_finding, run_check, whole};
    use super::*;
    use crate::inspect::crawl_summary::{Collected, Completeness, CrawlSummary};
    use crate::inspect::secrets;

    async fn verdict(code: &str, extent: Completeness) -> Verdict {
        let items = secrets::find(code)
            .into_iter()
            .map(|secret| (secret, "/a.js".to_owned()))
            .collect();
        run_check(
            &CHECK,
            CrawlSummary {
                secrets: Collected { items, extent },
                ..CrawlSummary::default()
            },
        )
        .await
    }

    #[tokio::test]
    async fn a_key_is_reported_masked() {
        let found = verdict(&secrets::made_up_key(), Completeness::Whole).await;
        assert_eq!(found.violations()[0].evidence["masked"], "AKIA********");
    }

    #[tokio::test]
    async fn a_script_that_is_gone_fixes_its_secret_only_if_no_other_went_unread() {
        let after = |url: &str, capped| {
            let survey = CrawlSummary {
                secrets: whole(Vec::new()),
                capped,
                ..CrawlSummary::default()
            };
            run_after_finding(
                &CHECK,
                survey,
                Violation::from_evidence("url", format!("http://shop.acme.test{url}")),
            )
        };
        assert_eq!(after("/a.js", false).await, Verdict::Pass);
        assert_eq!(after("/", true).await, Verdict::Pass);
        assert!(matches!(after("/a.js", true).await, Verdict::Partly { .. }));
        assert!(matches!(
            after("/orders/{id}", false).await,
            Verdict::Partly { .. }
        ));
    }

    #[tokio::test]
    async fn it_passes_only_when_every_script_was_read() {
        assert_eq!(verdict("run()", Completeness::Whole).await, Verdict::Pass);
        assert!(matches!(
            verdict("run()", Completeness::Lost).await,
            Verdict::CouldNotTell(_)
        ));
        assert_eq!(
            verdict("run()", Completeness::Part).await,
            Verdict::FailAtLeast(Vec::new())
        );
    }
}
