//! Merklemap: certificate logs. Its pages count from 0, and it gives the number of rows in all.

use super::*;

pub(super) const SOURCE: Source = Source::new("merklemap", "Merklemap", "https://api.merklemap.com")
    .key(Auth::Bearer)
    .on(Topic::Names, request, read);

/// The cursor is the page, and how many rows came before it.
fn place(q: Query<'_>) -> (u64, u64) {
    let read = |(page, rows): (&str, &str)| page.parse().ok().zip(rows.parse().ok());
    q.cursor.and_then(|cursor| cursor.split_once(' ')).and_then(read).unwrap_or_default()
}

fn request(q: Query<'_>) -> Request {
    Request::get(format!("/v1/search?query=%2A.{}&page={}", q.subject, place(q).0))
}

fn read(q: Query<'_>, body: &str) -> Result<Listing, Fault> {
    let (answer, (page, before)) = (parse(body)?, place(q));
    let names = answer.column("results/*/hostname")?;
    let rows = before + names.len() as u64;
    Ok(Listing::of(names)
        .next((before < rows && rows < answer.number("count")).then(|| format!("{} {rows}", page + 1))))
}
