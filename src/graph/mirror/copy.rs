//! Makes a project's nodes and relations in Neo4j match a snapshot of the store, and writes only
//! what differs.
//!
//! Labels and relation types are the program's own constants. Every other value is a parameter, so
//! no target's text can inject Cypher.

use std::collections::{BTreeSet, HashMap};

use neo4rs::query;
use serde_json::{Value, json};

use super::Result;
use super::claim::WriteClaim;
use super::properties::{self, bolt};
use crate::feeds::Feeds;
use crate::graph::ledger;
use crate::model::{AssetType, Direction, Relation};
use crate::store::{CHUNK, FindingRecord, Node, NodeFilter, Project, ReadTx, VersionView};

pub(super) struct Copier<'a> {
    tx: ReadTx,
    claim: &'a WriteClaim<'a>,
    /// This view hides muted findings.
    view: VersionView,
    feeds: Feeds,
    /// The digests of the nodes in Neo4j that the snapshot has not matched so far. Those that
    /// remain at the end are deleted.
    unmatched: HashMap<i64, String>,
    cwes: BTreeSet<u32>,
}

impl<'a> Copier<'a> {
    pub(super) fn new(
        tx: ReadTx,
        claim: &'a WriteClaim<'a>,
        project: &Project,
        feeds: Feeds,
    ) -> Self {
        Self {
            tx,
            claim,
            view: VersionView::current(project),
            feeds,
            unmatched: HashMap::new(),
            cwes: BTreeSet::new(),
        }
    }

    /// Copies the whole project.
    pub(super) async fn copy_project(mut self) -> Result<()> {
        self.unmatched = self.claim.digests().await?.into_iter().collect();
        let mut ids = Vec::new();
        for kind in AssetType::ALL {
            let filter = NodeFilter {
                kind: Some(*kind),
                ..NodeFilter::default()
            };
            let mut after = None;
            loop {
                let nodes = self
                    .tx
                    .nodes(&self.view, &filter, after.as_ref(), CHUNK)
                    .await?;
                let Some(last) = nodes.last() else { break };
                after = Some(last.asset.key.clone());
                ids.extend(nodes.iter().map(|node| node.id));
                self.put_nodes(*kind, &nodes).await?;
            }
        }
        self.finish(&ids, &[Direction::Out]).await
    }

    /// Copies only these assets, and the relations that touch them.
    pub(super) async fn copy_assets(mut self, ids: &[i64]) -> Result<()> {
        self.unmatched = ids.iter().map(|id| (*id, String::new())).collect();
        for chunk in ids.chunks(CHUNK) {
            let nodes = self.tx.nodes_by_id(&self.view, chunk).await?;
            for same_type in nodes.chunk_by(|one, other| one.asset.key.kind == other.asset.key.kind)
            {
                self.put_nodes(same_type[0].asset.key.kind, same_type)
                    .await?;
            }
        }
        self.finish(ids, &[Direction::Out, Direction::In]).await
    }

    async fn finish(mut self, ids: &[i64], directions: &[Direction]) -> Result<()> {
        self.claim
            .remove(&self.unmatched.keys().copied().collect::<Vec<_>>())
            .await?;
        for chunk in ids.chunks(CHUNK) {
            for direction in directions {
                self.put_relations(chunk, *direction).await?;
            }
        }
        self.put_weaknesses().await
    }

    async fn put_nodes(&mut self, kind: AssetType, nodes: &[Node]) -> Result<()> {
        let findings: Vec<i64> = nodes
            .iter()
            .filter(|_| kind == AssetType::Finding)
            .map(|node| node.id)
            .collect();
        let page = self
            .tx
            .findings_by_id(&self.view.project, &findings)
            .await?;
        let records: HashMap<i64, FindingRecord> = page
            .into_iter()
            .map(|tracked| (tracked.record.asset_id, tracked.record))
            .collect();
        self.cwes.extend(
            records
                .values()
                .flat_map(|record| ledger::cwes(&record.finding)),
        );
        let (mut rows, mut ids) = (Vec::new(), Vec::new());
        for node in nodes {
            let properties = properties::of(&self.view.project, node, records.get(&node.id));
            if self.unmatched.remove(&node.id).as_deref() != properties["digest"].as_str() {
                rows.push(bolt(properties));
                ids.push(node.id);
            }
        }
        let merge = format!(
            "UNWIND $rows AS row
             MERGE (a:Asset {{org_id: row.org_id, project_id: row.project_id, type: row.type, \
             value: row.value}})
             SET a = row, a:{}",
            properties::label(kind)
        );
        let mut statements = vec![query(&merge).param("rows", rows)];
        if kind == AssetType::Finding {
            statements.extend(CATALOGUE.map(|text| query(text).param("ids", ids.as_slice())));
        }
        if ids.is_empty() {
            // The empty write still renews the claim.
            statements.clear();
        }
        self.claim.write(statements).await
    }

