//! sub.md: an index of names, with one per line.

use super::*;

pub(super) const SOURCE: Source = Source::new("submd", "sub.md", "https://api.sub.md")
    .optional_key(Auth::Bearer)
    .on(
        Topic::Names,
        |query| ProviderRequest::get(format!("/v1/search?apex={}", query.apex())),
        name_lines,
    );
