use std::sync::LazyLock;

use serde::Deserialize;

use crate::checks::pages::{head, landing, shown};
use crate::checks::review::Review;
use crate::checks::{Check, Failure, Run, SiteSubject, Verdict};
use crate::model::text::glob_matches;
use crate::model::{DomainName, Severity};
use crate::net::http::Response;

pub(super) const CHECK: Check = Check {
    id: "takeover_error_page",
    title: "A hosting provider says that nobody has claimed this name",
    severity: Severity::High,
    cwe: 672,
    tests: "The name's CNAME leads to a known provider, and the front page is that provider's error for an unclaimed name. Medium if only a response header shows the provider. Whether the provider would let a stranger claim the name is not tried.",
    traffic: "None.",
    remedy: "Delete the DNS record, or claim the name at the provider again before someone else does.",
    intrusive: false,
    run: Run::Site(|subject| Box::pin(run(subject))),
};

#[derive(Default, Deserialize)]
struct Providers {
    provider: Vec<Provider>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Provider {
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
    let error = landing(subject).map(|visit| &visit.response).filter(|page| page.status >= 400);
    match error.and_then(|page| PROVIDERS.provider.iter().find_map(|provider| provider.disowns(page, aliases))) {
        Some(failure) => Verdict::Fail(vec![failure]),
        None => Review::of_front(subject).verdict().await,
    }
}

impl Provider {
    fn disowns(&self, page: &Response, aliases: &[DomainName]) -> Option<Failure> {
        let alias = aliases.iter().find(|alias| self.aliases.iter().any(|glob| glob_matches(glob, alias.as_str())));
        let signed = self.header.iter().any(|(name, part)| page.header(name).is_some_and(|value| value.contains(part)));
        if alias.is_none() && !signed {
            return None;
        }
        let text = html_escape::decode_html_entities(&head(page)).to_lowercase();
        let phrase = self.says.iter().find(|phrase| text.contains(&phrase.to_lowercase()))?;
        let failure = Failure::shown_by("provider", &self.name).and("url", shown(&page.url)).and("says", phrase);
        Some(match alias {
            Some(alias) => failure.and("cname", alias),
            None => failure.rated(Severity::Medium),
        })
    }
}

static PROVIDERS: LazyLock<Providers> =
    LazyLock::new(|| toml::from_str(include_str!("../../../data/takeover.toml")).unwrap_or_default());

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::testing_site::*;

    fn unclaimed(status: u16) -> Reply {
        Reply::new(status, "text/html", "<p>There isn&#39;t a GitHub Pages site here.</p>")
    }

    async fn behind_a_cname(reply: Reply) -> Verdict {
        let records = "www.acme.test CNAME acme.github.io\nacme.github.io A 127.0.0.1";
        TestSite::with_records(records, false, move |_| reply.clone()).await.verdict(&CHECK).await
    }

    #[tokio::test]
    async fn the_providers_error_behind_its_cname_fails() {
        assert_eq!(only_failure(behind_a_cname(unclaimed(404)).await).evidence["cname"], "acme.github.io");
        let flattened = over_http(&CHECK, |_| unclaimed(404).header("server", "GitHub.com")).await;
        assert_eq!(only_failure(flattened).severity, Some(Severity::Medium));
    }

    #[tokio::test]
    async fn the_phrase_or_the_cname_alone_passes() {
        assert_eq!(over_http(&CHECK, |_| unclaimed(404)).await, Verdict::Pass);
        assert_eq!(behind_a_cname(unclaimed(200)).await, Verdict::Pass);
        assert_eq!(behind_a_cname(Reply::not_found()).await, Verdict::Pass);
    }
}
