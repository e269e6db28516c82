//! Parses and classifies what targets send. Nothing here does any I/O.
//!
//! The scan stages fetch the data, use these modules to read it, and pass the results to the
//! checks:
//!
//! - Services: [`banner`] reads greetings, and [`probes`] identifies services that send none.
//! - Pages: [`html`], [`headers`], [`robots`], [`names`], [`page_type`] and [`technologies`].
//! - Scripts and APIs: [`scripts`], [`source_map`], [`serialized`], [`openapi`], [`graphql`] and
//!   [`ai`]. What a crawl finds with them is collected in [`crawl_summary`].
//! - Comparison: [`shape`] groups URLs, [`similarity`] compares pages, `appearance` recognises a
//!   site between runs, and `default_site` recognises a default virtual host.
//! - Interference: [`blocks`] recognises block pages, and [`waf`] tests for a firewall.

pub mod ai;
pub(crate) mod appearance;
pub mod banner;
pub mod blocks;
pub mod crawl_summary;
pub(crate) mod default_site;
mod deprecated;
pub mod graphql;
pub mod headers;
pub mod html;
pub mod names;
pub mod openapi;
pub mod page_type;
pub mod probes;
pub mod robots;
pub mod scripts;
pub mod serialized;
pub mod shape;
pub mod similarity;
pub mod source_map;
pub mod technologies;
pub mod waf;

pub use self::deprecated::survey;
pub use crate::model::secrets;
