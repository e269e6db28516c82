//! Parses the parts of an HTML page that a scan needs: its title, links, scripts and forms.

use std::cell::RefCell;

use html_escape::decode_html_entities;
use lol_html::html_content::Element;
use lol_html::{AsciiCompatibleEncoding, HtmlRewriter, Settings, element, text};
use url::Url;

use super::secrets::mask;
use crate::model::text::clean;
use crate::net::http::Response;

/// The parsed parts of an HTML page. Each list has a size limit.
#[derive(Clone, Debug, Default)]
pub struct Page {
    pub title: Option<String>,
    /// The targets that a visitor can navigate to: anchors, frames and meta refreshes.
    pub links: Vec<Url>,
    pub scripts: Vec<Url>,
    /// The URLs of style sheets, images and other resources.
    pub resources: Vec<Url>,
    /// The lower-case name and the content of each `meta` element.
    pub meta: Vec<(String, String)>,
    pub forms: Vec<Form>,
    /// The name of each hidden field, with the start of its value. The value is never stored.
    pub hidden: Vec<(String, String)>,
}

/// An HTML form, with its action resolved to an absolute URL.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Form {
    pub action: Url,
    /// The method, which is `GET` or `POST`.
    pub method: &'static str,
    /// The name and lower-case type of each field.
    pub fields: Vec<(String, String)>,
}

/// The state that the HTML parser's callbacks build up.
#[derive(Default)]
struct PageBuilder {
    page: Page,
    base: Option<Url>,
    title: String,
    title_ended: bool,
    /// False once the limit on forms is reached, so that later fields are not added to the wrong
    /// form.
    form_is_kept: bool,
}

impl Page {
    /// Parses a body as HTML, in the charset that its header or `meta` element declares. Other
    /// media types give an empty page.
    pub fn read(response: &Response) -> Self {
        let media = response.media_type();
        if !media.is_empty() && !media.contains("html") {
            return Self::default();
        }
        let builder = RefCell::new(PageBuilder::default());
        let declared = response.charset().and_then(AsciiCompatibleEncoding::new);
        let settings = Settings::new()
            .with_encoding(declared.unwrap_or_else(AsciiCompatibleEncoding::utf_8))
            .with_adjust_charset_on_meta_tag(declared.is_none())
            .with_strict(false)
            .append_element_content_handler(element!("[href], [src], meta", |element| {
                builder.borrow_mut().element(element, &response.url);
                Ok(())
            }))
            .append_element_content_handler(element!(
                "form, form input, form select, form textarea",
                |element| {
                    builder.borrow_mut().form_part(element, &response.url);
                    Ok(())
                }
            ))
            .append_element_content_handler(text!("title", |chunk| {
                let builder = &mut *builder.borrow_mut();
                if !builder.title_ended && builder.title.len() < MAX_TITLE_BYTES {
                    builder.title.push_str(chunk.as_str());
                }
                builder.title_ended |= chunk.last_in_text_node();
                Ok(())
            }));
        let mut parser = HtmlRewriter::new(settings, |_: &[u8]| {});
        // If the markup has an error, whatever was parsed before it is kept.
        let _ = parser.write(&response.body).and_then(|()| parser.end());
        let PageBuilder { page, title, .. } = builder.into_inner();
        Self {
            title: Some(clean(&mask(&decode_html_entities(&title)), 200))
                .filter(|title| !title.is_empty()),
            ..page
        }
    }

    /// Returns every URL that the page refers to.
    pub fn urls(&self) -> impl Iterator<Item = &Url> {
        self.scripts
            .iter()
            .chain(&self.links)
            .chain(&self.resources)
    }
}

