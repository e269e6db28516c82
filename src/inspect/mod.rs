//! Reads what targets send. No I/O.

pub mod banner;
pub mod blocks;
pub mod headers;
pub mod html;
pub mod names;
pub mod probes;
pub mod robots;
pub mod similarity;
pub mod technologies;
