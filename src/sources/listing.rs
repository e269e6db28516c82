//! The results that a provider returns, and the errors that can cut them short.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use url::Url;

/// One page of a provider's results, or all its pages merged. Text is spelt as the provider sent
/// it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Listing {
    pub names: BTreeSet<String>,
    /// Named lists, such as `ports`, `software` and `cves`.
    pub lists: BTreeMap<String, BTreeSet<String>>,
    /// Named single values, such as `registrar` and `holder`.
    pub facts: BTreeMap<String, String>,
    /// Whether the provider has more results than the plan or `max_source_pages` allows.
    pub truncated: bool,
    /// URLs that an archive has seen. They can hold secrets, so they are never cached.
    #[serde(skip)]
    pub urls: Vec<Url>,
    /// The cursor of the next page.
    #[serde(skip)]
    pub(super) next: Option<String>,
}

/// Why a query to a provider failed. No message quotes the response, a URL or a key.
#[derive(Clone, Copy, Debug, thiserror::Error, PartialEq, Eq)]
pub enum ProviderError {
    #[error("it could not be reached")]
    Unreachable,
    #[error("it answered with HTTP status {0}")]
    Status(u16),
    #[error("it answered with an error")]
    Reported,
    #[error("its response could not be parsed")]
    Unreadable,
    #[error("its rate limit or quota was reached")]
    RateLimited,
    #[error("it refused the key or the plan; `vedette doctor` shows where the key is set")]
    Refused,
    #[error("the key's plan does not include this call")]
    NotInPlan,
    #[error("it took longer than source_timeout")]
    TimedOut,
    #[error("its response exceeds the size limit")]
    TooLarge,
    #[error("it referred to a server that is not public")]
    Misdirected,
    #[error("a private name or address is not sent to a provider")]
    Private,
}

impl Listing {
    pub(super) fn of(names: impl IntoIterator<Item = String>) -> Self {
        Self {
            names: names.into_iter().collect(),
            ..Self::default()
        }
    }

    /// Builds names from subdomain labels, for a provider that omits the domain.
    pub(super) fn of_labels(labels: Vec<String>, domain: &str) -> Self {
        Self::of(
            labels
                .iter()
                .map(|label| format!("{}.{domain}", label.trim_end_matches('.'))),
        )
    }

    /// Takes the host names from texts that may also have a scheme, a port and a path.
    pub(super) fn of_locations(locations: Vec<String>) -> Self {
        let url = |location: &str| {
            let without_scheme = location
                .split_once("://")
                .map_or(location, |(_, rest)| rest);
            Url::parse(&format!("http://{without_scheme}"))
        };
        Self::of(
            locations
                .iter()
                .filter_map(|location| Some(url(location).ok()?.domain()?.to_owned())),
        )
    }

    pub(super) fn of_urls(urls: Vec<Url>) -> Self {
        let named = Self::of(
            urls.iter()
                .filter_map(|url| url.domain().map(str::to_owned)),
        );
        Self { urls, ..named }
    }

    /// Sets the cursor of the next page. `None` or an empty cursor marks the last page.
    pub(super) fn next(self, cursor: Option<impl ToString>) -> Self {
        Self {
            next: cursor
                .map(|cursor| cursor.to_string())
                .filter(|cursor| !cursor.is_empty()),
            ..self
        }
    }

    pub(super) fn truncated(self, truncated: bool) -> Self {
        Self { truncated, ..self }
    }

    pub(super) fn list(mut self, name: &str, items: impl IntoIterator<Item = String>) -> Self {
        for item in items.into_iter().filter(|item| !item.trim().is_empty()) {
            self.lists
                .entry(name.to_owned())
                .or_default()
                .insert(item.trim().to_owned());
        }
        self
    }

    pub(super) fn fact(mut self, name: &str, value: Option<impl AsRef<str>>) -> Self {
        let value = value.as_ref().map_or("", |value| value.as_ref().trim());
        if !value.is_empty() {
            self.facts.insert(name.to_owned(), value.to_owned());
        }
        self
    }

    pub fn items(&self, list: &str) -> impl DoubleEndedIterator<Item = &String> {
        self.lists.get(list).into_iter().flatten()
    }

    /// Adds a later page, except for its URLs, which the caller samples.
    pub(super) fn merge(&mut self, page: Self) {
        self.names.extend(page.names);
        for (name, items) in page.lists {
            self.lists.entry(name).or_default().extend(items);
        }
        self.facts.extend(page.facts);
        self.truncated |= page.truncated;
    }
}

impl ProviderError {
    /// Classifies an error message that a provider sent in a response with status 200.
    pub(super) fn from_message(message: &str) -> Self {
        let message = message.to_lowercase();
        let contains_any = |phrases: &[&str]| phrases.iter().any(|phrase| message.contains(phrase));
        if contains_any(&[
            "rate limit",
            "too many",
            "too fast",
            "count exceeded",
            "过快",
            "频繁",
        ]) {
            Self::RateLimited
        } else if contains_any(&[
            "key",
            "token",
            "account",
            "credit",
            "login",
            "permission",
            "账号",
            "余额",
            "权限",
            "上限",
        ]) {
            Self::Refused
        } else {
            Self::Reported
        }
    }
}

impl From<serde_json::Error> for ProviderError {
    fn from(_: serde_json::Error) -> Self {
        Self::Unreadable
    }
}
