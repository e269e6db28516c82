//! BufferOver: certificates met in scans, as rows of values with commas between them.

use super::*;

pub(super) const SOURCE: Source = Source::new("bufferover", "BufferOver", "https://tls.bufferover.run")
    .key(Auth::Header("x-api-key"))
    .on(Topic::Names, |q| Request::get(format!("/dns?q=.{}", q.subject)), read);

fn read(_: Query<'_>, body: &str) -> Result<Listing, Fault> {
    let answer = parse(body)?;
    no_error(answer.text("Meta/Errors/*"))?;
    Ok(Listing::of(answer.column("Results/*")?.iter().filter_map(|row| row.rsplit(',').next()).map(str::to_owned)))
}
