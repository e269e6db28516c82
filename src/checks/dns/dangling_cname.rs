//! Reports CNAME records whose target no longer exists.

use crate::checks::{Check, CheckFn, NameSubject, Verdict, Violation};
use crate::model::Severity;

pub(super) const CHECK: Check = Check {
    id: "dangling_cname",
    title: "Dangling CNAME record points to a name that does not exist",
    severity: Severity::High,
    cwe: 672,
    tests: "The name has a CNAME record, and the last name in the chain returns NXDOMAIN. The \
        severity is low if that name is in your own scope, where nobody else can claim it.",
    impact: "Whoever claims the target takes over the subdomain, and can use it for phishing or to \
        steal cookies of the parent domain.",
    traffic: "None.",
    remedy: "Delete the record, or claim its target again before someone else does.",
    reference: "https://cheatsheetseries.owasp.org/cheatsheets/Subdomain_Takeover_Prevention_Cheat_Sheet.html",
    intrusive: false,
    run: CheckFn::Name(|subject| Box::pin(async { run(subject) })),
};

fn run(subject: &NameSubject<'_>) -> Verdict {
    let resolution = subject.resolution;
    match resolution.aliases().last() {
        Some(target) if resolution.dangles() => {
            let mut violation = Violation::from_evidence("target", target);
            // Nobody else can claim a name inside the project's own scope.
            if subject.gate.policy().rules.admits(target) {
                violation = violation.with_severity(Severity::Low);
            }
            Verdict::Fail(vec![violation])
        }
        _ if !resolution.a().is_known() => Verdict::could_not_tell("the DNS lookup failed"),
        Some(_) => Verdict::Pass,
        None => Verdict::DoesNotApply,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::test_network::{on_name, severities};

    #[tokio::test]
    async fn a_cname_to_a_missing_name_fails() {
        let outside = on_name(&CHECK, "a.acme.test", "a.acme.test CNAME gone.other.test").await;
        assert_eq!(severities(&CHECK, &outside), [Severity::High]);
        let inside = on_name(&CHECK, "a.acme.test", "a.acme.test CNAME gone.acme.test").await;
        assert_eq!(severities(&CHECK, &inside), [Severity::Low]);
    }

    #[tokio::test]
    async fn a_live_target_passes_and_a_failed_lookup_is_inconclusive() {
        let with = async |target| {
            on_name(
                &CHECK,
                "a.acme.test",
                &format!("a.acme.test CNAME b.test\nb.test {target}"),
            )
            .await
        };
        assert_eq!(with("A 127.0.0.1").await, Verdict::Pass);
        assert!(matches!(with("SERVFAIL").await, Verdict::CouldNotTell(_)));
    }
}
