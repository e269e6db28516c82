//! Reports login forms that allow repeated failed attempts.

use std::sync::LazyLock;

use http::Method;
use regex::Regex;
use url::{Position, form_urlencoded};

use crate::checks::audit::{PROBE_BYTES, SiteAudit, violation_on_page};
use crate::checks::pages::{body_prefix, evidence_url};
use crate::checks::web::forms::on_pages;
use crate::checks::{Check, CheckFn, SiteSubject, Verdict, previous};
use crate::inspect::blocks;
use crate::inspect::html::Form;
use crate::model::text::pattern;
use crate::model::{Severity, random_word};
use crate::net::http::Request;

pub(super) const CHECK: Check = Check {
    id: "no_rate_limiting",
    title: "The login form has no rate limit",
    severity: Severity::Medium,
    cwe: 307,
    tests: "Ten logins in a row are each rejected as wrong, with no rate limit, lockout or \
        challenge. A form that needs a CSRF token is not tested.",
    impact: "An attacker can guess passwords, or try leaked ones, at speed.",
    traffic: "One login form gets up to ten POST requests, with a random user name and password.",
    remedy: "Slow down or refuse repeated failures, by account and by address.",
    reference: "https://cheatsheetseries.owasp.org/cheatsheets/Authentication_Cheat_Sheet.html",
    intrusive: true,
    run: CheckFn::Site(|subject| Box::pin(run(subject))),
};

async fn run(subject: &SiteSubject<'_>) -> Verdict {
    let site = subject.client.site();
    let is_other = |form: &Form| {
        subject
            .earlier
            .iter()
            .any(|known| previous::evidence_text(known, "action") != evidence_url(&form.action))
    };
    let logins = on_pages(subject)
        .into_iter()
        .filter(|(_, form)| site.holds(&form.action) && is_login(form));
    // The form of a previous finding is preferred, because only that one can show it is fixed.
    let login = logins.min_by_key(|(_, form)| is_other(form));
    let Some((visit, form)) = login else {
        return SiteAudit::for_crawled_pages(subject).verdict().await;
    };
    if form
        .fields
        .iter()
        .any(|(name, kind)| kind == "hidden" && TOKEN.is_match(name))
    {
        return Verdict::could_not_tell("the login form needs a CSRF token");
    }
    // Phrases that the page contains before any attempt prove nothing, so only additional ones
    // count.
    let page = body_prefix(&visit.response);
    let (rejections, limits) = (
        REJECTED.find_iter(&page).count(),
        LIMITED.find_iter(&page).count(),
    );
    let request = login_request(form);
    for attempts_made in 0..ATTEMPTS {
        let response = match subject.client.fetch(request.clone()).await {
            Ok(response) => response,
            Err(error) => return error.into(),
        };
        let text = body_prefix(&response);
        let limited =
            matches!(response.status, 423 | 429) || LIMITED.find_iter(&text).count() > limits;
        // A limit that starts after at least one rejected attempt is the protection that the check
        // looks for.
        if limited && attempts_made > 0 {
            return if is_other(form) {
                SiteAudit::for_crawled_pages(subject).verdict().await
            } else {
                Verdict::Pass
            };
        }
        if let Some(reason) = blocks::reason(&response) {
            return Verdict::could_not_tell(reason);
        }
        let says_wrong = matches!(response.status, 200 | 400 | 403 | 422)
            && REJECTED.find_iter(&text).count() > rejections;
        if limited || !(response.status == 401 || says_wrong) {
            return Verdict::could_not_tell(
                "the response does not show whether the password was checked",
            );
        }
    }
    Verdict::Fail(vec![
        violation_on_page(&visit.response.url)
            .and("action", evidence_url(&form.action))
            .and("attempts", ATTEMPTS),
    ])
}

/// Returns whether the form posts one user name and one password, and does not look as if it would
/// create an account.
fn is_login(form: &Form) -> bool {
    static SIGN_UP: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"(?i)regist|sign.?up|join|create|new|subscri|install|setup|/users/?$")
    });
    let count = |kinds: &[&str]| {
        form.fields
            .iter()
            .filter(|(_, kind)| kinds.contains(&kind.as_str()))
            .count()
    };
    form.method == "POST"
        && count(&["password"]) == 1
        && count(&["text", "email"]) == 1
        && !SIGN_UP.is_match(form.action.path())
}

/// Builds a login request with a random user name and password.
fn login_request(form: &Form) -> Request {
    let user = format!("vedette-{}", random_word());
    let mut body = form_urlencoded::Serializer::new(String::new());
    for (name, kind) in &form.fields {
        match kind.as_str() {
            "password" => body.append_pair(name, &random_word()),
            "text" if !name.to_lowercase().contains("mail") => body.append_pair(name, &user),
            "text" | "email" => body.append_pair(name, &format!("{user}@example.invalid")),
            _ => continue,
        };
    }
    Request::intrusive(
        Method::POST,
        &form.action[Position::BeforePath..Position::AfterQuery],
        body.finish(),
    )
    .header("content-type", "application/x-www-form-urlencoded")
    .up_to(4 * PROBE_BYTES)
}

const ATTEMPTS: usize = 10;
static TOKEN: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)csrf|xsrf|token|nonce|viewstate|captcha"));
static LIMITED: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)too many|\blocked|captcha|try again (later|in)"));
static REJECTED: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)(invalid|incorrect|wrong|unknown|bad) (user|password|e-?mail|credential|login)|password (is )?(incorrect|wrong|invalid)|(login|sign.?in|authentication) failed",
    )
});

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::test_site::*;

    async fn site(action: &'static str, handler: fn(usize) -> StubResponse) -> TestSite {
        let attempts = std::sync::atomic::AtomicUsize::new(0);
        TestSite::start(false, move |request| match request.method.as_str() {
            "POST" => handler(attempts.fetch_add(1, std::sync::atomic::Ordering::Relaxed)),
            _ => StubResponse::html(format!(
                "<form method=post action={action}><input name=u><input type=password name=p></form>"
            )),
        })
        .await
    }

    #[tokio::test]
    async fn ten_rejections_of_a_random_user_fail() {
        let site = site("/session", |_| StubResponse::html("Wrong password")).await;
        only_violation(site.verdict(&CHECK).await);
        assert_eq!(
            site.server
                .requests()
                .iter()
                .filter(|request| request.body.starts_with(b"u=vedette-"))
                .count(),
            ATTEMPTS
        );
    }

    #[tokio::test]
    async fn a_limit_passes_and_ends_the_burst() {
        let site = site("/session", |attempts_made| {
            StubResponse::new(if attempts_made < 3 { 401 } else { 429 }, "text/plain", "")
        })
        .await;
        assert_eq!(site.verdict(&CHECK).await, Verdict::Pass);
        assert_eq!(site.server.requests().len(), 5);
    }

    #[tokio::test]
    async fn a_page_that_ignores_the_post_proves_nothing() {
        assert!(is_inconclusive(
            &site("/session", |_| StubResponse::html("Shop"))
                .await
                .verdict(&CHECK)
                .await
        ));
    }

    #[tokio::test]
    async fn a_form_that_makes_an_account_is_never_sent() {
        let site = site("/register", |_| StubResponse::html("Welcome")).await;
        assert_eq!(
            (site.verdict(&CHECK).await, site.server.requests().len()),
            (Verdict::Pass, 1)
        );
    }
}
