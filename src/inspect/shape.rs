//! Normalises and classifies URLs.
//!
//! The shape of a URL is what remains without its numbers and ids. URLs with the same shape are
//! usually the same page template, so a crawl needs only a few of them.

mod deprecated;

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use url::Url;

pub use self::deprecated::*;
use super::secrets::mask;
use crate::model::text::{clean, pattern};

/// Returns the shape of a URL. It is the same for `/day/2031-01-05?page=2` and
/// `/day/2031-01-06?page=9`. A parameter value that is a word is kept, because many sites select
/// the page with one.
pub fn of(url: &Url) -> String {
    let is_word = |value: &str| {
        value.len() <= 24 && !value.contains(|c: char| c.is_ascii_digit() || c == '/')
    };
    let pairs = url.query_pairs().map(|(name, value)| {
        format!(
            "?{}={}",
            of_path(&name),
            if is_word(&value) { value.as_ref() } else { "" }
        )
    });
    std::iter::once(of_path(url.path()))
        .chain(pairs.collect::<BTreeSet<_>>())
        .collect()
}

/// Returns the shape of a path alone.
pub fn of_path(path: &str) -> String {
    static NUMBER: LazyLock<Regex> = LazyLock::new(|| pattern("[0-9]+"));
    NUMBER.replace_all(&without_ids(path, 0), "0").into_owned()
}

/// Returns the form in which a path is stored. Secrets are masked, and each id becomes `{id}`
/// because it may be new at every visit.
///
/// A script keeps a hash of the length that bundlers use, so that it can be requested again. A very
/// long path is truncated, and ends in `*`.
pub fn stored(path: &str) -> String {
    let kept = if is_script(path) || extension(path) == "map" {
        LONGEST_BUNDLE_HASH
    } else {
        0
    };
    let mut stored = without_ids(&mask(path), kept);
    if stored.len() > MAX_PATH_BYTES {
        stored.replace_range(stored.floor_char_boundary(MAX_PATH_BYTES - 1).., "*");
    }
    stored
}

/// Returns whether a stored path stands for many real ones, and so cannot be requested.
pub fn is_template(stored: &str) -> bool {
    stored.contains(['{', '*'])
}

/// Returns whether a query key is a real parameter name, and not a value, an id or a cache buster.
pub fn is_parameter_name(name: &str) -> bool {
    let allowed = |c: char| c.is_alphanumeric() || "_-.[]$:".contains(c);
    name.len() <= 64
        && name.contains(char::is_alphabetic)
        && name.chars().all(allowed)
        && stored(name) == name
        && clean(name, 64) == name
}

pub fn is_script(path: &str) -> bool {
    matches!(extension(path).as_str(), "js" | "mjs" | "cjs")
}

/// Returns whether the path is an image, font, style sheet or media file. Those reveal nothing
/// about a site's attack surface.
pub fn is_static_asset(path: &str) -> bool {
    let extension = extension(path);
    STATIC_ASSETS.split(' ').any(|known| known == extension)
}

/// Returns whether the path is a document or an archive, of which only the first bytes are worth
/// reading.
pub fn is_download(path: &str) -> bool {
    let extension = extension(path);
    DOWNLOADS.split(' ').any(|known| known == extension)
}

/// Returns the file extension in lower case, or an empty string if there is none.
pub fn extension(path: &str) -> String {
    let name = path.rsplit('/').next().unwrap_or_default();
    name.rsplit_once('.')
        .map(|(_, extension)| extension.to_ascii_lowercase())
        .unwrap_or_default()
}

/// Replaces each id longer than `kept` bytes with `{id}`, and drops `;name=value` parameters.
fn without_ids(path: &str, kept: usize) -> String {
    static PART: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r";[^/]*|%[0-9A-Fa-f]{2}|[0-9A-Fa-f]{8}(?:-[0-9A-Fa-f]{4}){3}-[0-9A-Fa-f]{12}|[A-Za-z0-9]{6,}",
        )
    });
    let replaced = PART.replace_all(path, |found: &Captures<'_>| match &found[0] {
        part if part.starts_with(';') => String::new(),
        part if part.len() > kept && is_id(part) => "{id}".to_owned(),
        part => part.to_owned(),
    });
    replaced.into_owned()
}

/// Returns whether a token looks generated: a number, a long hexadecimal string, or text that often
/// switches between digits and letters or between cases.
fn is_id(part: &str) -> bool {
    let transitions = |class: fn(&u8) -> bool| {
        part.as_bytes()
            .windows(2)
            .filter(|two| class(&two[0]) != class(&two[1]))
            .count()
    };
    let has_digit = part.contains(|c: char| c.is_ascii_digit());
    part.bytes().all(|byte| byte.is_ascii_digit())
        || (part.len() >= 8
            && has_digit
            && part
                .bytes()
                .all(|byte| byte.is_ascii_hexdigit() || byte == b'-'))
        || (part.len() >= 8 && transitions(u8::is_ascii_digit) >= 4)
        || (part.len() >= 16 && transitions(u8::is_ascii_uppercase) * 5 >= part.len() * 2)
}

const MAX_PATH_BYTES: usize = 500;
const LONGEST_BUNDLE_HASH: usize = 24;
const STATIC_ASSETS: &str = "png jpg jpeg gif webp avif svg ico bmp css scss less woff woff2 ttf otf eot mp3 mp4 webm ogg wav mov";
const DOWNLOADS: &str = "pdf zip gz tgz tar bz2 xz 7z rar iso dmg exe msi apk deb rpm jar bin doc docx xls xlsx ppt pptx";

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn shape(path: &str) -> String {
        of(&Url::parse(&format!("https://acme.test{path}")).unwrap())
    }

    #[test]
    fn numbers_and_ids_do_not_change_a_shape() {
        assert_eq!(
            shape("/day/2031-01-05?page=2&v=1"),
            shape("/day/2031-12-31?v=7&page=90")
        );
        assert_eq!(
            shape("/u/0f8fad5b-d9cb-469f-a165-70867728950e"),
            shape("/u/9c1185a5c5e9fc54")
        );
        assert_ne!(shape("/?page=login"), shape("/?page=about"));
    }

    #[test]
    fn a_stored_path_keeps_words_and_bundles() {
        for path in [
            "/api/v2/getUserAccountSettings",
            "/oauth2/base64url",
            "/item/42",
            "/js/main.3f2a9c1b.js",
            "/caf%C3%A9s",
        ] {
            assert_eq!(stored(path), path);
        }
        assert_eq!(
            stored("/share/9c1185a5c5e9fc54/view;jsessionid=A1"),
            "/share/{id}/view"
        );
        assert!(
            is_parameter_name("filter[name]")
                && !is_parameter_name("1700000000")
                && !is_parameter_name("9c1185a5c5e9fc54")
        );
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_hexadecimal_id_is_stored_alike(id in "[0-9][0-9a-f]{15,40}", rest in "[a-zé%/]{0,9}") {
            let path = stored(&format!("/day/{id}/{rest}"));
            prop_assert!(path.starts_with("/day/{id}/"), "{}", path);
        }
    }
}
