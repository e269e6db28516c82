//! An index of a large graph for any text and attribute, at about 40 bytes an asset.
//!
//! The assets are cut, by type and value, into blocks. A block has the bits of every state of its assets, so one sieve
//! serves all versions. It is stored by bit: a slice says which blocks have that bit, and a search reads a few slices.
//! A change only ever sets bits. After many, the sieve is dropped and made anew.

use std::collections::{BTreeMap, HashMap};

use openssl::base64::{decode_block, encode_block};

use super::clue::{Alternatives, BITS, sign};
use crate::model::ProjectId;
use crate::model::{AssetKey, AssetType};
use crate::store::sql::{Arg, Row, args, list};
use crate::store::{CHUNK, Project, ReadTx, Result, StoreError, Transition, WriteTx};

/// A graph with fewer assets is read through quickly enough.
pub const LARGE_GRAPH: i64 = 20_000;

/// By segment and bit. A slice has a bit for each block of its segment, and lacks the zeros at its end.
#[derive(Default)]
struct Slices(BTreeMap<(usize, usize), Vec<u8>>);

/// A sieve that is being made. It holds the slices of one segment.
struct Making {
    slices: Vec<Vec<u8>>,
    /// Those that are not written yet.
    blocks: Vec<Vec<Arg>>,
    number: usize,
}

impl ReadTx {
    /// The blocks, from that of a key on, that may hold what is wanted. `None` if the sieve cannot tell.
    pub(super) async fn candidate_blocks(
        &mut self,
        project_id: &ProjectId,
        kind: Option<AssetType>,
        after: Option<&AssetKey>,
        wanted: &[Alternatives],
    ) -> Result<Option<Vec<i64>>> {
        let wanted = Vec::from_iter(wanted.iter().filter_map(bits_of));
        if wanted.is_empty() {
            return Ok(None);
        }
        let from_kind = kind
            .or(after.map(|key| key.kind))
            .map_or("", AssetType::as_str);
        let to_kind = kind.or(kinds().pop()).map_or("", AssetType::as_str);
        let sql = format!(
            "SELECT {} AS low, {} AS high",
            block_of("$2", "$3"),
            block_of("$4", "$5")
        );
        let args = args![
            project_id,
            from_kind,
            after.map_or("", |key| &key.value),
            to_kind,
            END
        ];
        let bounds = self
            .first(sql, args, |row| {
                Ok((row.maybe_int("low")?, row.maybe_int("high")?))
            })
            .await?;
        let Some((first, Some(last))) = bounds else {
            return Ok(None);
        };
        let (first, last) = (first.unwrap_or(0) as usize, last as usize);
        let segments = (first / SEGMENT, last / SEGMENT);
        let slices = self
            .slices(
                project_id,
                wanted.iter().flatten().flatten().copied(),
                segments,
            )
            .await?;
        let blocks = (segments.0..=segments.1).flat_map(|segment| slices.fitting(segment, &wanted));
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
            "SELECT segment, bit, blocks FROM sieve_slices WHERE project_id = $1 AND bit IN {} AND segment BETWEEN $2 AND $3",
            list(&Vec::from_iter(bits.map(|bit| bit as i64)))
        );
        let read = |row: &Row| {
            let slice = decode_block(&row.text("blocks")?)
                .map_err(|_| StoreError::Unreadable("a sieve".to_owned()))?;
            Ok((
                (row.int("segment")? as usize, row.int("bit")? as usize),
                slice,
            ))
        };
        Ok(Slices(
            self.all(sql, args![project_id, first as i64, last as i64], read)
                .await?
                .into_iter()
                .collect(),
        ))
    }
}

