//! Parses robots.txt files and sitemaps.

use std::sync::LazyLock;

use regex::Regex;
use url::Url;

use crate::model::text::pattern;

/// Returns the values of one robots.txt field, such as `sitemap`, as URLs.
pub fn field(text: &str, name: &str, base: &Url) -> Vec<Url> {
    let fields = text
        .lines()
        .filter_map(|line| line.split('#').next()?.split_once(':'));
    let values = fields
        .filter(|(field, _)| field.trim().eq_ignore_ascii_case(name))
        .map(|(_, value)| value.trim());
    values
        .filter(|value| !value.is_empty())
        .filter_map(|value| base.join(value).ok())
        .take(MAX_URLS)
        .collect()
}

/// Returns the URLs in a sitemap or a sitemap index.
pub fn locations(sitemap: &str) -> Vec<Url> {
    static LOCATION: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"<(?:\w+:)?loc>\s*(?:<!\[CDATA\[)?\s*([^<\]\s]+)"));
    let texts = LOCATION
        .captures_iter(sitemap)
        .filter_map(|found| found.get(1));
    texts
        .filter_map(|text| Url::parse(&html_escape::decode_html_entities(text.as_str())).ok())
        .take(MAX_URLS)
        .collect()
}

const MAX_URLS: usize = 5000;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sitemaps_are_found_and_read() {
        let base = Url::parse("https://acme.test/robots.txt").unwrap();
        let named = field(
            "User-agent: *\r\nSITEMAP : /a.xml # main\r\nSitemap:\r\n",
            "sitemap",
            &base,
        );
        assert_eq!(named, [base.join("/a.xml").unwrap()]);
        let listed = locations(
            "<url><loc> <![CDATA[https://a.test/]]></loc></url><s:loc>https://b.test/?a&amp;b</s:loc>",
        );
        assert_eq!(
            listed.iter().map(Url::as_str).collect::<Vec<_>>(),
            ["https://a.test/", "https://b.test/?a&b"]
        );
    }
}
