//! Finds APIs: by their descriptions, by GraphQL's answers, and by the answers of AI services.

use super::walk::Walk;
use crate::checks::PathPresence;
use crate::inspect::crawl_summary::{AiEndpoint, Completeness};
use crate::inspect::{ai, graphql, openapi, shape};
use crate::model::Attribute;
use crate::model::Stage;
use crate::net::http::{Request, Response};
use crate::stages::via::Via;

impl Walk<'_> {
    /// False if the answer is no OpenAPI description. Of its operations only a GET with a plain path is requested.
    pub(super) fn read_description(&mut self, response: &Response, text: &str, depth: u32) -> bool {
        let Some(operations) = self
            .runs(Stage::Openapi)
            .then(|| openapi::operations(text, &response.url))
            .flatten()
        else {
            return false;
        };
        self.record
            .describe(response)
            .set_attribute(Attribute::Api, "openapi");
        self.leads
            .entry(Via::Description.source())
            .or_default()
            .text(self.cx, text);
        let policy = self.cx.gate.policy();
        for operation in operations {
            // A description often names the developer's machine, or the inside of a proxy, and means this site.
            let is_elsewhere = operation.site.host != self.client.site().host
                && policy.rules.check_host(&operation.site.host).is_ok();
            let site = if is_elsewhere {
                &operation.site
            } else {
                self.client.site()
            };
            let Some(url) = site.url(&operation.path) else {
                continue;
            };
            if !is_elsewhere {
                let stored = shape::stored(&url.path().replace("%7B", "{").replace("%7D", "}"));
                self.declare(
                    &stored,
                    operation.method,
                    Via::Description.source(),
                    &operation.parameters,
                );
            }
            if operation.method == "GET" && !shape::is_template(&operation.path) {
                self.offer(url, Via::Description, depth.min(1));
            }
        }
        true
    }

    /// Puts `{ __typename }` to the paths that looked like endpoints and, if none is one, to the usual paths.
    pub(super) async fn graphql(&mut self, usual: &[&str]) {
        if !self.runs(Stage::Graphql) {
            return;
        }
        let hinted = std::mem::take(&mut self.queryable);
        let guessed: Vec<String> = usual
            .iter()
            .map(|path| (*path).to_owned())
            .filter(|path| !hinted.contains(path))
            .collect();
        let mut lost = false;
        for path in hinted.iter().chain(&guessed) {
            // Some servers answer under every path.
            let is_needed = hinted.contains(path) && graphql::is_graphql_path(path)
                || self.survey.graphql.items.is_empty();
            if !is_needed
                || !self
                    .client
                    .site()
                    .url(path)
                    .is_some_and(|url| self.may_request(&url))
            {
                lost |= is_needed && self.known.contains(path);
                continue;
            }
            lost |= self.query(path).await.is_err();
        }
        self.survey.graphql.extent = Completeness::unless_lost(lost);
    }

    /// Asks as a stranger, by GET alone. A site that only redirects has none.
    pub(super) async fn ai_surfaces(&mut self, is_own_site: bool) {
        if !self.runs(Stage::AiSurfaces) {
            return;
        }
        let mut lost = false;
        let first = ai::PROBES
            .iter()
            .filter(|probe| is_own_site && !probe.follows);
        self.ask_ahead(first.map(request_for).collect()).await;
        for probe in ai::PROBES {
            let was_known = self.known.contains(probe.path);
            let is_shown = self
                .survey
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
                Some(_) => lost |= self.probe(probe).await.is_err(),
                None => lost |= was_known,
            }
        }
        self.survey.ai.extent = Completeness::unless_lost(lost);
    }

    async fn query(&mut self, path: &str) -> Result<(), String> {
        for request in graphql::requests(path, "__typename") {
            let mut response = self.ask(request.up_to(API_BYTES)).await?;
            let is_endpoint = graphql::is_graphql_response(&response)
                || graphql::has_errors(&response)
                    && is_its_own(self.control.classify(response.clone()).await)?;
            if is_endpoint {
                let method = if response.url.query().is_some() {
                    "GET"
                } else {
                    "POST"
                };
                response.url.set_query(None);
                let observation = self.record.answer(&response, "graphql");
                observation
                    .set_attribute(Attribute::Api, "graphql")
                    .set_attribute(Attribute::Method, method)
                    .set_attribute(Attribute::Status, response.status);
                observation.set_attribute(Attribute::ContentType, response.media_type());
                self.survey.graphql.items.push(path.to_owned());
                break;
            }
            match response.status {
                405 => {}
                500.. if self.known.contains(path) => return Err("the endpoint failed".to_owned()),
                _ => break,
            }
        }
        Ok(())
    }

    async fn probe(&mut self, probe: &ai::AiProbe) -> Result<(), String> {
        let response = self.ask(request_for(probe)).await?;
        let Some(access) = probe.read(&response) else {
            let is_unread = response.status >= 500 || response.is_success() && !response.complete;
            return if is_unread && self.known.contains(probe.path) {
                Err("the service failed".to_owned())
            } else {
                Ok(())
            };
        };
        let head = response.head(0);
        if is_its_own(self.control.classify_anonymous(response).await)? {
            self.record
                .answer(&head, "ai_surface")
                .set_attribute(Attribute::Api, probe.kind)
                .set_attribute(Attribute::Product, probe.product);
            self.survey.ai.items.push(AiEndpoint {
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
    // A newer MCP server would open a silent stream, where a GET for JSON draws a telling complaint.
    let wanted = if probe.path == "/sse" {
        "text/event-stream"
    } else {
        "application/json"
    };
    Request::get(probe.path)
        .header("accept", wanted)
        .anonymous()
        .up_to(API_BYTES)
}

fn is_its_own(look: PathPresence) -> Result<bool, String> {
    match look {
        PathPresence::Found(_) => Ok(true),
        PathPresence::Absent => Ok(false),
        PathPresence::CouldNotTell(reason) => Err(reason),
    }
}

pub(super) const DESCRIPTIONS: &[&str] = &[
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
pub(super) const GRAPHQL: &[&str] = &["/graphql", "/api/graphql", "/v1/graphql", "/gql"];
const API_BYTES: usize = 256 * 1024;