    /// Makes the relations of these assets match the snapshot. A relation to a muted finding
    /// matches no node, and so is not created. No condition on the project is needed, because an
    /// asset's id is a hash that includes it.
    async fn put_relations(&mut self, ids: &[i64], direction: Direction) -> Result<()> {
        let arrow = if direction == Direction::Out {
            |kind: &str| format!("-[r{kind}]->")
        } else {
            |kind: &str| format!("<-[r{kind}]-")
        };
        let links = self
            .tx
            .links(&self.view, ids, direction, Relation::ALL, i32::MAX as usize)
            .await?;
        let wanted = BTreeSet::from_iter(links);
        let text = format!(
            "UNWIND $ids AS id MATCH (:Asset {{asset_id: id}}){}(far:Asset) \
             RETURN [id, type(r), far.asset_id] AS row",
            arrow("")
        );
        let rows: Vec<(i64, String, i64)> = self
            .claim
            .session
            .rows(query(&text).param("ids", ids))
            .await?;
        let present: BTreeSet<(i64, Relation, i64)> = rows
            .into_iter()
            .filter_map(|(near, relation, far)| Some((near, relation.parse().ok()?, far)))
            .collect();
        for (links, is_wanted) in [
            (present.difference(&wanted), false),
            (wanted.difference(&present), true),
        ] {
            let mut by_relation = HashMap::<Relation, Vec<Vec<i64>>>::new();
            for (near, relation, far) in links {
                by_relation
                    .entry(*relation)
                    .or_default()
                    .push(vec![*near, *far]);
            }
            for (relation, pairs) in by_relation {
                let pattern = format!(
                    "(near){}(far)",
                    arrow(&format!(":{}", relation.as_str().to_uppercase()))
                );
                let change = if is_wanted {
                    format!("MERGE {pattern}")
                } else {
                    format!("MATCH {pattern} DELETE r")
                };
                let text = format!(
                    "UNWIND $pairs AS pair MATCH (near:Asset {{asset_id: pair[0]}}) \
                     MATCH (far:Asset {{asset_id: pair[1]}}) {change}"
                );
                for chunk in pairs.chunks(CHUNK) {
                    self.claim
                        .write(vec![query(&text).param("pairs", chunk)])
                        .await?;
                }
            }
        }
        self.claim.write(Vec::new()).await
    }

    /// Adds the names of the CWEs, and links their CAPEC attack patterns, as far as the feeds know
    /// them.
    async fn put_weaknesses(&mut self) -> Result<()> {
        let known = self.cwes.iter().filter_map(|id| self.feeds.weakness(*id));
        let rows: Vec<Value> = known
            .map(|weakness| json!([weakness.id, weakness.name, weakness.attack_patterns]))
            .collect();
        if rows.is_empty() {
            return Ok(());
        }
        let text = "UNWIND $rows AS row MERGE (w:CWE {id: 'CWE-' + row[0]}) SET w.name = row[1]
            FOREACH (pattern IN row[2] |
                MERGE (p:CAPEC {id: 'CAPEC-' + pattern.id}) \
                SET p.name = pattern.name MERGE (w)-[:HAS_CAPEC]->(p))";
        self.claim
            .write(vec![query(text).param("rows", bolt(rows.into()))])
            .await
    }
}

/// These statements link findings to the CVE and CWE nodes, which all projects share.
const CATALOGUE: [&str; 2] = [
    "UNWIND $ids AS id MATCH (:Asset {asset_id: id})-[r:HAS_CVE|HAS_CWE]->() DELETE r",
    "UNWIND $ids AS id MATCH (f:Asset {asset_id: id})
     FOREACH (cve IN f.cves | MERGE (c:CVE {id: cve}) MERGE (f)-[:HAS_CVE]->(c))
     FOREACH (cwe IN f.cwes | MERGE (w:CWE {id: cwe}) MERGE (f)-[:HAS_CWE]->(w))",
];
