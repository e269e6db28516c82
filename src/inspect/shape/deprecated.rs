//! The former names of renamed items, kept so that existing programs still compile.

#[deprecated(note = "renamed to `is_parameter_name`")]
pub fn is_name(name: &str) -> bool {
    super::is_parameter_name(name)
}

#[deprecated(note = "renamed to `is_static_asset`")]
pub fn is_decoration(path: &str) -> bool {
    super::is_static_asset(path)
}
