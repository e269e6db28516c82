//! The Wayback Machine's index of archived URLs. If there are more pages, the response ends with an
//! empty line and a resume key.

use super::*;

pub(super) const SOURCE: Source =
    Source::new("wayback", "Wayback Machine", "https://web.archive.org")
        .rate_limit(30)
        .on(Topic::Names, request, read);

fn request(query: PageQuery<'_>) -> ProviderRequest {
    let decoded = |key: &str| crate::model::text::percent_decoded(&key.replace('+', " "));
    // The resume key is wrong unless `urlkey` is among the fields.
    let options = "fl=original,urlkey&collapse=urlkey&limit=50000&showResumeKey=true";
    ProviderRequest::get(format!(
        "/cdx/search/cdx?url=*.{}/*&{options}",
        query.subject
    ))
    .with("resumeKey", query.cursor.map(decoded).as_deref())
}

fn read(_: PageQuery<'_>, body: &str) -> Result<Listing, ProviderError> {
    if body.trim_start().starts_with(['<', '{']) {
        return Err(ProviderError::Unreadable);
    }
    let (rows, key) = body.trim_end().rsplit_once("\n\n").unwrap_or((body, ""));
    let urls = rows
        .lines()
        .filter_map(|line| line.split(' ').next()?.parse().ok());
    Ok(Listing::of_urls(urls.collect()).next(Some(key.trim())))
}
