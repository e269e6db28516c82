//! Coverage gaps: what a run could not examine, and why.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Stage;

super::vocabulary! {
    pub enum GapKind {
        SourceCutShort, ResolverDropped, LookupFailed, WildcardUnclear, HostUnreachable,
        NotContacted,
        CapHit, StageOff, CouldNotTell, FeedMissing, RemovalsHeld, TaskFailed, ScannerFailed,
        ModelFailed,
        NetworkTrouble, NoCheck,
    }
}

/// One thing that a run could not look at. What lies behind it is carried forward, never removed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Gap {
    pub stage: Stage,
    pub kind: GapKind,
    /// The source, host or setting concerned.
    pub subject: String,
    /// In the server's own words: no text from a target or provider.
    pub reason: String,
}
