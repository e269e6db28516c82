//! crt.name: an index of certificate logs, one name a line.

use super::*;

pub(super) const SOURCE: Source = Source::new("crtname", "crt.name", "https://crt.name").optional_key(Auth::Bearer).on(
    Topic::Names,
    |q| Request::get(format!("/v1/search?apex={}", q.apex())),
    name_lines,
);
