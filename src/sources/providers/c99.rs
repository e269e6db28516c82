//! C99's subdomain finder. Its errors come under status 200.

use super::*;

pub(super) const SOURCE: Source = Source::new("c99", "C99", "https://api.c99.nl").key(Auth::Parameter("key")).on(
    Topic::Names,
    |q| Request::get(format!("/subdomainfinder?domain={}&json", q.subject)),
    read,
);

fn read(_: Query<'_>, body: &str) -> Result<Listing, Fault> {
    let answer = parse(body)?;
    no_error(answer.text("error"))?;
    Ok(Listing::of(answer.column("subdomains/*/subdomain")?))
}
