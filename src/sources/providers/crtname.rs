//! crt.name: an index of certificate transparency logs, with one name per line.

use super::*;

pub(super) const SOURCE: Source = Source::new("crtname", "crt.name", "https://crt.name")
    .optional_key(Auth::Bearer)
    .on(
        Topic::Names,
        |query| ProviderRequest::get(format!("/v1/search?apex={}", query.apex())),
        name_lines,
    );
