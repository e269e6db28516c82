//! ThreatBook. Success is `response_code` 0.

use super::*;

pub(super) const SOURCE: Source = Source::new("threatbook", "ThreatBook", "https://api.threatbook.cn")
    .key(Auth::Parameter("apikey"))
    .on(Topic::Names, |q| Request::get(format!("/v3/domain/sub_domains?resource={}", q.subject)), read);

fn read(_: Query<'_>, body: &str) -> Result<Listing, Fault> {
    let answer = parse(body)?;
    if answer.part("response_code")? != 0 {
        return Err(Fault::from_words(&answer.text("verbose_msg").unwrap_or_default()));
    }
    let names = answer.texts("data/sub_domains/data/*");
    let truncated = answer.number("data/sub_domains/total") > names.len() as u64;
    Ok(Listing::of(names).truncated(truncated))
}
