//! Reads the graph, as a version or a run's draft holds it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::edges::ends;
use super::sql::{Arg, Row, args, bind, choices, json, list};
use super::{CHUNK, Project, ReadTx, Result, WriteTx};
use crate::model::Attribute;
use crate::model::AttributeMap;
use crate::model::{
    Asset, AssetKey, AssetStatus, AssetType, Attributes, Direction, Finding, Origin, Relation,
};
use crate::triage::Criticality;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ViewSource {
    Version(i64),
    /// What this run has seen so far.
    Draft(String),
}

/// What a reader is looking at.
#[derive(Clone, Debug)]
pub struct VersionView {
    pub project: Project,
    pub view: ViewSource,
    pub with_muted: bool,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Node {
    #[serde(skip)]
    pub id: i64,
    #[serde(flatten)]
    pub asset: Asset,
    #[serde(flatten)]
    pub notes: Notes,
    #[serde(skip)]
    pub host: String,
    #[serde(skip)]
    pub origin: Option<Origin>,
}

/// What a person or an agent has said of an asset.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Notes {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub criticality: Option<Criticality>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

/// The part of a filter that the database applies.
#[derive(Clone, Debug, Default)]
pub struct NodeFilter {
    /// `None` for every type but findings.
    pub kind: Option<AssetType>,
    pub host: Option<String>,
}

impl VersionView {
    pub fn current(project: &Project) -> Self {
        Self {
            project: project.clone(),
            view: ViewSource::Version(project.version),
            with_muted: false,
        }
    }

    /// A table of the nodes, which takes `$1`. It names no project: ids are a project's own, and so are its runs.
    fn nodes(&self, tx: &ReadTx) -> String {
        let muted = i64::from(self.with_muted);
        let holds = "s.asset_id = a.id AND s.since <= $1 AND s.until > $1";
        // Both forms make the database go from an asset to its state, and never through the states of all projects.
        let state = match tx.is_sqlite() {
            true => format!("states s ON {holds}"),
            false => format!("LATERAL (SELECT * FROM states s WHERE {holds} OFFSET 0) s"),
        };
        match self.view {
            ViewSource::Version(_) => format!(
                "(SELECT a.id, a.project_id, a.kind, a.value, a.host, a.sources, a.origin, a.first_seen, a.last_seen, a.notes, s.status, s.attributes
                  FROM assets a CROSS JOIN {state} WHERE a.muted <= {muted}) n"
            ),
            ViewSource::Draft(_) => format!(
                "(SELECT d.id, d.project_id, d.kind, d.value, d.host, d.sources, d.origin, coalesce(a.first_seen, d.seen_at) AS first_seen,
                  d.seen_at AS last_seen, a.notes, 'confirmed' AS status, d.attributes
                  FROM draft_assets d LEFT JOIN assets a ON a.id = d.id
                  WHERE d.run_id = $1 AND d.presence = 'seen' AND coalesce(a.muted, 0) <= {muted}) n"
            ),
        }
    }

    fn args(&self) -> Vec<Arg> {
        match &self.view {
            ViewSource::Version(number) => args![*number],
            ViewSource::Draft(run_id) => args![run_id],
        }
    }

    /// What follows `FROM`: the nodes behind a key, as `n`. The project is `$2`.
    pub(super) fn selection(
        &self,
        tx: &ReadTx,
        filter: &NodeFilter,
        after: Option<&AssetKey>,
    ) -> (String, Vec<Arg>) {
        let mut args = self.args();
        let mut sql = format!(
            "{} WHERE n.project_id = {}",
            self.nodes(tx),
            bind(&mut args, &self.project.id)
        );
        if matches!(self.view, ViewSource::Draft(_)) {
            // The condition of `draft_assets_in_order`.
            sql += " AND n.kind <> ''";
        }
        // With a host, its index is the narrower one.
        let kind = if filter.host.is_some() {
            "n.kind || ''"
        } else {
            "n.kind"
        };
        sql += &match filter.kind {
            Some(wanted) => format!(" AND {kind} = {}", bind(&mut args, wanted.as_str())),
            None => " AND n.kind <> 'finding'".to_owned(),
        };
        if let Some(host) = &filter.host {
            sql += &format!(" AND n.host = {}", bind(&mut args, host));
        }
        match after {
            Some(key) if filter.kind.is_some() => {
                sql += &format!(" AND n.value > {}", bind(&mut args, &key.value))
            }
            Some(key) => {
                let (last_kind, last_value) = (
                    bind(&mut args, key.kind.as_str()),
                    bind(&mut args, &key.value),
                );
                sql += &format!(" AND ({kind}, n.value) > ({last_kind}, {last_value})");
            }
            None => {}
        }
        (sql, args)
    }
}

