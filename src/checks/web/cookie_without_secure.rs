//! Reports session cookies that are set without `Secure`.

use super::cookies;
use crate::checks::{Check, CheckFn};
use crate::model::Severity;

pub(super) const CHECK: Check = Check {
    id: "cookie_without_secure",
    title: "A session cookie lacks the Secure flag",
    severity: Severity::Medium,
    cwe: 614,
    tests: "A page or a redirect sets a cookie without `Secure`, and the cookie's name suggests a \
        session. Its value is never stored.",
    impact: "The browser also sends the cookie over plain HTTP, where an attacker on the network \
        path can steal the session.",
    traffic: "None.",
    remedy: "Set `Secure` on the cookie, and serve the site over HTTPS only.",
    reference: "https://www.rfc-editor.org/rfc/rfc6265#section-4.1.2.5",
    intrusive: false,
    run: CheckFn::Site(|subject| Box::pin(cookies::check_attribute(subject, "secure"))),
};

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::Verdict;
    use crate::checks::test_site::*;

    #[tokio::test]
    async fn a_cookie_set_on_a_redirect_counts_and_its_value_is_not_kept() {
        let hop = StubResponse::redirect("/home")
            .header("set-cookie", "PHPSESSID=secure; Path=/secure; HttpOnly");
        let violation = only_violation(
            over_https(
                &CHECK,
                serving([("/", hop), ("/home", StubResponse::html("Home"))]),
            )
            .await,
        );
        assert_eq!(violation.instance, "PHPSESSID");
        assert!(!format!("{violation:?}").contains("secure"));
    }

    #[tokio::test]
    async fn secure_cleared_and_harmless_cookies_pass() {
        let page = StubResponse::html("Shop")
            .header("set-cookie", "sid=1;SECURE")
            .header("set-cookie", "old_session=1; Max-Age=0")
            .header("set-cookie", "lang=en");
        assert_eq!(
            over_https(&CHECK, serving([("/", page)])).await,
            Verdict::Pass
        );
    }
}
