//! The former names of renamed items, kept so that existing programs still compile.

use crate::model::DomainName;

#[deprecated(note = "renamed to `from_certificate`")]
pub fn listed(text: &str) -> Option<(DomainName, bool)> {
    super::from_certificate(text)
}
