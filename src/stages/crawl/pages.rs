//! Extracts links, forms and serialized objects from pages, and keeps the start of each page for
//! the checks.

use serde_json::json;
use url::Url;

use super::crawler::{Crawler, MAX_SERIALIZED};
use crate::checks::Visit;
use crate::inspect::crawl_summary::SerializedObject;
use crate::inspect::html::Form;
use crate::inspect::{headers, robots, scripts, serialized, shape};
use crate::model::Attribute;
use crate::model::Site;
use crate::net::http::Response;
use crate::stages::url_source::UrlSource;

impl Crawler<'_> {
    pub(super) fn read_headers(&mut self, response: &Response, url_source: UrlSource, depth: u32) {
        self.leads
            .entry("page")
            .or_default()
            .add_text(self.cx, &headers::all_values(response));
        for (name, value) in headers::cookies(response) {
            self.detect_serialized("cookie", &name, &value, &response.url);
        }
        if let Some(to) = response.location() {
            let is_here = self.client.site().holds(&to);
            let is_file = matches!(
                url_source,
                UrlSource::Script
                    | UrlSource::SourceMap
                    | UrlSource::SitemapFile
                    | UrlSource::Description
            );
            self.enqueue(
                to,
                if is_here && is_file {
                    url_source
                } else {
                    UrlSource::Link
                },
                depth,
            );
        }
    }

    pub(super) fn read_page(&mut self, Visit { response, page }: &Visit, text: &str, depth: u32) {
        self.leads
            .entry("page")
            .or_default()
            .add_text(self.cx, text);
        if !self.follows_links {
            return self.read_forms(response, &page.forms);
        }
        for script in &page.scripts {
            self.enqueue(script.clone(), UrlSource::Script, depth + 1);
        }
        for link in &page.links {
            if self.client.site().holds(link) {
                for (name, value) in link.query_pairs() {
                    self.detect_serialized("parameter", &name, &value, &response.url);
                }
            }
            self.enqueue(link.clone(), UrlSource::Link, depth + 1);
        }
        for preloaded in page
            .resources
            .iter()
            .filter(|resource| shape::is_script(resource.path()))
        {
            self.enqueue(preloaded.clone(), UrlSource::Script, depth + 1);
        }
        // A directory listing may be exposed in the folder that contains a linked file.
        let own: Vec<&Url> = page
            .urls()
            .filter(|url| self.client.site().holds(url))
            .collect();
        let mut folders: Vec<Url> = own.into_iter().flat_map(folders).collect();
        folders.sort();
        folders.dedup();
        for folder in folders {
            self.enqueue(folder, UrlSource::Folder, depth + 2);
        }
        for (name, value) in &page.hidden {
            self.detect_serialized("parameter", name, value, &response.url);
        }
        self.read_forms(response, &page.forms);
        self.read_code(&response.url, &scripts::inline(text), depth);
    }

    /// Reads robots.txt or a sitemap. Returns `false` if the response is neither.
    pub(super) fn read_site_file(&mut self, response: &Response, text: &str, depth: u32) -> bool {
        let head = String::from_utf8_lossy(response.body.get(..1024).unwrap_or(&response.body));
        let listed = if response.url.path() == "/robots.txt" {
            let named = ["sitemap", "disallow", "allow"]
                .into_iter()
                .flat_map(|name| robots::field(text, name, &response.url));
            named
                .filter(|url| !url.as_str().contains(['*', '$']))
                .collect()
        } else if head.contains("urlset") || head.contains("sitemapindex") {
            robots::locations(text)
        } else {
            return false;
        };
        self.leads
            .entry(UrlSource::Sitemap.source_id())
            .or_default()
            .add_text(self.cx, text);
        for url in listed {
            // A sitemap is read even when the pages have used up their budget.
            let is_sitemap =
                shape::extension(url.path()) == "xml" && self.client.site().holds(&url);
            self.enqueue(
                url,
                if is_sitemap {
                    UrlSource::SitemapFile
                } else {
                    UrlSource::Sitemap
                },
                depth + 1,
            );
        }
        true
    }

    /// Keeps the start of a response for the checks. Once the first pages have used up the site's
    /// allowance, less is kept of each further page.
    pub(super) fn keep_for_checks(&mut self, Visit { response, mut page }: Visit) {
        let kept: usize = self
            .pages
            .iter()
            .map(|visit| visit.response.body.len())
            .sum();
        let is_page = page.title.is_some()
            || response.media_type().contains("html")
            || !response.is_success();
        let (bytes, urls) = if is_page && kept < KEPT_BYTES_PER_SITE {
            (KEPT_BYTES_PER_PAGE, 30)
        } else {
            (MIN_KEPT_BYTES, 5)
        };
        for list in [&mut page.links, &mut page.scripts, &mut page.resources] {
            // Plain HTTP URLs are kept first, because a check looks for mixed content.
            list.sort_by_key(|url| url.scheme() != "http");
            list.truncate(urls);
            list.shrink_to_fit();
        }
        page.meta = page
            .meta
            .into_iter()
            .filter(|(name, content)| name.len() + content.len() <= 300)
            .take(urls)
            .collect();
        page.meta.shrink_to_fit();
        page.forms
            .sort_by_key(|form| form.fields.iter().all(|(_, kind)| kind != "password"));
        page.forms.truncate(MAX_FORMS);
        page.hidden = Vec::new();
        self.pages.push(Visit {
            response: response.head(bytes),
            page,
        });
    }

    /// Records a page's forms. No form is submitted, and being a form's action does not get a URL
    /// requested.
    fn read_forms(&mut self, response: &Response, forms: &[Form]) {
        let mut described = Vec::new();
        for form in forms.iter().take(MAX_FORMS) {
            let Some(site) = Site::of(&form.action) else {
                continue;
            };
            let action = shape::stored(form.action.path());
            let fields: Vec<&str> = form
                .fields
                .iter()
                .map(|(name, _)| name.as_str())
                .filter(|name| shape::is_parameter_name(name))
                .collect();
            if self.client.site().holds(&form.action) {
                self.declare(&action, form.method, "form", &fields);
            }
            described.push(json!({
                "method": form.method,
                "action": format!("{site}{action}"),
                "fields": fields,
            }));
        }
        if self
            .recorder
            .has_responded(&shape::stored(response.url.path()))
            && (response.url.query().is_none() || !described.is_empty())
        {
            self.recorder
                .observation(response)
                .set_attribute(Attribute::Forms, described);
        }
    }

    /// Records an in-scope path and its parameters without requesting it.
    pub(super) fn declare(
        &mut self,
        stored: &str,
        method: &'static str,
        source: &'static str,
        parameters: &[impl AsRef<str>],
    ) {
        let in_scope = self
            .cx
            .gate
            .policy()
            .rules
            .check_url(self.client.site(), stored)
            .is_ok();
        self.add_graphql_candidate(stored);
        if in_scope && self.recorder.declare(stored, method, source) {
            let location = if method == "GET" || source != "form" {
                "query"
            } else {
                "form"
            };
            for name in parameters {
                self.recorder
                    .parameter(stored, name.as_ref(), location, source);
            }
        }
    }

    fn detect_serialized(&mut self, carrier: &'static str, name: &str, value: &str, page: &Url) {
        let found = &mut self.summary.serialized.items;
        let is_new = found.len() < MAX_SERIALIZED
            && !found
                .iter()
                .any(|other| other.carrier == carrier && other.name == name);
        if is_new
            && value.len() >= MIN_OBJECT_LENGTH
            && let Some(format) = serialized::format(value)
        {
            found.push(SerializedObject {
                carrier,
                name: shape::stored(name),
                format,
                path: shape::stored(page.path()),
            });
        }
    }
}

/// Returns the folders above a URL's file, except the root.
fn folders(url: &Url) -> impl Iterator<Item = Url> {
    let ends = url
        .path()
        .trim_end_matches('/')
        .match_indices('/')
        .skip(1)
        .take(MAX_FOLDER_DEPTH);
    ends.filter_map(|(end, _)| {
        let mut folder = url.join("/").ok()?;
        folder.set_path(url.path().get(..=end)?);
        Some(folder)
    })
}

pub(super) const SITE_FILES: &[&str] = &["/robots.txt", "/sitemap.xml"];
const KEPT_BYTES_PER_PAGE: usize = 16 * 1024;
const KEPT_BYTES_PER_SITE: usize = 256 * 1024;
const MIN_KEPT_BYTES: usize = 2048;
const MAX_FORMS: usize = 10;
const MAX_FOLDER_DEPTH: usize = 3;
const MIN_OBJECT_LENGTH: usize = 8;
