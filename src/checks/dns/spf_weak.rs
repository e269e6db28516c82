use super::{domain, hosts};
use crate::checks::{Check, Failure, NameSubject, Run, Verdict};
use crate::model::{DomainName, Severity};
use crate::net::dns::RecordType;

pub(super) const CHECK: Check = Check {
    id: "spf_weak",
    title: "The SPF record does not stop forged mail",
    severity: Severity::Medium,
    cwe: 290,
    tests: "A name's SPF policy lets everyone send (high: `+all` or a `/0` network, in an included record too), or is an error to receivers (several records, over ten lookups, an include without a record). Low if it ends in `?all` or in nothing. `~all` passes.",
    traffic: "One TXT lookup for each `include` and `redirect`, 30 at most.",
    remedy: "Keep one SPF record that lists only your senders, needs at most ten lookups, and ends in `-all` or `~all`.",
    intrusive: false,
    run: Run::Name(|subject| Box::pin(async { run(subject).await.unwrap_or_else(|early| early) })),
};

/// A record on the way through a policy, and the say that it has in the result.
struct Step {
    record: String,
    /// A sender that it passes is passed by the whole policy.
    grants: bool,
    /// Its ending is the policy's.
    ends: bool,
}

/// A mechanism or a redirect, in lower case.
#[derive(Debug, PartialEq)]
struct Term {
    qualifier: char,
    name: String,
    /// Without its leading `:` or `=`.
    value: String,
}

async fn run(subject: &NameSubject<'_>) -> Result<Verdict, Verdict> {
    let records = domain::spf(subject).await?;
    let failure = |instance, title| Failure::shown_by("records", &records).instance(instance).titled(title);
    let mut steps = match records.as_slice() {
        [] => return Ok(Verdict::DoesNotApply),
        [record] => vec![Step { record: record.clone(), grants: true, ends: true }],
        _ => {
            return Ok(Verdict::FailAtLeast(vec![failure(
                "several_records",
                "SPF fails, as there are several records",
            )]));
        }
    };
    let (mut failures, mut broken, mut lookups, mut whole) = (Vec::new(), Vec::new(), 0, true);
    while let Some(step) = steps.pop() {
        let terms = terms(&step.record);
        if step.grants && terms.iter().any(Term::passes_everyone) {
            let open = failure("allows_all", "The SPF record lets anyone send");
            failures.push(open.and("allowed_by", &step.record).rated(Severity::High));
        } else if step.ends && !terms.last().is_some_and(Term::is_an_ending) {
            failures.push(failure("neutral", "The SPF record says nothing against other senders").rated(Severity::Low));
        }
        for term in terms {
            lookups += usize::from(["include", "redirect", "a", "mx", "ptr", "exists"].contains(&term.name.as_str()));
            // A name with a macro in it depends on the mail, and cannot be followed.
            let Some(name) = term.refers_to() else { continue };
            if lookups > MAX_FOLLOWED {
                whole = false;
                break;
            }
            match domain::spf_in(&subject.gate.lookup(&name, RecordType::TXT).await).as_deref() {
                Some([record]) => steps.push(Step {
                    record: record.clone(),
                    grants: step.grants && term.qualifier == '+',
                    ends: step.ends && term.name == "redirect",
                }),
                Some(_) => broken.push(name),
                None => whole = false,
            }
        }
    }
    if !broken.is_empty() {
        failures.push(
            failure("broken_include", "SPF fails, as it refers to a name without one SPF record").and("names", broken),
        );
    }
    if lookups > MAX_LOOKUPS {
        failures.push(failure("too_many_lookups", "SPF fails, as it needs over ten lookups").and("lookups", lookups));
    }
    failures.sort_by(|one, other| one.instance.cmp(&other.instance));
    failures.dedup_by(|one, other| one.instance == other.instance);
    Ok(hosts::verdict(failures, whole))
}

impl Term {
    fn read(text: &str) -> Self {
        let qualifier = text.chars().next().filter(|first| "+-~?".contains(*first));
        let text = text.trim_start_matches(['+', '-', '~', '?']).to_lowercase();
        let (name, value) = text.split_once([':', '=', '/']).unwrap_or((&text, ""));
        Self { qualifier: qualifier.unwrap_or('+'), name: name.to_owned(), value: value.to_owned() }
    }

    fn passes_everyone(&self) -> bool {
        self.qualifier == '+' && (self.name == "all" || (self.name.starts_with("ip") && self.value.ends_with("/0")))
    }

    /// Whether it turns other senders away, or leaves them to another record.
    fn is_an_ending(&self) -> bool {
        self.name == "redirect" || (self.name == "all" && self.qualifier != '?')
    }

    fn refers_to(&self) -> Option<DomainName> {
        DomainName::from_ascii(self.value.clone()).filter(|_| self.name == "include" || self.name == "redirect")
    }
}

/// The terms that a receiver can reach, in its order: nothing after `all`, and a redirect last, if there is no `all`.
fn terms(record: &str) -> Vec<Term> {
    let (redirects, mut terms): (Vec<Term>, Vec<Term>) =
        record.split_whitespace().skip(1).map(Term::read).partition(|term| term.name == "redirect");
    match terms.iter().position(|term| term.name == "all") {
        Some(last) => terms.truncate(last + 1),
        None => terms.extend(redirects.into_iter().take(1)),
    }
    terms
}

/// The limit of RFC 7208.
const MAX_LOOKUPS: usize = 10;
const MAX_FOLLOWED: usize = 30;

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::net_testing::{instances, on_name};
    use proptest::prelude::*;

    async fn graded(terms: &str) -> Verdict {
        let others = "open.test TXT v=spf1 +all\nfive.test TXT v=spf1 a mx a/24 ptr exists:%{i}.five.test ?all
            strict.test TXT v=spf1 -all\ndown.test SERVFAIL";
        on_name(&CHECK, "acme.test", &format!("acme.test TXT v=spf1 {terms}\n{others}")).await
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
            assert_eq!(instances(&graded(terms).await), [expected], "{terms}");
        }
    }

    #[tokio::test]
    async fn sound_records_pass() {
        let sound = [
            "mx ~all",
            "include:five.test a a a a -all",
            "redirect=strict.test mx",
            "-all +all redirect=open.test",
            "-include:open.test include:%{d}.mail.test -all",
        ];
        for terms in sound {
            assert_eq!(graded(terms).await, Verdict::Pass, "{terms}");
        }
    }

    #[tokio::test]
    async fn a_failed_lookup_fixes_nothing() {
        assert_eq!(graded("include:down.test -all").await, domain::lookup_failed());
        assert!(matches!(graded("include:down.test ?all").await, Verdict::FailAtLeast(_)));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn nothing_after_all_counts(rest in ".*") {
            let record = format!("v=spf1 -all {rest}");
            prop_assert_eq!(terms(&record), [Term::read("-all")]);
        }
    }
}
