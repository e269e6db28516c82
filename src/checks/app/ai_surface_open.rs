//! Reports model APIs, MCP servers and vector stores that need no credentials.

use crate::checks::{Check, CheckFn, SiteSubject, Verdict, Violation};
use crate::inspect::ai::Access;
use crate::model::Severity;

pub(super) const CHECK: Check = Check {
    id: "ai_surface_open",
    title: "An AI service is accessible without authentication",
    severity: Severity::High,
    cwe: 306,
    tests: "A GET request without credentials makes a model API list its models, a vector store \
        list its collections, or an MCP server open a session. No prompt is sent and no tool is \
        called.",
    impact: "Anyone may be able to run models at your expense, read the documents in a vector \
        store, or call an MCP server's tools.",
    traffic: "None.",
    remedy: "Turn on the service's authentication, or put it behind an authenticating proxy. Bind \
        it to an internal address.",
    reference: "https://cwe.mitre.org/data/definitions/306.html",
    intrusive: false,
    run: CheckFn::Site(|subject| Box::pin(async { run(subject) })),
};

fn run(subject: &SiteSubject<'_>) -> Verdict {
    let surfaces = &subject.survey.ai;
    let violations = surfaces
        .items
        .iter()
        .filter(|surface| surface.access == Access::Open)
        .map(|surface| {
            let violation = Violation::from_evidence("product", surface.product)
                .and("kind", surface.kind)
                .and("path", surface.path);
            // Some gateways publish their list of models, but require a key for everything else.
            let severity = if surface.path == "/v1/models" {
                Severity::Medium
            } else {
                Severity::High
            };
            let title = match surface.kind {
                "mcp_server" => "MCP server opens sessions without authentication".to_owned(),
                "vector_store" => format!(
                    "{} lists its collections without authentication",
                    surface.product
                ),
                _ => format!(
                    "{} lists its models without authentication",
                    surface.product
                ),
            };
            violation
                .instance(surface.path)
                .with_severity(severity)
                .with_title(title)
        });
    super::verdict(violations, surfaces.extent)
}

#[cfg(test)]
mod tests {
    use super::super::testing::{run_check, whole};
    use super::*;
    use crate::inspect::crawl_summary::{AiEndpoint, CrawlSummary};

    async fn verdict(access: Access) -> Verdict {
        let surface = AiEndpoint {
            path: "/collections",
            kind: "vector_store",
            product: "Qdrant",
            access,
        };
        run_check(
            &CHECK,
            CrawlSummary {
                ai: whole(vec![surface]),
                ..CrawlSummary::default()
            },
        )
        .await
    }

    #[tokio::test]
    async fn only_a_service_that_grants_access_is_reported() {
        let open = verdict(Access::Open).await;
        assert_eq!(open.violations()[0].evidence["product"], "Qdrant");
        assert_eq!(
            open.violations()[0].title.as_deref(),
            Some("Qdrant lists its collections without authentication")
        );
        assert_eq!(verdict(Access::Present).await, Verdict::Pass);
    }
}
