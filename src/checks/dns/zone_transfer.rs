use crate::checks::{Check, Failure, Run, Verdict, ZoneSubject};
use crate::model::Severity;
use crate::net::NetError;

pub(super) const CHECK: Check = Check {
    id: "zone_transfer",
    title: "A name server hands out the whole zone",
    severity: Severity::High,
    cwe: 200,
    tests: "An in-scope name server of the zone answers AXFR with its records.",
    traffic: "One AXFR request over TCP to each in-scope name server.",
    remedy: "Allow transfers only to the zone's secondaries, by address and TSIG key.",
    intrusive: false,
    run: Run::Zone(|subject| Box::pin(async { run(subject) })),
};

fn run(subject: &ZoneSubject<'_>) -> Verdict {
    let mut open: Vec<_> = subject
        .attempts
        .iter()
        .filter(|(_, outcome)| matches!(outcome, Ok(Some(_))))
        .map(|(server, _)| server)
        .collect();
    open.dedup();
    let unanswered = subject
        .attempts
        .iter()
        .filter_map(|(_, outcome)| outcome.as_ref().err().cloned())
        .find(|error| *error != NetError::Closed);
    match unanswered {
        _ if !open.is_empty() => Verdict::Fail(vec![Failure::shown_by("servers", open)]),
        Some(error) => error.into(),
        None if subject.attempts.is_empty() => Verdict::DoesNotApply,
        None => Verdict::Pass,
    }
}
