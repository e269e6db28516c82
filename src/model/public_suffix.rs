//! Looks names up in the built-in Public Suffix List.
//!
//! The `psl` crate holds the list as megabytes of inline code, which is compiled again for each
//! module that calls it. All calls go through this file, so that it is compiled once.

/// Returns the public suffix of a name, such as `co.uk`.
#[inline(never)]
pub(crate) fn suffix(name: &str) -> Option<psl::Suffix<'_>> {
    psl::suffix(name.as_bytes())
}

/// Returns the registered domain of a name, such as `acme.co.uk`.
#[inline(never)]
pub(super) fn domain(name: &str) -> Option<psl::Domain<'_>> {
    psl::domain(name.as_bytes())
}
