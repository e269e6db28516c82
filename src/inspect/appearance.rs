//! Summarises what a site looks like, so that a later run can tell whether it is still the same
//! site. The summary is small enough to store, and contains none of the site's text.

use serde::{Deserialize, Serialize};
use url::Url;

use super::similarity;
use crate::net::http::Response;

/// How a site responds for its front page and for a path that cannot exist.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Appearance {
    /// The status of the front page before any redirect.
    pub(crate) status: u16,
    /// The page at the end of the redirects that stay on the site.
    pub(crate) landing: PageDigest,
    /// The status for a random path.
    pub(crate) missing: Option<u16>,
    /// Whether the random path gets the same response as the front page.
    pub(crate) is_uniform: Option<bool>,
}

/// A fuzzy fingerprint of a page. Dates, ids and echoes of the URL do not change it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct PageDigest {
    /// The HTTP status, or `None` if only the title is known.
    status: Option<u16>,
    /// The hash of the host that the page redirects to, or 0 if it stays on its own host.
    leaves_to: u32,
    /// The sum of the hashes of the title's words.
    title: u32,
    /// The smallest hashes of the page's words, which are a fair sample of them (a bottom-k
    /// sketch).
    words: Vec<u32>,
}

impl Appearance {
    /// Returns whether both have the same status and a similar front page.
    pub(crate) fn has_same_front_page(&self, other: &Self) -> bool {
        self.status == other.status && self.landing.resembles(&other.landing)
    }

    /// Returns whether the site still responds as it did a moment ago. The front page may differ at
    /// every visit, provided that the site still distinguishes it from a random path.
    pub(crate) fn is_steady_since(&self, before: &Self) -> bool {
        let statuses = |site: &Self| {
            (
                site.status,
                site.landing.status,
                site.landing.leaves_to,
                site.missing,
                site.is_uniform,
            )
        };
        statuses(self) == statuses(before)
            && (self.is_uniform == Some(false) || self.has_same_front_page(before))
    }
}

impl PageDigest {
    pub(crate) fn of(response: &Response, title: Option<&str>) -> Self {
        let text = String::from_utf8_lossy(
            response
                .body
                .get(..DIGESTED_BYTES)
                .unwrap_or(&response.body),
        );
        let mut words = hashes(&similarity::visible(&text), &response.url);
        if words.is_empty() {
            words = hashes(&text, &response.url);
        }
        words.truncate(SAMPLE);
        Self {
            status: Some(response.status),
            words,
            ..Self::of_title(&response.url, title, response.location().as_ref())
        }
    }

    /// Builds the digest of a page of which only the title and the redirect are known.
    pub(crate) fn of_title(url: &Url, title: Option<&str>, redirect: Option<&Url>) -> Self {
        let other_host = redirect
            .and_then(Url::host_str)
            .filter(|host| Some(*host) != url.host_str());
        let title = hashes(title.unwrap_or_default(), url)
            .into_iter()
            .fold(0, u32::wrapping_add);
        Self {
            status: None,
            leaves_to: other_host.map_or(0, hash),
            title,
            words: Vec::new(),
        }
    }

    pub(crate) fn status(&self) -> Option<u16> {
        self.status
    }

    /// Returns whether two pages have the same status and redirect host, and either the same title
    /// or 60% of their sampled words in common. If either has no status, only the titles and
    /// redirect hosts are compared.
    pub(crate) fn resembles(&self, other: &Self) -> bool {
        let (Some(own), Some(others)) = (self.status, other.status) else {
            return (self.leaves_to, self.title) == (other.leaves_to, other.title);
        };
        let mut sample = [self.words.as_slice(), &other.words].concat();
        sample.sort_unstable();
        sample.dedup();
        sample.truncate(SAMPLE);
        let shared = sample
            .iter()
            .filter(|word| self.words.contains(word) && other.words.contains(word))
            .count();
        let has_same_title = self.title != 0 && self.title == other.title;
        own == others
            && self.leaves_to == other.leaves_to
            && (has_same_title || shared * 5 >= sample.len() * 3)
    }
}

/// Returns the hashes of the text's words in ascending order, leaving out words of the URL.
fn hashes(text: &str, url: &Url) -> Vec<u32> {
    let echoed: Vec<u32> = similarity::words(url.as_str())
        .into_iter()
        .map(hash)
        .collect();
    let mut hashes: Vec<u32> = similarity::words(text)
        .into_iter()
        .map(hash)
        .filter(|word| !echoed.contains(word))
        .collect();
    hashes.sort_unstable();
    hashes.dedup();
    hashes
}

/// Hashes a word with FNV-1a. The hashes are stored, so the function must never change, which rules
/// out the standard library's hasher.
fn hash(word: &str) -> u32 {
    word.bytes().fold(0x811c_9dc5, |hash, byte| {
        (hash ^ u32::from(byte.to_ascii_lowercase())).wrapping_mul(0x0100_0193)
    })
}

const DIGESTED_BYTES: usize = 64 * 1024;
const SAMPLE: usize = 16;

#[cfg(test)]
mod tests {
    use super::*;

    fn digest(status: u16, title: &str, text: &str) -> PageDigest {
        let page = format!("<html><title>{title}</title><body>{text}</body></html>");
        PageDigest::of(
            &Response::made_up("http://shop.acme.test/", status, &[], page),
            Some(title),
        )
    }

    #[test]
    fn a_page_is_recognised_by_its_title_or_by_most_of_its_words() {
        let page = digest(
            200,
            "Teapots",
            "Kettles, cups and saucers, sent to your door within the week. Order 4711",
        );
        assert!(page.resembles(&digest(
            200,
            "Teapots",
            "Something else entirely is on offer today"
        )));
        assert!(page.resembles(&digest(
            200,
            "Sale",
            "Kettles, cups and saucers, sent to your door within the week"
        )));
        assert!(!page.resembles(&digest(
            200,
            "Down for maintenance",
            "We will be back within the week"
        )));
        assert!(!page.resembles(&digest(
            406,
            "Teapots",
            "Kettles, cups and saucers, sent to your door within the week"
        )));
    }

    #[test]
    fn an_echoed_host_name_does_not_make_pages_similar() {
        assert!(!digest(200, "shop.acme.test", "Kettles").resembles(&digest(
            200,
            "shop.acme.test",
            "Access denied"
        )));
    }
}
