//! The released names that have since been replaced. They keep existing programs compiling.

use std::sync::Arc;
use std::time::Duration;

use reqwest::{Client, ClientBuilder, Response};
use serde_json::Value;

use super::{FetchResult, Listing, ProviderClient, ProviderError, QuerySubject, Source, Topic};
use crate::json_path::JsonPath;
use crate::outbound;
use crate::settings::ServiceUrl;

#[deprecated(note = "renamed to `ProviderClient`")]
pub type Driver = ProviderClient;

#[deprecated(note = "renamed to `ProviderError`")]
pub type Fault = ProviderError;

#[deprecated(note = "renamed to `FetchResult`")]
pub type Harvest = FetchResult;

#[deprecated(note = "renamed to `QuerySubject`")]
pub type Subject = QuerySubject;

impl ProviderClient {
    #[deprecated(note = "renamed to `providers_for`")]
    pub fn offering(
        &self,
        topic: Topic,
        subject: &QuerySubject,
    ) -> impl Iterator<Item = &'static Source> + use<'_> {
        self.providers_for(topic, subject)
    }

    #[deprecated(note = "renamed to `fetch`")]
    pub async fn ask(&self, source: &Source, topic: Topic, subject: &QuerySubject) -> FetchResult {
        self.fetch(source, topic, subject).await
    }

    #[deprecated(note = "renamed to `registry_record`")]
    pub async fn record(
        &self,
        subject: &QuerySubject,
    ) -> Option<(&'static Source, Result<Arc<Listing>, ProviderError>)> {
        self.registry_record(subject).await
    }

    #[deprecated(note = "renamed to `first_success`")]
    pub async fn first_answer(
        &self,
        topic: Topic,
        subject: &QuerySubject,
    ) -> Option<(&'static Source, Result<Arc<Listing>, ProviderError>)> {
        self.first_success(topic, subject).await
    }
}

impl Source {
    #[deprecated(note = "renamed to `key_variable`")]
    pub fn variable(&self) -> String {
        self.key_variable()
    }
}

#[deprecated(note = "moved to `outbound::client`")]
pub fn client() -> Option<Client> {
    outbound::client()
}

#[deprecated(note = "moved to `outbound::builder`")]
pub fn client_builder() -> ClientBuilder {
    outbound::builder()
}

#[deprecated(note = "moved to `outbound::client_for_service`")]
pub fn client_for(url: &ServiceUrl, timeout: Duration) -> Option<Client> {
    outbound::client_for_service(url, timeout)
}

#[deprecated(note = "moved to `outbound::read_body`")]
pub async fn body_up_to(response: Response, limit: usize) -> reqwest::Result<Option<Vec<u8>>> {
    outbound::read_body(response, limit).await
}

#[deprecated(note = "moved to `outbound::retry_after`")]
pub fn retry_after(response: &Response) -> Option<Duration> {
    outbound::retry_after(response)
}

/// Reads JSON by paths such as `data/*/id`, where `*` selects every element of an array.
#[deprecated(note = "use `serde_json::Value::pointer`")]
pub trait Pick {
    fn all(&self, path: &str) -> Vec<&Value>;

    fn texts(&self, path: &str) -> Vec<String> {
        self.all(path)
            .into_iter()
            .flat_map(|value| JsonPath::texts(value, ""))
            .collect()
    }

    fn text(&self, path: &str) -> Option<String> {
        self.texts(path).into_iter().find(|text| !text.is_empty())
    }

    fn number(&self, path: &str) -> u64 {
        self.text(path)
            .and_then(|text| text.parse().ok())
            .unwrap_or_default()
    }

    fn is_true(&self, path: &str) -> bool {
        self.all(path).contains(&&Value::Bool(true))
    }

    fn part(&self, path: &str) -> Result<&Value, ProviderError> {
        self.all(path).pop().ok_or(ProviderError::Unreadable)
    }

    fn rows(&self, path: &str) -> Result<&[Value], ProviderError> {
        match self.part(path)? {
            Value::Array(rows) => Ok(rows),
            Value::Null if !path.is_empty() => Ok(&[]),
            _ => Err(ProviderError::Unreadable),
        }
    }

    fn column(&self, path: &str) -> Result<Vec<String>, ProviderError> {
        let rows = self.rows(path.split('*').next().unwrap_or_default())?;
        if !rows.is_empty() && self.all(path).is_empty() {
            return Err(ProviderError::Unreadable);
        }
        Ok(self.texts(path))
    }
}

#[expect(deprecated, reason = "the released trait needs its implementation")]
impl Pick for Value {
    fn all(&self, path: &str) -> Vec<&Value> {
        JsonPath::all(self, path)
    }
}
