//! Reads, by type and value, only those nodes that may match: the sieve passes over blocks, and the database over rows.

mod clue;
mod sieve;

pub use clue::{Alternatives, IndexPredicate};
pub use sieve::LARGE_GRAPH;

use super::sql::{Arg, bind, list};
use super::{CHUNK, Node, NodeFilter, ReadTx, Result, VersionView, ViewSource};
use crate::model::AssetKey;

pub struct Search<'a> {
    lens: &'a VersionView,
    filter: &'a NodeFilter,
    wanted: Vec<Alternatives>,
    after: Option<AssetKey>,
    /// The blocks that are left to read. `None` without a sieve.
    blocks: Option<Vec<i64>>,
    /// How many nodes, and blocks, are read next. Most callers want few.
    size: usize,
}

impl<'a> Search<'a> {
    /// From behind a key.
    pub async fn begin(
        tx: &mut ReadTx,
        lens: &'a VersionView,
        filter: &'a NodeFilter,
        wanted: Vec<Alternatives>,
        after: Option<AssetKey>,
    ) -> Result<Self> {
        let blocks = match (&lens.view, &filter.host) {
            (ViewSource::Version(_), None) => {
                tx.candidate_blocks(lens.project.id(), filter.kind, after.as_ref(), &wanted)
                    .await?
            }
            _ => None,
        };
        Ok(Self {
            lens,
            filter,
            wanted,
            after,
            blocks,
            size: 64,
        })
    }

    /// Some more nodes, or `None` at the end.
    pub async fn next(&mut self, tx: &mut ReadTx) -> Result<Option<Vec<Node>>> {
        if self.blocks.as_ref().is_some_and(Vec::is_empty) {
            return Ok(None);
        }
        let (mut rows, mut args) = self.lens.selection(
            tx,
            self.filter,
            self.after.as_ref().filter(|_| self.blocks.is_none()),
        );
        rows += &self.clues(if tx.is_sqlite() { "LIKE" } else { "ILIKE" }, &mut args);
        let (size, window) = (
            self.size,
            self.blocks
                .as_ref()
                .map_or(0, |blocks| blocks.len().min(self.size)),
        );
        let nodes = match &self.blocks {
            None => tx.nodes_in_order(self.filter, rows, args, size).await?,
            Some(blocks) => {
                // Each block is entered at its own start, so the index is not told of the last key.
                let (kind, value) = self
                    .after
                    .as_ref()
                    .map_or(("", ""), |key| (key.kind.as_str(), &key.value));
                let behind = format!(
                    "(n.kind || '', n.value) > ({}, {})",
                    bind(&mut args, kind),
                    bind(&mut args, value)
                );
                let rows = format!(
                    "{rows} AND {behind} AND n.kind = b.kind || '' AND n.value >= b.low AND n.value < b.high"
                );
                let blocks = format!(
                    "b.number IN {} AND b.project_id || '' = $2",
                    list(&blocks[..window])
                );
                let sql = if tx.is_sqlite() {
                    format!(
                        "SELECT n.* FROM sieve_blocks b CROSS JOIN {rows} AND {blocks} ORDER BY b.number, n.value LIMIT {size}"
                    )
                } else {
                    // It reads block after block, and so can stop early, only if the whole is not to be sorted.
                    format!(
                        "SELECT n.* FROM (SELECT * FROM sieve_blocks b WHERE {blocks} ORDER BY b.number OFFSET 0) b
                         CROSS JOIN LATERAL (SELECT * FROM {rows} ORDER BY n.value OFFSET 0) n LIMIT {size}"
                    )
                };
                tx.all(sql, args, Node::read).await?
            }
        };
        if nodes.len() < size {
            self.blocks.get_or_insert_default().drain(..window);
        }
        self.after = nodes
            .last()
            .map(|node| node.asset.key.clone())
            .or(self.after.take());
        self.size = (size * 4).min(CHUNK);
        Ok(Some(nodes))
    }

    fn clues(&self, like: &str, args: &mut Vec<Arg>) -> String {
        let mut sql = String::new();
        for Alternatives(alternatives) in &self.wanted {
            let mut any = vec!["FALSE".to_owned()];
            for clues in alternatives {
                let all = clues
                    .iter()
                    .take(MOST_CLUES)
                    .map(|clue| format!(" AND {}", clue.sql(like, args)));
                any.push(format!("TRUE{}", all.collect::<String>()));
            }
            sql += &format!(" AND ({})", any.join(" OR "));
        }
        sql
    }
}

/// Of one alternative, that the database tests.
const MOST_CLUES: usize = 3;
