//! Writes the graph as GraphML, for Gephi, yEd or Cytoscape.

use std::collections::HashSet;
use std::io::{self, Write};

use quick_xml::escape::escape;
use serde_json::json;

use crate::graph::export::{each_asset, each_finding};
use crate::model::{AssetKey, AssetType, Relation, VersionId, sha256};
use crate::store::{ArtefactError, ReadTx, VersionView};

pub(super) async fn write(
    tx: &mut ReadTx,
    view: &VersionView,
    version: VersionId,
    out: &mut (impl Write + Send),
) -> Result<(), ArtefactError> {
    writeln!(
        out,
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<graphml \
         xmlns=\"http://graphml.graphdrawing.org/xmlns\">"
    )?;
    for (name, owner) in FIELDS
        .iter()
        .map(|name| (*name, "node"))
        .chain([("relation", "edge")])
    {
        writeln!(
            out,
            r#"<key id="{name}" for="{owner}" attr.name="{name}" attr.type="string"/>"#
        )?;
    }
    writeln!(out, r#"<graph edgedefault="directed">"#)?;
    let mut written = HashSet::new();
    each_asset(tx, view, None, |node, links| {
        written.insert(node.id);
        let asset = &node.asset;
        let attributes = json!(asset.attributes).to_string();
        write_node(
            out,
            &asset.key,
            [&asset.key.value, asset.status.as_str(), &attributes],
        )?;
        for (relation, to) in &links {
            write_edge(out, &asset.key, *relation, to)?;
        }
        Ok(())
    })
    .await?;
    each_finding(tx, view.project.id(), version, |record| {
        let finding = &record.finding;
        let key = AssetKey::new(AssetType::Finding, &record.id);
        let attributes = json!({
            "title": finding.title, "severity": finding.severity, "risk": record.risk.score,
        });
        write_node(
            out,
            &key,
            [
                &finding.check,
                record.status.as_str(),
                &attributes.to_string(),
            ],
        )?;
        if written.contains(&view.project.asset_id(&finding.asset)) {
            write_edge(out, &finding.asset, Relation::HasVulnerability, &key)?;
        }
        Ok(())
    })
    .await?;
    Ok(writeln!(out, "</graph>\n</graphml>")?)
}

fn write_node(
    out: &mut impl Write,
    key: &AssetKey,
    [label, status, attributes]: [&str; 3],
) -> io::Result<()> {
    let values = FIELDS
        .iter()
        .zip([key.kind.as_str(), label, status, attributes]);
    let data: String = values
        .map(|(name, value)| format!(r#"<data key="{name}">{}</data>"#, escape(value)))
        .collect();
    writeln!(out, r#"<node id="{}">{data}</node>"#, node_id(key))
}

fn write_edge(
    out: &mut impl Write,
    from: &AssetKey,
    relation: Relation,
    to: &AssetKey,
) -> io::Result<()> {
    writeln!(
        out,
        r#"<edge source="{}" target="{}"><data key="relation">{relation}</data></edge>"#,
        node_id(from),
        node_id(to)
    )
}

/// Returns a node's id. The value is hashed, because an id may contain only the characters of an
/// XML name.
fn node_id(key: &AssetKey) -> String {
    format!("{}-{:.16}", key.kind, sha256(key.value.as_bytes()))
}

const FIELDS: [&str; 4] = ["type", "label", "status", "attributes"];
