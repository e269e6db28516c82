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

#[deprecated(note = "renamed to `AlertCounts`")]
pub type AlertTally = super::AlertCounts;

#[deprecated(note = "renamed to `GlobalLock`")]
pub use super::GlobalLock as Turn;

#[deprecated(note = "renamed to `DraftAsset`")]
pub type Drafted = super::DraftAsset;

#[deprecated(note = "renamed to `DumpLoader`")]
pub type Loader = super::DumpLoader;

#[deprecated(note = "renamed to `DumpRow`")]
pub use super::DumpRow as Stored;

#[deprecated(note = "renamed to `LoggedEvent`")]
pub type Logged = super::LoggedEvent;

#[deprecated(note = "renamed to `TrackedFinding`")]
pub type Standing = super::TrackedFinding;

#[deprecated(note = "renamed to `Assignment`")]
pub type Handout = super::Assignment;

#[deprecated(note = "renamed to `VersionView`")]
pub type Lens = super::VersionView;

#[deprecated(note = "renamed to `ViewSource`")]
pub use super::ViewSource as View;

#[deprecated(note = "renamed to `LoweredSetting`")]
pub type Cut = super::LoweredSetting;

#[deprecated(note = "renamed to `PartialRun`")]
pub type Partial = super::PartialRun;

#[deprecated(note = "renamed to `DesiredState`")]
pub use super::DesiredState as Wanted;

#[deprecated(note = "renamed to `ScopeRequest`")]
pub use super::ScopeRequest as Request;

#[deprecated(note = "renamed to `IndexPredicate`")]
pub use super::IndexPredicate as Clue;

#[deprecated(note = "renamed to `StoredAsset`")]
pub type Held = super::StoredAsset;

#[deprecated(note = "renamed to `AssetIdentity`")]
pub type Identity = super::AssetIdentity;

#[deprecated(note = "renamed to `AssetState`")]
pub type State = super::AssetState;

#[deprecated(note = "renamed to `QueuePosition`")]
pub type Place = super::QueuePosition;

#[deprecated(note = "renamed to `JobConfig`")]
pub type Terms = super::JobConfig;
