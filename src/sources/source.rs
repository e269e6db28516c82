//! How a provider is declared: what it is asked, how a call is signed, and how its answer is read.

use std::time::Duration;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use super::{Fault, Listing};
use crate::model::DomainName;
use crate::settings::{Config, KeySet};

/// One provider. The [`Driver`](super::Driver) does all that is not said here.
pub struct Source {
    pub id: &'static str,
    pub title: &'static str,
    /// Its scheme says how it is spoken to: `https`, `whois` or `dns`.
    pub base_url: &'static str,
    /// Its name in subfinder's configuration.
    pub alias: &'static str,
    pub needs_key: bool,
    pub(super) auth: Option<Auth>,
    pub(super) calls_a_minute: u32,
    /// The passing failures in a row that open an endpoint's breaker, where that is not its topic's number.
    pub(super) tolerance: Option<u32>,
    endpoints: [Option<Endpoint>; Topic::ALL.len()],
}

crate::model::vocabulary! {
    /// What a provider can be asked.
    pub enum Topic {
        /// The names below a domain.
        Names,
        /// What others have seen on an address.
        Host,
        /// Which server answers for each top-level domain, or for each block of addresses.
        Directory,
        /// Who registered a domain.
        Registration,
        /// Who holds the network of an address.
        Network,
        /// Which autonomous system announces an address.
        Routing,
        /// Who holds an autonomous system.
        Holder,
        /// What an autonomous system announces.
        Prefixes,
        /// The autonomous systems whose holder has this name.
        Systems,
    }
}

#[derive(Clone, Copy)]
pub(super) struct Endpoint {
    pub(super) request: fn(Query<'_>) -> Request,
    pub(super) read: fn(Query<'_>, &str) -> Result<Listing, Fault>,
}

/// Where a key goes.
#[derive(Clone, Copy)]
pub(super) enum Auth {
    Header(&'static str),
    Bearer,
    Parameter(&'static str),
    /// For a key of several parts.
    Own(fn(Request, &str) -> Request),
}

/// One page of one question.
#[derive(Clone, Copy)]
pub(super) struct Query<'a> {
    pub(super) subject: &'a str,
    /// What the page before gave as `next`.
    pub(super) cursor: Option<&'a str>,
}

/// It has no `Debug`, since it can hold a key.
#[derive(Default)]
pub(super) struct Request {
    /// A path and query, or a whole URL that a directory gave. In WHOIS and DNS, the question.
    pub(super) target: String,
    /// In place of the provider's base URL.
    pub(super) server: Option<String>,
    pub(super) headers: Vec<(&'static str, String)>,
    /// With one, it is a POST.
    pub(super) body: Option<Value>,
    pub(super) follows_redirects: bool,
    /// A 403 says only that the key's plan lacks this call.
    pub(super) depends_on_plan: bool,
}

impl Source {
    pub(super) const fn new(id: &'static str, title: &'static str, base_url: &'static str) -> Self {
        let endpoints = [None; Topic::ALL.len()];
        Self {
            id,
            title,
            base_url,
            alias: id,
            needs_key: false,
            auth: None,
            calls_a_minute: 60,
            tolerance: None,
            endpoints,
        }
    }

    pub(super) const fn key(self, auth: Auth) -> Self {
        Self { needs_key: true, auth: Some(auth), ..self }
    }

    pub(super) const fn optional_key(self, auth: Auth) -> Self {
        Self { auth: Some(auth), ..self }
    }

    pub(super) const fn alias(self, alias: &'static str) -> Self {
        Self { alias, ..self }
    }

    pub(super) const fn pace(self, calls_a_minute: u32) -> Self {
        Self { calls_a_minute, ..self }
    }

    pub(super) const fn tolerance(self, failures: u32) -> Self {
        Self { tolerance: Some(failures), ..self }
    }

    pub(super) const fn on(
        mut self,
        topic: Topic,
        request: fn(Query<'_>) -> Request,
        read: fn(Query<'_>, &str) -> Result<Listing, Fault>,
    ) -> Self {
        self.endpoints[topic as usize] = Some(Endpoint { request, read });
        self
    }

    pub fn topics(&self) -> impl Iterator<Item = Topic> {
        Topic::ALL.iter().copied().filter(|topic| self.endpoint(*topic).is_some())
    }

    pub fn takes_key(&self) -> bool {
        self.auth.is_some()
    }

    pub fn keys<'a>(&self, config: &'a Config) -> Option<&'a KeySet> {
        config.keys.of(&[self.id, self.alias]).filter(|_| self.takes_key())
    }

    /// The variable of the environment that can hold its keys.
    pub fn variable(&self) -> String {
        format!("{}_API_KEY", self.id.to_uppercase())
    }

    pub(super) fn endpoint(&self, topic: Topic) -> Option<Endpoint> {
        self.endpoints[topic as usize]
    }

    /// The time from one call to the next.
    pub(super) fn interval(&self, config: &Config) -> Duration {
        Duration::from_secs(60) / config.source_rates.get(self.id).map_or(self.calls_a_minute, |rate| rate.get())
    }
}

impl Auth {
    pub(super) fn sign(self, request: Request, key: &str) -> Request {
        match self {
            Self::Header(name) => request.header(name, key),
            Self::Bearer => request.header("authorization", &format!("Bearer {key}")),
            Self::Parameter(name) => request.with(name, Some(key)),
            Self::Own(sign) => sign(request, key),
        }
    }
}

impl Query<'_> {
    /// The cursor of a provider that counts its pages or rows, from `first`.
    pub(super) fn place(self, first: u64) -> u64 {
        self.cursor.and_then(|cursor| cursor.parse().ok()).unwrap_or(first)
    }

    /// The registered domain, for a provider that knows no other.
    pub(super) fn apex(self) -> String {
        let registered = self.subject.parse::<DomainName>().ok().and_then(|name| name.registrable());
        registered.map_or_else(|| self.subject.to_owned(), |name| name.to_string())
    }
}

impl Request {
    pub(super) fn get(target: impl Into<String>) -> Self {
        Self { target: target.into(), ..Self::default() }
    }

    pub(super) fn post(target: &str, body: Value) -> Self {
        Self { body: Some(body), ..Self::get(target) }
    }

    /// Adds a parameter to the query, if it has a value.
    pub(super) fn with(mut self, name: &str, value: Option<&str>) -> Self {
        if let Some(value) = value {
            let joint = if self.target.contains('?') { '&' } else { '?' };
            self.target += &format!("{joint}{name}={}", utf8_percent_encode(value, NON_ALPHANUMERIC));
        }
        self
    }

    pub(super) fn header(mut self, name: &'static str, value: &str) -> Self {
        self.headers.push((name, value.to_owned()));
        self
    }

    pub(super) fn depending_on_plan(self) -> Self {
        Self { depends_on_plan: true, ..self }
    }
}
