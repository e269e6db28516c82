//! The former names of renamed items, kept so that existing programs still compile.

/// The former name of [`crawl_summary`](super::crawl_summary).
pub mod survey {
    pub use crate::inspect::crawl_summary::*;

    #[deprecated(note = "renamed to `CrawlSummary`")]
    pub type Survey = CrawlSummary;

    #[deprecated(note = "renamed to `Collected`")]
    pub type Sightings<T> = Collected<T>;

    #[deprecated(note = "renamed to `Completeness`")]
    pub type Extent = Completeness;

    #[deprecated(note = "renamed to `SerializedObject`")]
    pub type Serialized = SerializedObject;

    #[deprecated(note = "renamed to `ExposedSourceMap`")]
    pub type ExposedMap = ExposedSourceMap;

    #[deprecated(note = "renamed to `AiEndpoint`")]
    pub type AiSurface = AiEndpoint;
}

impl super::source_map::SourceMap {
    #[deprecated(note = "renamed to `has_signature`")]
    pub fn begins(body: &[u8]) -> bool {
        Self::has_signature(body)
    }
}
