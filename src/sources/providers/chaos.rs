//! ProjectDiscovery's Chaos: the labels below a registered domain.

use super::*;

pub(super) const SOURCE: Source =
    Source::new("chaos", "Chaos", "https://dns.projectdiscovery.io").key(Auth::Header("authorization")).on(
        Topic::Names,
        |q| Request::get(format!("/dns/{}/subdomains", q.apex())),
        |q, body| Ok(Listing::of_labels(parse(body)?.column("subdomains/*")?, &q.apex())),
    );
