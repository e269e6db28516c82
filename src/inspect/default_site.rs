//! Tells a name's own site from the one that a server gives to every name.

use std::collections::HashSet;

use super::appearance::PageDigest;
use super::html::Page;
use super::similarity;
use crate::net::http::Response;

/// A server's answer for one name.
pub(crate) struct FrontPage {
    pub(crate) response: Response,
    pub(crate) title: Option<String>,
    /// In lower case, with the target of any redirect.
    text: String,
}

impl FrontPage {
    pub(crate) fn new(response: Response) -> Self {
        let text = format!("{} {}", response.header("location").unwrap_or_default(), response.text()).to_lowercase();
        Self { title: Page::read(&response).title, text, response }
    }

    pub(crate) fn digest(&self) -> PageDigest {
        PageDigest::of(&self.response, self.title.as_deref())
    }

    /// A default site may echo the name that it was asked for, so the words of both names are left out of both pages.
    pub(crate) fn is_like(&self, other: &Self) -> bool {
        let echoed = &self.name_words() | &other.name_words();
        let are_alike = |one: &str, other: &str| {
            let [one, other] = [one, other].map(|text| &similarity::words(text) - &echoed);
            one.intersection(&other).count() * 10 >= one.union(&other).count() * 9
        };
        self.response.status == other.response.status
            && are_alike(&self.text, &other.text)
            && are_alike(&similarity::visible(&self.text), &similarity::visible(&other.text))
    }

    /// Whether it differs from the answers for made-up names by more than those differ from each other.
    pub(crate) fn stands_out_from(&self, controls: &[Self]) -> bool {
        let peers: Vec<&Self> = controls.iter().filter(|it| it.response.status == self.response.status).collect();
        if peers.iter().any(|control| self.is_like(control)) {
            return false;
        }
        if peers.is_empty() || are_steady(controls) {
            return true;
        }
        // A page with random content still has words that it shows to every name.
        let visible = |page: &Self| -> HashSet<String> {
            let text = similarity::visible(&page.text);
            (&similarity::words(&text) - &page.name_words()).into_iter().map(str::to_owned).collect()
        };
        let constant = peers.into_iter().map(visible).reduce(|common, words| &common & &words).unwrap_or_default();
        constant.intersection(&visible(self)).count() * 2 < constant.len()
    }

    fn name_words(&self) -> HashSet<&str> {
        similarity::words(self.response.url.host_str().unwrap_or_default())
    }
}

/// Whether made-up names all get one and the same page.
pub(crate) fn are_steady(controls: &[FrontPage]) -> bool {
    controls.array_windows().all(|[one, next]| one.is_like(next))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn page(label: &str, text: &str) -> FrontPage {
        FrontPage::new(Response::made_up(&format!("http://{label}.acme.test/"), 200, &[], text))
    }

    #[test]
    fn a_name_that_ends_another_name_on_the_default_page_does_not_stand_out() {
        let default = "<p>Try blog.acme.test or git.acme.test";
        let controls = [page("xqz", default), page("wvk", default)];
        assert!(!page("log", default).stands_out_from(&controls) && !page("it", default).stands_out_from(&controls));
        assert!(page("blog", "<p>Notes from the workshop").stands_out_from(&controls));
    }

    #[test]
    fn random_content_does_not_stand_out_and_another_site_does() {
        let featured = |label: &str, shops: &str| page(label, &format!("<h1>Open your own store today</h1>{shops}"));
        let controls = [featured("aaa", "red green"), featured("bbb", "blue pink"), featured("ccc", "teal grey")];
        assert!(!featured("ddd", "gold lime").stands_out_from(&controls));
        assert!(page("eee", "<h1>Sign in to the warehouse</h1>").stands_out_from(&controls));
    }
}
