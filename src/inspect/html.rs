//! The parts of a page that matter to a scan.

use std::cell::RefCell;

use html_escape::decode_html_entities;
use lol_html::html_content::Element;
use lol_html::{AsciiCompatibleEncoding, HtmlRewriter, Settings, element, text};
use url::Url;

use super::secrets::mask;
use crate::model::text::clean;
use crate::net::http::Response;

#[derive(Clone, Debug, Default)]
pub struct Page {
    pub title: Option<String>,
    /// What a visitor can go to: anchors, frames and refreshes.
    pub links: Vec<Url>,
    pub scripts: Vec<Url>,
    /// Style sheets, images and the like.
    pub resources: Vec<Url>,
    /// Each `meta` name in lower case, with its content.
    pub meta: Vec<(String, String)>,
    pub forms: Vec<Form>,
    /// The name of each hidden field, with the start of its value. The value is never stored.
    pub hidden: Vec<(String, String)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Form {
    pub action: Url,
    /// `GET` or `POST`.
    pub method: &'static str,
    /// Each field's name, and its type in lower case.
    pub fields: Vec<(String, String)>,
}

#[derive(Default)]
struct Reader {
    page: Page,
    base: Option<Url>,
    title: String,
    title_ended: bool,
    form_is_kept: bool,
}

impl Page {
    /// Reads a body as HTML, in the charset that its header or its `meta` declares. Other media give an empty page.
    pub fn read(response: &Response) -> Self {
        let media = response.media_type();
        if !media.is_empty() && !media.contains("html") {
            return Self::default();
        }
        let reader = RefCell::new(Reader::default());
        let declared = response.charset().and_then(AsciiCompatibleEncoding::new);
        let settings = Settings::new()
            .with_encoding(declared.unwrap_or_else(AsciiCompatibleEncoding::utf_8))
            .with_adjust_charset_on_meta_tag(declared.is_none())
            .with_strict(false)
            .append_element_content_handler(element!("[href], [src], meta", |element| {
                reader.borrow_mut().element(element, &response.url);
                Ok(())
            }))
            .append_element_content_handler(element!("form, form input, form select, form textarea", |element| {
                reader.borrow_mut().form_part(element, &response.url);
                Ok(())
            }))
            .append_element_content_handler(text!("title", |chunk| {
                let reader = &mut *reader.borrow_mut();
                if !reader.title_ended && reader.title.len() < MAX_TITLE_BYTES {
                    reader.title.push_str(chunk.as_str());
                }
                reader.title_ended |= chunk.last_in_text_node();
                Ok(())
            }));
        let mut parser = HtmlRewriter::new(settings, |_: &[u8]| {});
        // What was read before a fault in the markup stands.
        let _ = parser.write(&response.body).and_then(|()| parser.end());
        let Reader { page, title, .. } = reader.into_inner();
        Self { title: Some(clean(&mask(&decode_html_entities(&title)), 200)).filter(|title| !title.is_empty()), ..page }
    }

    /// Every URL that the page refers to.
    pub fn urls(&self) -> impl Iterator<Item = &Url> {
        self.scripts.iter().chain(&self.links).chain(&self.resources)
    }
}

impl Reader {
    fn element(&mut self, element: &Element<'_, '_>, page_url: &Url) {
        let attribute = |name: &str| element.get_attribute(name).map(|value| decode_html_entities(&value).into_owned());
        let base = self.base.as_ref().unwrap_or(page_url);
        let resolve =
            |text: &str| base.join(text).ok().filter(|url| url.has_host() && url.as_str().len() <= MAX_URL_BYTES);
        let mut url = attribute("src").or_else(|| attribute("href")).and_then(|text| resolve(&text));
        let list = match element.tag_name().as_str() {
            "base" => return self.base = self.base.take().or(url),
            "script" => &mut self.page.scripts,
            "a" | "area" | "iframe" | "frame" => &mut self.page.links,
            "meta" => {
                let content = attribute("content").unwrap_or_default();
                if attribute("http-equiv").is_some_and(|name| name.eq_ignore_ascii_case("refresh")) {
                    url =
                        content.split_once('=').and_then(|(_, target)| resolve(target.trim_matches(['\'', '"', ' '])));
                }
                let name = attribute("name")
                    .or_else(|| attribute("property"))
                    .filter(|_| self.page.meta.len() < MAX_OF_A_KIND);
                self.page.meta.extend(name.map(|name| (name.to_lowercase(), content)));
                &mut self.page.links
            }
            _ => &mut self.page.resources,
        };
        if list.len() < MAX_OF_A_KIND {
            list.extend(url);
        }
    }

