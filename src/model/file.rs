//! A file that a run leaves.

use super::AssetKey;

/// What the maker of a file says of it.
#[derive(Clone, Debug)]
pub struct NewFile {
    /// A word such as `result`, which becomes a part of the object's key.
    pub file_type: String,
    /// Any text. It is made safe for a key and a header.
    pub name: String,
    /// The stage or scanner that made it.
    pub source: String,
    pub asset: Option<AssetKey>,
    /// Whether it may tell of findings that nobody has confirmed.
    pub has_findings: bool,
}

impl NewFile {
    pub const SCREENSHOT: &str = "screenshot";
}
