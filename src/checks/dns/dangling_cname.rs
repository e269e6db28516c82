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
