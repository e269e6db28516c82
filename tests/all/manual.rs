//! Tests that the manual is true: its links resolve, and its commands print what it shows.
//!
//! `links` checks the links. `transcript` reads and rewrites the `console` blocks of a page, and `terminal` runs their
//! commands against servers on loopback. `VEDETTE_BLESS=1 cargo test --test all manual` rewrites outdated outputs.

mod links;
#[cfg(target_os = "linux")]
mod terminal;
#[cfg(target_os = "linux")]
mod transcript;

use std::fs;
use std::path::{Path, PathBuf};

#[cfg(target_os = "linux")]
#[tokio::test(flavor = "multi_thread")]
async fn the_commands_print_what_the_pages_show() {
    let pages = pages();
    let results =
        futures_util::future::join_all(pages.iter().map(|page| transcript::replay(page))).await;

    let mut guides = 0;
    for (page, result) in pages.iter().zip(&results) {
        let is_guide = page.starts_with(root().join("docs/guides"));
        guides += usize::from(is_guide);
        if is_guide || *page == root().join("README.md") {
            assert!(
                result.outputs_compared > 0,
                "{} shows no command with its output",
                page.display()
            );
        }
    }
    assert!(guides >= 6, "only {guides} guides were found");

    let differences: Vec<String> = results
        .into_iter()
        .flat_map(|result| result.differences)
        .collect();
    assert!(
        differences.is_empty(),
        "{}\nIf the new output is right, run `VEDETTE_BLESS=1 cargo test --test all manual`, and reread the text.",
        differences.join("\n")
    );
}

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// Lists the README, the security policy and every Markdown file under `docs/`.
fn pages() -> Vec<PathBuf> {
    let mut pages = vec![root().join("README.md"), root().join("SECURITY.md")];
    let mut folders = vec![root().join("docs")];
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).unwrap() {
            let path = entry.unwrap().path();
            if path.is_dir() {
                folders.push(path);
            } else if path.extension().is_some_and(|extension| extension == "md") {
                pages.push(path);
            }
        }
    }
    pages.sort();
    pages
}
