//! What a site looks like, in a form small enough to keep from one run to the next. It holds no text of the site's.

use serde::{Deserialize, Serialize};
use url::Url;

use super::similarity;
use crate::net::http::Response;

/// How a site answers for its front page and for a path that it cannot have.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Appearance {
    /// The status of the front page before any redirect.
    pub(crate) status: u16,
    /// The page at the end of the redirects that stay on the site.
    pub(crate) landing: PageDigest,
    /// The status of a made-up path.
    pub(crate) missing: Option<u16>,
    /// Whether the made-up path gets the same answer as the front page.
    pub(crate) is_uniform: Option<bool>,
}

/// Enough of a page to tell whether another is much the same. Dates, ids and echoes of the URL make no difference.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct PageDigest {
    /// `None` if only the title is known.
    status: Option<u16>,
    /// The host that it redirects to, if that is another.
    leaves_to: u32,
    title: u32,
    /// The smallest hashes of its words, which are a fair sample of them (a bottom-k sketch).
    words: Vec<u32>,
}

impl Appearance {
    pub(crate) fn has_front_of(&self, other: &Self) -> bool {
        self.status == other.status && self.landing.resembles(&other.landing)
    }

    /// Whether the site still answers as it did a moment ago. Its front page may differ at every visit, as long as
    /// it tells that page from a made-up path as it did before.
    pub(crate) fn is_steady_since(&self, before: &Self) -> bool {
        let statuses = |it: &Self| (it.status, it.landing.status, it.landing.leaves_to, it.missing, it.is_uniform);
        statuses(self) == statuses(before) && (self.is_uniform == Some(false) || self.has_front_of(before))
    }
}

impl PageDigest {
    pub(crate) fn of(response: &Response, title: Option<&str>) -> Self {
        let text = String::from_utf8_lossy(response.body.get(..DIGESTED_BYTES).unwrap_or(&response.body));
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

    /// For a page of which no more is known.
    pub(crate) fn of_title(url: &Url, title: Option<&str>, redirect: Option<&Url>) -> Self {
        let other_host = redirect.and_then(Url::host_str).filter(|host| Some(*host) != url.host_str());
        let title = hashes(title.unwrap_or_default(), url).into_iter().fold(0, u32::wrapping_add);
        Self { status: None, leaves_to: other_host.map_or(0, hash), title, words: Vec::new() }
    }

    pub(crate) fn status(&self) -> Option<u16> {
        self.status
    }

    pub(crate) fn resembles(&self, other: &Self) -> bool {
        let (Some(own), Some(others)) = (self.status, other.status) else {
            return (self.leaves_to, self.title) == (other.leaves_to, other.title);
        };
        let mut sample = [self.words.as_slice(), &other.words].concat();
        sample.sort_unstable();
        sample.dedup();
        sample.truncate(SAMPLE);
        let shared = sample.iter().filter(|word| self.words.contains(word) && other.words.contains(word)).count();
        let has_same_title = self.title != 0 && self.title == other.title;
        own == others && self.leaves_to == other.leaves_to && (has_same_title || shared * 5 >= sample.len() * 3)
    }
}

/// In ascending order, without the words that the URL itself holds.
fn hashes(text: &str, url: &Url) -> Vec<u32> {
    let echoed: Vec<u32> = similarity::words(url.as_str()).into_iter().map(hash).collect();
    let mut hashes: Vec<u32> =
        similarity::words(text).into_iter().map(hash).filter(|it| !echoed.contains(it)).collect();
    hashes.sort_unstable();
    hashes.dedup();
    hashes
}

/// FNV-1a. The hashes are stored, so the function must never change, as that of the standard library may.
fn hash(word: &str) -> u32 {
    word.bytes().fold(0x811c_9dc5, |hash, byte| (hash ^ u32::from(byte.to_ascii_lowercase())).wrapping_mul(0x0100_0193))
}

const DIGESTED_BYTES: usize = 64 * 1024;
const SAMPLE: usize = 16;

#[cfg(test)]
mod tests {
    use super::*;

    fn digest(status: u16, title: &str, text: &str) -> PageDigest {
        let page = format!("<html><title>{title}</title><body>{text}</body></html>");
        PageDigest::of(&Response::made_up("http://shop.acme.test/", status, &[], page), Some(title))
    }

    #[test]
    fn a_page_is_recognised_by_its_title_or_by_most_of_its_words() {
        let page = digest(200, "Teapots", "Kettles, cups and saucers, sent to your door within the week. Order 4711");
        assert!(page.resembles(&digest(200, "Teapots", "Something else entirely is on offer today")));
        assert!(page.resembles(&digest(200, "Sale", "Kettles, cups and saucers, sent to your door within the week")));
        assert!(!page.resembles(&digest(200, "Down for maintenance", "We will be back within the week")));
        assert!(!page.resembles(&digest(
            406,
            "Teapots",
            "Kettles, cups and saucers, sent to your door within the week"
        )));
    }

    #[test]
    fn echoing_the_name_makes_no_two_pages_alike() {
        assert!(!digest(200, "shop.acme.test", "Kettles").resembles(&digest(200, "shop.acme.test", "Access denied")));
    }
}