impl Node {
    /// Returns the finding that this node stands for. It fails for a node of any other type.
    pub(crate) fn finding(&self) -> Result<Finding> {
        Ok(Finding::from_attributes(&self.asset.attributes)?)
    }

    pub(super) fn read(row: &Row) -> Result<Self> {
        let mut attributes: Attributes = row.json("attributes")?;
        attributes.retain(|_, value| !value.is_null());
        let (status, sources): (_, Vec<String>) = (row.parsed("status")?, row.words("sources")?);
        let confidence = match status {
            _ if attributes.has(Attribute::Seed) => 1.0,
            AssetStatus::Confirmed if attributes.has(Attribute::Gone) => 0.5,
            AssetStatus::Confirmed if sources.len() > 1 => 0.99,
            AssetStatus::Confirmed => 0.95,
            AssetStatus::Unconfirmed => 0.5,
            AssetStatus::Stale => 0.2,
        };
        let key = row.key()?;
        let (first_seen, last_seen) = (row.time("first_seen")?, row.time("last_seen")?);
        Ok(Self {
            id: row.int("id")?,
            asset: Asset {
                key,
                attributes,
                sources,
                confidence,
                status,
                first_seen,
                last_seen,
            },
            notes: row.maybe_json("notes")?.unwrap_or_default(),
            host: row.text("host")?,
            origin: row.json("origin")?,
        })
    }
}

impl ReadTx {
    /// The next nodes by type and value, behind a key.
    pub async fn nodes(
        &mut self,
        lens: &VersionView,
        filter: &NodeFilter,
        after: Option<&AssetKey>,
        limit: usize,
    ) -> Result<Vec<Node>> {
        let (selection, args) = lens.selection(self, filter, after);
        self.nodes_in_order(filter, selection, args, limit).await
    }

    pub(super) async fn nodes_in_order(
        &mut self,
        filter: &NodeFilter,
        selection: String,
        args: Vec<Arg>,
        limit: usize,
    ) -> Result<Vec<Node>> {
        let vetted = self.only_vetted_assets("n");
        let order = if filter.host.is_some() {
            "kind || '', value"
        } else {
            "kind, value"
        };
        self.all(
            format!("SELECT * FROM {selection}{vetted} ORDER BY {order} LIMIT {limit}"),
            args,
            Node::read,
        )
        .await
    }

    /// Those of these nodes that the view holds, by type and value.
    pub async fn nodes_by_id(&mut self, lens: &VersionView, ids: &[i64]) -> Result<Vec<Node>> {
        let mut nodes = Vec::new();
        for chunk in ids.chunks(CHUNK) {
            let sql = format!(
                "SELECT * FROM {} WHERE id IN {}{}",
                lens.nodes(self),
                list(chunk),
                self.only_vetted_assets("n")
            );
            nodes.extend(self.all(sql, lens.args(), Node::read).await?);
        }
        nodes.sort_by(|one, other| one.asset.key.cmp(&other.asset.key));
        Ok(nodes)
    }

