//! Logs each of the model's decisions beside its baseline, so that an operator can watch a hook
//! before trusting it.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::path::Path;

use serde::Serialize;
use serde_json::json;

use super::{AdviceError, AdviceRequest};
use crate::settings::HookMode;

/// Appends a line to `decisions.jsonl`. The request's facts are left out, because they hold what
/// targets sent.
pub(super) fn decision<T: Serialize>(
    home: &Path,
    subject: &str,
    mode: HookMode,
    request: &AdviceRequest<T>,
    outcome: &Result<T, AdviceError>,
) {
    let agrees = outcome
        .as_ref()
        .ok()
        .map(|answer| (request.agrees)(answer, &request.fallback));
    let (hook, error) = (
        request.hook,
        outcome.as_ref().err().map(AdviceError::to_string),
    );
    tracing::info!(subject, %hook, %mode, agrees, fault = error, "the model was asked");
    let line = json!({
        "at": crate::model::now(), "subject": subject, "hook": hook, "mode": mode, "baseline": request.fallback,
        "answer": outcome.as_ref().ok(), "agrees": agrees, "fault": error,
    });
    let path = home.join("decisions.jsonl");
    let append = || {
        if fs::metadata(&path).is_ok_and(|file| file.len() > MAX_BYTES) {
            fs::rename(&path, home.join("decisions.old.jsonl"))?;
        }
        OpenOptions::new()
            .create(true)
            .append(true)
            .open(&path)?
            .write_all(format!("{line}\n").as_bytes())
    };
    if let Err(error) = append() {
        tracing::warn!(%error, "a decision of the model could not be logged");
    }
}

const MAX_BYTES: u64 = 16 << 20;
