//! Distinguishes a host name's own site from the default virtual host, which a server returns for
//! every name.

use std::collections::HashSet;

use super::appearance::PageDigest;
use super::html::Page;
use super::similarity;
use crate::net::http::Response;

/// A server's front page for one host name.
pub(crate) struct FrontPage {
    pub(crate) response: Response,
    pub(crate) title: Option<String>,
    /// The redirect target, if any, and the body, in lower case.
    text: String,
}

impl FrontPage {
    pub(crate) fn new(response: Response) -> Self {
        let text = format!(
            "{} {}",
            response.header("location").unwrap_or_default(),
            response.text()
        )
        .to_lowercase();
        Self {
            title: Page::read(&response).title,
            text,
            response,
        }
    }

    pub(crate) fn digest(&self) -> PageDigest {
        PageDigest::of(&self.response, self.title.as_deref())
    }

    /// Returns whether two pages have the same status and 90% of their words in common. A default
    /// site may echo the requested name, so the words of both names are ignored.
    pub(crate) fn is_similar_to(&self, other: &Self) -> bool {
        let echoed = &self.name_words() | &other.name_words();
        let are_alike = |one: &str, other: &str| {
            let [one, other] = [one, other].map(|text| &similarity::words(text) - &echoed);
            one.intersection(&other).count() * 10 >= one.union(&other).count() * 9
        };
        self.response.status == other.response.status
            && are_alike(&self.text, &other.text)
            && are_alike(
                &similarity::visible(&self.text),
                &similarity::visible(&other.text),
            )
    }

    /// Returns whether this page differs from `controls`, the pages for random host names, by more
    /// than those differ from each other.
    pub(crate) fn stands_out_from(&self, controls: &[Self]) -> bool {
        let peers: Vec<&Self> = controls
            .iter()
            .filter(|control| control.response.status == self.response.status)
            .collect();
        if peers.iter().any(|control| self.is_similar_to(control)) {
            return false;
        }
        if peers.is_empty() || are_all_similar(controls) {
            return true;
        }
        // A default page with random content still has some words that it shows for every name.
        let visible = |page: &Self| -> HashSet<String> {
            let text = similarity::visible(&page.text);
            (&similarity::words(&text) - &page.name_words())
                .into_iter()
                .map(str::to_owned)
                .collect()
        };
        let constant = peers
            .into_iter()
            .map(visible)
            .reduce(|common, words| &common & &words)
            .unwrap_or_default();
        constant.intersection(&visible(self)).count() * 2 < constant.len()
    }

    fn name_words(&self) -> HashSet<&str> {
        similarity::words(self.response.url.host_str().unwrap_or_default())
    }
}

/// Returns whether all the random host names got the same page.
pub(crate) fn are_all_similar(controls: &[FrontPage]) -> bool {
    controls
        .array_windows()
        .all(|[one, next]| one.is_similar_to(next))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn page(label: &str, text: &str) -> FrontPage {
        FrontPage::new(Response::made_up(
            &format!("http://{label}.acme.test/"),
            200,
            &[],
            text,
        ))
    }

    #[test]
    fn a_name_that_ends_another_name_on_the_default_page_does_not_stand_out() {
        let default = "<p>Try blog.acme.test or git.acme.test";
        let controls = [page("xqz", default), page("wvk", default)];
        assert!(
            !page("log", default).stands_out_from(&controls)
                && !page("it", default).stands_out_from(&controls)
        );
        assert!(page("blog", "<p>Notes from the workshop").stands_out_from(&controls));
    }

    #[test]
    fn random_content_does_not_stand_out_and_another_site_does() {
        let featured = |label: &str, shops: &str| {
            page(label, &format!("<h1>Open your own store today</h1>{shops}"))
        };
        let controls = [
            featured("aaa", "red green"),
            featured("bbb", "blue pink"),
            featured("ccc", "teal grey"),
        ];
        assert!(!featured("ddd", "gold lime").stands_out_from(&controls));
        assert!(page("eee", "<h1>Sign in to the warehouse</h1>").stands_out_from(&controls));
    }
}
