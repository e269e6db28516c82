//! The graph as GraphML, for Gephi, yEd or Cytoscape.

use std::collections::HashSet;
use std::io::{self, Write};

use quick_xml::escape::escape;
use serde_json::json;

use crate::graph::export::{each_asset, each_finding};
use crate::model::VersionId;
use crate::model::{AssetKey, AssetType, Relation, sha256};
use crate::store::{ArtefactError, ReadTx, VersionView};

pub(super) async fn write(
    tx: &mut ReadTx,
    lens: &VersionView,
    version: VersionId,
    out: &mut (impl Write + Send),
) -> Result<(), ArtefactError> {
    writeln!(
        out,
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<graphml xmlns=\"http://graphml.graphdrawing.org/xmlns\">"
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
    each_asset(tx, lens, None, |it, links| {
        written.insert(it.id);
        node(
            out,
            &it.asset.key,
            [
                &it.asset.key.value,
                it.asset.status.as_str(),
                &json!(it.asset.attributes).to_string(),
            ],
        )?;
        links
            .iter()
            .try_for_each(|(relation, to)| edge(out, &it.asset.key, *relation, to))
    })
    .await?;
    each_finding(tx, lens.project.id(), version, |record| {
        let (key, finding) = (AssetKey::new(AssetType::Finding, &record.id), &record.finding);
        let attributes = json!({ "title": finding.title, "severity": finding.severity, "risk": record.risk.score });
        node(out, &key, [&finding.check, record.status.as_str(), &attributes.to_string()])?;
        let has_asset = written.contains(&lens.project.asset_id(&finding.asset));
        if has_asset { edge(out, &finding.asset, Relation::HasVulnerability, &key) } else { Ok(()) }
    })
    .await?;
    Ok(writeln!(out, "</graph>\n</graphml>")?)
}

fn node(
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
    writeln!(out, r#"<node id="{}">{data}</node>"#, id(key))
}

fn edge(
    out: &mut impl Write,
    from: &AssetKey,
    relation: Relation,
    to: &AssetKey,
) -> io::Result<()> {
    writeln!(
        out,
        r#"<edge source="{}" target="{}"><data key="relation">{relation}</data></edge>"#,
        id(from),
        id(to)
    )
}

/// An id may hold only the characters of an XML name.
fn id(key: &AssetKey) -> String {
    format!("{}-{:.16}", key.kind, sha256(key.value.as_bytes()))
}

const FIELDS: [&str; 4] = ["type", "label", "status", "attributes"];
