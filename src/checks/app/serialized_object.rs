//! Reports serialized objects that a site gives to the client and expects back.

use crate::checks::{Check, CheckFn, SiteSubject, Verdict, Violation};
use crate::model::Severity;

pub(super) const CHECK: Check = Check {
    id: "serialized_object",
    title: "A serialized object is sent to the client",
    severity: Severity::Medium,
    cwe: 502,
    tests: "A cookie, a link's parameter or a hidden field has the signature of a native \
        serialization format, such as Java's, PHP's or Python's. The check does not test whether \
        the server accepts a modified object.",
    impact: "If the server deserializes the value without verifying it, an attacker can forge \
        application state, and often run code.",
    traffic: "None.",
    remedy: "Keep the state on the server, or send plain JSON. Until then, verify a signature \
        before deserializing, and allow only the classes that are expected.",
    reference: "https://cheatsheetseries.owasp.org/cheatsheets/Deserialization_Cheat_Sheet.html",
    intrusive: false,
    run: CheckFn::Site(|subject| Box::pin(async { run(subject) })),
};

fn run(subject: &SiteSubject<'_>) -> Verdict {
    let objects = &subject.survey.serialized;
    let violations = objects.items.iter().map(|object| {
        Violation::from_evidence("format", object.format)
            .and(object.carrier, &object.name)
            .and("path", &object.path)
            .instance(format!("{} {}", object.carrier, object.name))
            .with_title(format!(
                "A {} contains a serialized object ({})",
                object.carrier, object.format
            ))
    });
    super::verdict_by_location(subject, violations, objects.extent)
}

#[cfg(test)]
mod tests {
    use super::super::testing::{run_check, whole};
    use super::*;
    use crate::inspect::crawl_summary::{CrawlSummary, SerializedObject};

    #[tokio::test]
    async fn each_carrier_is_a_finding_and_none_is_a_pass() {
        let object = SerializedObject {
            carrier: "cookie",
            name: "cart".into(),
            format: "PHP",
            path: "/".into(),
        };
        let found = run_check(
            &CHECK,
            CrawlSummary {
                serialized: whole(vec![object]),
                ..CrawlSummary::default()
            },
        )
        .await;
        assert_eq!(found.violations()[0].instance, "cookie cart");
        assert_eq!(
            run_check(
                &CHECK,
                CrawlSummary {
                    serialized: whole(Vec::new()),
                    ..CrawlSummary::default()
                }
            )
            .await,
            Verdict::Pass
        );
    }
}