impl PageBuilder {
    fn element(&mut self, element: &Element<'_, '_>, page_url: &Url) {
        let attribute = |name: &str| {
            element
                .get_attribute(name)
                .map(|value| decode_html_entities(&value).into_owned())
        };
        let base = self.base.as_ref().unwrap_or(page_url);
        let resolve = |text: &str| {
            base.join(text)
                .ok()
                .filter(|url| url.has_host() && url.as_str().len() <= MAX_URL_BYTES)
        };
        let mut url = attribute("src")
            .or_else(|| attribute("href"))
            .and_then(|text| resolve(&text));
        let list = match element.tag_name().as_str() {
            "base" => {
                // Only the first `base` element counts.
                self.base = self.base.take().or(url);
                return;
            }
            "script" => &mut self.page.scripts,
            "a" | "area" | "iframe" | "frame" => &mut self.page.links,
            "meta" => {
                let content = attribute("content").unwrap_or_default();
                if attribute("http-equiv").is_some_and(|name| name.eq_ignore_ascii_case("refresh"))
                {
                    url = content
                        .split_once('=')
                        .and_then(|(_, target)| resolve(target.trim_matches(['\'', '"', ' '])));
                }
                if let Some(name) = attribute("name").or_else(|| attribute("property"))
                    && self.page.meta.len() < MAX_LIST_ITEMS
                {
                    self.page.meta.push((name.to_lowercase(), content));
                }
                &mut self.page.links
            }
            _ => &mut self.page.resources,
        };
        if list.len() < MAX_LIST_ITEMS {
            list.extend(url);
        }
    }

    fn form_part(&mut self, element: &Element<'_, '_>, page_url: &Url) {
        let attribute = |name: &str| {
            element
                .get_attribute(name)
                .map(|value| decode_html_entities(&value).into_owned())
        };
        let forms = &mut self.page.forms;
        if element.tag_name() == "form" {
            let base = self.base.as_ref().unwrap_or(page_url);
            let action = attribute("action")
                .filter(|action| !action.is_empty() && action.len() <= MAX_URL_BYTES);
            let action = action
                .and_then(|action| base.join(&action).ok())
                .unwrap_or_else(|| page_url.clone());
            let posts = attribute("method")
                .is_some_and(|method| method.trim().eq_ignore_ascii_case("post"));
            self.form_is_kept = forms.len() < MAX_FORM_PARTS;
            if self.form_is_kept {
                forms.push(Form {
                    action,
                    method: if posts { "POST" } else { "GET" },
                    fields: Vec::new(),
                });
            }
        } else if let Some(form) = forms
            .last_mut()
            .filter(|form| self.form_is_kept && form.fields.len() < MAX_FORM_PARTS)
        {
            let kind = attribute("type")
                .unwrap_or_else(|| "text".to_owned())
                .to_lowercase();
            form.fields.push((
                clean(&attribute("name").unwrap_or_default(), 100),
                clean(&kind, 20),
            ));
            if kind == "hidden" && self.page.hidden.len() < MAX_FORM_PARTS {
                let value = attribute("value")
                    .unwrap_or_default()
                    .chars()
                    .take(MAX_URL_BYTES)
                    .collect();
                self.page
                    .hidden
                    .push((clean(&attribute("name").unwrap_or_default(), 100), value));
            }
        }
    }
}

const MAX_TITLE_BYTES: usize = 4096;
const MAX_URL_BYTES: usize = 1024;
const MAX_LIST_ITEMS: usize = 2000;
const MAX_FORM_PARTS: usize = 100;

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn page(media: &str, body: &[u8]) -> Page {
        Page::read(&Response::made_up(
            "https://acme.test/a/",
            200,
            &[("content-type", media)],
            body,
        ))
    }

    #[test]
    fn the_title_is_read_in_its_declared_charset() {
        assert_eq!(
            page(
                "text/html",
                b"<meta charset=shift_jis><title>\x93\xfa\x96\x7b</title>"
            )
            .title
            .unwrap(),
            "日本"
        );
        let header_wins = page(
            "text/html; charset=windows-1252",
            b"<meta charset=utf-8><title>\n Caf\xe9 &amp; bar </title>",
        );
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
        assert_eq!(
            urls,
            [
                "https://cdn.acme.test/s.js",
                "https://acme.test/a/b?x=1&y=2",
                "https://cdn.acme.test/next"
            ]
        );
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
