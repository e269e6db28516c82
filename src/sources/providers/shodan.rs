//! Shodan. A 403 says only that the key's plan lacks that call.

use super::*;

pub(super) const SOURCE: Source = Source::new("shodan", "Shodan", "https://api.shodan.io")
    .key(Auth::Parameter("key"))
    .on(
        Topic::Names,
        |q| Request::get(format!("/dns/domain/{}?page={}", q.subject, q.place(1))).depending_on_plan(),
        names,
    )
    .on(Topic::Host, |q| Request::get(format!("/shodan/host/{}", q.subject)).depending_on_plan(), host);

fn names(q: Query<'_>, body: &str) -> Result<Listing, Fault> {
    let answer = parse(body)?;
    no_error(answer.text("error"))?;
    // The labels stand before the domain of the answer, which may lie above the one that was asked for.
    let domain = answer.text("domain").ok_or(Fault::Unreadable)?;
    Ok(Listing::of_labels(answer.column("subdomains/*")?, &domain).next(answer.is_true("more").then(|| q.place(1) + 1)))
}

fn host(_: Query<'_>, body: &str) -> Result<Listing, Fault> {
    let host = parse(body)?;
    no_error(host.text("error"))?;
    let listing =
        Listing::of(host.texts("hostnames/*")).list("cves", host.texts("vulns/*")).list("tags", host.texts("tags/*"));
    let banners: Vec<&Value> = host.rows("data")?.iter().collect();
    Ok(services(listing.fact("os", host.text("os")), &banners, ["port", "transport", "product", "version"]))
}
