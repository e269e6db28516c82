use super::cookies;
use crate::checks::{Check, Run};
use crate::model::Severity;

pub(super) const CHECK: Check = Check {
    id: "cookie_without_secure",
    title: "A session cookie lacks the Secure flag",
    severity: Severity::Medium,
    cwe: 614,
    tests: "A page or a redirect sets a cookie that is named like a session's without `Secure`. Its value is never kept.",
    traffic: "None.",
    remedy: "Set `Secure` on the cookie, and serve the site over HTTPS only.",
    intrusive: false,
    run: Run::Site(|subject| Box::pin(cookies::lacking(subject, "secure"))),
};

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::Verdict;
    use crate::checks::testing_site::*;

    #[tokio::test]
    async fn a_cookie_set_on_a_redirect_counts_and_its_value_is_not_kept() {
        let hop = Reply::redirect("/home").header("set-cookie", "PHPSESSID=secure; Path=/secure; HttpOnly");
        let failure = only_failure(over_https(&CHECK, serving([("/", hop), ("/home", Reply::html("Home"))])).await);
        assert_eq!(failure.instance, "PHPSESSID");
        assert!(!format!("{failure:?}").contains("secure"));
    }

    #[tokio::test]
    async fn secure_cleared_and_harmless_cookies_pass() {
        let page = Reply::html("Shop")
            .header("set-cookie", "sid=1;SECURE")
            .header("set-cookie", "old_session=1; Max-Age=0")
            .header("set-cookie", "lang=en");
        assert_eq!(over_https(&CHECK, serving([("/", page)])).await, Verdict::Pass);
    }
}
