//! Reads pages for links, forms and serialized objects, and keeps their heads for the checks.

use serde_json::json;
use url::Url;

use super::walk::{MAX_SERIALIZED, Walk};
use crate::checks::Visit;
use crate::inspect::crawl_summary::SerializedObject;
use crate::inspect::html::Form;
use crate::inspect::{headers, robots, scripts, serialized, shape};
use crate::model::Attribute;
use crate::model::Site;
use crate::net::http::Response;
use crate::stages::via::Via;

impl Walk<'_> {
    pub(super) fn read_headers(&mut self, response: &Response, via: Via, depth: u32) {
        self.leads
            .entry("page")
            .or_default()
            .text(self.cx, &headers::all_values(response));
        for (name, value) in headers::cookies(response) {
            self.note_serialized("cookie", &name, &value, &response.url);
        }
        if let Some(to) = response.location() {
            let is_here = self.client.site().holds(&to);
            let is_file = matches!(
                via,
                Via::Script | Via::SourceMap | Via::SitemapFile | Via::Description
            );
            self.offer(to, if is_here && is_file { via } else { Via::Link }, depth);
        }
    }

    pub(super) fn read_page(&mut self, Visit { response, page }: &Visit, text: &str, depth: u32) {
        self.leads.entry("page").or_default().text(self.cx, text);
        if !self.follows_links {
            return self.read_forms(response, &page.forms);
        }
        for script in &page.scripts {
            self.offer(script.clone(), Via::Script, depth + 1);
        }
        for link in &page.links {
            if self.client.site().holds(link) {
                link.query_pairs().for_each(|(name, value)| {
                    self.note_serialized("parameter", &name, &value, &response.url)
                });
            }
            self.offer(link.clone(), Via::Link, depth + 1);
        }
        for preloaded in page
            .resources
            .iter()
            .filter(|resource| shape::is_script(resource.path()))
        {
            self.offer(preloaded.clone(), Via::Script, depth + 1);
        }
        // A listing shows in the folder that holds a linked file.
        let own: Vec<&Url> = page
            .urls()
            .filter(|url| self.client.site().holds(url))
            .collect();
        let mut folders: Vec<Url> = own.into_iter().flat_map(folders).collect();
        folders.sort();
        folders.dedup();
        folders
            .into_iter()
            .for_each(|folder| self.offer(folder, Via::Folder, depth + 2));
        for (name, value) in &page.hidden {
            self.note_serialized("parameter", name, value, &response.url);
        }
        self.read_forms(response, &page.forms);
        self.read_code(&response.url, &scripts::inline(text), depth);
    }

    /// Reads robots.txt or a sitemap. False if the answer is neither.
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
            .entry(Via::Sitemap.source())
            .or_default()
            .text(self.cx, text);
        for url in listed {
            // A sitemap is read even when the pages have used up their budget.
            let is_sitemap =
                shape::extension(url.path()) == "xml" && self.client.site().holds(&url);
            self.offer(
                url,
                if is_sitemap {
                    Via::SitemapFile
                } else {
                    Via::Sitemap
                },
                depth + 1,
            );
        }
        true
    }

    /// Keeps the head of an answer. Once the first pages have used their share, the rest keep less.
    pub(super) fn keep(&mut self, Visit { response, mut page }: Visit) {
        let kept: usize = self
            .pages
            .iter()
            .map(|visit| visit.response.body.len())
            .sum();
        let is_page = page.title.is_some()
            || response.media_type().contains("html")
            || !response.is_success();
        let (bytes, urls) = if is_page && kept < KEPT_OF_A_SITE {
            (KEPT_OF_A_PAGE, 30)
        } else {
            (KEPT_AT_LEAST, 5)
        };
        for list in [&mut page.links, &mut page.scripts, &mut page.resources] {
            // What is loaded without TLS is what a check looks for.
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

    /// Records forms. None is submitted, and no action is requested for being one.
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
            described.push(json!({ "method": form.method, "action": format!("{site}{action}"), "fields": fields }));
        }
        if self
            .record
            .has_answered(&shape::stored(response.url.path()))
            && (response.url.query().is_none() || !described.is_empty())
        {
            self.record
                .describe(response)
                .set_attribute(Attribute::Forms, described);
        }
    }

    /// Records a path that is in scope and is not requested, with its parameters.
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
        self.note_queryable(stored);
        if in_scope && self.record.declare(stored, method, source) {
            let place = if method == "GET" || source != "form" {
                "query"
            } else {
                "form"
            };
            parameters
                .iter()
                .for_each(|name| self.record.parameter(stored, name.as_ref(), place, source));
        }
    }

    fn note_serialized(&mut self, carrier: &'static str, name: &str, value: &str, page: &Url) {
        let found = &mut self.survey.serialized.items;
        let is_new = found.len() < MAX_SERIALIZED
            && !found
                .iter()
                .any(|other| other.carrier == carrier && other.name == name);
        if is_new
            && value.len() >= SHORTEST_OBJECT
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

/// The folders above a URL's file, without the root.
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
const KEPT_OF_A_PAGE: usize = 16 * 1024;
const KEPT_OF_A_SITE: usize = 256 * 1024;
const KEPT_AT_LEAST: usize = 2048;
const MAX_FORMS: usize = 10;
const MAX_FOLDER_DEPTH: usize = 3;
const SHORTEST_OBJECT: usize = 8;
