//! Reads scripts and source maps for endpoints, names, libraries and secrets.

use url::Url;

use super::crawler::Crawler;
use crate::inspect::crawl_summary::ExposedSourceMap;
use crate::inspect::scripts::{self, Reference};
use crate::inspect::source_map::SourceMap;
use crate::inspect::{names, secrets, shape};
use crate::model::{Site, Stage};
use crate::net::http::{Client, Request, Response};
use crate::stages::WebContext;
use crate::stages::shared_scripts::ScriptAnalysis;
use crate::stages::url_source::UrlSource;

impl Crawler<'_> {
    /// Reads a script, or returns `false` if the response is not one.
    pub(super) fn read_script(&mut self, response: &Response, code: &str, depth: u32) -> bool {
        if !scripts::is_script(response) {
            return false;
        }
        self.record_if_truncated(response);
        self.read_code(&response.url, code, depth);
        // The source map of a published library is public anyway, so it is not requested.
        let is_library = !self
            .cx
            .fingerprints
            .recognise_script(response.url.as_str(), "")
            .is_empty();
        let beside = || {
            self.client
                .site()
                .url(&format!("{}.map", response.url.path()))
        };
        if let Some(map) = scripts::source_map(response, code)
            .or_else(beside)
            .filter(|_| !is_library)
        {
            self.enqueue(map, UrlSource::SourceMap, depth);
        }
        true
    }

    /// Reads a source map, or returns `false` if the response is not one.
    pub(super) fn read_source_map(&mut self, response: &Response, text: &str, depth: u32) -> bool {
        let Some(map) = SourceMap::read(text) else {
            return false;
        };
        self.record_if_truncated(response);
        if !map.own_files.is_empty() && self.runs(Stage::Scripts) {
            let first_files = map
                .own_files
                .iter()
                .take(5)
                .map(|file| secrets::mask(file).chars().take(120).collect())
                .collect();
            let path = shape::stored(response.url.path());
            self.summary.source_maps.items.push(ExposedSourceMap {
                path,
                own_files: map.own_files.len(),
                first_files,
            });
        }
        self.read_code(&response.url, &map.code, depth);
        true
    }

    /// Searches code for secrets, endpoints, names and libraries. `url` is the script, the source
    /// map or the page that contains the code.
    pub(super) fn read_code(&mut self, url: &Url, code: &str, depth: u32) {
        if code.is_empty() || !self.runs(Stage::Scripts) {
            return;
        }
        for secret in secrets::find(code) {
            let found = &mut self.summary.secrets.items;
            if found.iter().any(|(other, _)| *other == secret) {
                continue;
            }
            if found.len() < MAX_SECRETS {
                found.push((
                    secret,
                    format!("{}{}", self.client.site(), shape::stored(url.path())),
                ));
            } else {
                self.script_error.get_or_insert_with(|| {
                    "its scripts hold more secrets than are listed".to_owned()
                });
            }
        }
        self.apply(url, &ScriptAnalysis::of(self.cx, url, code), depth);
    }

    /// Reads the scripts that the pages so far load from other in-scope hosts, to find the
    /// endpoints that they call on this site.
    pub(super) async fn shared_scripts(&mut self) {
        let cx = self.cx;
        let loaded = self
            .other_site_urls
            .get(&UrlSource::Script)
            .into_iter()
            .flatten()
            .take(cx.settings.max_scripts as usize);
        for url in loaded.cloned().collect::<Vec<_>>() {
            if self.is_past_deadline() {
                break;
            }
            let cell = cx.shared_scripts.cell(&url);
            let reading = cell
                .get_or_init(|| async {
                    ScriptAnalysis::fetched(cx, &url).await.unwrap_or_default()
                })
                .await;
            self.apply(&url, reading, 1);
        }
        self.drain().await;
    }

    fn apply(&mut self, script: &Url, reading: &ScriptAnalysis, depth: u32) {
        self.leads
            .entry(UrlSource::Script.source_id())
            .or_default()
            .add_text(self.cx, &reading.names);
        for technology in &reading.technologies {
            if !self.technologies.contains(technology) {
                self.technologies.push(technology.clone());
            }
        }
        let Some(root) = self.client.site().url("/") else {
            return;
        };
        for Reference { target, method } in &reading.references {
            // An import is relative to the script, whereas an API call goes to the site that runs
            // it.
            let base = if target.starts_with('.') {
                script
            } else {
                &root
            };
            let Ok(url) = base.join(target) else { continue };
            if *method == "GET" {
                let url_source = if shape::is_script(url.path()) && self.client.site().holds(&url) {
                    UrlSource::Script
                } else {
                    UrlSource::Endpoint
                };
                self.enqueue(url, url_source, depth.min(1));
            } else if self.client.site().holds(&url) {
                let parameters: Vec<_> = url.query_pairs().map(|(name, _)| name).collect();
                self.declare(
                    &shape::stored(url.path()),
                    method,
                    UrlSource::Script.source_id(),
                    &parameters,
                );
            }
        }
    }

    fn record_if_truncated(&mut self, response: &Response) {
        if !response.complete {
            self.script_error.get_or_insert_with(|| {
                "a script or a source map was truncated, or exceeds max_body_kb".to_owned()
            });
        }
    }
}

impl ScriptAnalysis {
    fn of(cx: &WebContext, url: &Url, code: &str) -> Self {
        let policy = cx.gate.policy();
        let names = names::in_text(code).filter(|name| policy.rules.discovery_root(name).is_some());
        let names: Vec<String> = names.take(MAX_NAMES).map(|name| name.to_string()).collect();
        Self {
            references: scripts::references(code),
            technologies: cx.fingerprints.recognise_script(url.as_str(), code),
            names: names.join(" "),
        }
    }

    async fn fetched(cx: &WebContext, url: &Url) -> Option<Self> {
        let client = Client::locate(&cx.gate, &Site::of(url)?).await.ok()?;
        let _permit = cx.large_bodies.acquire().await.ok()?;
        let response = client
            .fetch(Request::at(url).anonymous())
            .await
            .ok()
            .filter(Response::is_success)?;
        Some(Self::of(cx, url, &response.text()))
    }
}

const MAX_SECRETS: usize = 50;
const MAX_NAMES: usize = 10_000;
