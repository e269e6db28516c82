//! Names and signatures of earlier releases, kept so that programs written against them compile.

#![allow(deprecated)]

mod tx;

pub use tx::Tx;

use super::*;
use crate::model::{OrgId, RunId};

impl Owner {
    #[deprecated(note = "use `of_org`")]
    pub fn org(org_id: &str) -> Self {
        Self::of_org(&OrgId::new(org_id))
    }
}

impl TaskRow {
    #[deprecated(note = "use `key_in_run`")]
    pub fn key_of(run_id: &str, key: &str) -> i64 {
        Self::key_in_run(&RunId::new(run_id), key)
    }
}

impl Artefacts {
    #[deprecated(note = "use `new_key`")]
    pub fn key(org_id: &str, run_id: &str, file_type: &str, name: &str) -> String {
        Self::new_key(&OrgId::new(org_id), &RunId::new(run_id), file_type, name)
    }
}
