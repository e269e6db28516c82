//! Reports DMARC policies that are invalid, not enforced, or only partly enforced.

use super::domain;
use crate::checks::{Check, CheckFn, NameSubject, Verdict, Violation};
use crate::model::Severity;

pub(super) const CHECK: Check = Check {
    id: "dmarc_weak",
    title: "The DMARC policy is not enforced",
    severity: Severity::Medium,
    cwe: 290,
    tests: "A registered domain has several DMARC records, or one whose policy is `none` or \
        invalid. The severity is low if the policy exempts subdomains (`sp=none`), covers only \
        part of the mail (`pct`), or is in test mode (`t=y`).",
    impact: "Mail that forges the domain can still be delivered, even though it fails \
        authentication.",
    traffic: "Each registered domain takes one TXT lookup.",
    remedy: "Keep one DMARC record, with `p=reject` or `p=quarantine`, and without `sp=none`, \
        `t=y` or a `pct` under 100.",
    reference: "https://www.rfc-editor.org/rfc/rfc7489#section-6.3",
    intrusive: false,
    run: CheckFn::Name(|subject| {
        Box::pin(async { run(subject).await.unwrap_or_else(|verdict| verdict) })
    }),
};

async fn run(subject: &NameSubject<'_>) -> Result<Verdict, Verdict> {
    Ok(match domain::dmarc(subject).await?.as_slice() {
        [] => Verdict::DoesNotApply,
        [record] => Verdict::of(weaknesses(record)),
        several => Verdict::Fail(vec![
            Violation::from_evidence("records", several)
                .instance("several_records")
                .with_title("DMARC is invalid because the domain has several records"),
        ]),
    })
}

/// Returns the weaknesses of one DMARC record.
fn weaknesses(record: &str) -> Vec<Violation> {
    let tag = |wanted: &str| {
        let mut tags = record.split(';').filter_map(|tag| tag.split_once('='));
        tags.find(|(name, _)| name.trim().eq_ignore_ascii_case(wanted))
            .map(|(_, value)| value.trim().to_lowercase())
    };
    let violation = |instance| Violation::from_evidence("record", record).instance(instance);
    if !matches!(tag("p").as_deref(), Some("reject" | "quarantine")) {
        return vec![violation("not_enforced")];
    }
    let partial = tag("pct")
        .and_then(|share| share.parse::<u8>().ok())
        .is_some_and(|share| share < 100);
    let mut violations = Vec::new();
    if tag("sp").as_deref() == Some("none") {
        violations.push(
            violation("subdomains")
                .with_title("The DMARC policy exempts subdomains")
                .with_severity(Severity::Low),
        );
    }
    if partial || tag("t").as_deref() == Some("y") {
        violations.push(
            violation("partial")
                .with_title("The DMARC policy is only partly enforced")
                .with_severity(Severity::Low),
        );
    }
    violations
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::test_network::{instances, on_name};
    use proptest::prelude::*;

    async fn verdict_for(tags: &str) -> Verdict {
        on_name(
            &CHECK,
            "acme.test",
            &format!("_dmarc.acme.test TXT v=DMARC1; {tags}"),
        )
        .await
    }

    #[tokio::test]
    async fn each_weakness_is_named() {
        assert_eq!(
            instances(&verdict_for("p=none; sp=reject").await),
            ["not_enforced"]
        );
        assert_eq!(
            instances(&verdict_for("rua=mailto:a@acme.test").await),
            ["not_enforced"]
        );
        assert_eq!(
            instances(&verdict_for("p=reject; sp=none; pct=20").await),
            ["subdomains", "partial"]
        );
        assert_eq!(
            instances(&verdict_for("p=reject\n_dmarc.acme.test TXT v=DMARC1; p=none").await),
            ["several_records"]
        );
    }

    #[tokio::test]
    async fn an_enforced_policy_passes() {
        assert_eq!(verdict_for("P = Quarantine; pct=100;").await, Verdict::Pass);
        assert_eq!(
            on_name(&CHECK, "acme.test", "acme.test A 127.0.0.1").await,
            Verdict::DoesNotApply
        );
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn unknown_tags_change_nothing(tags in "([a-o]{1,4}=[^;]{0,9};){0,5}") {
            let record = format!("v=DMARC1; {tags} p=reject");
            prop_assert_eq!(weaknesses(&record), []);
        }
    }
}
