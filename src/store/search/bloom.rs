//! A bit-sliced Bloom index that lets a large graph be searched for any text or attribute, at about
//! 40 bytes per asset. Its tables are `sieves`, `sieve_blocks` and `sieve_slices`.
//!
//! The assets are divided into blocks by type and value, and the blocks into segments. A block has
//! the bits of every state of its assets, so one index serves all versions. The index is stored by
//! bit: a slice says which blocks of a segment have that bit, so a search reads only a few slices.
//!
//! A change only ever sets bits, which makes the index less selective. The column `room` counts
//! down the changes, and when it runs out the index is dropped and rebuilt.

use std::collections::{BTreeMap, HashMap};

use openssl::base64::{decode_block, encode_block};

use super::predicate::{Alternatives, BITS, set_bits_for_state};
use crate::model::{AssetKey, AssetType, ProjectId};
use crate::store::sql::{Arg, Row, args, id_list};
use crate::store::{CHUNK, Project, ReadTx, Result, StoreError, Transition, WriteTx};

/// The number of assets from which a graph is indexed. A smaller graph is scanned quickly enough.
pub const LARGE_GRAPH: i64 = 20_000;

/// Slices by segment and bit. A slice has one bit for each block of its segment, without trailing
/// zero bytes.
#[derive(Default)]
struct Slices(BTreeMap<(usize, usize), Vec<u8>>);

/// An index under construction. It keeps the slices of one segment in memory.
struct IndexBuilder {
    slices: Vec<Vec<u8>>,
    /// The rows of the blocks that have not been written yet.
    blocks: Vec<Vec<Arg>>,
    /// The number of the block that is being filled.
    number: usize,
}

impl ReadTx {
    /// Returns the blocks that may contain a match, starting with the block of `after`. Returns
    /// `None` if the index cannot narrow the search.
    pub(super) async fn candidate_blocks(
        &mut self,
        project_id: &ProjectId,
        kind: Option<AssetType>,
        after: Option<&AssetKey>,
        wanted: &[Alternatives],
    ) -> Result<Option<Vec<i64>>> {
        let wanted = Vec::from_iter(wanted.iter().filter_map(bits_to_test));
        if wanted.is_empty() {
            return Ok(None);
        }
        let from_kind = kind
            .or(after.map(|key| key.kind))
            .map_or("", AssetType::as_str);
        let to_kind = kind.or(indexed_kinds().pop()).map_or("", AssetType::as_str);
        let sql = format!(
            "SELECT {} AS low, {} AS high",
            block_number_sql("$2", "$3"),
            block_number_sql("$4", "$5")
        );
        let args = args![
            project_id,
            from_kind,
            after.map_or("", |key| &key.value),
            to_kind,
            AFTER_ALL_VALUES
        ];
        let bounds = self
            .fetch_first(sql, args, |row| {
                Ok((row.maybe_int("low")?, row.maybe_int("high")?))
            })
            .await?;
        let Some((first, Some(last))) = bounds else {
            return Ok(None);
        };
        let (first, last) = (first.unwrap_or(0) as usize, last as usize);
        let segments = (first / BLOCKS_PER_SEGMENT, last / BLOCKS_PER_SEGMENT);
        let slices = self
            .slices(
                project_id,
                wanted.iter().flatten().flatten().copied(),
                segments,
            )
            .await?;
        let blocks =
            (segments.0..=segments.1).flat_map(|segment| slices.matching_blocks(segment, &wanted));
        Ok(Some(
            blocks
                .filter(|block| (first..=last).contains(block))
                .map(|block| block as i64)
                .collect(),
        ))
    }