    fn form_part(&mut self, element: &Element<'_, '_>, page_url: &Url) {
        let attribute = |name: &str| element.get_attribute(name).map(|value| decode_html_entities(&value).into_owned());
        let forms = &mut self.page.forms;
        if element.tag_name() == "form" {
            let base = self.base.as_ref().unwrap_or(page_url);
            let action = attribute("action").filter(|action| !action.is_empty() && action.len() <= MAX_URL_BYTES);
            let action = action.and_then(|action| base.join(&action).ok()).unwrap_or_else(|| page_url.clone());
            let posts = attribute("method").is_some_and(|method| method.trim().eq_ignore_ascii_case("post"));
            self.form_is_kept = forms.len() < MAX_FORM_PARTS;
            if self.form_is_kept {
                forms.push(Form { action, method: if posts { "POST" } else { "GET" }, fields: Vec::new() });
            }
        } else if let Some(form) =
            forms.last_mut().filter(|form| self.form_is_kept && form.fields.len() < MAX_FORM_PARTS)
        {
            let kind = attribute("type").unwrap_or_else(|| "text".to_owned()).to_lowercase();
            form.fields.push((clean(&attribute("name").unwrap_or_default(), 100), clean(&kind, 20)));
            if kind == "hidden" && self.page.hidden.len() < MAX_FORM_PARTS {
                let value = attribute("value").unwrap_or_default().chars().take(MAX_URL_BYTES).collect();
                self.page.hidden.push((clean(&attribute("name").unwrap_or_default(), 100), value));
            }
        }
    }
}

const MAX_TITLE_BYTES: usize = 4096;
const MAX_URL_BYTES: usize = 1024;
const MAX_OF_A_KIND: usize = 2000;
const MAX_FORM_PARTS: usize = 100;

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn page(media: &str, body: &[u8]) -> Page {
        Page::read(&Response::made_up("https://acme.test/a/", 200, &[("content-type", media)], body))
    }

    #[test]
    fn the_title_is_read_in_its_declared_charset() {
        assert_eq!(
            page("text/html", b"<meta charset=shift_jis><title>\x93\xfa\x96\x7b</title>").title.unwrap(),
            "日本"
        );
        let header_wins =
            page("text/html; charset=windows-1252", b"<meta charset=utf-8><title>\n Caf\xe9 &amp; bar </title>");
        assert_eq!(header_wins.title.unwrap(), "Café & bar");
    }

    #[test]
    fn only_the_first_real_title_counts() {
        let body = b"<!-- <title>No</title> --><script>'<title>No</title>'</script><title>Yes</title><svg><title>No</title></svg>";
        assert_eq!(page("text/html", body).title.unwrap(), "Yes");
    }

    #[test]
    fn links_are_resolved_against_the_base() {
        let body = br#"<a href="b?x=1&amp;y=2"></a><base href="//cdn.acme.test/"><script src="s.js"></script>
            <a href="mailto:a@b.test"></a><meta http-equiv="Refresh" content="0; URL='/next'">"#;
        let urls: Vec<String> = page("text/html", body).urls().map(Url::to_string).collect();
        assert_eq!(urls, ["https://cdn.acme.test/s.js", "https://acme.test/a/b?x=1&y=2", "https://cdn.acme.test/next"]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_markup_gives_a_short_clean_title(body in "(<title>|</title>|<a href=|<meta charset=|utf-16|<svg>|<!--|[\"'> &#;]|.){0,40}") {
            let title = page("text/html", body.as_bytes()).title.unwrap_or_default();
            prop_assert!(title.chars().count() <= 200 && !title.contains(char::is_control));
        }
    }
}
