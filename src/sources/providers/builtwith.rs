//! BuiltWith: the hosts on which it has profiled a site.

use super::*;

pub(super) const SOURCE: Source = Source::new("builtwith", "BuiltWith", "https://api.builtwith.com")
    .key(Auth::Parameter("KEY"))
    .on(Topic::Names, request, read);

fn request(q: Query<'_>) -> Request {
    // NOLIVE keeps it from visiting the target.
    Request::get(format!("/v21/api.json?LOOKUP={}&NOLIVE=yes&NOPII=yes&NOMETA=yes&NOATTR=yes&HIDETEXT=yes", q.apex()))
}

fn read(_: Query<'_>, body: &str) -> Result<Listing, Fault> {
    let answer = parse(body)?;
    no_error(answer.text("Errors/*/Message"))?;
    let paths = answer.rows("Results")?.iter().flat_map(|row| row.all("Result/Paths/*"));
    Ok(Listing::of(paths.filter_map(|path| Some(format!("{}.{}", path.text("SubDomain")?, path.text("Domain")?)))))
}
