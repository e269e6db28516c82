//! Reports session cookies that are set without `HttpOnly`.

use super::cookies;
use crate::checks::{Check, CheckFn};
use crate::model::Severity;

pub(super) const CHECK: Check = Check {
    id: "session_no_httponly",
    title: "A session cookie lacks the HttpOnly flag",
    severity: Severity::Medium,
    cwe: 1004,
    tests: "A page or a redirect sets a cookie without `HttpOnly`, and the cookie's name suggests \
        a session. Its value is never stored.",
    impact: "Scripts can read the cookie, so any cross-site scripting flaw lets an attacker steal \
        the session.",
    traffic: "None.",
    remedy: "Set `HttpOnly` on the cookie.",
    reference: "https://www.rfc-editor.org/rfc/rfc6265#section-4.1.2.6",
    intrusive: false,
    run: CheckFn::Site(|subject| Box::pin(cookies::check_attribute(subject, "httponly"))),
};

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::Verdict;
    use crate::checks::test_site::*;

    async fn setting(cookie: &'static str) -> Verdict {
        over_https(&CHECK, move |_| {
            StubResponse::html("Shop").header("set-cookie", cookie)
        })
        .await
    }

    #[tokio::test]
    async fn only_a_session_cookie_needs_the_flag() {
        assert_eq!(
            only_violation(setting("connect.sid=1; Secure").await).instance,
            "connect.sid"
        );
        assert_eq!(setting("connect.sid=1; httponly").await, Verdict::Pass);
        assert_eq!(setting("XSRF-TOKEN=1").await, Verdict::Pass);
    }
}
