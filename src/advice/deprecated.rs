//! The released names that have since been replaced. They keep existing programs compiling.

use super::drafts::ScopeDraft;
use super::{AdviceError, Advisor};
use crate::formats::scope::ScopeFile;
use crate::settings::Hook;

#[deprecated(note = "renamed to `AdviceError`")]
pub type Fault = AdviceError;

#[deprecated(note = "renamed to `AdviceRequest`")]
pub type Question<T> = super::AdviceRequest<T>;

impl Advisor {
    #[deprecated(note = "renamed to `is_enabled`")]
    pub fn is_asked(&self, hook: Hook) -> bool {
        self.is_enabled(hook)
    }

    #[deprecated(note = "renamed to `take_error`")]
    pub fn take_fault(&self) -> Option<AdviceError> {
        self.take_error()
    }
}

impl ScopeDraft {
    #[deprecated(note = "renamed to `validate_against`")]
    pub fn held_against(&self, document: &str) -> ScopeFile {
        self.validate_against(document)
    }
}
