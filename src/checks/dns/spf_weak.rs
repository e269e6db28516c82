//! Reports SPF policies that allow any sender, reject none, or cannot be evaluated.

use super::{domain, hosts};
use crate::checks::{Check, CheckFn, NameSubject, Verdict, Violation};
use crate::model::{DomainName, Severity};
use crate::net::dns::RecordType;

pub(super) const CHECK: Check = Check {
    id: "spf_weak",
    title: "The SPF policy does not prevent spoofing",
    severity: Severity::Medium,
    cwe: 290,
    tests: "A name's SPF policy allows every sender, is invalid, or says nothing against unlisted \
        senders. The severity is high for `+all` or a `/0` network, even in an included record. A \
        policy is invalid if there are several records, if it needs more than ten lookups, or if \
        it includes a name without a record. The severity is low if it ends in `?all` or has no \
        `all`. `~all` passes.",
    impact: "An attacker can send mail from the domain that does not fail SPF. If every sender is \
        allowed, the forged mail passes DMARC too.",
    traffic: "Each `include` and `redirect` takes one TXT lookup, up to 30 in all.",
    remedy: "Keep one SPF record that lists only your senders, needs at most ten lookups, and ends \
        in `-all` or `~all`.",
    reference: "https://www.rfc-editor.org/rfc/rfc7208",
    intrusive: false,
    run: CheckFn::Name(|subject| {
        Box::pin(async { run(subject).await.unwrap_or_else(|verdict| verdict) })
    }),
};

/// An SPF record that is waiting to be evaluated, with its effect on the policy as a whole.
struct PendingRecord {
    record: String,
    /// Whether a sender that passes this record passes the whole policy.
    grants: bool,
    /// Whether this record's default result is the default of the whole policy.
    sets_default: bool,
}

/// An SPF mechanism or a `redirect` modifier, in lower case.
#[derive(Debug, PartialEq)]
struct Term {
    qualifier: char,
    name: String,
    /// The argument, without its leading `:` or `=`.
    value: String,
}

async fn run(subject: &NameSubject<'_>) -> Result<Verdict, Verdict> {
    let records = domain::spf(subject).await?;
    let violation = |instance, title| {
        Violation::from_evidence("records", &records)
            .instance(instance)
            .with_title(title)
    };
    let mut pending = match records.as_slice() {
        [] => return Ok(Verdict::DoesNotApply),
        [record] => vec![PendingRecord {
            record: record.clone(),
            grants: true,
            sets_default: true,
        }],
        _ => {
            let several = violation(
                "several_records",
                "SPF is invalid because the name has several records",
            );
            return Ok(Verdict::FailAtLeast(vec![several]));
        }
    };
    let mut violations = Vec::new();
    let mut broken = Vec::new();
    let mut lookups = 0;
    let mut complete = true;
    while let Some(current) = pending.pop() {
        let terms = terms(&current.record);
        if current.grants && terms.iter().any(Term::passes_everyone) {
            let open = violation("allows_all", "The SPF record allows any sender");
            violations.push(
                open.and("allowed_by", &current.record)
                    .with_severity(Severity::High),
            );
        } else if current.sets_default && !terms.last().is_some_and(Term::sets_default_result) {
            violations.push(
                violation("neutral", "The SPF record does not reject unlisted senders")
                    .with_severity(Severity::Low),
            );
        }
        for term in terms {
            lookups += usize::from(
                ["include", "redirect", "a", "mx", "ptr", "exists"].contains(&term.name.as_str()),
            );
            // A name with a macro in it depends on the message, so it cannot be followed.
            let Some(name) = term.refers_to() else {
                continue;
            };
            if lookups > MAX_FOLLOWED {
                complete = false;
                break;
            }
            match domain::spf_in(&subject.gate.lookup(&name, RecordType::TXT).await).as_deref() {
                Some([record]) => pending.push(PendingRecord {
                    record: record.clone(),
                    grants: current.grants && term.qualifier == '+',
                    sets_default: current.sets_default && term.name == "redirect",
                }),
                Some(_) => broken.push(name),
                None => complete = false,
            }
        }
    }
    if !broken.is_empty() {
        violations.push(
            violation(
                "broken_include",
                "SPF is invalid because it refers to a name without exactly one SPF record",
            )
            .and("names", broken),
        );
    }
    if lookups > MAX_LOOKUPS {
        violations.push(
            violation(
                "too_many_lookups",
                "SPF is invalid because it needs more than ten DNS lookups",
            )
            .and("lookups", lookups),
        );
    }
    violations.sort_by(|one, other| one.instance.cmp(&other.instance));
    violations.dedup_by(|one, other| one.instance == other.instance);
    Ok(hosts::verdict(violations, complete))
}

