//! What the tests share.

mod estate;
mod home;
mod process;
mod world;

use std::time::Duration;

pub use estate::Estate;
pub use home::Home;
pub use process::Mcp;
use serde_json::Value;
pub use world::World;

/// One field of each item of a page, sorted.
pub fn column(page: &Value, field: &str) -> Vec<String> {
    let cell = |item: &Value| item[field].as_str().map_or_else(|| item[field].to_string(), str::to_owned);
    let mut cells: Vec<String> = page["items"].as_array().unwrap().iter().map(cell).collect();
    cells.sort();
    cells
}

/// Waits until something holds. The limit only ends a test that would hang.
pub async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    for _ in 0..6000 {
        if holds().await {
            return;
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    panic!("it never came true that {what}");
}
