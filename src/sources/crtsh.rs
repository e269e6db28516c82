//! crt.sh: certificate transparency logs, in one answer.

use serde::Deserialize;

use super::{Fault, Listing, Source};

pub(super) const SOURCE: Source = Source {
    id: "crtsh",
    base_url: "https://crt.sh",
    request: |domain, _| format!("/?q=%25.{domain}&output=json"),
    read,
};

#[derive(Deserialize)]
struct Row {
    /// Names and mail addresses, one on each line.
    name_value: Option<String>,
    common_name: Option<String>,
}

fn read(body: &str) -> Result<Listing, Fault> {
    let rows: Vec<Row> = serde_json::from_str(body)?;
    let texts = rows.iter().flat_map(|row| row.name_value.iter().chain(&row.common_name));
    Ok(Listing { names: texts.flat_map(|text| text.lines()).map(str::to_owned).collect(), ..Listing::default() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_line_of_a_row_is_a_name() {
        let body = r#"[{"name_value":"a.acme.test\n*.b.acme.test","common_name":null,"id":1}]"#;
        assert_eq!(read(body).unwrap().names, ["a.acme.test", "*.b.acme.test"]);
        assert_eq!(read("<html>Bad gateway</html>"), Err(Fault::Unreadable));
    }
}
