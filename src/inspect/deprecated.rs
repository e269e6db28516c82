//! The former names of renamed items, kept so that existing programs still compile.
//!
//! Each private module here is re-exported by the module of the same name.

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

pub(super) mod ai {
    #[deprecated(note = "renamed to `AiProbe`")]
    pub type Probe = crate::inspect::ai::AiProbe;
}

pub(super) mod graphql {
    use crate::net::http::Response;

    #[deprecated(note = "renamed to `is_graphql_path`")]
    pub fn is_named(path: &str) -> bool {
        crate::inspect::graphql::is_graphql_path(path)
    }

    #[deprecated(note = "renamed to `is_graphql_response`")]
    pub fn answers(response: &Response) -> bool {
        crate::inspect::graphql::is_graphql_response(response)
    }

    #[deprecated(note = "renamed to `has_errors`")]
    pub fn refuses(response: &Response) -> bool {
        crate::inspect::graphql::has_errors(response)
    }
}

pub(super) mod headers {
    use std::collections::BTreeMap;

    use crate::net::http::Response;

    #[deprecated(note = "renamed to `for_storage`")]
    pub fn describing(response: &Response) -> BTreeMap<&'static str, String> {
        crate::inspect::headers::for_storage(response)
    }
}

pub(super) mod names {
    use crate::model::DomainName;

    #[deprecated(note = "renamed to `from_certificate`")]
    pub fn listed(text: &str) -> Option<(DomainName, bool)> {
        crate::inspect::names::from_certificate(text)
    }
}

pub(super) mod page_type {
    use crate::inspect::html::Page;
    use crate::net::http::Response;

    #[deprecated(note = "renamed to `is_default_page`")]
    pub fn is_stock(response: &Response, page: &Page) -> bool {
        crate::inspect::page_type::is_default_page(response, page)
    }
}

pub(super) mod probes {
    #[deprecated(note = "renamed to `ServiceProbe`")]
    pub type Probe = crate::inspect::probes::ServiceProbe;

    #[deprecated(note = "renamed to `speaks_first`")]
    pub fn greets(port: u16) -> bool {
        crate::inspect::probes::speaks_first(port)
    }

    #[deprecated(note = "renamed to `bytes_after`")]
    pub fn find<'a>(bytes: &'a [u8], marker: &[u8]) -> Option<&'a [u8]> {
        crate::inspect::probes::bytes_after(bytes, marker)
    }
}

pub(super) mod shape {
    #[deprecated(note = "renamed to `is_parameter_name`")]
    pub fn is_name(name: &str) -> bool {
        crate::inspect::shape::is_parameter_name(name)
    }

    #[deprecated(note = "renamed to `is_static_asset`")]
    pub fn is_decoration(path: &str) -> bool {
        crate::inspect::shape::is_static_asset(path)
    }
}

// TEMPORARY
pub(super) mod default_site {
    use crate::inspect::default_site::FrontPage;

    #[deprecated(note = "renamed to `are_all_similar`")]
    pub(crate) fn are_steady(controls: &[FrontPage]) -> bool {
        crate::inspect::default_site::are_all_similar(controls)
    }
}

impl super::source_map::SourceMap {
    #[deprecated(note = "renamed to `has_signature`")]
    pub fn begins(body: &[u8]) -> bool {
        Self::has_signature(body)
    }
}

// TEMPORARY
impl super::appearance::Appearance {
    #[deprecated(note = "renamed to `has_same_front_page`")]
    pub(crate) fn has_front_of(&self, other: &Self) -> bool {
        self.has_same_front_page(other)
    }
}

// TEMPORARY
impl super::default_site::FrontPage {
    #[deprecated(note = "renamed to `is_similar_to`")]
    pub(crate) fn is_like(&self, other: &Self) -> bool {
        self.is_similar_to(other)
    }
}
