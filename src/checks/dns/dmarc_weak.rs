use super::domain;
use crate::checks::{Check, Failure, NameSubject, Run, Verdict};
use crate::model::Severity;

pub(super) const CHECK: Check = Check {
    id: "dmarc_weak",
    title: "The DMARC policy does not stop forged mail",
    severity: Severity::Medium,
    cwe: 290,
    tests: "A registered domain has several DMARC records, or one whose policy is `none` or not valid. Low if the policy spares subdomains (`sp=none`), covers only part of the mail (`pct`), or is on trial (`t=y`).",
    traffic: "One TXT lookup for each registered domain.",
    remedy: "Keep one DMARC record, with `p=reject` or `p=quarantine`, and without `sp=none`, `t=y` or a `pct` under 100.",
    intrusive: false,
    run: Run::Name(|subject| Box::pin(async { run(subject).await.unwrap_or_else(|early| early) })),
};

async fn run(subject: &NameSubject<'_>) -> Result<Verdict, Verdict> {
    Ok(match domain::dmarc(subject).await?.as_slice() {
        [] => Verdict::DoesNotApply,
        [record] => Verdict::of(faults(record)),
        several => Verdict::Fail(vec![
            Failure::shown_by("records", several)
                .instance("several_records")
                .titled("Receivers ignore DMARC, as there are several records"),
        ]),
    })
}

fn faults(record: &str) -> Vec<Failure> {
    let tag = |wanted: &str| {
        let mut tags = record.split(';').filter_map(|tag| tag.split_once('='));
        tags.find(|(name, _)| name.trim().eq_ignore_ascii_case(wanted)).map(|(_, value)| value.trim().to_lowercase())
    };
    let failure = |instance| Failure::shown_by("record", record).instance(instance);
    if !matches!(tag("p").as_deref(), Some("reject" | "quarantine")) {
        return vec![failure("not_enforced")];
    }
    let partial = tag("pct").and_then(|share| share.parse::<u8>().ok()).is_some_and(|share| share < 100);
    let lesser = [
        (tag("sp").as_deref() == Some("none"), "subdomains", "The DMARC policy spares subdomains"),
        (partial || tag("t").as_deref() == Some("y"), "partial", "The DMARC policy is not applied in full"),
    ];
    let found = lesser.into_iter().filter(|(holds, ..)| *holds);
    found.map(|(_, instance, title)| failure(instance).titled(title).rated(Severity::Low)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::net_testing::{instances, on_name};
    use proptest::prelude::*;

    async fn graded(tags: &str) -> Verdict {
        on_name(&CHECK, "acme.test", &format!("_dmarc.acme.test TXT v=DMARC1; {tags}")).await
    }

    #[tokio::test]
    async fn each_weakness_is_named() {
        assert_eq!(instances(&graded("p=none; sp=reject").await), ["not_enforced"]);
        assert_eq!(instances(&graded("rua=mailto:a@acme.test").await), ["not_enforced"]);
        assert_eq!(instances(&graded("p=reject; sp=none; pct=20").await), ["subdomains", "partial"]);
        assert_eq!(instances(&graded("p=reject\n_dmarc.acme.test TXT v=DMARC1; p=none").await), ["several_records"]);
    }

    #[tokio::test]
    async fn an_enforced_policy_passes() {
        assert_eq!(graded("P = Quarantine; pct=100;").await, Verdict::Pass);
        assert_eq!(on_name(&CHECK, "acme.test", "acme.test A 127.0.0.1").await, Verdict::DoesNotApply);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn unknown_tags_change_nothing(tags in "([a-o]{1,4}=[^;]{0,9};){0,5}") {
            let record = format!("v=DMARC1; {tags} p=reject");
            prop_assert_eq!(faults(&record), []);
        }
    }
}
