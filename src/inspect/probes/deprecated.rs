//! The former names of renamed items, kept so that existing programs still compile.

#[deprecated(note = "renamed to `ServiceProbe`")]
pub type Probe = super::ServiceProbe;

#[deprecated(note = "renamed to `speaks_first`")]
pub fn greets(port: u16) -> bool {
    super::speaks_first(port)
}

#[deprecated(note = "renamed to `bytes_after`")]
pub fn find<'a>(bytes: &'a [u8], marker: &[u8]) -> Option<&'a [u8]> {
    super::bytes_after(bytes, marker)
}
