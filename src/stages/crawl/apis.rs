//! Finds APIs: OpenAPI descriptions, GraphQL endpoints and AI services.

use super::crawler::Crawler;
use crate::checks::PathPresence;
use crate::inspect::crawl_summary::{AiEndpoint, Completeness};
use crate::inspect::{ai, graphql, openapi, shape};
use crate::model::Attribute;
use crate::model::Stage;
use crate::net::http::{Request, Response};
use crate::stages::url_source::UrlSource;

impl Crawler<'_> {
    /// Reads an OpenAPI description, or returns `false` if the response is not one. Of its
    /// operations, only a GET without path parameters is requested.
    pub(super) fn read_description(&mut self, response: &Response, text: &str, depth: u32) -> bool {
        let Some(operations) = self
            .runs(Stage::Openapi)
            .then(|| openapi::operations(text, &response.url))
            .flatten()
        else {
            return false;
        };
        self.recorder
            .observation(response)
            .set_attribute(Attribute::Api, "openapi");
        self.leads
            .entry(UrlSource::Description.source_id())
            .or_default()
            .add_text(self.cx, text);
        let policy = self.cx.gate.policy();
        for operation in operations {
            // A description often names the developer's machine or a host behind a proxy when it
            // means this site.
            let is_other_site = operation.site.host != self.client.site().host
                && policy.rules.check_host(&operation.site.host).is_ok();
            let site = if is_other_site {
                &operation.site
            } else {
                self.client.site()
            };
            let Some(url) = site.url(&operation.path) else {
                continue;
            };
            if !is_other_site {
                let stored = shape::stored(&url.path().replace("%7B", "{").replace("%7D", "}"));
                self.declare(
                    &stored,
                    operation.method,
                    UrlSource::Description.source_id(),
                    &operation.parameters,
                );
            }
            if operation.method == "GET" && !shape::is_template(&operation.path) {
                self.enqueue(url, UrlSource::Description, depth.min(1));
            }
        }
        true
    }

    /// Sends `{ __typename }` to the paths that looked like GraphQL endpoints and, if none of them
    /// is one, to the `usual` paths.
    pub(super) async fn graphql(&mut self, usual: &[&str]) {
        if !self.runs(Stage::Graphql) {
            return;
        }
        let hinted = std::mem::take(&mut self.graphql_candidates);
        let guessed: Vec<String> = usual
            .iter()
            .map(|path| (*path).to_owned())
            .filter(|path| !hinted.contains(path))
            .collect();
        let mut is_incomplete = false;
        for path in hinted.iter().chain(&guessed) {
            // Some servers respond to GraphQL under every path, so guessing stops at the first hit.
            let is_needed = hinted.contains(path) && graphql::is_graphql_path(path)
                || self.summary.graphql.items.is_empty();
            if !is_needed
                || !self
                    .client
                    .site()
                    .url(path)
                    .is_some_and(|url| self.may_request(&url))
            {
                is_incomplete |= is_needed && self.known_paths.contains(path);
                continue;
            }
            is_incomplete |= self.query(path).await.is_err();
        }
        self.summary.graphql.extent = Completeness::unless_lost(is_incomplete);
    }

    /// Probes for AI services, using only GET requests without credentials. On a site that only
    /// redirects (`is_own_site` is false), only previously known paths are probed.
    pub(super) async fn ai_surfaces(&mut self, is_own_site: bool) {
        if !self.runs(Stage::AiSurfaces) {
            return;
        }
        let mut is_incomplete = false;
        let first = ai::PROBES
            .iter()
            .filter(|probe| is_own_site && !probe.follows);
        self.prefetch(first.map(request_for).collect()).await;
        for probe in ai::PROBES {
            let was_known = self.known_paths.contains(probe.path);
            let is_shown = self
                .summary
                .ai
                .items
                .iter()
                .any(|surface| surface.product == probe.product);
            if !was_known && (!is_own_site || probe.follows && !is_shown) {
                continue;
            }
            match self
                .client
                .site()
                .url(probe.path)
                .filter(|url| self.may_request(url))
            {
                Some(_) => is_incomplete |= self.probe(probe).await.is_err(),
                None => is_incomplete |= was_known,
            }
        }
        self.summary.ai.extent = Completeness::unless_lost(is_incomplete);
    }

    async fn query(&mut self, path: &str) -> Result<(), String> {
        for request in graphql::requests(path, "__typename") {
            let mut response = self.send(request.up_to(API_BYTES)).await?;
            let is_endpoint = graphql::is_graphql_response(&response)
                || graphql::has_errors(&response)
                    && is_real_path(self.baseline.classify(response.clone()).await)?;
            if is_endpoint {
                let method = if response.url.query().is_some() {
                    "GET"
                } else {
                    "POST"
                };
                response.url.set_query(None);
                let observation = self.recorder.record_response(&response, "graphql");
                observation
                    .set_attribute(Attribute::Api, "graphql")
                    .set_attribute(Attribute::Method, method)
                    .set_attribute(Attribute::Status, response.status);
                observation.set_attribute(Attribute::ContentType, response.media_type());
                self.summary.graphql.items.push(path.to_owned());
                break;
            }
            match response.status {
                405 => {}
                500.. if self.known_paths.contains(path) => {
                    return Err("the endpoint failed".to_owned());
                }
                _ => break,
            }
        }
        Ok(())
    }

    async fn probe(&mut self, probe: &ai::AiProbe) -> Result<(), String> {
        let response = self.send(request_for(probe)).await?;
        let Some(access) = probe.read(&response) else {
            let is_unread = response.status >= 500 || response.is_success() && !response.complete;
            return if is_unread && self.known_paths.contains(probe.path) {
                Err("the service failed".to_owned())
            } else {
                Ok(())
            };
        };
        let head = response.head(0);
        if is_real_path(self.baseline.classify_anonymous(response).await)? {
            self.recorder
                .record_response(&head, "ai_surface")
                .set_attribute(Attribute::Api, probe.kind)
                .set_attribute(Attribute::Product, probe.product);
            self.summary.ai.items.push(AiEndpoint {
                path: probe.path,
                kind: probe.kind,
                product: probe.product,
                access,
            });
        }
        Ok(())
    }
}

fn request_for(probe: &ai::AiProbe) -> Request {
    // A newer MCP server would open a silent event stream, whereas a GET for JSON makes it return a
    // recognisable error.
    let accept = if probe.path == "/sse" {
        "text/event-stream"
    } else {
        "application/json"
    };
    Request::get(probe.path)
        .header("accept", accept)
        .anonymous()
        .up_to(API_BYTES)
}

fn is_real_path(presence: PathPresence) -> Result<bool, String> {
    match presence {
        PathPresence::Found(_) => Ok(true),
        PathPresence::Absent => Ok(false),
        PathPresence::CouldNotTell(reason) => Err(reason),
    }
}

pub(super) const OPENAPI_PATHS: &[&str] = &[
    "/openapi.json",
    "/openapi.yaml",
    "/swagger.json",
    "/swagger.yaml",
    "/v3/api-docs",
    "/v2/api-docs",
    "/api-docs",
    "/swagger/v1/swagger.json",
    "/api/openapi.json",
    "/api/swagger.json",
];
pub(super) const GRAPHQL_PATHS: &[&str] = &["/graphql", "/api/graphql", "/v1/graphql", "/gql"];
const API_BYTES: usize = 256 * 1024;
