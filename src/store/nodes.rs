//! Reads the nodes and edges of the graph, from a version or from a run's draft.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::edges::ends;
use super::sql::{Arg, Row, args, bind, id_list, json, word_list};
use super::{CHUNK, Project, ReadTx, Result, WriteTx};
use crate::model::{
    Asset, AssetKey, AssetStatus, AssetType, Attribute, AttributeMap, Attributes, Direction,
    Finding, Origin, Relation,
};
use crate::triage::Criticality;

/// Where a [`VersionView`] reads from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ViewSource {
    Version(i64),
    /// What this run has seen so far.
    Draft(String),
}

/// The graph that a reader sees: one version or draft of a project, with or without muted findings.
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
    /// `None` selects every type except findings.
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

    /// Returns a subquery `n` of the view's nodes, which expects the version or run as `$1`. It
    /// needs no condition on the project, because asset ids and run ids are unique to a project.
    fn nodes(&self, tx: &ReadTx) -> String {
        let muted = i64::from(self.with_muted);
        let is_valid = "s.asset_id = a.id AND s.since <= $1 AND s.until > $1";
        // Both forms make the database look up each asset's state, and never scan the states of
        // all projects.
        let state = if tx.is_sqlite() {
            format!("states s ON {is_valid}")
        } else {
            format!("LATERAL (SELECT * FROM states s WHERE {is_valid} OFFSET 0) s")
        };
        match self.view {
            ViewSource::Version(_) => format!(
                "(SELECT a.id, a.project_id, a.kind, a.value, a.host, a.sources, a.origin, \
                 a.first_seen, a.last_seen, a.notes, s.status, s.attributes \
                 FROM assets a CROSS JOIN {state} WHERE a.muted <= {muted}) n"
            ),
            ViewSource::Draft(_) => format!(
                "(SELECT d.id, d.project_id, d.kind, d.value, d.host, d.sources, d.origin, \
                 coalesce(a.first_seen, d.seen_at) AS first_seen, d.seen_at AS last_seen, \
                 a.notes, 'confirmed' AS status, d.attributes FROM draft_assets d \
                 LEFT JOIN assets a ON a.id = d.id WHERE d.run_id = $1 AND d.presence = 'seen' \
                 AND coalesce(a.muted, 0) <= {muted}) n"
            ),
        }
    }

    fn args(&self) -> Vec<Arg> {
        match &self.view {
            ViewSource::Version(number) => args![*number],
            ViewSource::Draft(run_id) => args![run_id],
        }
    }

    /// Returns the SQL that follows `FROM` to select the nodes after the key `after`, as `n`. The
    /// project is bound as `$2`.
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
            // This repeats the condition of the partial index `draft_assets_in_order`, so that the
            // index applies.
            sql += " AND n.kind <> ''";
        }
        // Appending `|| ''` makes the database use the more selective index on the host.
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
    /// Returns the next page of nodes after `after`, ordered by type and value.
    pub async fn nodes(
        &mut self,
        view: &VersionView,
        filter: &NodeFilter,
        after: Option<&AssetKey>,
        limit: usize,
    ) -> Result<Vec<Node>> {
        let (selection, args) = view.selection(self, filter, after);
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
        self.fetch_all(
            format!("SELECT * FROM {selection}{vetted} ORDER BY {order} LIMIT {limit}"),
            args,
            Node::read,
        )
        .await
    }

    /// Returns those of `ids` that the view contains, ordered by type and value.
    pub async fn nodes_by_id(&mut self, view: &VersionView, ids: &[i64]) -> Result<Vec<Node>> {
        let mut nodes = Vec::new();
        for chunk in ids.chunks(CHUNK) {
            let sql = format!(
                "SELECT * FROM {} WHERE id IN {}{}",
                view.nodes(self),
                id_list(chunk),
                self.only_vetted_assets("n")
            );
            nodes.extend(self.fetch_all(sql, view.args(), Node::read).await?);
        }
        nodes.sort_by(|one, other| one.asset.key.cmp(&other.asset.key));
        Ok(nodes)
    }

    pub async fn node(&mut self, view: &VersionView, key: &AssetKey) -> Result<Option<Node>> {
        let sql = format!(
            "SELECT * FROM {} WHERE id = $2{}",
            view.nodes(self),
            self.only_vetted_assets("n")
        );
        self.fetch_first(
            sql,
            [view.args(), args![view.project.asset_id(key)]].concat(),
            Node::read,
        )
        .await
    }

    /// Counts the nodes by type and status, without findings.
    pub async fn count_nodes(
        &mut self,
        view: &VersionView,
    ) -> Result<Vec<(AssetType, AssetStatus, i64)>> {
        let (sql, args) = view.selection(self, &NodeFilter::default(), None);
        let sql =
            format!("SELECT kind, status, count(*) AS total FROM {sql} GROUP BY kind, status");
        self.fetch_all(sql, args, |row| {
            Ok((
                row.parsed("kind")?,
                row.parsed("status")?,
                row.int("total")?,
            ))
        })
        .await
    }

    /// Returns up to `limit` edges that leave or enter these nodes, each as its near end, its
    /// relation and its far end.
    pub async fn links(
        &mut self,
        view: &VersionView,
        ids: &[i64],
        direction: Direction,
        relations: &[Relation],
        limit: usize,
    ) -> Result<Vec<(i64, Relation, i64)>> {
        let (near, far) = ends(direction);
        let edges = match view.view {
            ViewSource::Version(_) => "edges WHERE since <= $1 AND until > $1",
            ViewSource::Draft(_) => "draft_edges WHERE run_id = $1",
        };
        let relations = word_list(relations.iter().map(|relation| relation.as_str()));
        let mut links = Vec::new();
        for chunk in ids.chunks(CHUNK) {
            let (ids, left) = (id_list(chunk), limit - links.len());
            let sql = format!(
                "SELECT {near} AS near, relation, {far} AS far \
                 FROM {edges} AND {near} IN {ids} AND relation IN {relations} LIMIT {left}"
            );
            links.extend(
                self.fetch_all(sql, view.args(), |row| {
                    Ok((row.int("near")?, row.parsed("relation")?, row.int("far")?))
                })
                .await?,
            );
        }
        Ok(links)
    }

    /// Works like [`ReadTx::links`] for every relation, but returns the key of each far end and
    /// leaves out findings.
    pub async fn neighbours(
        &mut self,
        view: &VersionView,
        ids: &[i64],
        direction: Direction,
        limit: usize,
    ) -> Result<Vec<(i64, Relation, AssetKey)>> {
        let (near, far) = ends(direction);
        // A version's edge exists only while both of its ends do, so the far end's state needs no
        // check.
        let tables = match view.view {
            ViewSource::Version(_) => {
                "edges e CROSS JOIN assets a WHERE e.since <= $1 AND e.until > $1"
            }
            ViewSource::Draft(_) => {
                "draft_edges e CROSS JOIN draft_assets a \
                 WHERE e.run_id = $1 AND a.run_id = $1 AND a.presence = 'seen'"
            }
        };
        let sql = format!(
            "SELECT e.{near} AS near, e.relation, a.kind, a.value \
             FROM {tables} AND e.{near} IN {} AND a.id = e.{far} \
             AND e.relation <> 'has_vulnerability' AND a.kind <> 'finding' LIMIT {limit}",
            id_list(ids)
        );
        self.fetch_all(sql, view.args(), |row| {
            Ok((row.int("near")?, row.parsed("relation")?, row.key()?))
        })
        .await
    }

    /// Returns how an asset was first discovered, if any version has contained it.
    pub async fn origin(&mut self, id: i64) -> Result<Option<Origin>> {
        Ok(self
            .fetch_first(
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
        self.execute(
            "UPDATE assets SET notes = $2 WHERE id = $1",
            args![id, notes],
        )
        .await?;
        self.queue_assets_for_mirror(&[id]).await
    }
}
