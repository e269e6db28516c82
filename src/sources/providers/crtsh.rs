//! crt.sh: certificate transparency logs, in a single response.

use super::*;

pub(super) const SOURCE: Source = Source::new("crtsh", "crt.sh", "https://crt.sh").on(
    Topic::Names,
    |query| ProviderRequest::get(format!("/?q=%25.{}&output=json", query.subject)),
    read,
);

/// The only fields that are parsed, because a response can be a hundred megabytes.
#[derive(serde::Deserialize)]
struct Row {
    /// Names and email addresses, one per line.
    name_value: Option<String>,
    common_name: Option<String>,
}

fn read(_: PageQuery<'_>, body: &str) -> Result<Listing, ProviderError> {
    let rows: Vec<Row> = serde_json::from_str(body)?;
    let texts = rows
        .iter()
        .flat_map(|row| row.name_value.iter().chain(&row.common_name));
    Ok(Listing::of(
        texts.flat_map(|text| text.lines()).map(str::to_owned),
    ))
}
