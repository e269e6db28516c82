//! ThreatBook. `response_code` is 0 on success.

use super::*;

pub(super) const SOURCE: Source =
    Source::new("threatbook", "ThreatBook", "https://api.threatbook.cn")
        .key(Auth::Parameter("apikey"))
        .on(
            Topic::Names,
            |query| {
                ProviderRequest::get(format!("/v3/domain/sub_domains?resource={}", query.subject))
            },
            read,
        );

fn read(_: PageQuery<'_>, body: &str) -> Result<Listing, ProviderError> {
    let response = parse(body)?;
    if response.required("response_code")? != 0 {
        return Err(ProviderError::from_message(
            &response.text("verbose_msg").unwrap_or_default(),
        ));
    }
    let names = response.texts("data/sub_domains/data/*");
    let truncated = response.number("data/sub_domains/total") > names.len() as u64;
    Ok(Listing::of(names).truncated(truncated))
}
