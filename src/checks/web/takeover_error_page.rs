//! Reports names that point to a hosting provider where nobody has claimed them. The providers are
//! listed in `data/takeover.toml`.

use std::sync::LazyLock;

use serde::Deserialize;

use crate::checks::audit::SiteAudit;
use crate::checks::pages::{body_prefix, evidence_url, landing_page};
use crate::checks::{Check, CheckFn, SiteSubject, Verdict, Violation};
use crate::model::text::glob_matches;
use crate::model::{DomainName, Severity};
use crate::net::http::Response;

pub(super) const CHECK: Check = Check {
    id: "takeover_error_page",
    title: "Possible subdomain takeover at a hosting provider",
    severity: Severity::High,
    cwe: 672,
    tests: "The name's CNAME record points to a known provider, and the front page is that \
        provider's error for an unclaimed name. The severity is medium if only a response header \
        identifies the provider. The check does not test whether the provider would let someone \
        else claim the name.",
    impact: "Whoever claims the name at the provider can serve their own content on it, for \
        phishing or to steal cookies of the parent domain.",
    traffic: "None.",
    remedy: "Delete the DNS record, or claim the name at the provider again before someone else \
        does.",
    reference: "https://cheatsheetseries.owasp.org/cheatsheets/Subdomain_Takeover_Prevention_Cheat_Sheet.html",
    intrusive: false,
    run: CheckFn::Site(|subject| Box::pin(run(subject))),
};

#[derive(Default, Deserialize)]
struct Providers {
    provider: Vec<HostingProvider>,
}

/// One entry of `data/takeover.toml`, which explains the fields.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct HostingProvider {
    name: String,
    aliases: Vec<String>,
    says: Vec<String>,
    header: Option<(String, String)>,
}

async fn run(subject: &SiteSubject<'_>) -> Verdict {
    if subject.client.site().host.name().is_none() {
        return Verdict::DoesNotApply;
    }
    let aliases = &subject.client.target().route().aliases;
    let error = landing_page(subject)
        .map(|visit| &visit.response)
        .filter(|page| page.status >= 400);
    match error.and_then(|page| {
        PROVIDERS
            .provider
            .iter()
            .find_map(|provider| provider.match_unclaimed_page(page, aliases))
    }) {
        Some(violation) => Verdict::Fail(vec![violation]),
        None => SiteAudit::for_front_page(subject).verdict().await,
    }
}

impl HostingProvider {
    /// Returns a violation if the page is this provider's error for an unclaimed name.
    fn match_unclaimed_page(&self, page: &Response, aliases: &[DomainName]) -> Option<Violation> {
        let alias = aliases.iter().find(|alias| {
            self.aliases
                .iter()
                .any(|glob| glob_matches(glob, alias.as_str()))
        });
        let has_header = self
            .header
            .iter()
            .any(|(name, part)| page.header(name).is_some_and(|value| value.contains(part)));
        if alias.is_none() && !has_header {
            return None;
        }
        let text = html_escape::decode_html_entities(&body_prefix(page)).to_lowercase();
        let phrase = self
            .says
            .iter()
            .find(|phrase| text.contains(&phrase.to_lowercase()))?;
        let violation = Violation::from_evidence("provider", &self.name)
            .and("url", evidence_url(&page.url))
            .and("says", phrase)
            .with_title(format!("Possible subdomain takeover at {}", self.name));
        Some(match alias {
            Some(alias) => violation.and("cname", alias),
            None => violation.with_severity(Severity::Medium),
        })
    }
}

static PROVIDERS: LazyLock<Providers> = LazyLock::new(|| {
    toml::from_str(include_str!("../../../data/takeover.toml")).unwrap_or_default()
});

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::test_site::*;

    fn unclaimed(status: u16) -> StubResponse {
        StubResponse::new(
            status,
            "text/html",
            "<p>There isn&#39;t a GitHub Pages site here.</p>",
        )
    }

    async fn behind_a_cname(reply: StubResponse) -> Verdict {
        let records = "www.acme.test CNAME acme.github.io\nacme.github.io A 127.0.0.1";
        TestSite::with_records(records, false, move |_| reply.clone())
            .await
            .verdict(&CHECK)
            .await
    }

    #[tokio::test]
    async fn the_providers_error_behind_its_cname_fails() {
        assert_eq!(
            only_violation(behind_a_cname(unclaimed(404)).await).evidence["cname"],
            "acme.github.io"
        );
        let flattened = over_http(&CHECK, |_| unclaimed(404).header("server", "GitHub.com")).await;
        assert_eq!(only_violation(flattened).severity, Some(Severity::Medium));
    }

    #[tokio::test]
    async fn the_phrase_or_the_cname_alone_passes() {
        assert_eq!(over_http(&CHECK, |_| unclaimed(404)).await, Verdict::Pass);
        assert_eq!(behind_a_cname(unclaimed(200)).await, Verdict::Pass);
        assert_eq!(
            behind_a_cname(StubResponse::not_found()).await,
            Verdict::Pass
        );
    }
}
