//! Measures how similar two texts or pages are.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::LazyLock;

use regex::Regex;

use crate::model::text::pattern;

/// Returns the fraction of their words that two texts share, from 0 to 1 (the Jaccard index). Words
/// with digits are ignored, because ids and dates differ between two fetches of one page.
pub fn of(one: &str, other: &str) -> f64 {
    let (one, other) = (words(one), words(other));
    let shared = one.intersection(&other).count();
    match one.len() + other.len() - shared {
        0 => 1.0,
        all => shared as f64 / all as f64,
    }
}

/// Compares two HTML pages, and returns the lower of the similarities of their markup and of their
/// visible text. Markup alone would mislead, because short pages share most of it whatever they
/// say.
pub fn of_pages(one: &str, other: &str) -> f64 {
    of(one, other).min(of(&visible(one), &visible(other)))
}

/// Returns a page's visible text, without tags, scripts and styles.
pub(super) fn visible(html: &str) -> Cow<'_, str> {
    static UNSEEN: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(?is)<script[\s>].*?</script>|<style[\s>].*?</style>|<[^>]*>"));
    UNSEEN.replace_all(html, " ")
}

/// Returns the distinct words of a text that contain no digit.
pub(super) fn words(text: &str) -> HashSet<&str> {
    let tokens = text.split(|c: char| !c.is_alphanumeric());
    tokens
        .filter(|word| !word.is_empty() && !word.contains(|c: char| c.is_ascii_digit()))
        .take(20_000)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_do_not_make_pages_differ() {
        assert_eq!(
            of("Not found, request 4f9a", "Not found, request 77b1"),
            1.0
        );
        assert_eq!(of("Welcome to the shop", "Welcome to nginx"), 0.4);
    }

    #[test]
    fn shared_markup_does_not_make_pages_alike() {
        let page = |word| {
            format!(
                "<html lang=en><head><meta name=viewport content=wide><body class=main><p>{word}"
            )
        };
        assert!(of(&page("Shop"), &page("Mail")) > 0.8);
        assert_eq!(of_pages(&page("Shop"), &page("Mail")), 0.0);
    }
}
