use std::sync::LazyLock;

use http::Method;
use regex::Regex;
use url::{Position, form_urlencoded};

use crate::checks::pages::{head, shown};
use crate::checks::review::{PROBE_BYTES, Review, on_page};
use crate::checks::web::forms::on_pages;
use crate::checks::{Check, Run, SiteSubject, Verdict, earlier};
use crate::inspect::blocks;
use crate::inspect::html::Form;
use crate::model::text::pattern;
use crate::model::{Severity, random_word};
use crate::net::http::Request;

pub(super) const CHECK: Check = Check {
    id: "no_rate_limiting",
    title: "Sign-in attempts are not limited",
    severity: Severity::Medium,
    cwe: 307,
    tests: "Ten sign-ins in a row are each rejected as wrong, with no limit, lock or challenge. A form that needs a forgery token is not tried.",
    traffic: "Up to ten POSTs to one sign-in form, with a made-up user name and password.",
    remedy: "Slow down or refuse repeated failures, by account and by address.",
    intrusive: true,
    run: Run::Site(|subject| Box::pin(run(subject))),
};

async fn run(subject: &SiteSubject<'_>) -> Verdict {
    let site = subject.client.site();
    let is_other =
        |form: &Form| subject.earlier.iter().any(|known| earlier::text(known, "action") != shown(&form.action));
    let logins = on_pages(subject).into_iter().filter(|(_, form)| site.holds(&form.action) && is_sign_in(form));
    let login = logins.min_by_key(|(_, form)| is_other(form));
    let Some((visit, form)) = login else { return Review::of_crawl(subject).verdict().await };
    if form.fields.iter().any(|(name, kind)| kind == "hidden" && TOKEN.is_match(name)) {
        return Verdict::unsure("the sign-in form needs a token");
    }
    // What the page says before any attempt proves nothing after one.
    let page = head(&visit.response);
    let (rejections, limits) = (REJECTED.find_iter(&page).count(), LIMITED.find_iter(&page).count());
    let request = attempt(form);
    for made in 0..ATTEMPTS {
        let answer = match subject.client.fetch(request.clone()).await {
            Ok(answer) => answer,
            Err(error) => return error.into(),
        };
        let text = head(&answer);
        let limited = matches!(answer.status, 423 | 429) || LIMITED.find_iter(&text).count() > limits;
        // A limit that sets in after an attempt was judged is the very thing looked for.
        if limited && made > 0 {
            return if is_other(form) { Review::of_crawl(subject).verdict().await } else { Verdict::Pass };
        }
        if let Some(reason) = blocks::reason(&answer) {
            return Verdict::unsure(reason);
        }
        let says_wrong =
            matches!(answer.status, 200 | 400 | 403 | 422) && REJECTED.find_iter(&text).count() > rejections;
        if limited || !(answer.status == 401 || says_wrong) {
            return Verdict::unsure("the answer does not show that the sign-in was judged");
        }
    }
    Verdict::Fail(vec![on_page(&visit.response.url).and("action", shown(&form.action)).and("attempts", ATTEMPTS)])
}

/// One name and one password, and no sign that it would make an account.
fn is_sign_in(form: &Form) -> bool {
    static SIGN_UP: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(?i)regist|sign.?up|join|create|new|subscri|install|setup|/users/?$"));
    let count = |kinds: &[&str]| form.fields.iter().filter(|(_, kind)| kinds.contains(&kind.as_str())).count();
    form.method == "POST"
        && count(&["password"]) == 1
        && count(&["text", "email"]) == 1
        && !SIGN_UP.is_match(form.action.path())
}

fn attempt(form: &Form) -> Request {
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
    Request::intrusive(Method::POST, &form.action[Position::BeforePath..Position::AfterQuery], body.finish())
        .header("content-type", "application/x-www-form-urlencoded")
        .up_to(4 * PROBE_BYTES)
}

const ATTEMPTS: usize = 10;
static TOKEN: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i)csrf|xsrf|token|nonce|viewstate|captcha"));
static LIMITED: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i)too many|\blocked|captcha|try again (later|in)"));
static REJECTED: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)(invalid|incorrect|wrong|unknown|bad) (user|password|e-?mail|credential|login)|password (is )?(incorrect|wrong|invalid)|(login|sign.?in|authentication) failed",
    )
});

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::testing_site::*;

    async fn site(action: &'static str, answer: fn(usize) -> Reply) -> TestSite {
        let attempts = std::sync::atomic::AtomicUsize::new(0);
        TestSite::start(false, move |asked| match asked.method.as_str() {
            "POST" => answer(attempts.fetch_add(1, std::sync::atomic::Ordering::Relaxed)),
            _ => Reply::html(format!(
                "<form method=post action={action}><input name=u><input type=password name=p></form>"
            )),
        })
        .await
    }

    #[tokio::test]
    async fn ten_rejections_of_a_made_up_user_fail() {
        let site = site("/session", |_| Reply::html("Wrong password")).await;
        only_failure(site.verdict(&CHECK).await);
        assert_eq!(site.server.asked().iter().filter(|asked| asked.body.starts_with(b"u=vedette-")).count(), ATTEMPTS);
    }

    #[tokio::test]
    async fn a_limit_passes_and_ends_the_burst() {
        let site = site("/session", |made| Reply::new(if made < 3 { 401 } else { 429 }, "text/plain", "")).await;
        assert_eq!(site.verdict(&CHECK).await, Verdict::Pass);
        assert_eq!(site.server.asked().len(), 5);
    }

    #[tokio::test]
    async fn a_page_that_ignores_the_post_proves_nothing() {
        assert!(could_not_tell(&site("/session", |_| Reply::html("Shop")).await.verdict(&CHECK).await));
    }

    #[tokio::test]
    async fn a_form_that_makes_an_account_is_never_sent() {
        let site = site("/register", |_| Reply::html("Welcome")).await;
        assert_eq!((site.verdict(&CHECK).await, site.server.asked().len()), (Verdict::Pass, 1));
    }
}
