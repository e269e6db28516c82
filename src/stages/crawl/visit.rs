//! Visits one URL: requests it, tells a real page from a catch-all response, and passes the
//! response to the reader for its kind of content.

use tokio::sync::SemaphorePermit;

use super::crawler::{Crawler, MAX_GRAPHQL_CANDIDATES, PAGE_BYTES, request_for};
use super::frontier::QueuedUrl;
use crate::checks::{CatchAllBaseline, PathPresence, Visit};
use crate::inspect::html::Page;
use crate::inspect::source_map::SourceMap;
use crate::inspect::{graphql, openapi, scripts, shape};
use crate::model::random_word;
use crate::net::http::{Request, Response};
use crate::stages::url_source::UrlSource;

impl<'a> Crawler<'a> {
    pub(super) async fn visit(&mut self, queued: QueuedUrl) {
        let path = shape::stored(queued.url.path());
        let was_known = self.known_paths.contains(&path);
        match self.fetch(&queued).await {
            Ok((Ok(response), _permit)) => {
                if queued.url_source == UrlSource::Script && response.status >= 400
                    || was_known && response.status >= 500
                {
                    self.script_error.get_or_insert_with(|| {
                        "a script, or a page that may hold one, failed".to_owned()
                    });
                }
                self.recorder
                    .record_response(&response, queued.url_source.source_id());
                let visit = Visit::from(*response);
                self.read(&visit, queued.url_source, queued.depth);
                self.keep_for_checks(visit);
            }
            Ok((Err(status), _)) if was_known && queued.url.query().is_none() => {
                // If the site refuses everything, or the session may have expired, a refusal does
                // not show that the path is gone.
                let is_shut_out = !self.front_is_open || self.client.is_signed_in(&path);
                if status >= 500 || is_shut_out && matches!(status, 300..=399 | 401 | 403) {
                    self.record_read_error(
                        &path,
                        "the site refused a previously seen path, as it refuses any other",
                    );
                } else {
                    self.missing.insert(path);
                }
            }
            Err(reason)
                if was_known
                    || matches!(
                        queued.url_source,
                        UrlSource::Link | UrlSource::Script | UrlSource::Archive
                    ) =>
            {
                self.record_read_error(&path, &reason)
            }
            _ => {}
        }
    }

    /// Returns the path's own response, or the status code with which it is absent. A large body
    /// comes with the permit for holding it in memory.
    async fn fetch(
        &mut self,
        queued: &QueuedUrl,
    ) -> Result<(Result<Box<Response>, u16>, Option<SemaphorePermit<'a>>), String> {
        let mut response = self.send(request_for(&queued.url)).await?;
        let status = response.status;
        let is_linked = matches!(
            queued.url_source,
            UrlSource::Link | UrlSource::Script | UrlSource::Sitemap
        ) && !matches!(status, 404 | 410);
        if !is_linked || !self.stands_out(&response).await {
            let was_known = self.known_paths.contains(&shape::stored(queued.url.path()));
            response = match self.baseline.classify(response.clone()).await {
                PathPresence::Found(response)
                    if is_linked
                        || was_known
                        || self.differs_from_fresh_baseline(&response).await =>
                {
                    *response
                }
                PathPresence::Found(_) => {
                    return Err("the site began to respond differently to random paths".to_owned());
                }
                PathPresence::Absent
                    if was_known && self.baseline.is_directory_catch_all(&response).await =>
                {
                    response
                }
                PathPresence::Absent => return Ok((Err(status), None)),
                PathPresence::CouldNotTell(reason) => return Err(reason),
            };
        }
        let mut permit = None;
        if response.is_success() && response.body.len() >= PAGE_BYTES && needs_whole_body(&response)
        {
            drop(response);
            permit = self.cx.large_bodies.acquire().await.ok();
            response = self.send(Request::at(&queued.url)).await?;
        }
        Ok((Ok(Box::new(response)), permit))
    }

    /// Compares a guessed path with a fresh baseline, because a ban may have begun since the cached
    /// baseline was requested.
    async fn differs_from_fresh_baseline(&self, response: &Response) -> bool {
        matches!(
            CatchAllBaseline::new(self.client)
                .classify(response.clone())
                .await,
            PathPresence::Found(_)
        )
    }

    /// Returns whether a linked page needs no comparison with the baseline: either the site returns
    /// 404 or 410 for missing paths, or the page has a form that the catch-all page lacks, however
    /// similar they are otherwise.
    async fn stands_out(&mut self, response: &Response) -> bool {
        let Some(random_page) = self.random_page().await else {
            return false;
        };
        matches!(random_page.response.status, 404 | 410)
            || Page::read(response).forms.iter().any(|form| {
                random_page
                    .page
                    .forms
                    .iter()
                    .all(|other| other.fields != form.fields)
            })
    }

    pub(super) async fn random_page(&mut self) -> Option<&Visit> {
        if self.random_page.is_none() {
            let response = self
                .send(Request::get(random_word()).up_to(PAGE_BYTES))
                .await
                .ok()?;
            let page = Page {
                forms: Page::read(&response).forms,
                ..Page::default()
            };
            self.random_page = Some(Visit {
                response: response.head(0),
                page,
            });
        }
        self.random_page.as_ref()
    }

    pub(super) fn read(&mut self, visit: &Visit, url_source: UrlSource, depth: u32) {
        let response = &visit.response;
        self.read_headers(response, url_source, depth);
        if shape::is_download(response.url.path()) {
            return;
        }
        if response.media_type().contains("json")
            && response.body.len() < 4096
            && graphql::is_graphql_response(response)
        {
            let path = shape::stored(response.url.path());
            if self.graphql_candidates.len() < MAX_GRAPHQL_CANDIDATES && !shape::is_template(&path)
            {
                self.graphql_candidates.insert(path);
            }
        }
        let text = response.text();
        let is_file = response.is_success()
            && (self.read_source_map(response, &text, depth)
                || self.read_script(response, &text, depth)
                || self.read_description(response, &text, depth)
                || self.read_site_file(response, &text, depth));
        if !is_file {
            self.read_page(visit, &text, depth);
        }
    }
}

fn needs_whole_body(response: &Response) -> bool {
    let head = String::from_utf8_lossy(response.body.get(..4096).unwrap_or_default());
    scripts::is_script(response)
        || SourceMap::has_signature(&response.body)
        || openapi::is_declared(&head)
        || head.contains("<urlset")
}
