//! Checks that compare software versions with the local vulnerability feeds. They send nothing.
//!
//! `vulnerable_service` takes versions from ports, `vulnerable_component` takes them from sites,
//! and `matching` turns both into findings.

mod matching;
mod vulnerable_component;
mod vulnerable_service;

use super::Check;

pub(super) const CHECKS: &[Check] = &[vulnerable_component::CHECK, vulnerable_service::CHECK];
