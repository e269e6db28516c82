//! Finds hidden query parameters, which a page reads but nothing links to. It sends many names at
//! once, and bisects any batch that changes the response.

use std::collections::BTreeSet;

use super::crawler::Crawler;
use crate::inspect::shape;
use crate::model::{Stage, random_word};
use crate::net::http::Request;
use crate::scope::changes_state;

/// The parts of a response that are compared, leaving out what a page may merely echo from its URL.
struct ResponseSignature {
    status: u16,
    words: BTreeSet<String>,
    repeats_value: bool,
}

impl Crawler<'_> {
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
        let front = self.recorder.has_responded("/").then_some("/");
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
            // A boolean flag needs `1`, while only a unique value shows that it is reflected.
            for value in [
                "1".to_owned(),
                rand::random_range(10_000_000..100_000_000u32).to_string(),
            ] {
                for name in self.search(path, &names, &value).await.unwrap_or_default() {
                    self.recorder.parameter(path, name, "hidden", "word_list");
                }
            }
        }
    }

    /// Returns the names that change the response. Returns `None` if the page changes by itself or
    /// the site stopped responding.
    async fn search<'w>(
        &mut self,
        path: &str,
        names: &[&'w str],
        value: &str,
    ) -> Option<Vec<&'w str>> {
        let baseline = self.signature(path, &[&random_name()], value).await?;
        let mut batches: Vec<&[&str]> = names.chunks(BATCH).collect();
        let mut requests = batches.len() + MAX_HALVINGS;
        let mut found = Vec::new();
        while requests > 0
            && let Some(batch) = batches.pop()
        {
            let url = self.client.site().url(&with_query(path, batch, value))?;
            let is_state_changing = changes_state(&url);
            if !is_state_changing {
                requests -= 1;
                if !self
                    .signature(path, batch, value)
                    .await?
                    .differs(&baseline, batch)
                {
                    continue;
                }
            }
            match batch {
                [_] if is_state_changing => {}
                [name] => {
                    let again = self.signature(path, &[&random_name()], value).await?;
                    if again.differs(&baseline, &[]) {
                        return None;
                    }
                    found.push(*name);
                }
                _ => batches.extend(<[_; 2]>::from(batch.split_at(batch.len() / 2))),
            }
        }
        Some(found)
    }

    async fn signature(
        &mut self,
        path: &str,
        names: &[&str],
        value: &str,
    ) -> Option<ResponseSignature> {
        let response = self
            .send(Request::get(with_query(path, names, value)).up_to(COMPARED_BYTES))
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
        Some(ResponseSignature {
            status: response.status,
            words: words.map(str::to_owned).collect(),
            repeats_value,
        })
    }
}

impl ResponseSignature {
    fn differs(&self, baseline: &Self, sent: &[&str]) -> bool {
        let is_echo = |word: &str| {
            sent.iter()
                .flat_map(|name| words(name))
                .any(|part| part == word)
        };
        self.status != baseline.status
            || self.repeats_value != baseline.repeats_value
            || self
                .words
                .symmetric_difference(&baseline.words)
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

/// Returns a random name. It contains a digit, so that its echo is not counted as a word.
fn random_name() -> String {
    format!("{}0", random_word())
}

const MAX_PAGES: usize = 10;
const BATCH: usize = 32;
const MAX_HALVINGS: usize = 60;
const COMPARED_BYTES: usize = 64 * 1024;