impl WriteTx {
    /// Makes the project's sieve, unless it has one.
    pub async fn ensure_bloom_index(&mut self, project: &Project) -> Result<()> {
        if self
            .number(
                "SELECT count(*) AS n FROM sieves WHERE project_id = $1",
                args![&project.id],
            )
            .await?
            > 0
        {
            return Ok(());
        }
        self.drop_bloom_index(project).await?;
        let mut making = Making {
            slices: vec![Vec::new(); BITS],
            blocks: Vec::new(),
            number: 0,
        };
        for kind in kinds() {
            making.add_blocks(self, project, kind).await?;
        }
        making.flush(self, project).await?;
        let room = (making.number * BLOCK / 16).max(CHUNK) as i64;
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
            self.run(
                format!("DELETE FROM {table} WHERE project_id = $1"),
                args![&project.id],
            )
            .await?;
        }
        Ok(())
    }

    /// Adds new states to the project's sieve, if it has one.
    pub(in crate::store) async fn add_to_bloom_index(
        &mut self,
        project: &Project,
        transitions: &[Transition],
    ) -> Result<()> {
        let begun = transitions
            .iter()
            .filter(|it| it.key.kind != AssetType::Finding);
        let begun = Vec::from_iter(
            begun.filter_map(|it| Some((it.id, (&it.key.value, it.after.as_ref()?)))),
        );
        for chunk in begun.chunks(CHUNK) {
            let sql = "UPDATE sieves SET room = room - $2 WHERE project_id = $1 RETURNING room";
            match self
                .first(sql, args![&project.id, chunk.len() as i64], |row| {
                    row.int("room")
                })
                .await?
            {
                None => return Ok(()),
                Some(..0) => return self.drop_bloom_index(project).await,
                Some(_) => {}
            }
            let ids = list(&Vec::from_iter(chunk.iter().map(|(id, _)| *id)));
            let sql = format!(
                "SELECT a.id, {} AS block FROM assets a WHERE a.id IN {ids}",
                block_of("a.kind", "a.value")
            );
            let blocks = self.all(sql, args![&project.id], |row| {
                Ok((row.int("id")?, row.int("block")? as usize))
            });
            let blocks: HashMap<i64, usize> = blocks.await?.into_iter().collect();
            let mut by_segment = BTreeMap::<usize, BTreeMap<usize, Vec<u8>>>::new();
            for (id, (value, state)) in chunk {
                let Some(block) = blocks.get(id) else {
                    continue;
                };
                let slices = by_segment.entry(block / SEGMENT).or_default();
                sign(value, state.status, &state.attributes, &mut |bit| {
                    set(slices.entry(bit).or_default(), *block)
                });
            }
            for (segment, mut new) in by_segment {
                let known = self
                    .slices(project.id(), new.keys().copied(), (segment, segment))
                    .await?;
                new.retain(|bit, slice| {
                    let known = known.of(segment, *bit);
                    unite(slice, known);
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

impl Making {
    /// Every value falls into one of a type's blocks, even if the type has no asset yet.
    async fn add_blocks(
        &mut self,
        tx: &mut WriteTx,
        project: &Project,
        kind: AssetType,
    ) -> Result<()> {
        let sql = format!(
            "SELECT a.value, s.status, s.attributes
             FROM (SELECT id, value FROM assets WHERE project_id = $1 AND kind = $2 AND value > $3 ORDER BY value LIMIT {CHUNK}) a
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
                .all(sql.clone(), args![&project.id, kind.as_str(), &last], read)
                .await?;
            if rows.is_empty() {
                return self
                    .end_block(tx, project, args![kind.as_str(), low, END])
                    .await;
            }
            rows.sort_by(|one, other| one.0.cmp(&other.0));
            for (value, state) in rows {
                if value != last && filled == BLOCK {
                    let low = std::mem::replace(&mut low, value.clone());
                    self.end_block(tx, project, args![kind.as_str(), low, &value])
                        .await?;
                    filled = 0;
                }
                if let Some(state) = state {
                    sign(&value, state.status, &state.attributes, &mut |bit| {
                        set(&mut self.slices[bit], self.number)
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
        if self.number.is_multiple_of(SEGMENT) {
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
            tx.put_slices(project, (self.number - 1) / SEGMENT, slices)
                .await?;
        }
        Ok(())
    }
}

impl Slices {
    fn of(&self, segment: usize, bit: usize) -> &[u8] {
        self.0.get(&(segment, bit)).map_or(&[], Vec::as_slice)
    }

    /// The blocks of a segment that have, for each of `wanted`, all the bits of one of its alternatives.
    fn fitting(&self, segment: usize, wanted: &[Vec<Vec<usize>>]) -> Vec<usize> {
        let mut all = vec![u8::MAX; SEGMENT / 8];
        for alternatives in wanted {
            let mut any = Vec::new();
            for bits in alternatives {
                let mut each = all.clone();
                for slice in bits.iter().map(|bit| self.of(segment, *bit)) {
                    each.truncate(slice.len());
                    each.iter_mut()
                        .zip(slice)
                        .for_each(|(byte, other)| *byte &= other);
                }
                unite(&mut any, &each);
            }
            all = any;
        }
        let bytes = all.into_iter().enumerate().filter(|(_, byte)| *byte != 0);
        let places = bytes.flat_map(|(at, byte)| {
            (0..8)
                .filter(move |bit| byte >> bit & 1 == 1)
                .map(move |bit| 8 * at + bit)
        });
        places.map(|place| segment * SEGMENT + place).collect()
    }
}

/// A few bits for each alternative, from all along its clues. `None` if one has none, and so fits every block.
fn bits_of(Alternatives(alternatives): &Alternatives) -> Option<Vec<Vec<usize>>> {
    let most = (4 * MOST_BITS / alternatives.len().max(1)).clamp(4, MOST_BITS);
    let few = |clues: &Vec<super::IndexPredicate>| {
        let bits = Vec::from_iter(clues.iter().flat_map(super::IndexPredicate::bits));
        let (head, rest) = bits.split_at(bits.len().min(4));
        let rest = rest.iter().step_by(rest.len() / most + 1).take(most - 4);
        Some(Vec::from_iter(head.iter().chain(rest).copied())).filter(|bits| !bits.is_empty())
    };
    alternatives.iter().map(few).collect()
}

/// The types that a sieve holds, in the database's order.
fn kinds() -> Vec<AssetType> {
    let mut kinds = Vec::from_iter(
        AssetType::ALL
            .iter()
            .copied()
            .filter(|kind| *kind != AssetType::Finding),
    );
    kinds.sort_by_key(|kind| kind.as_str());
    kinds
}

/// SQL for the number of the block, in the project `$1`, into which a value falls.
fn block_of(kind: &str, value: &str) -> String {
    format!(
        "(SELECT b.number FROM sieve_blocks b WHERE b.project_id = $1 AND b.kind = {kind} AND b.low <= {value}
          ORDER BY b.low DESC LIMIT 1)"
    )
}

fn set(slice: &mut Vec<u8>, block: usize) {
    let place = block % SEGMENT;
    if slice.len() <= place / 8 {
        slice.resize(place / 8 + 1, 0);
    }
    slice[place / 8] |= 1 << (place % 8);
}

fn unite(slice: &mut Vec<u8>, other: &[u8]) {
    slice.resize(slice.len().max(other.len()), 0);
    slice
        .iter_mut()
        .zip(other)
        .for_each(|(byte, other)| *byte |= other);
}

/// Assets in a block, when it is made.
const BLOCK: usize = 32;
/// Blocks in a segment. Three whole slices fill a page of SQLite. Tests need few assets to pass a segment's end.
const SEGMENT: usize = if cfg!(test) { 16 } else { 7680 };
const MOST_BITS: usize = 24;
/// Behind every value.
const END: &str = "\u{10ffff}";
