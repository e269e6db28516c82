//! How a crawl learnt of a URL.

use serde::{Deserialize, Serialize};

use crate::model::Stage;

/// Where a URL came from. This decides its budget, its stage and the source that is recorded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum UrlSource {
    Link,
    /// The URL is a folder that contains a linked file.
    Folder,
    /// The URL is listed in robots.txt or a sitemap.
    Sitemap,
    /// The URL is robots.txt or a sitemap.
    SitemapFile,
    Script,
    SourceMap,
    /// A script refers to the URL.
    Endpoint,
    /// The URL is an OpenAPI description, or is listed in one.
    Description,
    Archive,
    /// An external scanner found the URL.
    Scanner,
    Guess,
    /// The previous version held the URL.
    #[serde(rename = "memory")]
    PreviousVersion,
}

impl UrlSource {
    /// Returns the source that is recorded on the assets that were found this way.
    pub(super) fn source_id(self) -> &'static str {
        match self {
            Self::Link | Self::Folder | Self::PreviousVersion => "crawl",
            Self::Sitemap | Self::SitemapFile => "sitemap",
            Self::Script | Self::SourceMap | Self::Endpoint => "script",
            Self::Description => "openapi",
            Self::Archive => "wayback",
            Self::Scanner => "scanner",
            Self::Guess => "word_list",
        }
    }

    /// Returns the stage that must be enabled for such a URL to be requested.
    pub(super) fn stage(self) -> Stage {
        match self {
            Self::Link
            | Self::Folder
            | Self::Sitemap
            | Self::SitemapFile
            | Self::PreviousVersion => Stage::Crawl,
            Self::Script | Self::SourceMap | Self::Endpoint => Stage::Scripts,
            Self::Description => Stage::Openapi,
            Self::Archive => Stage::Archives,
            Self::Scanner => Stage::Scanners,
            Self::Guess => Stage::Content,
        }
    }
}
