//! Lists, a page at a time.

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Error, Result};
use crate::store::ViewSource;

/// What a default answer's JSON stays under, less room for what surrounds its list.
pub(super) const ROOM: usize = 9000;

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
pub(super) struct Paging {
    #[schemars(range(min = 1, max = 200))]
    limit: Option<u32>,
    #[schemars(length(max = 8000))]
    cursor: Option<String>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub(super) struct Page<T> {
    pub items: Vec<T>,
    pub total: i64,
    /// Give it as `cursor`, with the same arguments, for the next page.
    pub next_cursor: Option<String>,
}

/// A page, with a word on what it would otherwise be mistaken for.
#[derive(Debug, Serialize, JsonSchema)]
pub(super) struct Advised<T> {
    #[serde(flatten)]
    pub page: Page<T>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next: Option<String>,
}

/// Where a list goes on. It keeps the version, so that all pages show one graph. It grants nothing.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Cursor<K> {
    pub after: K,
    pub total: i64,
    pub view: Option<ViewSource>,
}

impl Paging {
    pub(super) fn limit(&self) -> usize {
        self.limit.unwrap_or(50) as usize
    }

    pub(super) fn cursor<K: DeserializeOwned>(&self) -> Result<Option<Cursor<K>>> {
        let Some(text) = self.cursor.as_deref().filter(|text| !text.is_empty()) else {
            return Ok(None);
        };
        let cursor = openssl::base64::decode_block(text)
            .ok()
            .and_then(|bytes| serde_json::from_slice(&bytes).ok());
        cursor.map(Some).ok_or_else(|| {
            Error::invalid("`cursor` is not one that this tool gave; pass `next_cursor` as it is, or leave it out")
        })
    }

    /// Makes a page of up to `limit() + 1` items, each with the key behind which the list would go on.
    /// Unless a limit was given, the page ends before its JSON takes more than `room` bytes.
    pub(super) fn page<T: Serialize, K: Serialize>(
        &self,
        mut items: Vec<(T, K)>,
        total: i64,
        view: Option<ViewSource>,
        room: usize,
    ) -> Page<T> {
        let (mut used, mut kept) = (0, 0);
        for (item, key) in items.iter().take(self.limit()) {
            used += size(item) + 1;
            if self.limit.is_none() && kept > 0 && used + size(key) * 4 / 3 > room {
                break;
            }
            kept += 1;
        }
        let has_more = items.len() > kept;
        items.truncate(kept);
        let cursor = items
            .last()
            .filter(|_| has_more)
            .and_then(|(_, after)| serde_json::to_vec(&Cursor { after, total, view }).ok());
        let next_cursor = cursor.map(|bytes| openssl::base64::encode_block(&bytes));
        Page {
            items: items.into_iter().map(|(item, _)| item).collect(),
            total,
            next_cursor,
        }
    }

    /// A page of a list that is held whole.
    pub(super) fn slice<T: Serialize>(
        &self,
        all: Vec<T>,
        view: Option<ViewSource>,
        room: usize,
    ) -> Result<Page<T>> {
        let (skip, total) = (
            self.cursor::<usize>()?.map_or(0, |cursor| cursor.after),
            all.len() as i64,
        );
        Ok(self.page(
            all.into_iter()
                .zip(1_usize..)
                .skip(skip)
                .take(self.limit() + 1)
                .collect(),
            total,
            view,
            room,
        ))
    }
}

/// The bytes of something as JSON.
pub(super) fn size(value: &impl Serialize) -> usize {
    serde_json::to_vec(value).map_or(0, |bytes| bytes.len())
}

/// The first items that fit into `room` bytes.
pub(super) fn fit<T: Serialize>(items: impl IntoIterator<Item = T>, mut room: usize) -> Vec<T> {
    let fits = |item: &T| {
        room.checked_sub(size(item) + 1)
            .inspect(|left| room = *left)
            .is_some()
    };
    items.into_iter().take_while(fits).collect()
}
