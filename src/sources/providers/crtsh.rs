//! crt.sh: certificate transparency logs, in one answer.

use super::*;

pub(super) const SOURCE: Source = Source::new("crtsh", "crt.sh", "https://crt.sh").on(
    Topic::Names,
    |q| Request::get(format!("/?q=%25.{}&output=json", q.subject)),
    read,
);

/// An answer can be a hundred megabytes, so no more of it is kept than this.
#[derive(serde::Deserialize)]
struct Row {
    /// Names and mail addresses, one on each line.
    name_value: Option<String>,
    common_name: Option<String>,
}

fn read(_: Query<'_>, body: &str) -> Result<Listing, Fault> {
    let rows: Vec<Row> = serde_json::from_str(body)?;
    let texts = rows.iter().flat_map(|row| row.name_value.iter().chain(&row.common_name));
    Ok(Listing::of(texts.flat_map(|text| text.lines()).map(str::to_owned)))
}
