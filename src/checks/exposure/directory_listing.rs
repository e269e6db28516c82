//! Reports directories for which the server generates an index of files.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use percent_encoding::percent_decode_str;
use regex::Regex;

use crate::checks::audit::SiteAudit;
use crate::checks::pages::{body_prefix, evidence_url, landing_page, root_path, unblocked_visits};
use crate::checks::{Check, CheckFn, SiteSubject, Verdict, Violation, previous};
use crate::inspect::html::Page;
use crate::model::Severity;
use crate::model::text::pattern;
use crate::net::http::{Request, Response};

pub(super) const CHECK: Check = Check {
    id: "directory_listing",
    title: "Directory listing is enabled",
    severity: Severity::Medium,
    cwe: 548,
    tests: "The server generates an index of files for the front page, a crawled page, or a \
        directory that contains them or that they link into.",
    impact: "An attacker can browse to files that nothing links to, such as backups, logs and \
        uploads.",
    traffic: "GET requests go to up to 40 directories that the crawl did not read, and to those \
        that were listed before.",
    remedy: "Turn automatic indexes off, and check that nothing private was listed.",
    reference: "https://cwe.mitre.org/data/definitions/548.html",
    intrusive: false,
    run: CheckFn::Site(|subject| Box::pin(run(subject))),
};

async fn run(subject: &SiteSubject<'_>) -> Verdict {
    // Once indexes are turned off, a root that used to be listed returns 403 while a random path
    // still returns 404. That is a fix, not a ban.
    let is_root_denied = previous::finding_paths(subject).contains(&root_path(subject))
        && landing_page(subject).is_some_and(|front| front.response.status == 403)
        && SiteAudit::for_paths(subject)
            .fetch_random_path("page")
            .await
            .is_some_and(|response| response.status == 404);
    let mut audit = if is_root_denied {
        SiteAudit::for_paths(subject)
    } else {
        SiteAudit::for_crawled_pages(subject)
    };
    let mut listed = BTreeSet::new();
    let front = landing_page(subject).map(|visit| &visit.response.url);
    let is_match = |response: &Response| is_listing(response, &Page::read(response));
    for visit in unblocked_visits(subject) {
        let url = &visit.response.url;
        if listed.len() >= MAX_SHOWN || !is_listing(&visit.response, &visit.page) {
            continue;
        }
        // A listing that only the session can see is not an exposure.
        let anonymous = if subject.client.is_signed_in(url.path()) {
            audit
                .fetch(Request::at(url).anonymous())
                .await
                .filter(is_match)
        } else {
            Some(visit.response.clone())
        };
        if let Some(response) = anonymous
            && (Some(url) == front || audit.unless_catch_all(response).await.is_some())
        {
            listed.insert(evidence_url(url));
        }
    }
    let folders = unread_folders(subject);
    if folders.len() > MAX_FOLDERS && listed.is_empty() {
        audit.mark_incomplete("the site has more directories than the check requests");
    }
    let mut folders: Vec<String> = folders
        .into_iter()
        .take(MAX_FOLDERS)
        .map(|(_, folder)| folder)
        .collect();
    let mut known = previous::finding_paths(subject);
    known.retain(|path| {
        !folders.contains(path)
            && unblocked_visits(subject)
                .iter()
                .all(|visit| visit.response.url.path() != path)
    });
    folders.splice(..0, known);
    for folder in folders {
        if listed.len() < MAX_SHOWN {
            listed.extend(
                audit
                    .probe(&folder, &is_match)
                    .await
                    .map(|response| evidence_url(&response.url)),
            );
        }
    }
    if !listed.is_empty() {
        audit.report(Violation::from_evidence("folders", listed));
    }
    audit.verdict().await
}

/// Returns the directories that the crawl saw in URLs but did not read. Each comes with its depth,
/// so that the shallowest sort first.
fn unread_folders(subject: &SiteSubject<'_>) -> BTreeSet<(usize, String)> {
    let (visits, root) = (unblocked_visits(subject), root_path(subject));
    let read: BTreeSet<&str> = visits
        .iter()
        .map(|visit| visit.response.url.path())
        .collect();
    let urls = visits
        .iter()
        .flat_map(|visit| visit.page.urls().chain([&visit.response.url]));
    let mut folders = BTreeSet::new();
    for path in urls
        .filter(|url| subject.client.site().holds(url))
        .map(|url| url.path())
    {
        let above = path
            .match_indices('/')
            .take(MAX_DEPTH)
            .filter_map(|(at, _)| path.get(..=at))
            .enumerate();
        let unread =
            above.filter(|(_, folder)| folder.starts_with(&root) && !read.contains(folder));
        folders.extend(unread.map(|(depth, folder)| (depth, folder.to_owned())));
        while folders.len() > MAX_FOLDERS + 1 {
            folders.pop_last();
        }
    }
    folders
}

/// Returns whether the page is a web server's directory index or a storage bucket's listing.
fn is_listing(response: &Response, page: &Page) -> bool {
    static TITLE: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"(?i)^(?:index of|directory listing for|directory listing --|listing directory|directory:) \[?(/.*?)\]?$",
        )
    });
    if !response.is_success() {
        return false;
    }
    let title = page.title.as_deref().unwrap_or_default();
    if let Some((_, [folder])) = TITLE.captures(title).map(|found| found.extract()) {
        // Behind a proxy the server may know the directory by another path, so any path is
        // accepted. Text with spaces may be a sentence, and must match the requested path.
        let requested = percent_decode_str(response.url.path()).decode_utf8_lossy();
        return !folder.contains(' ')
            || requested
                .trim_end_matches('/')
                .ends_with(folder.trim_end_matches('/'));
    }
    let text = body_prefix(response);
    let of_iis = title.contains(" - /") && text.contains("</H1><hr>") && text.contains("<pre>");
    let of_bucket = text.starts_with("<?xml") && text.contains("<ListBucketResult");
    of_iis || of_bucket
}

const MAX_FOLDERS: usize = 40;
const MAX_DEPTH: usize = 6;
const MAX_SHOWN: usize = 10;

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::test_site::*;

    #[tokio::test]
    async fn linked_folders_and_those_above_a_file_make_one_finding() {
        let pages = [
            (
                "/",
                StubResponse::html("<a href=/files/>Files</a><img src=/static/img/a.png>"),
            ),
            (
                "/files/",
                StubResponse::html("<title>Index of /files/</title><a href=../>../</a>"),
            ),
            (
                "/static/",
                StubResponse::html("<title>Directory listing for /static/</title>"),
            ),
        ];
        assert_eq!(
            only_violation(over_http(&CHECK, serving(pages)).await).evidence["folders"]
                .as_array()
                .unwrap()
                .len(),
            2
        );
    }

    #[tokio::test]
    async fn a_page_that_only_sounds_like_one_passes() {
        for title in ["Index of authors", "Index of /etc explained"] {
            assert_eq!(
                over_http(&CHECK, move |_| StubResponse::html(format!(
                    "<title>{title}</title>"
                )))
                .await,
                Verdict::Pass
            );
        }
    }

    #[tokio::test]
    async fn directories_beyond_the_limit_make_it_inconclusive() {
        let images: String = (0..500)
            .map(|folder| format!("<img src=/{folder}/a.png>"))
            .collect();
        let site = TestSite::start(false, serving([("/", StubResponse::html(images))])).await;
        assert!(is_inconclusive(&site.verdict(&CHECK).await));
        assert_eq!(site.server.requests().len(), 1 + MAX_FOLDERS);
    }
}
