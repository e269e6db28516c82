use crate::checks::{Check, Failure, Run, SiteSubject, Verdict};
use crate::inspect::ai::Access;
use crate::model::Severity;

pub(super) const CHECK: Check = Check {
    id: "ai_surface_open",
    title: "An AI service answers without credentials",
    severity: Severity::High,
    cwe: 306,
    tests: "A model API lists its models, a vector store its collections, or an MCP server opens a session, for a GET \
        without credentials. No prompt is sent and no tool is called.",
    traffic: "None.",
    remedy: "Turn on the service's authentication, or put it behind a proxy that has some, and bind it to an inner address.",
    intrusive: false,
    run: Run::Site(|subject| Box::pin(async { run(subject) })),
};

fn run(subject: &SiteSubject<'_>) -> Verdict {
    let surfaces = &subject.survey.ai;
    let failures = surfaces.items.iter().filter(|surface| surface.access == Access::Open).map(|surface| {
        let failure = Failure::shown_by("product", surface.product).and("kind", surface.kind).and("path", surface.path);
        // Some gateways publish their list of models, and still want a key for anything else.
        let severity = if surface.path == "/v1/models" { Severity::Medium } else { Severity::High };
        failure.instance(surface.path).rated(severity)
    });
    super::verdict(failures, surfaces.extent)
}

#[cfg(test)]
mod tests {
    use super::super::testing::{judged, whole};
    use super::*;
    use crate::inspect::survey::{AiSurface, Survey};

    async fn verdict(access: Access) -> Verdict {
        let surface = AiSurface { path: "/collections", kind: "vector_store", product: "Qdrant", access };
        judged(&CHECK, Survey { ai: whole(vec![surface]), ..Survey::default() }).await
    }

    #[tokio::test]
    async fn being_there_is_not_being_open() {
        assert_eq!(verdict(Access::Open).await.failures()[0].evidence["product"], "Qdrant");
        assert_eq!(verdict(Access::Present).await, Verdict::Pass);
    }
}
