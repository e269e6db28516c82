//! Reads only the nodes that may match a search, ordered by type and value.
//!
//! `predicate` describes the wanted rows. The Bloom index in `bloom` uses that to skip whole blocks
//! of assets, and the database uses it to skip rows. Both can let through false positives, so the
//! caller tests each node.

mod bloom;
mod predicate;

pub use bloom::LARGE_GRAPH;
pub use predicate::{Alternatives, IndexPredicate};

use super::sql::{Arg, bind, id_list};
use super::{CHUNK, Node, NodeFilter, ReadTx, Result, VersionView, ViewSource};
use crate::model::AssetKey;

/// A cursor over the nodes that may match.
pub struct Search<'a> {
    view: &'a VersionView,
    filter: &'a NodeFilter,
    wanted: Vec<Alternatives>,
    after: Option<AssetKey>,
    /// The blocks that remain to be read, or `None` if no Bloom index applies.
    blocks: Option<Vec<i64>>,
    /// The number of nodes, and of blocks, to read next. It starts small, because most callers want
    /// few.
    page_size: usize,
}

impl<'a> Search<'a> {
    /// Begins a search that starts after the key `after`.
    pub async fn begin(
        tx: &mut ReadTx,
        view: &'a VersionView,
        filter: &'a NodeFilter,
        wanted: Vec<Alternatives>,
        after: Option<AssetKey>,
    ) -> Result<Self> {
        let blocks = match (&view.view, &filter.host) {
            (ViewSource::Version(_), None) => {
                tx.candidate_blocks(view.project.id(), filter.kind, after.as_ref(), &wanted)
                    .await?
            }
            _ => None,
        };
        Ok(Self {
            view,
            filter,
            wanted,
            after,
            blocks,
            page_size: 64,
        })
    }

    /// Returns the next page of candidates, which may be empty, or `None` at the end.
    pub async fn next(&mut self, tx: &mut ReadTx) -> Result<Option<Vec<Node>>> {
        if self.blocks.as_ref().is_some_and(Vec::is_empty) {
            return Ok(None);
        }
        let (mut rows, mut args) = self.view.selection(
            tx,
            self.filter,
            self.after.as_ref().filter(|_| self.blocks.is_none()),
        );
        rows += &self.predicates_sql(if tx.is_sqlite() { "LIKE" } else { "ILIKE" }, &mut args);
        let page_size = self.page_size;
        let window = self
            .blocks
            .as_ref()
            .map_or(0, |blocks| blocks.len().min(page_size));
        let nodes = match &self.blocks {
            None => {
                tx.nodes_in_order(self.filter, rows, args, page_size)
                    .await?
            }
            Some(blocks) => {
                // Each block is scanned from its own start, so `|| ''` hides the last key from the
                // index.
                let (kind, value) = self
                    .after
                    .as_ref()
                    .map_or(("", ""), |key| (key.kind.as_str(), &key.value));
                let after_cursor = format!(
                    "(n.kind || '', n.value) > ({}, {})",
                    bind(&mut args, kind),
                    bind(&mut args, value)
                );
                let rows = format!(
                    "{rows} AND {after_cursor} AND n.kind = b.kind || '' AND n.value >= b.low \
                     AND n.value < b.high"
                );
                let blocks = format!(
                    "b.number IN {} AND b.project_id || '' = $2",
                    id_list(&blocks[..window])
                );
                let sql = if tx.is_sqlite() {
                    format!(
                        "SELECT n.* FROM sieve_blocks b CROSS JOIN {rows} AND {blocks} \
                         ORDER BY b.number, n.value LIMIT {page_size}"
                    )
                } else {
                    // PostgreSQL reads block by block, and so can stop early, only if the whole
                    // result needs no sorting.
                    format!(
                        "SELECT n.* FROM (SELECT * FROM sieve_blocks b WHERE {blocks} \
                         ORDER BY b.number OFFSET 0) b CROSS JOIN LATERAL (SELECT * FROM {rows} \
                         ORDER BY n.value OFFSET 0) n LIMIT {page_size}"
                    )
                };
                tx.fetch_all(sql, args, Node::read).await?
            }
        };
        if nodes.len() < page_size {
            // A short page means that these blocks are exhausted. Without an index, this leaves an
            // empty list, which ends the search.
            self.blocks.get_or_insert_default().drain(..window);
        }
        self.after = nodes
            .last()
            .map(|node| node.asset.key.clone())
            .or(self.after.take());
        self.page_size = (page_size * 4).min(CHUNK);
        Ok(Some(nodes))
    }

    fn predicates_sql(&self, like: &str, args: &mut Vec<Arg>) -> String {
        let mut sql = String::new();
        for Alternatives(alternatives) in &self.wanted {
            let mut any = vec!["FALSE".to_owned()];
            for predicates in alternatives {
                let all = predicates
                    .iter()
                    .take(MAX_SQL_PREDICATES)
                    .map(|predicate| format!(" AND {}", predicate.sql(like, args)));
                any.push(format!("TRUE{}", all.collect::<String>()));
            }
            sql += &format!(" AND ({})", any.join(" OR "));
        }
        sql
    }
}

/// The maximum number of predicates of one alternative that the database tests.
const MAX_SQL_PREDICATES: usize = 3;
