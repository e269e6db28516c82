//! Finds query parameters that a page reads but nothing names, by asking for many at once and halving.

use std::collections::BTreeSet;

use super::walk::Walk;
use crate::inspect::shape;
use crate::model::{Stage, random_word};
use crate::net::http::Request;
use crate::scope::changes_state;

/// An answer, without what a page may merely repeat of its URL.
struct Gist {
    status: u16,
    words: BTreeSet<String>,
    repeats_value: bool,
}

impl Walk<'_> {
    pub(super) async fn hidden_parameters(&mut self) {
        let cx = self.cx;
        if cx.parameter_words.is_empty() || !self.runs(Stage::Parameters) {
            return;
        }
        let dynamic = self
            .pages
            .iter()
            .map(|visit| &visit.response)
            .filter(|response| {
                response.is_success()
                    && ["html", "json"]
                        .iter()
                        .any(|media| response.media_type().contains(media))
            });
        let front = self.record.has_answered("/").then_some("/");
        let mut paths: Vec<String> = Vec::new();
        for path in front
            .into_iter()
            .chain(dynamic.map(|response| response.url.path()))
            .map(shape::stored)
        {
            if paths.len() < MAX_PAGES && !shape::is_template(&path) && !paths.contains(&path) {
                paths.push(path);
            }
        }
        let names: Vec<&str> = cx
            .parameter_words
            .iter()
            .map(String::as_str)
            .filter(|name| shape::is_parameter_name(name))
            .collect();
        for path in &paths {
            // A switch wants `1`, and only a value that is nowhere else shows when it is repeated.
            for value in [
                "1".to_owned(),
                rand::random_range(10_000_000..100_000_000u32).to_string(),
            ] {
                for name in self.search(path, &names, &value).await.unwrap_or_default() {
                    self.record.parameter(path, name, "hidden", "word_list");
                }
            }
        }
    }

    /// `None` if the page changes by itself, or the site stopped answering.
    async fn search<'w>(
        &mut self,
        path: &str,
        names: &[&'w str],
        value: &str,
    ) -> Option<Vec<&'w str>> {
        let usual = self.gist(path, &[&made_up_name()], value).await?;
        let mut batches: Vec<&[&str]> = names.chunks(BATCH).collect();
        let mut requests = batches.len() + MAX_HALVINGS;
        let mut found = Vec::new();
        while requests > 0
            && let Some(batch) = batches.pop()
        {
            let url = self.client.site().url(&with_query(path, batch, value))?;
            let acts = changes_state(&url);
            if !acts {
                requests -= 1;
                if !self.gist(path, batch, value).await?.differs(&usual, batch) {
                    continue;
                }
            }
            match batch {
                [_] if acts => {}
                [name] => {
                    let again = self.gist(path, &[&made_up_name()], value).await?;
                    found.push((!again.differs(&usual, &[])).then_some(*name)?);
                }
                _ => batches.extend(<[_; 2]>::from(batch.split_at(batch.len() / 2))),
            }
        }
        Some(found)
    }

    async fn gist(&mut self, path: &str, names: &[&str], value: &str) -> Option<Gist> {
        let response = self
            .ask(Request::get(with_query(path, names, value)).up_to(COMPARED_BYTES))
            .await
            .ok()?;
        let text = format!(
            "{} {}",
            response.header("location").unwrap_or_default(),
            response.text()
        );
        let words = words(&text)
            .filter(|word| *word != "amp" && !word.contains(|c: char| c.is_ascii_digit()));
        let repeats_value = value.len() > 1 && text.contains(value);
        Some(Gist {
            status: response.status,
            words: words.map(str::to_owned).collect(),
            repeats_value,
        })
    }
}

impl Gist {
    fn differs(&self, usual: &Self, asked: &[&str]) -> bool {
        let is_echo = |word: &str| {
            asked
                .iter()
                .flat_map(|name| words(name))
                .any(|part| part == word)
        };
        self.status != usual.status
            || self.repeats_value != usual.repeats_value
            || self
                .words
                .symmetric_difference(&usual.words)
                .any(|word| !is_echo(word))
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty())
}

fn with_query(path: &str, names: &[&str], value: &str) -> String {
    let pairs: Vec<String> = names.iter().map(|name| format!("{name}={value}")).collect();
    format!("{path}?{}", pairs.join("&"))
}

/// With a digit, so that its echo is not counted as a word.
fn made_up_name() -> String {
    format!("{}0", random_word())
}

const MAX_PAGES: usize = 10;
const BATCH: usize = 32;
const MAX_HALVINGS: usize = 60;
const COMPARED_BYTES: usize = 64 * 1024;
