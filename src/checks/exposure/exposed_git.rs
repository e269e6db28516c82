//! Reports `.git` directories in the web root.

use super::signatures::{Matcher, Signature, is_markup, match_signatures};
use crate::checks::{Check, CheckFn};
use crate::model::Severity;
use crate::net::http::Response;

pub(super) const CHECK: Check = Check {
    id: "exposed_git",
    title: TITLE,
    severity: Severity::High,
    cwe: 527,
    tests: "`/.git/HEAD` or `/.git/config` returns the content of that Git file.",
    impact: "An attacker can usually rebuild the source code and its history, with every secret \
        that was ever committed.",
    traffic: "One GET request goes to `/.git/HEAD`, and one to `/.git/config` if the first finds \
        nothing.",
    remedy: "Remove `.git` from the web root or deny access to it, and rotate every secret in its \
        history.",
    reference: "https://cwe.mitre.org/data/definitions/527.html",
    intrusive: false,
    run: CheckFn::Site(|subject| Box::pin(match_signatures(subject, SIGNATURES))),
};

fn is_git_file(response: &Response, text: &str) -> bool {
    if !response.url.path().ends_with("HEAD") {
        return !is_markup(text)
            && text.contains("[core]")
            && text.contains("repositoryformatversion");
    }
    let line = text.trim();
    line.starts_with("ref: refs/")
        || (matches!(line.len(), 40 | 64) && line.bytes().all(|byte| byte.is_ascii_hexdigit()))
}

const TITLE: &str = "A Git repository can be downloaded";

const SIGNATURES: &[Signature] =
    &[
        Signature::new("Git repository", TITLE, Matcher::Custom(is_git_file))
            .at(&[".git/HEAD", ".git/config"]),
    ];

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::Verdict;
    use crate::checks::test_site::*;

    #[tokio::test]
    async fn either_file_proves_it_and_both_make_one_finding() {
        let config = || {
            (
                "/.git/config",
                plain("[core]\n\trepositoryformatversion = 0\n[remote]\nurl = https://a:pw9@git"),
            )
        };
        let by_head = only_violation(
            over_http(
                &CHECK,
                serving([("/.git/HEAD", plain("ref: refs/heads/main\n")), config()]),
            )
            .await,
        );
        let by_config = only_violation(over_http(&CHECK, serving([config()])).await);
        assert_eq!(by_head.instance, by_config.instance);
        assert!(!format!("{by_config:?}").contains("pw9"));
    }

    #[tokio::test]
    async fn a_catch_all_passes_whatever_it_says() {
        assert_eq!(
            over_http(&CHECK, |_| StubResponse::html("<title>Shop</title>")).await,
            Verdict::Pass
        );
        assert_eq!(
            over_http(&CHECK, |_| plain("ref: refs/heads/main\n")).await,
            Verdict::Pass
        );
    }

    #[tokio::test]
    async fn a_failure_on_the_path_fixes_nothing() {
        assert!(is_inconclusive(
            &over_http(
                &CHECK,
                serving([("/.git/HEAD", StubResponse::new(500, "text/plain", ""))])
            )
            .await
        ));
    }
}
