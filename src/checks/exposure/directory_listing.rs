use std::collections::BTreeSet;
use std::sync::LazyLock;

use percent_encoding::percent_decode_str;
use regex::Regex;

use crate::checks::pages::{head, landing, root, shown, visits};
use crate::checks::review::Review;
use crate::checks::{Check, Failure, Run, SiteSubject, Verdict, earlier};
use crate::inspect::html::Page;
use crate::model::Severity;
use crate::model::text::pattern;
use crate::net::http::{Request, Response};

pub(super) const CHECK: Check = Check {
    id: "directory_listing",
    title: "A folder lists its files",
    severity: Severity::Medium,
    cwe: 548,
    tests: "The front page, a crawled page, or a folder that they lie in or link into is a server's own index of files.",
    traffic: "GET of up to 40 folders that the crawl did not read, and of those that were listed before.",
    remedy: "Turn automatic indexes off, and see that nothing private was listed.",
    intrusive: false,
    run: Run::Site(|subject| Box::pin(run(subject))),
};

async fn run(subject: &SiteSubject<'_>) -> Verdict {
    // With indexes turned off, a root that was listed is refused, while a made-up path is still not found.
    let is_root_denied = earlier::paths(subject).contains(&root(subject))
        && landing(subject).is_some_and(|front| front.response.status == 403)
        && Review::of_paths(subject).made_up("page").await.is_some_and(|answer| answer.status == 404);
    let mut review = if is_root_denied { Review::of_paths(subject) } else { Review::of_crawl(subject) };
    let mut listed = BTreeSet::new();
    let front = landing(subject).map(|visit| &visit.response.url);
    let proves = |answer: &Response| is_listing(answer, &Page::read(answer));
    for visit in visits(subject) {
        let url = &visit.response.url;
        if listed.len() >= MAX_SHOWN || !is_listing(&visit.response, &visit.page) {
            continue;
        }
        let strangers = match subject.client.is_signed_in(url.path()) {
            true => review.ask(Request::at(url).anonymous()).await.filter(proves),
            false => Some(visit.response.clone()),
        };
        if let Some(answer) = strangers
            && (Some(url) == front || review.unless_catch_all(answer).await.is_some())
        {
            listed.insert(shown(url));
        }
    }
    let folders = unread_folders(subject);
    if folders.len() > MAX_FOLDERS && listed.is_empty() {
        review.doubt("the site has more folders than are asked for");
    }
    let mut folders: Vec<String> = folders.into_iter().take(MAX_FOLDERS).map(|(_, folder)| folder).collect();
    let mut known = earlier::paths(subject);
    known.retain(|path| {
        !folders.contains(path) && visits(subject).iter().all(|visit| visit.response.url.path() != path)
    });
    folders.splice(..0, known);
    for folder in folders {
        if listed.len() < MAX_SHOWN {
            listed.extend(review.probe(&folder, &proves).await.map(|answer| shown(&answer.url)));
        }
    }
    if !listed.is_empty() {
        review.fail(Failure::shown_by("folders", listed));
    }
    review.verdict().await
}

/// Each with its depth, the shallowest first.
fn unread_folders(subject: &SiteSubject<'_>) -> BTreeSet<(usize, String)> {
    let (visits, root) = (visits(subject), root(subject));
    let read: BTreeSet<&str> = visits.iter().map(|visit| visit.response.url.path()).collect();
    let urls = visits.iter().flat_map(|visit| visit.page.urls().chain([&visit.response.url]));
    let mut folders = BTreeSet::new();
    for path in urls.filter(|url| subject.client.site().holds(url)).map(|url| url.path()) {
        let above = path.match_indices('/').take(MAX_DEPTH).filter_map(|(at, _)| path.get(..=at)).enumerate();
        let unread = above.filter(|(_, folder)| folder.starts_with(&root) && !read.contains(folder));
        folders.extend(unread.map(|(depth, folder)| (depth, folder.to_owned())));
        while folders.len() > MAX_FOLDERS + 1 {
            folders.pop_last();
        }
    }
    folders
}

fn is_listing(answer: &Response, page: &Page) -> bool {
    static TITLE: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"(?i)^(?:index of|directory listing for|directory listing --|listing directory|directory:) \[?(/.*?)\]?$",
        )
    });
    if !answer.is_success() {
        return false;
    }
    let title = page.title.as_deref().unwrap_or_default();
    if let Some((_, [folder])) = TITLE.captures(title).map(|found| found.extract()) {
        // Behind a proxy the server may know the folder by another path, but a sentence is no path.
        let asked = percent_decode_str(answer.url.path()).decode_utf8_lossy();
        return !folder.contains(' ') || asked.trim_end_matches('/').ends_with(folder.trim_end_matches('/'));
    }
    let text = head(answer);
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
    use crate::checks::testing_site::*;

    #[tokio::test]
    async fn linked_folders_and_those_above_a_file_make_one_finding() {
        let pages = [
            ("/", Reply::html("<a href=/files/>Files</a><img src=/static/img/a.png>")),
            ("/files/", Reply::html("<title>Index of /files/</title><a href=../>../</a>")),
            ("/static/", Reply::html("<title>Directory listing for /static/</title>")),
        ];
        assert_eq!(
            only_failure(over_http(&CHECK, serving(pages)).await).evidence["folders"].as_array().unwrap().len(),
            2
        );
    }

    #[tokio::test]
    async fn a_page_that_only_sounds_like_one_passes() {
        for title in ["Index of authors", "Index of /etc explained"] {
            assert_eq!(over_http(&CHECK, move |_| Reply::html(format!("<title>{title}</title>"))).await, Verdict::Pass);
        }
    }

    #[tokio::test]
    async fn folders_beyond_the_budget_are_not_called_sound() {
        let images: String = (0..500).map(|folder| format!("<img src=/{folder}/a.png>")).collect();
        let site = TestSite::start(false, serving([("/", Reply::html(images))])).await;
        assert!(could_not_tell(&site.verdict(&CHECK).await));
        assert_eq!(site.server.asked().len(), 1 + MAX_FOLDERS);
    }
}
