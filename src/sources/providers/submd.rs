//! sub.md: an index of names, one a line.

use super::*;

pub(super) const SOURCE: Source = Source::new("submd", "sub.md", "https://api.sub.md").optional_key(Auth::Bearer).on(
    Topic::Names,
    |q| Request::get(format!("/v1/search?apex={}", q.apex())),
    name_lines,
);