    async fn slices(
        &mut self,
        project_id: &ProjectId,
        bits: impl Iterator<Item = usize>,
        (first, last): (usize, usize),
    ) -> Result<Slices> {
        let sql = format!(
            "SELECT segment, bit, blocks FROM sieve_slices \
             WHERE project_id = $1 AND bit IN {} AND segment BETWEEN $2 AND $3",
            id_list(&Vec::from_iter(bits.map(|bit| bit as i64)))
        );
        let read = |row: &Row| {
            let slice = decode_block(&row.text("blocks")?)
                .map_err(|_| StoreError::Unreadable("the search index".to_owned()))?;
            Ok((
                (row.int("segment")? as usize, row.int("bit")? as usize),
                slice,
            ))
        };
        Ok(Slices(
            self.fetch_all(sql, args![project_id, first as i64, last as i64], read)
                .await?
                .into_iter()
                .collect(),
        ))
    }
}

impl WriteTx {
    /// Builds the project's Bloom index, unless it has one.
    pub async fn ensure_bloom_index(&mut self, project: &Project) -> Result<()> {
        let sql = "SELECT count(*) AS n FROM sieves WHERE project_id = $1";
        if self.fetch_int(sql, args![&project.id]).await? > 0 {
            return Ok(());
        }
        self.drop_bloom_index(project).await?;
        let mut builder = IndexBuilder {
            slices: vec![Vec::new(); BITS],
            blocks: Vec::new(),
            number: 0,
        };
        for kind in indexed_kinds() {
            builder.add_blocks(self, project, kind).await?;
        }
        builder.flush(self, project).await?;
        let room = (builder.number * ASSETS_PER_BLOCK / 16).max(CHUNK) as i64;
        self.insert(
            "sieves (org_id, project_id, room)",
            project.tenant(),
            vec![args![room]],
            "",
        )
        .await
    }

    pub(in crate::store) async fn drop_bloom_index(&mut self, project: &Project) -> Result<()> {
        for table in ["sieves", "sieve_blocks", "sieve_slices"] {
            self.execute(
                format!("DELETE FROM {table} WHERE project_id = $1"),
                args![&project.id],
            )
            .await?;
        }
        Ok(())
    }

    /// Adds new states to the project's Bloom index, if it has one.
    pub(in crate::store) async fn add_to_bloom_index(
        &mut self,
        project: &Project,
        transitions: &[Transition],
    ) -> Result<()> {
        let new_states = transitions
            .iter()
            .filter(|transition| transition.key.kind != AssetType::Finding);
        let new_states = Vec::from_iter(new_states.filter_map(|transition| {
            Some((
                transition.id,
                (&transition.key.value, transition.after.as_ref()?),
            ))
        }));
        for chunk in new_states.chunks(CHUNK) {
            let sql = "UPDATE sieves SET room = room - $2 WHERE project_id = $1 RETURNING room";
            match self
                .fetch_first(sql, args![&project.id, chunk.len() as i64], |row| {
                    row.int("room")
                })
                .await?
            {
                None => return Ok(()),
                Some(..0) => return self.drop_bloom_index(project).await,
                Some(_) => {}
            }
            let ids = id_list(&Vec::from_iter(chunk.iter().map(|(id, _)| *id)));
            let sql = format!(
                "SELECT a.id, {} AS block FROM assets a WHERE a.id IN {ids}",
                block_number_sql("a.kind", "a.value")
            );
            let blocks = self.fetch_all(sql, args![&project.id], |row| {
                Ok((row.int("id")?, row.int("block")? as usize))
            });
            let blocks: HashMap<i64, usize> = blocks.await?.into_iter().collect();
            let mut by_segment = BTreeMap::<usize, BTreeMap<usize, Vec<u8>>>::new();
            for (id, (value, state)) in chunk {
                let Some(block) = blocks.get(id) else {
                    continue;
                };
                let slices = by_segment.entry(block / BLOCKS_PER_SEGMENT).or_default();
                set_bits_for_state(value, state.status, &state.attributes, &mut |bit| {
                    set_block(slices.entry(bit).or_default(), *block)
                });
            }
            for (segment, mut new) in by_segment {
                let known = self
                    .slices(project.id(), new.keys().copied(), (segment, segment))
                    .await?;
                new.retain(|bit, slice| {
                    let known = known.get(segment, *bit);
                    union_with(slice, known);
                    slice != known
                });
                self.put_slices(project, segment, new).await?;
            }
        }
        Ok(())
    }

