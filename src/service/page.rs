//! Pagination. A page is limited by its item count and, by default, by its size as JSON, so that it
//! fits into an agent's context.

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Error, Result};
use crate::store::ViewSource;

/// The JSON size that a default page stays under. It leaves space for the fields around the list.
pub(super) const PAGE_BUDGET: usize = 9000;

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
pub(super) struct PageWithAdvice<T> {
    #[serde(flatten)]
    pub page: Page<T>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next: Option<String>,
}

/// The position at which a list continues. It records the version, so that all pages show the same
/// graph. It grants no access, so it needs no signature.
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

    /// Decodes the `cursor` argument. Returns `None` on the first page.
    pub(super) fn cursor<K: DeserializeOwned>(&self) -> Result<Option<Cursor<K>>> {
        let Some(text) = self.cursor.as_deref().filter(|text| !text.is_empty()) else {
            return Ok(None);
        };
        let cursor = openssl::base64::decode_block(text)
            .ok()
            .and_then(|bytes| serde_json::from_slice(&bytes).ok());
        cursor.map(Some).ok_or_else(|| {
            Error::invalid("`cursor` is not valid; pass `next_cursor` as it is, or leave it out")
        })
    }

    /// Builds a page from up to `limit() + 1` items, each paired with the key after which the list
    /// would continue. Unless the caller gave a limit, the page ends before its JSON exceeds
    /// `budget` bytes.
    pub(super) fn page<T: Serialize, K: Serialize>(
        &self,
        mut items: Vec<(T, K)>,
        total: i64,
        view: Option<ViewSource>,
        budget: usize,
    ) -> Page<T> {
        let (mut used, mut kept) = (0, 0);
        for (item, key) in items.iter().take(self.limit()) {
            used += json_size(item) + 1;
            if self.limit.is_none() && kept > 0 && used + json_size(key) * 4 / 3 > budget {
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

    /// Returns one page of a list that is entirely in memory.
    pub(super) fn slice<T: Serialize>(
        &self,
        all: Vec<T>,
        view: Option<ViewSource>,
        budget: usize,
    ) -> Result<Page<T>> {
        let skip = self.cursor::<usize>()?.map_or(0, |cursor| cursor.after);
        let total = all.len() as i64;
        Ok(self.page(
            all.into_iter()
                .zip(1_usize..)
                .skip(skip)
                .take(self.limit() + 1)
                .collect(),
            total,
            view,
            budget,
        ))
    }
}

/// Returns the length of a value as JSON, in bytes.
pub(super) fn json_size(value: &impl Serialize) -> usize {
    serde_json::to_vec(value).map_or(0, |bytes| bytes.len())
}

/// Returns the leading items whose JSON fits into `budget` bytes.
pub(super) fn take_within<T: Serialize>(
    items: impl IntoIterator<Item = T>,
    mut budget: usize,
) -> Vec<T> {
    let mut taken = Vec::new();
    for item in items {
        // One more byte is for the comma.
        let needed = json_size(&item) + 1;
        if needed > budget {
            break;
        }
        budget -= needed;
        taken.push(item);
    }
    taken
}
