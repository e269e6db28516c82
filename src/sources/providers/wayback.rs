//! The Wayback Machine's index of archived URLs. A resume key follows an empty line when there is more.

use super::*;

pub(super) const SOURCE: Source =
    Source::new("wayback", "Wayback Machine", "https://web.archive.org").pace(30).on(Topic::Names, request, read);

fn request(q: Query<'_>) -> Request {
    let decoded = |key: &str| crate::model::text::percent_decoded(&key.replace('+', " "));
    // The resume key is wrong unless `urlkey` is among the fields.
    let options = "fl=original,urlkey&collapse=urlkey&limit=50000&showResumeKey=true";
    Request::get(format!("/cdx/search/cdx?url=*.{}/*&{options}", q.subject))
        .with("resumeKey", q.cursor.map(decoded).as_deref())
}

fn read(_: Query<'_>, body: &str) -> Result<Listing, Fault> {
    if body.trim_start().starts_with(['<', '{']) {
        return Err(Fault::Unreadable);
    }
    let (rows, key) = body.trim_end().rsplit_once("\n\n").unwrap_or((body, ""));
    let urls = rows.lines().filter_map(|line| line.split(' ').next()?.parse().ok());
    Ok(Listing::of_urls(urls.collect()).next(Some(key.trim())))
}
