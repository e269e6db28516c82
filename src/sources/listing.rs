//! What a provider says, and why it may say less than it knows.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use url::Url;

/// One page of an answer, or all its pages together. All text is as the provider spells it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Listing {
    pub names: BTreeSet<String>,
    /// Such as `ports`, `software` and `cves`.
    pub lists: BTreeMap<String, BTreeSet<String>>,
    /// Such as `registrar` and `holder`.
    pub facts: BTreeMap<String, String>,
    /// The provider has more than the plan, or `max_source_pages`, lets through.
    pub truncated: bool,
    /// Pages that an archive has seen. They can hold secrets, so they are never cached.
    #[serde(skip)]
    pub urls: Vec<Url>,
    /// The cursor of the next page.
    #[serde(skip)]
    pub(super) next: Option<String>,
}

/// Why a provider was cut short. None of these repeats its words, a URL or a key.
#[derive(Clone, Copy, Debug, thiserror::Error, PartialEq, Eq)]
pub enum Fault {
    #[error("it could not be reached")]
    Unreachable,
    #[error("it answered with HTTP status {0}")]
    Status(u16),
    #[error("it answered with an error")]
    Reported,
    #[error("its answer could not be read")]
    Unreadable,
    #[error("its rate limit or quota was reached")]
    RateLimited,
    #[error("it refused the key or the plan; `vedette doctor` shows where the key is set")]
    Refused,
    #[error("the key's plan does not include this call")]
    NotInPlan,
    #[error("it took longer than source_timeout")]
    TimedOut,
    #[error("its answer is larger than is read of one")]
    TooLarge,
    #[error("it referred to a server that is not public")]
    Misdirected,
    #[error("a private name or address is not sent to a provider")]
    Private,
}

impl Listing {
    pub(super) fn of(names: impl IntoIterator<Item = String>) -> Self {
        Self { names: names.into_iter().collect(), ..Self::default() }
    }

    /// For a provider that gives what stands before the domain.
    pub(super) fn of_labels(labels: Vec<String>, domain: &str) -> Self {
        Self::of(labels.iter().map(|label| format!("{}.{domain}", label.trim_end_matches('.'))))
    }

    /// For a provider whose names may come with a scheme, a port and a path.
    pub(super) fn of_places(places: Vec<String>) -> Self {
        let url = |place: &str| Url::parse(&format!("http://{}", place.split_once("://").map_or(place, |it| it.1)));
        Self::of(places.iter().filter_map(|place| Some(url(place).ok()?.domain()?.to_owned())))
    }

    pub(super) fn of_urls(urls: Vec<Url>) -> Self {
        let named = Self::of(urls.iter().filter_map(|url| url.domain().map(str::to_owned)));
        Self { urls, ..named }
    }

    pub(super) fn next(self, cursor: Option<impl ToString>) -> Self {
        Self { next: cursor.map(|cursor| cursor.to_string()).filter(|cursor| !cursor.is_empty()), ..self }
    }

    pub(super) fn truncated(self, truncated: bool) -> Self {
        Self { truncated, ..self }
    }

    pub(super) fn list(mut self, name: &str, items: impl IntoIterator<Item = String>) -> Self {
        for item in items.into_iter().filter(|item| !item.trim().is_empty()) {
            self.lists.entry(name.to_owned()).or_default().insert(item.trim().to_owned());
        }
        self
    }

    pub(super) fn fact(mut self, name: &str, value: Option<impl AsRef<str>>) -> Self {
        let value = value.as_ref().map(|value| value.as_ref().trim()).filter(|value| !value.is_empty());
        self.facts.extend(value.map(|value| (name.to_owned(), value.to_owned())));
        self
    }

    pub fn items(&self, list: &str) -> impl DoubleEndedIterator<Item = &String> {
        self.lists.get(list).into_iter().flatten()
    }

    /// Adds all of a later page but its URLs.
    pub(super) fn absorb(&mut self, page: Self) {
        self.names.extend(page.names);
        page.lists.into_iter().for_each(|(name, items)| self.lists.entry(name).or_default().extend(items));
        self.facts.extend(page.facts);
        self.truncated |= page.truncated;
    }
}

impl Fault {
    /// For an error that a provider puts in words, inside an answer with status 200.
    pub(super) fn from_words(words: &str) -> Self {
        let words = words.to_lowercase();
        let says = |any: &[&str]| any.iter().any(|word| words.contains(word));
        if says(&["rate limit", "too many", "too fast", "count exceeded", "过快", "频繁"]) {
            Self::RateLimited
        } else if says(&["key", "token", "account", "credit", "login", "permission", "账号", "余额", "权限", "上限"])
        {
            Self::Refused
        } else {
            Self::Reported
        }
    }
}

impl From<serde_json::Error> for Fault {
    fn from(_: serde_json::Error) -> Self {
        Self::Unreadable
    }
}
