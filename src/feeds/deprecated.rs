//! The released names that have since been replaced. They keep existing programs compiling.

#[deprecated(note = "renamed to `FeedAdvisory`")]
pub type Advisory = super::FeedAdvisory;

#[deprecated(note = "renamed to `UpdateReport`")]
pub type Report = super::UpdateReport;
