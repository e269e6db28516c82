//! What may be wrong with an asset. A check is one file, and one line in its family's list.

mod app;
mod check;
mod control;
mod dns;
mod earlier;
mod exposure;
mod intrusive;
#[cfg(test)]
mod net_testing;
mod pages;
#[cfg(test)]
#[cfg(unix)]
mod real_servers;
mod review;
mod service;
mod software;
mod subject;
#[cfg(test)]
mod testing_site;
mod tls;
mod web;

use std::sync::LazyLock;

pub use check::{Check, Failure, Run, Verdict};
pub(crate) use control::is_same_page;
pub use control::{Control, Look};
pub use earlier::mind_session;
pub(crate) use earlier::places;
pub use subject::{NameSubject, ServiceSubject, SiteSubject, TlsSubject, Visit, ZoneSubject};
pub use web::HeaderRule;

/// Every check, by id.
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

pub fn named(id: &str) -> Option<&'static Check> {
    all().iter().copied().find(|check| check.id == id)
}

/// The checks that find nothing without the feeds.
pub fn needing_feeds() -> &'static [Check] {
    software::CHECKS
}

/// Whether a check would find fault with a block page or a portal as it would with the site behind it.
pub(crate) fn judges_any_page(id: &str) -> bool {
    let of_family = web::CHECKS.iter().chain(software::CHECKS).chain(intrusive::CHECKS).any(|check| check.id == id);
    // These two look for a page that has taken the site's place.
    of_family && !matches!(id, "defaced_page" | "takeover_error_page")
}

/// The rules that make up `missing_security_headers`. `checks_off` takes their ids as it takes a check's.
pub fn parts() -> &'static [HeaderRule] {
    web::HEADER_RULES
}

/// Every id that `checks_off` can hold.
pub fn switches() -> impl Iterator<Item = &'static str> {
    all().iter().map(|check| check.id).chain(parts().iter().map(|part| part.id))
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
                [check.title, check.tests, check.traffic, check.remedy].iter().all(|text| !text.is_empty()),
                "{}",
                check.id
            );
            assert!(check.cwe > 0, "{}", check.id);
        }
    }

    #[test]
    fn no_two_switches_share_an_id() {
        assert_eq!(switches().collect::<HashSet<_>>().len(), all().len() + parts().len());
    }

    #[test]
    fn the_reference_page_is_current() {
        crate::assert_current("docs/checks.md", &reference_page());
    }

    fn reference_page() -> String {
        let mut page = INTRODUCTION.to_owned();
        for Check { id, title, severity, intrusive, .. } in all() {
            let intrusive = if *intrusive { "yes" } else { "no" };
            page += &format!("| [`{id}`](#{id}) | {title} | {severity} | {intrusive} |\n");
        }
        page += PARTS_INTRODUCTION;
        for HeaderRule { id, wants, severity, .. } in parts() {
            page += &format!("| `{id}` | {wants} | {severity} |\n");
        }
        for Check { id, title, severity, cwe, tests, traffic, remedy, intrusive, .. } in all() {
            let intrusive = if *intrusive { " Intrusive." } else { "" };
            page += &format!(
                "\n## {id}\n\n{title}. Severity: {severity}. \
                 [CWE-{cwe}](https://cwe.mitre.org/data/definitions/{cwe}.html).{intrusive}\n\n\
                 - **Fires when:** {tests}\n- **Traffic:** {traffic}\n- **Remedy:** {remedy}\n"
            );
        }
        page
    }

    const INTRODUCTION: &str = "\
# Checks

<!-- Generated from src/checks by `VEDETTE_BLESS=1 cargo test is_current`. -->

To switch a check off, put its id in the `checks_off` setting. An intrusive check runs only where the operator has
set `intrusive_checks`. The traffic listed is what a check sends beyond the scan itself.

Checks that ask a site for paths share these rules:

- A hit is proven by its content, and counts only if a made-up path beside it gets another answer.
- A challenge, block or rate-limit page means \"could not tell\": it raises no finding and fixes none.
- After a 403 the front page is asked for once more, to tell a protected path from a banned scanner.
- A site that sends its front page and a made-up path on to another site is asked for nothing else.
- They ask without the session of a signed-in scan, so what only that session opens is no exposure.

A finding is fixed only by a look at the place where it was seen. Its path is asked for again even if the site no
longer hints at the product or links to it. It stays open, as unconfirmed, while its page or script was not read, its
header rule is switched off, its origin or name server was not asked, its certificate was not renewed, or the session
that showed it is gone or refused.
[Feeds](feeds.md#findings) says what fixes a CVE.

| Check | Finding | Severity | Intrusive |
|---|---|---|---|
";

    const PARTS_INTRODUCTION: &str = "
## Header rules

These make one `missing_security_headers` finding a site. `checks_off` takes each id.

| Rule | Wants | Severity |
|---|---|---|
";
}
