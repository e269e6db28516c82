//! Cert Spotter: unexpired certificates, in pages that follow the last id until one is empty.

use serde::Deserialize;

use super::driver::in_query;
use super::{Fault, Listing, Source};
use crate::model::DomainName;

pub(super) const SOURCE: Source = Source { id: "certspotter", base_url: "https://api.certspotter.com", request, read };

#[derive(Deserialize)]
struct Issuance {
    id: String,
    #[serde(default)]
    dns_names: Vec<String>,
}

fn request(domain: &DomainName, cursor: Option<&str>) -> String {
    let after = cursor.map(|id| format!("&after={}", in_query(id))).unwrap_or_default();
    format!("/v1/issuances?domain={domain}&include_subdomains=true&expand=dns_names{after}")
}

fn read(body: &str) -> Result<Listing, Fault> {
    let rows: Vec<Issuance> = serde_json::from_str(body)?;
    let next = rows.last().map(|row| row.id.clone());
    Ok(Listing { names: rows.into_iter().flat_map(|row| row.dns_names).collect(), next, ..Listing::default() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_id_leads_to_the_next_page() {
        let page = read(r#"[{"id":"7","dns_names":["a.acme.test"]},{"id":"9"}]"#).unwrap();
        assert_eq!(page, Listing { names: vec!["a.acme.test".into()], next: Some("9".into()), ..Listing::default() });
        assert_eq!(read("[]").unwrap().next, None);
        assert!(request(&"acme.test".parse().unwrap(), Some("9&x")).ends_with("&after=9%26x"));
    }
}
