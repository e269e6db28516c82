//! How a URL came to be known.

use serde::{Deserialize, Serialize};

use crate::model::Stage;

/// What led to a URL.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Via {
    Link,
    /// It holds something that is linked.
    Folder,
    /// robots.txt or a sitemap lists it.
    Sitemap,
    /// It is robots.txt or a sitemap.
    SitemapFile,
    Script,
    SourceMap,
    /// A script names it.
    Endpoint,
    /// An API description, or what it lists.
    Description,
    Archive,
    /// An external scanner found it.
    Scanner,
    Guess,
    /// The version before held it.
    Memory,
}

impl Via {
    pub(super) fn source(self) -> &'static str {
        match self {
            Self::Link | Self::Folder | Self::Memory => "crawl",
            Self::Sitemap | Self::SitemapFile => "sitemap",
            Self::Script | Self::SourceMap | Self::Endpoint => "script",
            Self::Description => "openapi",
            Self::Archive => "wayback",
            Self::Scanner => "scanner",
            Self::Guess => "word_list",
        }
    }

    pub(super) fn stage(self) -> Stage {
        match self {
            Self::Link | Self::Folder | Self::Sitemap | Self::SitemapFile | Self::Memory => {
                Stage::Crawl
            }
            Self::Script | Self::SourceMap | Self::Endpoint => Stage::Scripts,
            Self::Description => Stage::Openapi,
            Self::Archive => Stage::Archives,
            Self::Scanner => Stage::Scanners,
            Self::Guess => Stage::Content,
        }
    }
}