    async fn put_slices(
        &mut self,
        project: &Project,
        segment: usize,
        slices: impl IntoIterator<Item = (usize, Vec<u8>)>,
    ) -> Result<()> {
        let rows = slices.into_iter().filter(|(_, slice)| !slice.is_empty());
        let rows = rows
            .map(|(bit, slice)| args![segment as i64, bit as i64, encode_block(&slice)])
            .collect();
        let replace =
            "ON CONFLICT (bit, project_id, segment) DO UPDATE SET blocks = excluded.blocks";
        self.insert(
            "sieve_slices (org_id, project_id, segment, bit, blocks)",
            project.tenant(),
            rows,
            replace,
        )
        .await
    }
}

impl IndexBuilder {
    /// Adds the blocks of one asset type. They cover every possible value, even if the type has no
    /// asset yet.
    async fn add_blocks(
        &mut self,
        tx: &mut WriteTx,
        project: &Project,
        kind: AssetType,
    ) -> Result<()> {
        let sql = format!(
            "SELECT a.value, s.status, s.attributes FROM (SELECT id, value FROM assets \
             WHERE project_id = $1 AND kind = $2 AND value > $3 ORDER BY value LIMIT {CHUNK}) a \
             LEFT JOIN states s ON s.asset_id = a.id"
        );
        let (mut low, mut last, mut filled) = (String::new(), String::new(), 0);
        loop {
            let read = |row: &Row| {
                Ok((
                    row.text("value")?,
                    crate::store::states::state(row, "status", "attributes")?,
                ))
            };
            let mut rows = tx
                .fetch_all(sql.clone(), args![&project.id, kind.as_str(), &last], read)
                .await?;
            if rows.is_empty() {
                return self
                    .end_block(tx, project, args![kind.as_str(), low, AFTER_ALL_VALUES])
                    .await;
            }
            rows.sort_by(|one, other| one.0.cmp(&other.0));
            for (value, state) in rows {
                if value != last && filled == ASSETS_PER_BLOCK {
                    let low = std::mem::replace(&mut low, value.clone());
                    self.end_block(tx, project, args![kind.as_str(), low, &value])
                        .await?;
                    filled = 0;
                }
                if let Some(state) = state {
                    set_bits_for_state(&value, state.status, &state.attributes, &mut |bit| {
                        set_block(&mut self.slices[bit], self.number)
                    });
                }
                filled += usize::from(value != last);
                last = value;
            }
        }
    }

    async fn end_block(
        &mut self,
        tx: &mut WriteTx,
        project: &Project,
        range: Vec<Arg>,
    ) -> Result<()> {
        self.blocks
            .push([args![self.number as i64], range].concat());
        self.number += 1;
        if self.number.is_multiple_of(BLOCKS_PER_SEGMENT) {
            self.flush(tx, project).await
        } else {
            Ok(())
        }
    }

    async fn flush(&mut self, tx: &mut WriteTx, project: &Project) -> Result<()> {
        let into = "sieve_blocks (org_id, project_id, number, kind, low, high)";
        tx.insert(into, project.tenant(), std::mem::take(&mut self.blocks), "")
            .await?;
        for (first, slices) in (0..).step_by(CHUNK).zip(self.slices.chunks_mut(CHUNK)) {
            let slices = Vec::from_iter((first..).zip(slices.iter_mut().map(std::mem::take)));
            tx.put_slices(project, (self.number - 1) / BLOCKS_PER_SEGMENT, slices)
                .await?;
        }
        Ok(())
    }
}

