//! The error type for downloading, loading and querying feeds.

use super::Feed;
use crate::model::text::{clean, quoted};

#[derive(Clone, Debug, thiserror::Error, PartialEq, Eq)]
pub enum FeedError {
    #[error("there is no local copy of {0}; run `vedette feeds update --only {0}`")]
    Missing(Feed),
    #[error("the local copy of {0} is damaged; run `vedette feeds update --only {0}`")]
    Damaged(Feed),
    #[error(
        "the local copy of {0} is in another version's format; run `vedette feeds update --only {0}`"
    )]
    OtherFormat(Feed),
    /// A CPE or a version does not parse, so nothing can be matched against it.
    #[error("{} is not a {expected}", quoted(.text))]
    Unmatchable {
        text: String,
        expected: &'static str,
    },
    #[error("{0}")]
    Content(String),
    #[error("{0}")]
    Download(String),
    #[error("{0}")]
    Io(String),
}

impl FeedError {
    /// Wraps a parser's error. The message is sanitised, because it may quote the file.
    pub(super) fn content(cause: impl std::fmt::Display) -> Self {
        Self::Content(clean(&cause.to_string(), 300))
    }

    /// Prefixes the message with where the error occurred, such as a file or a line.
    pub(super) fn context(self, location: &str) -> Self {
        match self {
            Self::Content(cause) => Self::Content(format!("{location}: {cause}")),
            Self::Download(cause) => Self::Download(format!("{location}: {cause}")),
            Self::Io(cause) => Self::Io(format!("{location}: {cause}")),
            other => other,
        }
    }
}

impl From<std::io::Error> for FeedError {
    fn from(error: std::io::Error) -> Self {
        Self::Io(error.to_string())
    }
}

impl From<serde_json::Error> for FeedError {
    fn from(error: serde_json::Error) -> Self {
        Self::content(error)
    }
}
