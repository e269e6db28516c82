//! The former names of renamed items, kept so that programs that use them still compile.

use super::MAX_CONCURRENT_REQUESTS;

#[deprecated(note = "renamed to `MAX_CONCURRENT_REQUESTS`")]
pub const SIDE_BY_SIDE: usize = MAX_CONCURRENT_REQUESTS;