impl Term {
    fn parse(text: &str) -> Self {
        let qualifier = text.chars().next().filter(|first| "+-~?".contains(*first));
        let text = text.trim_start_matches(['+', '-', '~', '?']).to_lowercase();
        let (name, value) = text.split_once([':', '=', '/']).unwrap_or((&text, ""));
        Self {
            qualifier: qualifier.unwrap_or('+'),
            name: name.to_owned(),
            value: value.to_owned(),
        }
    }

    fn passes_everyone(&self) -> bool {
        self.qualifier == '+'
            && (self.name == "all" || (self.name.starts_with("ip") && self.value.ends_with("/0")))
    }

    /// Returns whether the term rejects unlisted senders, or defers to another record.
    fn sets_default_result(&self) -> bool {
        self.name == "redirect" || (self.name == "all" && self.qualifier != '?')
    }

    /// Returns the name whose record an `include` or a `redirect` refers to.
    fn refers_to(&self) -> Option<DomainName> {
        DomainName::from_ascii(self.value.clone())
            .filter(|_| self.name == "include" || self.name == "redirect")
    }
}

/// Returns the terms that a receiver evaluates, in order. Everything after `all` is dropped, and a
/// redirect comes last if there is no `all`.
fn terms(record: &str) -> Vec<Term> {
    let (redirects, mut terms): (Vec<Term>, Vec<Term>) = record
        .split_whitespace()
        .skip(1)
        .map(Term::parse)
        .partition(|term| term.name == "redirect");
    match terms.iter().position(|term| term.name == "all") {
        Some(last) => terms.truncate(last + 1),
        None => terms.extend(redirects.into_iter().take(1)),
    }
    terms
}

/// The most DNS lookups that RFC 7208 allows a policy.
const MAX_LOOKUPS: usize = 10;
/// The number of lookups after which the check stops following references, since they may loop.
const MAX_FOLLOWED: usize = 30;

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::test_network::{instances, on_name};
    use proptest::prelude::*;

    async fn verdict_for(terms: &str) -> Verdict {
        let others = "open.test TXT v=spf1 +all\nfive.test TXT v=spf1 a mx a/24 ptr exists:%{i}.five.test ?all
            strict.test TXT v=spf1 -all\ndown.test SERVFAIL";
        on_name(
            &CHECK,
            "acme.test",
            &format!("acme.test TXT v=spf1 {terms}\n{others}"),
        )
        .await
    }

    #[tokio::test]
    async fn each_weakness_is_named() {
        let cases = [
            ("mx all", "allows_all"),
            ("ip4:0.0.0.0/0 -all", "allows_all"),
            ("include:open.test -all", "allows_all"),
            ("mx ?all", "neutral"),
            ("include:strict.test", "neutral"),
            ("redirect=five.test", "neutral"),
            ("include:gone.test -all", "broken_include"),
            ("include:five.test a a a a a -all", "too_many_lookups"),
            ("include:acme.test -all", "too_many_lookups"),
            ("-all\nacme.test TXT v=spf1 mx -all", "several_records"),
        ];
        for (terms, expected) in cases {
            assert_eq!(instances(&verdict_for(terms).await), [expected], "{terms}");
        }
    }

    #[tokio::test]
    async fn valid_records_pass() {
        let sound = [
            "mx ~all",
            "include:five.test a a a a -all",
            "redirect=strict.test mx",
            "-all +all redirect=open.test",
            "-include:open.test include:%{d}.mail.test -all",
        ];
        for terms in sound {
            assert_eq!(verdict_for(terms).await, Verdict::Pass, "{terms}");
        }
    }

    #[tokio::test]
    async fn a_failed_lookup_fixes_nothing() {
        assert_eq!(
            verdict_for("include:down.test -all").await,
            domain::lookup_failed()
        );
        assert!(matches!(
            verdict_for("include:down.test ?all").await,
            Verdict::FailAtLeast(_)
        ));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn nothing_after_all_counts(rest in ".*") {
            let record = format!("v=spf1 -all {rest}");
            prop_assert_eq!(terms(&record), [Term::parse("-all")]);
        }
    }
}
