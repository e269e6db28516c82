use crate::checks::{Check, Failure, Run, SiteSubject, Verdict};
use crate::model::Severity;

pub(super) const CHECK: Check = Check {
    id: "secret_in_script",
    title: "A script gives away a secret",
    severity: Severity::High,
    cwe: 798,
    tests: "A script, inline code or a source map holds a key, token or password of a known kind. Placeholders, \
        documented examples and keys that are public by design do not count. The secret is masked and never tried.",
    traffic: "None.",
    remedy: "Revoke the secret first, since anyone may have a copy. Then move the calls that need it to the server, \
        and remove old bundles that still hold it.",
    intrusive: false,
    run: Run::Site(|subject| Box::pin(async { run(subject) })),
};

fn run(subject: &SiteSubject<'_>) -> Verdict {
    let secrets = &subject.survey.secrets;
    let failures = secrets.items.iter().map(|(secret, url)| {
        Failure::shown_by("kind", secret.kind)
            .and("masked", &secret.masked)
            .and("url", url)
            // Not the script's name, which changes with every build.
            .instance(format!("{} {}", secret.kind, secret.mark))
            .titled(format!("A script gives away a secret ({})", secret.kind.replace('_', " ")))
            .rated(secret.severity)
    });
    super::verdict_by_place(subject, failures, secrets.extent)
}

#[cfg(test)]
mod tests {
    use super::super::testing::{judged, judged_after, whole};
    use super::*;
    use crate::inspect::secrets;
    use crate::inspect::survey::{Extent, Sightings, Survey};

    async fn verdict(code: &str, extent: Extent) -> Verdict {
        let items = secrets::find(code).into_iter().map(|secret| (secret, "/a.js".to_owned())).collect();
        judged(&CHECK, Survey { secrets: Sightings { items, extent }, ..Survey::default() }).await
    }

    #[tokio::test]
    async fn a_key_fires_masked() {
        let found = verdict(&secrets::made_up_key(), Extent::Whole).await;
        assert_eq!(found.failures()[0].evidence["masked"], "AKIA********");
    }

    #[tokio::test]
    async fn a_script_that_is_gone_fixes_its_secret_only_if_no_other_went_unread() {
        let after = |url: &str, capped| {
            let survey = Survey { secrets: whole(Vec::new()), capped, ..Survey::default() };
            judged_after(&CHECK, survey, Failure::shown_by("url", format!("http://shop.acme.test{url}")))
        };
        assert_eq!(after("/a.js", false).await, Verdict::Pass);
        assert_eq!(after("/", true).await, Verdict::Pass);
        assert!(matches!(after("/a.js", true).await, Verdict::Partly { .. }));
        assert!(matches!(after("/orders/{id}", false).await, Verdict::Partly { .. }));
    }

    #[tokio::test]
    async fn it_passes_only_when_every_script_was_read() {
        assert_eq!(verdict("run()", Extent::Whole).await, Verdict::Pass);
        assert!(matches!(verdict("run()", Extent::Lost).await, Verdict::CouldNotTell(_)));
        assert_eq!(verdict("run()", Extent::Part).await, Verdict::FailAtLeast(Vec::new()));
    }
}
