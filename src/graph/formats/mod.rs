//! Exports a version in the formats that other programs read. No format includes muted findings.
//!
//! Plain lists and JSON Lines are written here. `table` writes CSV, and `sarif` and `graphml` write
//! their formats. All of them page through the store with the visitors of [`super::export`].

mod graphml;
mod sarif;
mod table;

use std::io::Write;

use serde_json::json;

use super::export::{
    asset_line, each_asset, each_finding, each_node, finding_json, write_json_line,
};
use crate::model::{AssetType, Attribute, AttributeMap, VersionId, vocabulary};
use crate::store::{ArtefactError, ReadTx, VersionView, ViewSource};

vocabulary! {
    pub enum Format { List, Jsonl, Csv, Sarif, Graphml, Project }
}

/// Writes any format except `project`. `kind` narrows a list, JSON Lines or CSV to one asset type.
pub async fn write(
    tx: &mut ReadTx,
    view: &VersionView,
    rules: &crate::scope::Rules,
    format: Format,
    kind: Option<AssetType>,
    out: &mut (impl Write + Send),
) -> Result<(), ArtefactError> {
    let version = if let ViewSource::Version(number) = view.view {
        VersionId(number)
    } else {
        view.project.version()
    };
    let (project_id, only_findings) = (view.project.id(), kind == Some(AssetType::Finding));
    match format {
        Format::List if only_findings => {
            each_finding(tx, project_id, version, |record| {
                writeln!(
                    out,
                    "{}\t{}\t{}",
                    record.finding.severity, record.finding.check, record.finding.asset.value
                )
            })
            .await
        }
        Format::List => {
            // A list without a type is meant as targets for another scanner, so it contains only
            // the hosts that are in scope.
            each_node(tx, view, kind, |node| {
                let (key, is_gone) = (&node.asset.key, node.asset.attributes.has(Attribute::Gone));
                let is_host = key.kind.is_name() || key.kind == AssetType::Ip;
                let is_listed = kind.is_some()
                    || is_host
                        && !is_gone
                        && key
                            .on_host()
                            .is_some_and(|host| rules.check_host(&host).is_ok());
                if is_listed {
                    writeln!(out, "{}", node.asset.key.value)
                } else {
                    Ok(())
                }
            })
            .await
        }
        Format::Jsonl | Format::Project => {
            if !only_findings {
                each_asset(tx, view, kind, |node, links| {
                    let extra_fields = json!({
                        "sources": node.asset.sources,
                        "last_seen": node.asset.last_seen,
                        "notes": node.notes,
                    });
                    write_json_line(out, &asset_line(&node, &links, extra_fields))
                })
                .await?;
            }
            if kind.is_some() && !only_findings {
                return Ok(());
            }
            each_finding(tx, project_id, version, |record| {
                let mut finding = finding_json(record);
                finding["type"] = "finding".into();
                write_json_line(out, &finding)
            })
            .await
        }
        Format::Csv if only_findings => table::findings(tx, project_id, version, out).await,
        Format::Csv => table::assets(tx, view, kind, out).await,
        Format::Sarif => sarif::write(tx, project_id, version, out).await,
        Format::Graphml => graphml::write(tx, view, version, out).await,
    }
}
