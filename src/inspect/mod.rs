//! Reads what targets send. No I/O.

pub mod ai;
pub(crate) mod appearance;
pub mod banner;
pub mod blocks;
pub(crate) mod default_site;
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
pub mod survey;
pub mod technologies;
pub mod waf;

pub use crate::model::secrets;
