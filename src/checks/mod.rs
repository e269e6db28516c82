//! The built-in security checks.
//!
//! A check is one file that declares a [`Check`], and one line in the `CHECKS` list of its family:
//! `app`, `dns`, `exposure`, `intrusive`, `service`, `software`, `tls` or `web`. The scan stages
//! give each check a subject, such as a [`SiteSubject`]. The check returns a [`Verdict`], and each
//! [`Violation`] in it becomes a finding.
//!
//! The other modules are shared by the families:
//!
//! - `pages` reads the responses that the crawl collected.
//! - `audit` sends a site check's own requests, and tracks whether its result is complete.
//! - `catch_all` tells a real page from the one that a server returns for every path.
//! - `previous` reads the previous version's findings, so that they are retested.
//!
//! Many checks have a `run` function that returns `Result<Verdict, Verdict>`. Both sides are the
//! check's verdict: `Err` only lets `?` return one early, such as `DoesNotApply`.

mod app;
mod audit;
mod catch_all;
mod check;
mod deprecated;
mod dns;
mod exposure;
mod intrusive;
mod pages;
mod previous;
#[cfg(test)]
#[cfg(unix)]
mod real_servers;
mod service;
mod software;
mod subject;
#[cfg(test)]
mod test_network;
#[cfg(test)]
mod test_site;
mod tls;
mod web;

use std::sync::LazyLock;

pub use deprecated::*;

pub(crate) use catch_all::is_same_page;
pub use catch_all::{CatchAllBaseline, PathPresence};
pub use check::{Check, CheckFn, Verdict, Violation};
pub use previous::account_for_session;
pub(crate) use previous::evidence_paths;
pub use subject::{NameSubject, ServiceSubject, SiteSubject, TlsSubject, Visit, ZoneSubject};
pub use web::HeaderRule;

/// Returns every check, sorted by id.
pub fn all() -> &'static [&'static Check] {
    static ALL: LazyLock<Vec<&Check>> = LazyLock::new(|| {
        let families = [
            app::CHECKS,
            dns::CHECKS,
            exposure::CHECKS,
            intrusive::CHECKS,
            service::CHECKS,
            software::CHECKS,
            tls::CHECKS,
            web::CHECKS,
        ];
        let mut all: Vec<&Check> = families.into_iter().flatten().collect();
        all.sort_by_key(|check| check.id);
        all
    });
    &ALL
}

/// Returns the check with this id.
pub fn named(id: &str) -> Option<&'static Check> {
    all().iter().copied().find(|check| check.id == id)
}

/// Returns the checks that can find nothing without the vulnerability feeds.
pub fn needing_feeds() -> &'static [Check] {
    software::CHECKS
}

/// Returns whether the check would report on a block page or a captive portal as if that were the
/// real site.
pub(crate) fn judges_any_page(id: &str) -> bool {
    let of_family = web::CHECKS
        .iter()
        .chain(software::CHECKS)
        .chain(intrusive::CHECKS)
        .any(|check| check.id == id);
    // These two look specifically for a page that has replaced the site.
    of_family && !matches!(id, "defaced_page" | "takeover_error_page")
}

/// Returns the rules that make up `missing_security_headers`. The `checks_off` setting accepts
/// their ids as well as those of checks.
pub fn parts() -> &'static [HeaderRule] {
    web::HEADER_RULES
}

/// Returns every id that the `checks_off` setting accepts.
pub fn switches() -> impl Iterator<Item = &'static str> {
    all()
        .iter()
        .map(|check| check.id)
        .chain(parts().iter().map(|part| part.id))
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn every_check_has_its_own_id_and_is_explained() {
        assert!(all().windows(2).all(|pair| pair[0].id != pair[1].id));
        for check in all() {
            assert!(
                [check.title, check.tests, check.traffic, check.remedy]
                    .iter()
                    .all(|text| !text.is_empty()),
                "{}",
                check.id
            );
            assert!(check.cwe > 0, "{}", check.id);
        }
    }

    #[test]
    fn every_check_says_why_it_matters_and_gives_a_reference() {
        for check in all() {
            assert!(
                check.impact.ends_with('.'),
                "{} needs an `impact` sentence",
                check.id
            );
            let is_https =
                url::Url::parse(check.reference).is_ok_and(|url| url.scheme() == "https");
            assert!(
                is_https,
                "{} needs an https URL as its `reference`",
                check.id
            );
        }
    }

    #[test]
    fn no_two_switches_share_an_id() {
        assert_eq!(
            switches().collect::<HashSet<_>>().len(),
            all().len() + parts().len()
        );
    }

    #[test]
    fn the_reference_page_is_current() {
        crate::assert_current("docs/reference/checks.md", &reference_page());
    }

    fn reference_page() -> String {
        let mut page = INTRODUCTION.to_owned();
        for Check {
            id,
            title,
            severity,
            intrusive,
            ..
        } in all()
        {
            let intrusive = if *intrusive { "yes" } else { "no" };
            page += &format!("| [`{id}`](#{id}) | {title} | {severity} | {intrusive} |\n");
        }
        page += PARTS_INTRODUCTION;
        for HeaderRule {
            id,
            wants,
            severity,
            ..
        } in parts()
        {
            page += &format!("| `{id}` | {wants} | {severity} |\n");
        }
        for Check {
            id,
            title,
            severity,
            cwe,
            tests,
            impact,
            traffic,
            remedy,
            reference,
            intrusive,
            ..
        } in all()
        {
            let intrusive = if *intrusive { " Intrusive." } else { "" };
            page += &format!(
                "\n## {id}\n\n{title}. Severity: {severity}. \
                 [CWE-{cwe}](https://cwe.mitre.org/data/definitions/{cwe}.html).{intrusive}\n\n\
                 - **Reported when:** {tests}\n- **Why it matters:** {impact}\n\
                 - **Traffic:** {traffic}\n- **Remedy:** {remedy}\n- **Reference:** <{reference}>\n"
            );
        }
        page
    }

    const INTRODUCTION: &str = "\
# Checks

<!-- Generated from src/checks by `VEDETTE_BLESS=1 cargo test is_current`. -->

This page lists every built-in check: when it reports a finding, why that matters, and how to fix
it. The traffic listed is what the check sends in addition to the rest of the scan. Where a check
covers several products, each finding has its own title that names the product.

To switch a check off, put its id in the `checks_off` setting. An intrusive check runs only where
the operator has set `intrusive_checks`.

Checks that request paths on a site share these rules:

- A path is reported only if its content matches, and a random path in the same directory gets a
  different response.
- A challenge, block or rate-limit page gives the verdict \"could not tell\", which neither reports
  a finding nor fixes one.
- After a 403, the front page is requested again, to tell a protected path from a banned scanner.
- If a site redirects both its front page and a random path to another site, nothing else is
  requested from it.
- These requests are sent without the session of an authenticated scan, so a page that needs the
  session is not reported as exposed.

A finding is marked as fixed only after a retest of the place where it was seen. Its path is
requested again even if the site no longer links to it or reveals the product. The finding stays
open, as unconfirmed, in these cases:

- Its page or script was not read.
- Its header rule is switched off.
- Its origin server or name server was not queried.
- Its certificate was not renewed.
- The session that revealed it is missing or rejected.

[Feeds](feeds.md#findings) explains when a CVE counts as fixed.

| Check | Finding | Severity | Intrusive |
|---|---|---|---|
";

    const PARTS_INTRODUCTION: &str = "
## Header rules

All the rules that a site breaks make one `missing_security_headers` finding. To switch a single
rule off, put its id in `checks_off`.

| Rule | Requires | Severity |
|---|---|---|
";
}
