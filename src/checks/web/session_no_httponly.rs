use super::cookies;
use crate::checks::{Check, Run};
use crate::model::Severity;

pub(super) const CHECK: Check = Check {
    id: "session_no_httponly",
    title: "Scripts can read a session cookie",
    severity: Severity::Medium,
    cwe: 1004,
    tests: "A page or a redirect sets a cookie that is named like a session's without `HttpOnly`. Its value is never kept.",
    traffic: "None.",
    remedy: "Set `HttpOnly` on the cookie.",
    intrusive: false,
    run: Run::Site(|subject| Box::pin(cookies::lacking(subject, "httponly"))),
};

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::Verdict;
    use crate::checks::testing_site::*;

    async fn setting(cookie: &'static str) -> Verdict {
        over_https(&CHECK, move |_| Reply::html("Shop").header("set-cookie", cookie)).await
    }

    #[tokio::test]
    async fn only_a_session_cookie_needs_the_flag() {
        assert_eq!(only_failure(setting("connect.sid=1; Secure").await).instance, "connect.sid");
        assert_eq!(setting("connect.sid=1; httponly").await, Verdict::Pass);
        assert_eq!(setting("XSRF-TOKEN=1").await, Verdict::Pass);
    }
}
