//! Writes CSV that is safe from formula injection when a spreadsheet opens it.

use std::io::{self, Write};

use serde_json::Value;

use crate::graph::export::{each_finding, each_node};
use crate::model::{AssetType, ProjectId, VersionId};
use crate::store::{ArtefactError, ReadTx, VersionView};

pub(super) async fn assets(
    tx: &mut ReadTx,
    view: &VersionView,
    kind: Option<AssetType>,
    out: &mut (impl Write + Send),
) -> Result<(), ArtefactError> {
    let columns = [
        "type",
        "value",
        "status",
        "first_seen",
        "last_seen",
        "sources",
        "criticality",
        "tags",
        "note",
    ];
    let mut table = write_header(
        out,
        &[columns.as_slice(), &ATTRIBUTES, &["attributes"]].concat(),
    )?;
    each_node(tx, view, kind, |node| {
        let fields = serde_json::to_value(&node)?;
        let cells = columns
            .iter()
            .map(|name| &fields[name])
            .chain(ATTRIBUTES.iter().map(|name| &fields["attributes"][name]));
        Ok(table.write_record(cells.chain([&fields["attributes"]]).map(cell))?)
    })
    .await?;
    Ok(table.flush()?)
}

pub(super) async fn findings(
    tx: &mut ReadTx,
    project_id: &ProjectId,
    version: VersionId,
    out: &mut (impl Write + Send),
) -> Result<(), ArtefactError> {
    let columns = [
        "id",
        "severity",
        "risk",
        "status",
        "check",
        "host",
        "asset",
        "title",
        "cves",
        "first_seen",
        "remedy",
        "evidence",
    ];
    let mut table = write_header(out, &columns)?;
    each_finding(tx, project_id, version, |record| {
        let remedy = crate::checks::named(&record.finding.check).map(|check| check.remedy);
        let mut fields = crate::graph::export::finding_json(record);
        (fields["asset"], fields["cves"]) = (
            fields["asset"]["value"].clone(),
            fields["advisory"]["cves"].clone(),
        );
        fields["remedy"] = remedy.into();
        Ok(table.write_record(columns.iter().map(|name| cell(&fields[name])))?)
    })
    .await?;
    Ok(table.flush()?)
}

/// Writes the header row, after the byte order mark that Excel needs in order to read UTF-8.
fn write_header<W: Write>(mut out: W, header: &[&str]) -> io::Result<csv::Writer<W>> {
    out.write_all("\u{feff}".as_bytes())?;
    // Quoting keeps a cell in one piece even where the spreadsheet's separator is a semicolon.
    let mut table = csv::WriterBuilder::new()
        .quote_style(csv::QuoteStyle::NonNumeric)
        .from_writer(out);
    table.write_record(header)?;
    Ok(table)
}

/// Formats a cell. Text that a spreadsheet would run as a formula gets a leading apostrophe.
fn cell(value: &Value) -> String {
    let text = match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(cell).collect::<Vec<_>>().join(", "),
        other => other.to_string(),
    };
    if text
        .trim_start()
        .starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
    {
        format!("'{text}")
    } else {
        text
    }
}

/// These attributes have a column of their own.
const ATTRIBUTES: [&str; 7] = [
    "a",
    "title",
    "status_code",
    "technologies",
    "protocol",
    "product",
    "version",
];
