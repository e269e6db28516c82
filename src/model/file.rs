//! The description of a file that a run produces.

use super::AssetKey;

/// The metadata that a file's producer supplies.
#[derive(Clone, Debug)]
pub struct NewFile {
    /// A word such as `result`, which becomes a part of the object's key.
    pub file_type: String,
    /// The name may be any text. It is sanitised before use in an object key or a header.
    pub name: String,
    /// The stage or scanner that made it.
    pub source: String,
    pub asset: Option<AssetKey>,
    /// Whether the file may reveal findings that nobody has confirmed.
    pub has_findings: bool,
}

impl NewFile {
    pub const SCREENSHOT: &str = "screenshot";
}
