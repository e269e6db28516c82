//! The former names of renamed items, kept so that existing programs still compile.

// TEMPORARY
use super::FrontPage;

#[deprecated(note = "renamed to `are_all_similar`")]
pub(crate) fn are_steady(controls: &[FrontPage]) -> bool {
    super::are_all_similar(controls)
}
