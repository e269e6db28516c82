//! Shared fixtures. Most tests start from a `World`, which joins a `Home` (folder and database), an
//! `Estate` (the target on loopback) and a service in this process. `Mcp` drives the real binary,
//! `Provider` mocks a source of names, and `BackingService` runs a real server such as Redis.

mod backing_service;
mod contents;
mod estate;
mod home;
mod process;
mod provider;
mod world;

use std::time::Duration;

pub(crate) use backing_service::BackingService;
pub(crate) use contents::{assert_same, contents};
pub(crate) use estate::Estate;
pub(crate) use home::Home;
pub(crate) use process::Mcp;
pub(crate) use provider::Provider;
use serde_json::Value;
pub(crate) use world::World;

/// Returns one field of each item of a page, sorted.
pub(crate) fn column(page: &Value, field: &str) -> Vec<String> {
    let cell = |item: &Value| {
        item[field]
            .as_str()
            .map_or_else(|| item[field].to_string(), str::to_owned)
    };
    let mut cells: Vec<String> = page["items"].as_array().unwrap().iter().map(cell).collect();
    cells.sort();
    cells
}

/// Asserts that a text, such as an error with its code, begins with `start`.
#[track_caller]
pub(crate) fn assert_starts_with(text: String, start: &str) {
    assert!(
        text.starts_with(start),
        "`{text}` does not begin with `{start}`"
    );
}

/// Polls until the condition is true. The time limit only ends a test that would hang.
pub(crate) async fn eventually(what: &str, mut condition: impl AsyncFnMut() -> bool) {
    for _ in 0..6000 {
        if condition().await {
            return;
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    panic!("it never came true that {what}");
}
