use crate::checks::{Check, Failure, NameSubject, Run, Verdict};
use crate::model::Severity;

pub(super) const CHECK: Check = Check {
    id: "dangling_cname",
    title: "A CNAME points to a name that does not exist",
    severity: Severity::High,
    cwe: 672,
    tests: "The name is an alias, and the end of its chain gives NXDOMAIN. Low if that end is in your own scope, where nobody else can claim it.",
    traffic: "None.",
    remedy: "Delete the record, or claim its target again before someone else does.",
    intrusive: false,
    run: Run::Name(|subject| Box::pin(async { run(subject) })),
};

fn run(subject: &NameSubject<'_>) -> Verdict {
    let resolution = subject.resolution;
    match resolution.aliases().last() {
        Some(target) if resolution.dangles() => {
            let failure = Failure::shown_by("target", target);
            Verdict::Fail(vec![if subject.gate.policy().rules.admits(target) {
                failure.rated(Severity::Low)
            } else {
                failure
            }])
        }
        _ if !resolution.a().is_known() => Verdict::unsure("the lookup failed"),
        Some(_) => Verdict::Pass,
        None => Verdict::DoesNotApply,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::net_testing::{on_name, ratings};

    #[tokio::test]
    async fn an_alias_of_nothing_fails() {
        let outside = on_name(&CHECK, "a.acme.test", "a.acme.test CNAME gone.other.test").await;
        assert_eq!(ratings(&CHECK, &outside), [Severity::High]);
        let inside = on_name(&CHECK, "a.acme.test", "a.acme.test CNAME gone.acme.test").await;
        assert_eq!(ratings(&CHECK, &inside), [Severity::Low]);
    }

    #[tokio::test]
    async fn a_live_or_failing_target_does_not() {
        let with =
            async |target| on_name(&CHECK, "a.acme.test", &format!("a.acme.test CNAME b.test\nb.test {target}")).await;
        assert_eq!(with("A 127.0.0.1").await, Verdict::Pass);
        assert!(matches!(with("SERVFAIL").await, Verdict::CouldNotTell(_)));
    }
}
