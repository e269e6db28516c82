//! BuiltWith: the hosts on which it has profiled a site.

use super::*;

pub(super) const SOURCE: Source =
    Source::new("builtwith", "BuiltWith", "https://api.builtwith.com")
        .key(Auth::Parameter("KEY"))
        .on(Topic::Names, request, read);

fn request(query: PageQuery<'_>) -> ProviderRequest {
    // NOLIVE stops BuiltWith from visiting the target.
    ProviderRequest::get(format!(
        "/v21/api.json?LOOKUP={}&NOLIVE=yes&NOPII=yes&NOMETA=yes&NOATTR=yes&HIDETEXT=yes",
        query.apex()
    ))
}

fn read(_: PageQuery<'_>, body: &str) -> Result<Listing, ProviderError> {
    let response = parse(body)?;
    check_no_error(response.text("Errors/*/Message"))?;
    let paths = response
        .rows("Results")?
        .iter()
        .flat_map(|row| row.all("Result/Paths/*"));
    Ok(Listing::of(paths.filter_map(|path| {
        Some(format!(
            "{}.{}",
            path.text("SubDomain")?,
            path.text("Domain")?
        ))
    })))
}