    pub async fn node(&mut self, lens: &VersionView, key: &AssetKey) -> Result<Option<Node>> {
        let sql = format!(
            "SELECT * FROM {} WHERE id = $2{}",
            lens.nodes(self),
            self.only_vetted_assets("n")
        );
        self.first(
            sql,
            [lens.args(), args![lens.project.asset_id(key)]].concat(),
            Node::read,
        )
        .await
    }

    /// How many nodes there are of each type and status, findings aside.
    pub async fn count_nodes(
        &mut self,
        lens: &VersionView,
    ) -> Result<Vec<(AssetType, AssetStatus, i64)>> {
        let (sql, args) = lens.selection(self, &NodeFilter::default(), None);
        let sql =
            format!("SELECT kind, status, count(*) AS total FROM {sql} GROUP BY kind, status");
        self.all(sql, args, |row| {
            Ok((
                row.parsed("kind")?,
                row.parsed("status")?,
                row.int("total")?,
            ))
        })
        .await
    }

    /// Up to `limit` edges that leave or enter these nodes, each as its near end, its relation and its far end.
    pub async fn links(
        &mut self,
        lens: &VersionView,
        ids: &[i64],
        direction: Direction,
        relations: &[Relation],
        limit: usize,
    ) -> Result<Vec<(i64, Relation, i64)>> {
        let (near, far) = ends(direction);
        let edges = match lens.view {
            ViewSource::Version(_) => "edges WHERE since <= $1 AND until > $1",
            ViewSource::Draft(_) => "draft_edges WHERE run_id = $1",
        };
        let relations = choices(relations.iter().map(|relation| relation.as_str()));
        let mut links = Vec::new();
        for chunk in ids.chunks(CHUNK) {
            let (ids, left) = (list(chunk), limit - links.len());
            let sql = format!(
                "SELECT {near} AS near, relation, {far} AS far FROM {edges} AND {near} IN {ids} AND relation IN {relations} LIMIT {left}"
            );
            links.extend(
                self.all(sql, lens.args(), |row| {
                    Ok((row.int("near")?, row.parsed("relation")?, row.int("far")?))
                })
                .await?,
            );
        }
        Ok(links)
    }

    /// As [`ReadTx::links`] with every relation, but with the key of each far end, and without findings.
    pub async fn neighbours(
        &mut self,
        lens: &VersionView,
        ids: &[i64],
        direction: Direction,
        limit: usize,
    ) -> Result<Vec<(i64, Relation, AssetKey)>> {
        let (near, far) = ends(direction);
        // An edge of a version holds only while both its ends do.
        let tables = match lens.view {
            ViewSource::Version(_) => {
                "edges e CROSS JOIN assets a WHERE e.since <= $1 AND e.until > $1"
            }
            ViewSource::Draft(_) => {
                "draft_edges e CROSS JOIN draft_assets a WHERE e.run_id = $1 AND a.run_id = $1 AND a.presence = 'seen'"
            }
        };
        let sql = format!(
            "SELECT e.{near} AS near, e.relation, a.kind, a.value FROM {tables} AND e.{near} IN {} AND a.id = e.{far}
             AND e.relation <> 'has_vulnerability' AND a.kind <> 'finding' LIMIT {limit}",
            list(ids)
        );
        self.all(sql, lens.args(), |row| {
            Ok((row.int("near")?, row.parsed("relation")?, row.key()?))
        })
        .await
    }

    /// The origin of an asset that some version has held.
    pub async fn origin(&mut self, id: i64) -> Result<Option<Origin>> {
        Ok(self
            .first(
                "SELECT origin FROM assets WHERE id = $1",
                args![id],
                |row| row.json("origin"),
            )
            .await?
            .flatten())
    }
}

impl WriteTx {
    pub async fn set_notes(&mut self, id: i64, notes: &Notes) -> Result<()> {
        let notes = if *notes == Notes::default() {
            "".into()
        } else {
            json(notes)
        };
        self.run(
            "UPDATE assets SET notes = $2 WHERE id = $1",
            args![id, notes],
        )
        .await?;
        self.queue_assets_for_mirror(&[id]).await
    }
}
