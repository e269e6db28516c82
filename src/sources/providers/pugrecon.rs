//! PugRecon, which says when the plan has limited its answer.

use super::*;

pub(super) const SOURCE: Source = Source::new("pugrecon", "PugRecon", "https://pugrecon.com").key(Auth::Bearer).on(
    Topic::Names,
    |q| Request::post("/api/v1/domains", json!({ "domain_name": q.subject })),
    read,
);

fn read(_: Query<'_>, body: &str) -> Result<Listing, Fault> {
    let answer = parse(body)?;
    Ok(Listing::of(answer.column("results/*/name")?).truncated(answer.is_true("limited")))
}