impl Slices {
    fn get(&self, segment: usize, bit: usize) -> &[u8] {
        self.0.get(&(segment, bit)).map_or(&[], Vec::as_slice)
    }

    /// Returns the blocks of a segment that have, for each item of `wanted`, all the bits of one of
    /// its alternatives.
    fn matching_blocks(&self, segment: usize, wanted: &[Vec<Vec<usize>>]) -> Vec<usize> {
        let mut candidates = vec![u8::MAX; BLOCKS_PER_SEGMENT / 8];
        for alternatives in wanted {
            let mut matches_any = Vec::new();
            for bits in alternatives {
                let mut matches_all = candidates.clone();
                for &bit in bits {
                    let slice = self.get(segment, bit);
                    matches_all.truncate(slice.len());
                    for (byte, other) in matches_all.iter_mut().zip(slice) {
                        *byte &= other;
                    }
                }
                union_with(&mut matches_any, &matches_all);
            }
            candidates = matches_any;
        }
        let mut blocks = Vec::new();
        for (index, byte) in candidates.into_iter().enumerate() {
            for bit in 0..8 {
                if byte & (1 << bit) != 0 {
                    blocks.push(segment * BLOCKS_PER_SEGMENT + 8 * index + bit);
                }
            }
        }
        blocks
    }
}

/// Picks a few bits for each alternative, spread over its predicates. Returns `None` if an
/// alternative has no bits, and so matches every block.
fn bits_to_test(Alternatives(alternatives): &Alternatives) -> Option<Vec<Vec<usize>>> {
    let max_bits = (4 * MAX_BITS / alternatives.len().max(1)).clamp(4, MAX_BITS);
    let sample_bits = |predicates: &Vec<super::IndexPredicate>| {
        let bits = Vec::from_iter(predicates.iter().flat_map(super::IndexPredicate::bits));
        let (head, rest) = bits.split_at(bits.len().min(4));
        let rest = rest
            .iter()
            .step_by(rest.len() / max_bits + 1)
            .take(max_bits - 4);
        Some(Vec::from_iter(head.iter().chain(rest).copied())).filter(|bits| !bits.is_empty())
    };
    alternatives.iter().map(sample_bits).collect()
}

/// Returns the asset types that the index covers, in the database's order.
fn indexed_kinds() -> Vec<AssetType> {
    let mut types = Vec::from_iter(
        AssetType::ALL
            .iter()
            .copied()
            .filter(|kind| *kind != AssetType::Finding),
    );
    types.sort_by_key(|kind| kind.as_str());
    types
}

/// Returns a subquery for the number of the block that a value falls into, in the project `$1`.
fn block_number_sql(kind: &str, value: &str) -> String {
    format!(
        "(SELECT b.number FROM sieve_blocks b WHERE b.project_id = $1 AND b.kind = {kind} \
         AND b.low <= {value} ORDER BY b.low DESC LIMIT 1)"
    )
}

fn set_block(slice: &mut Vec<u8>, block: usize) {
    let offset = block % BLOCKS_PER_SEGMENT;
    if slice.len() <= offset / 8 {
        slice.resize(offset / 8 + 1, 0);
    }
    slice[offset / 8] |= 1 << (offset % 8);
}

fn union_with(slice: &mut Vec<u8>, other: &[u8]) {
    slice.resize(slice.len().max(other.len()), 0);
    for (byte, other) in slice.iter_mut().zip(other) {
        *byte |= other;
    }
}

/// A block has this many assets when it is built. Later assets make it grow.
const ASSETS_PER_BLOCK: usize = 32;
/// At this size, three full slices fill one SQLite page. Tests use a small size, so that few assets
/// are enough to cross the end of a segment.
const BLOCKS_PER_SEGMENT: usize = if cfg!(test) { 16 } else { 7680 };
const MAX_BITS: usize = 24;
/// This sorts after every value.
const AFTER_ALL_VALUES: &str = "\u{10ffff}";
