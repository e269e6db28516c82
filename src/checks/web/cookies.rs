//! The logic that the session cookie checks share. Cookie values never leave this file.

use std::sync::LazyLock;

use regex::Regex;

use crate::checks::audit::{SiteAudit, violation_on_page};
use crate::checks::pages::unblocked_visits;
use crate::checks::{SiteSubject, Verdict};
use crate::model::text::{clean, pattern};

/// Reports each session cookie that some response sets without `attribute`, given in lower case.
pub(super) async fn check_attribute(subject: &SiteSubject<'_>, attribute: &str) -> Verdict {
    let mut audit = SiteAudit::for_crawled_pages(subject);
    for visit in unblocked_visits(subject) {
        for line in visit.response.headers_named("set-cookie") {
            let mut pairs = line
                .split(';')
                .map(|part| part.split_once('=').unwrap_or((part, "")));
            let Some((name, value)) = pairs
                .next()
                .map(|(name, value)| (name.trim(), value.trim()))
            else {
                continue;
            };
            let attributes: Vec<(String, &str)> = pairs
                .map(|(key, value)| (key.trim().to_lowercase(), value))
                .collect();
            if is_session(name)
                && !is_cleared(value, &attributes)
                && attributes.iter().all(|(key, _)| key != attribute)
            {
                let name = stable_name(name);
                audit.report(
                    violation_on_page(&visit.response.url)
                        .and("cookie", &name)
                        .instance(name),
                );
            }
        }
    }
    audit.verdict().await
}

/// Returns whether a cookie's name suggests that it holds a session.
fn is_session(name: &str) -> bool {
    static SESSION: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"(?i)sess(ion|id|[^a-z]|[0-9a-f]{16}|$)|(^|[^a-z])sid$|auth([^o]|oriz|$)|jwt|(^|access|refresh|id|user)[_-]?token$|remember[_-]?(me|web|user|token)|wordpress_(logged_in|sec)|aspnet(core)?\.(cookies|identity|applicationcookie)",
        )
    });
    // CSRF tokens and the cookies of analytics and consent scripts do not authenticate anyone.
    static HARMLESS: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"(?i)csrf|xsrf|forgery|consent|^(_hj|_ga|_pk_|_uet|ai_|sbjs_|__stripe)|(time|expiry|expires|count|lang|url|state)$",
        )
    });
    SESSION.is_match(name) && !HARMLESS.is_match(name)
}

/// Returns whether the header deletes the cookie instead of setting it.
fn is_cleared(value: &str, attributes: &[(String, &str)]) -> bool {
    matches!(value, "" | "\"\"" | "deleted")
        || attributes.iter().any(|(key, value)| match key.as_str() {
            "max-age" => value
                .trim()
                .parse::<i64>()
                .is_ok_and(|seconds| seconds <= 0),
            "expires" => value.contains("1970"),
            _ => false,
        })
}

/// Replaces the random parts of a cookie's name with `*`, so that its finding keeps one identity.
fn stable_name(name: &str) -> String {
    static RANDOM_PART: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"(ASPSESSIONID)[A-Z]+|[0-9a-fA-F-]{16,}|[0-9]{4,}|[A-Za-z0-9]{32,}")
    });
    clean(&RANDOM_PART.replace_all(name, "${1}*"), 80)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sessions_are_told_from_other_cookies() {
        for name in [
            "PHPSESSID",
            "JSESSIONID",
            "connect.sid",
            "sid",
            "_shop_session",
            ".ASPXAUTH",
            "access_token",
        ] {
            assert!(is_session(name), "{name}");
        }
        for name in [
            "lang",
            "csrftoken",
            "XSRF-TOKEN",
            "comment_author",
            "sidebar",
            "_hjSession_1",
            "assessment",
        ] {
            assert!(!is_session(name), "{name}");
        }
    }

    #[test]
    fn a_name_that_changes_keeps_one_identity() {
        assert_eq!(stable_name("ASPSESSIONIDQQGGGNCU"), "ASPSESSIONID*");
        assert_eq!(stable_name("session_5f4dcc3b5aa765d61d8327de"), "session_*");
    }
}
