//! The record of each decision against its baseline, by which a hook can be watched before it is trusted.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::path::Path;

use serde::Serialize;
use serde_json::json;

use super::{Fault, Question};
use crate::settings::HookMode;

/// The facts are left out, since they hold what targets sent.
pub(super) fn decision<T: Serialize>(
    home: &Path,
    subject: &str,
    mode: HookMode,
    question: &Question<T>,
    outcome: &Result<T, Fault>,
) {
    let agrees = outcome.as_ref().ok().map(|answer| (question.agrees)(answer, &question.fallback));
    let (hook, fault) = (question.hook, outcome.as_ref().err().map(Fault::to_string));
    tracing::info!(subject, %hook, %mode, agrees, fault, "the model was asked");
    let line = json!({
        "at": crate::model::now(), "subject": subject, "hook": hook, "mode": mode, "baseline": question.fallback,
        "answer": outcome.as_ref().ok(), "agrees": agrees, "fault": fault,
    });
    let path = home.join("decisions.jsonl");
    let append = || {
        if fs::metadata(&path).is_ok_and(|file| file.len() > MAX_BYTES) {
            fs::rename(&path, home.join("decisions.old.jsonl"))?;
        }
        OpenOptions::new().create(true).append(true).open(&path)?.write_all(format!("{line}\n").as_bytes())
    };
    if let Err(error) = append() {
        tracing::warn!(%error, "a decision of the model could not be logged");
    }
}

const MAX_BYTES: u64 = 16 << 20;
