//! A version in the formats that other programs read. Muted findings are in none.

mod graphml;
mod sarif;
mod table;

use std::io::Write;

use serde_json::json;

use super::export::{asset_line, each_asset, each_finding, each_node, finding_json, line};
use crate::model::Attribute;
use crate::model::AttributeMap;
use crate::model::VersionId;
use crate::model::{AssetType, vocabulary};
use crate::store::{ArtefactError, ReadTx, VersionView, ViewSource};

vocabulary! {
    pub enum Format { List, Jsonl, Csv, Sarif, Graphml, Project }
}

/// Writes any format but `project`. `kind` narrows a list, JSON Lines or a table to one type.
pub async fn write(
    tx: &mut ReadTx,
    lens: &VersionView,
    rules: &crate::scope::Rules,
    format: Format,
    kind: Option<AssetType>,
    out: &mut (impl Write + Send),
) -> Result<(), ArtefactError> {
    let version = if let ViewSource::Version(number) = lens.view {
        VersionId(number)
    } else {
        lens.project.version()
    };
    let (project_id, only_findings) = (lens.project.id(), kind == Some(AssetType::Finding));
    match format {
        Format::List if only_findings => {
            each_finding(tx, project_id, version, |it| {
                writeln!(
                    out,
                    "{}\t{}\t{}",
                    it.finding.severity, it.finding.check, it.finding.asset.value
                )
            })
            .await
        }
        Format::List => {
            // Without a type it is a list of targets for another scanner, so it holds only the hosts that are in scope.
            each_node(tx, lens, kind, |node| {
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
                each_asset(tx, lens, kind, |node, links| {
                    let more = json!({ "sources": node.asset.sources, "last_seen": node.asset.last_seen, "notes": node.notes });
                    line(out, &asset_line(&node, &links, more))
                })
                .await?;
            }
            if kind.is_some() && !only_findings {
                return Ok(());
            }
            each_finding(tx, project_id, version, |record| {
                let mut finding = finding_json(record);
                finding["type"] = "finding".into();
                line(out, &finding)
            })
            .await
        }
        Format::Csv if only_findings => table::findings(tx, project_id, version, out).await,
        Format::Csv => table::assets(tx, lens, kind, out).await,
        Format::Sarif => sarif::write(tx, project_id, version, out).await,
        Format::Graphml => graphml::write(tx, lens, version, out).await,
    }
}
