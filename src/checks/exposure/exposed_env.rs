//! Reports `.env` files in the web root.

use std::sync::LazyLock;

use regex::Regex;

use super::signatures::is_markup;
use crate::checks::audit::SiteAudit;
use crate::checks::pages::{body_prefix, evidence_url, root_path};
use crate::checks::{Check, CheckFn, SiteSubject, Verdict, Violation};
use crate::model::Severity;
use crate::model::text::pattern;
use crate::net::http::Response;

pub(super) const CHECK: Check = Check {
    id: "exposed_env",
    title: "A .env file can be downloaded",
    severity: Severity::High,
    cwe: 538,
    tests: "`/.env`, `/.env.local` or `/.env.production` returns a list of environment variables. \
        The severity is medium if no variable is named like a secret. The evidence has their \
        names, never their values.",
    impact: "The file usually holds database passwords, API keys and signing keys, which an \
        attacker can use directly.",
    traffic: "One GET request goes to each of the three paths.",
    remedy: "Move the file out of the web root or deny access to it, and rotate every secret in \
        it.",
    reference: "https://cwe.mitre.org/data/definitions/538.html",
    intrusive: false,
    run: CheckFn::Site(|subject| Box::pin(run(subject))),
};

async fn run(subject: &SiteSubject<'_>) -> Verdict {
    let mut audit = SiteAudit::for_paths(subject);
    let is_env = |response: &Response| !variables(&body_prefix(response)).is_empty();
    for file in FILES {
        let Some(response) = audit
            .probe(&format!("{}{file}", root_path(subject)), &is_env)
            .await
        else {
            continue;
        };
        let mut names = variables(&body_prefix(&response));
        let secret = names.iter().any(|name| {
            SECRET_WORDS
                .iter()
                .any(|word| name.to_uppercase().contains(word))
        });
        names.truncate(MAX_NAMES);
        let violation = Violation::from_evidence("url", evidence_url(&response.url))
            .and("variables", names)
            .instance(file);
        audit.report(if secret {
            violation
        } else {
            violation.with_severity(Severity::Medium)
        });
    }
    audit.verdict().await
}

/// Returns the names of the variables that have a value, or nothing if the text is not an
/// environment file.
fn variables(text: &str) -> Vec<String> {
    static ASSIGNMENT: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"^(?:export\s+)?([A-Za-z_][A-Za-z0-9_]{0,63})\s*=\s*(.*)$"));
    let (mut names, mut assignments, mut others, mut open_quote) = (Vec::new(), 0, 0, None);
    for line in text.trim_start_matches('\u{feff}').lines().map(str::trim) {
        if let Some(quote) = open_quote {
            open_quote = open_quote.filter(|_| !line.contains(quote));
        } else if let Some((_, [name, value])) =
            ASSIGNMENT.captures(line).map(|found| found.extract())
        {
            assignments += 1;
            open_quote = ['"', '\''].into_iter().find(|quote| {
                value
                    .strip_prefix(*quote)
                    .is_some_and(|rest| !rest.contains(*quote))
            });
            // The last line of a Base64 value looks like a variable with an empty value, and must
            // not be stored as a name.
            if !value.trim_start_matches('=').is_empty() {
                names.push(name.to_owned());
            }
        } else if !line.is_empty() && !line.starts_with('#') {
            others += 1;
        }
    }
    let conventional =
        names.iter().any(|name| *name == name.to_uppercase()) || (names.len() > 1 && others == 0);
    if conventional && !is_markup(text) && (assignments > others || assignments >= 5) {
        names
    } else {
        Vec::new()
    }
}

const FILES: [&str; 3] = [".env", ".env.local", ".env.production"];
const SECRET_WORDS: [&str; 9] = [
    "PASS",
    "PWD",
    "SECRET",
    "KEY",
    "TOKEN",
    "CREDENTIAL",
    "DSN",
    "DATABASE_UR",
    "AUTH",
];
const MAX_NAMES: usize = 30;

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::test_site::*;

    #[tokio::test]
    async fn the_evidence_has_names_and_no_part_of_a_value() {
        let file = "# Shop\nexport DB_PASSWORD=hunter2\nTLS_KEY=\"first\nHUNTER3=more\nlast\"\nCERT=abc\nHUNTER4==\n";
        let violation = only_violation(over_http(&CHECK, serving([("/.env", plain(file))])).await);
        assert_eq!(
            violation.evidence["variables"],
            serde_json::json!(["DB_PASSWORD", "TLS_KEY", "CERT"])
        );
        assert!(!format!("{violation:?}").to_lowercase().contains("hunter"));
    }

    #[tokio::test]
    async fn pages_scripts_and_catch_alls_pass() {
        for body in [
            "<pre>\nA_KEY=1\nB_KEY=2\nC_KEY=3\n</pre>",
            "status=ok",
            "",
            "function f() {\nMAX=1\n}",
        ] {
            assert_eq!(
                over_http(&CHECK, serving([("/.env", plain(body))])).await,
                Verdict::Pass,
                "{body}"
            );
        }
        assert_eq!(
            over_http(&CHECK, |_| plain("STATUS=OK")).await,
            Verdict::Pass
        );
    }
}
