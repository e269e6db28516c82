//! Deprecated names only. Running external scanners has moved to [`crate::scanners`], and reading
//! other tools' files to [`crate::formats`].

use std::collections::BTreeMap;
use std::path::Path;

use crate::formats::ReportedItem;
use crate::scanners::{self, ScanTarget};
use crate::settings::SettingsError;

#[deprecated(note = "renamed to `ScanTarget`")]
pub type Aim = ScanTarget;

#[deprecated(note = "moved to `scanners`")]
pub type Manifest = scanners::Manifest;

#[deprecated(note = "renamed to `ScannerOutput`")]
pub type Outcome = scanners::ScannerOutput;

#[deprecated(note = "renamed to `NetworkAccess`")]
pub type Reach = scanners::NetworkAccess;

#[deprecated(note = "moved to `scanners`")]
pub type Scanners = scanners::Scanners;

#[deprecated(note = "renamed to `OutputFormat`")]
pub type Yield = scanners::OutputFormat;

#[deprecated(note = "renamed to `ScanInputs`")]
pub type Supplies<'a> = scanners::ScanInputs<'a>;

#[deprecated(note = "renamed to `Claim`")]
pub type Fact = crate::formats::Claim;

#[deprecated(note = "renamed to `ReportedFinding`")]
pub type Hit = crate::formats::ReportedFinding;

#[deprecated(note = "renamed to `ReportedItem`")]
pub type Item = ReportedItem;

#[deprecated(note = "renamed to `Location`")]
pub type Place = crate::formats::Location;

#[deprecated(note = "moved to `formats`")]
pub type Recorder = crate::formats::Recorder;

#[deprecated(note = "moved to `scanners`")]
pub fn manifests(home: &Path) -> Result<BTreeMap<String, scanners::Manifest>, SettingsError> {
    scanners::manifests(home)
}

#[deprecated(note = "moved to `scanners`")]
pub async fn version(manifest: &scanners::Manifest) -> Result<String, String> {
    scanners::version(manifest).await
}

impl scanners::Scanners {
    #[deprecated(note = "renamed to `accepting`")]
    pub fn taking<'a>(
        &'a self,
        target: &'a ScanTarget,
    ) -> impl Iterator<Item = (&'a String, &'a scanners::Manifest)> {
        self.accepting(target)
    }
}

impl scanners::ScannerOutput {
    #[deprecated(note = "renamed to `stderr_tail`")]
    pub fn last_words(&self) -> String {
        self.stderr_tail()
    }
}

impl crate::formats::ReportedFinding {
    #[deprecated(note = "renamed to `block_reason`")]
    pub fn objection(&self) -> Option<&'static str> {
        self.block_reason()
    }

    #[deprecated(note = "renamed to `rejected_injection_status`")]
    pub fn refused_injection(&self) -> Option<u16> {
        self.rejected_injection_status()
    }
}

impl crate::formats::Location {
    #[deprecated(note = "renamed to `parse`")]
    pub fn read(text: &str) -> Option<Self> {
        Self::parse(text)
    }

    #[must_use]
    #[deprecated(note = "renamed to `with_addresses`")]
    pub fn at(self, texts: impl IntoIterator<Item = String>) -> Self {
        self.with_addresses(texts)
    }

    #[deprecated(note = "renamed to `with_port`")]
    pub fn on_port(self, text: &str) -> Option<Self> {
        self.with_port(text)
    }

    #[deprecated(note = "renamed to `into_item`")]
    pub fn exists(self) -> ReportedItem {
        self.into_item()
    }

    #[deprecated(note = "renamed to `into_item_with`")]
    pub fn with(self, fields: serde_json::Value) -> ReportedItem {
        self.into_item_with(fields)
    }
}

/// Deprecated names for [`crate::formats`].
pub mod formats {
    use crate::formats::{self, ItemSink, ParseError, ReadSummary, TextInput};

    #[deprecated(note = "renamed to `ParseError`")]
    pub type Fault = ParseError;

    #[deprecated(note = "renamed to `ReadSummary`")]
    pub type Report = ReadSummary;

    #[deprecated(note = "renamed to `ItemSink`")]
    pub type Sink<'a> = ItemSink<'a>;

    #[deprecated(note = "renamed to `TextInput`")]
    pub type Text = TextInput;

    #[deprecated(note = "renamed to `KNOWN_FORMATS`")]
    pub const KNOWN: &str = formats::KNOWN_FORMATS;

    #[deprecated(note = "moved to `formats`")]
    pub const MAX_RECORD_BYTES: u64 = formats::MAX_RECORD_BYTES;

    #[deprecated(note = "moved to `formats`")]
    pub fn read(text: TextInput, sink: &mut ItemSink<'_>) -> Result<ReadSummary, ParseError> {
        formats::read(text, sink)
    }
}

/// Deprecated names for [`crate::formats::scope`].
pub mod scope {
    use crate::formats::scope;
    use crate::scope::EntryError;

    #[deprecated(note = "moved to `formats::scope`")]
    pub type ScopeFile = scope::ScopeFile;

    #[deprecated(note = "moved to `formats::scope`")]
    pub fn is_scope(head: &str) -> bool {
        scope::is_scope(head)
    }

    #[deprecated(note = "moved to `formats::scope`")]
    pub fn read(text: &str) -> Result<scope::ScopeFile, EntryError> {
        scope::read(text)
    }

    impl scope::ScopeFile {
        #[deprecated(note = "renamed to `check_exclusions_parsed`")]
        pub fn check_whole(&self) -> Result<(), EntryError> {
            self.check_exclusions_parsed()
        }
    }
}
