use super::signs::{Proof, Sign, is_markup, look_for};
use crate::checks::{Check, Run};
use crate::model::Severity;
use crate::net::http::Response;

pub(super) const CHECK: Check = Check {
    id: "exposed_git",
    title: "A Git repository can be downloaded",
    severity: Severity::High,
    cwe: 527,
    tests: "`/.git/HEAD` or `/.git/config` has the content of that file.",
    traffic: "GET of `/.git/HEAD`, and of `/.git/config` if that shows nothing.",
    remedy: "Remove `.git` from the web root or deny it, and replace every secret in its history.",
    intrusive: false,
    run: Run::Site(|subject| Box::pin(look_for(subject, SIGNS))),
};

fn is_git_file(answer: &Response, text: &str) -> bool {
    if !answer.url.path().ends_with("HEAD") {
        return !is_markup(text) && text.contains("[core]") && text.contains("repositoryformatversion");
    }
    let line = text.trim();
    line.starts_with("ref: refs/")
        || (matches!(line.len(), 40 | 64) && line.bytes().all(|byte| byte.is_ascii_hexdigit()))
}

const SIGNS: &[Sign] = &[Sign::new("Git repository", Proof::Test(is_git_file)).at(&[".git/HEAD", ".git/config"])];

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::Verdict;
    use crate::checks::testing_site::*;

    #[tokio::test]
    async fn either_file_proves_it_and_both_make_one_finding() {
        let config =
            || ("/.git/config", plain("[core]\n\trepositoryformatversion = 0\n[remote]\nurl = https://a:pw9@git"));
        let by_head =
            only_failure(over_http(&CHECK, serving([("/.git/HEAD", plain("ref: refs/heads/main\n")), config()])).await);
        let by_config = only_failure(over_http(&CHECK, serving([config()])).await);
        assert_eq!(by_head.instance, by_config.instance);
        assert!(!format!("{by_config:?}").contains("pw9"));
    }

    #[tokio::test]
    async fn a_catch_all_passes_whatever_it_says() {
        assert_eq!(over_http(&CHECK, |_| Reply::html("<title>Shop</title>")).await, Verdict::Pass);
        assert_eq!(over_http(&CHECK, |_| plain("ref: refs/heads/main\n")).await, Verdict::Pass);
    }

    #[tokio::test]
    async fn a_failure_on_the_path_fixes_nothing() {
        assert!(could_not_tell(&over_http(&CHECK, serving([("/.git/HEAD", Reply::new(500, "text/plain", ""))])).await));
    }
}
