//! The declaration of a provider: its endpoints, how a request is authenticated, and how a response
//! is parsed.

use std::time::Duration;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use super::{Listing, ProviderError};
use crate::model::DomainName;
use crate::settings::{Config, KeySet};

/// One provider. [`ProviderClient`](super::ProviderClient) adds paging, rate limits, retries and
/// caching.
pub struct Source {
    pub id: &'static str,
    pub title: &'static str,
    /// The scheme of this URL selects the protocol: `https`, `whois` or `dns`.
    pub base_url: &'static str,
    /// The provider's name in subfinder's configuration file.
    pub alias: &'static str,
    pub needs_key: bool,
    pub(super) auth: Option<Auth>,
    pub(super) calls_per_minute: u32,
    /// How many transient failures in a row open an endpoint's circuit breaker. `None` means the
    /// topic's default.
    pub(super) failure_threshold: Option<u32>,
    endpoints: [Option<Endpoint>; Topic::ALL.len()],
}

crate::model::vocabulary! {
    /// The kinds of query that a provider can support.
    pub enum Topic {
        /// The names below a domain.
        Names,
        /// The ports and software that others have seen on an address.
        Host,
        /// The RDAP server for each top-level domain or address block.
        Directory,
        /// Who registered a domain.
        Registration,
        /// Who holds the network of an address.
        Network,
        /// Which autonomous system announces an address.
        Routing,
        /// Who holds an autonomous system.
        Holder,
        /// The prefixes that an autonomous system announces.
        Prefixes,
        /// The autonomous systems whose holder has this name.
        Systems,
    }
}

/// Builds the request for one page of a topic, and parses its response.
#[derive(Clone, Copy)]
pub(super) struct Endpoint {
    pub(super) request: fn(PageQuery<'_>) -> ProviderRequest,
    pub(super) read: fn(PageQuery<'_>, &str) -> Result<Listing, ProviderError>,
}

/// Where a request carries the API key.
#[derive(Clone, Copy)]
pub(super) enum Auth {
    Header(&'static str),
    Bearer,
    Parameter(&'static str),
    /// A function adds the key, which may have several parts.
    Custom(fn(ProviderRequest, &str) -> ProviderRequest),
}

/// The input from which the request for one page is built.
#[derive(Clone, Copy)]
pub(super) struct PageQuery<'a> {
    pub(super) subject: &'a str,
    /// The `next` of the previous page, or `None` for the first.
    pub(super) cursor: Option<&'a str>,
}

/// One request to a provider. It does not derive `Debug`, because it can hold an API key.
#[derive(Default)]
pub(super) struct ProviderRequest {
    /// A path and query, or a whole URL from the RDAP directory. For WHOIS and DNS, it is the name
    /// or address to look up.
    pub(super) target: String,
    /// A server to use instead of the provider's base URL.
    pub(super) server: Option<String>,
    pub(super) headers: Vec<(&'static str, String)>,
    /// A request with a body is sent as a POST.
    pub(super) body: Option<Value>,
    pub(super) follows_redirects: bool,
    /// If true, a 403 means that the key's plan lacks this endpoint, not that the key is invalid.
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
            calls_per_minute: 60,
            failure_threshold: None,
            endpoints,
        }
    }

    pub(super) const fn key(self, auth: Auth) -> Self {
        Self {
            needs_key: true,
            auth: Some(auth),
            ..self
        }
    }

    pub(super) const fn optional_key(self, auth: Auth) -> Self {
        Self {
            auth: Some(auth),
            ..self
        }
    }

    pub(super) const fn alias(self, alias: &'static str) -> Self {
        Self { alias, ..self }
    }

    pub(super) const fn rate_limit(self, calls_per_minute: u32) -> Self {
        Self {
            calls_per_minute,
            ..self
        }
    }

    pub(super) const fn failure_threshold(self, failures: u32) -> Self {
        Self {
            failure_threshold: Some(failures),
            ..self
        }
    }

    /// Declares the endpoint for a topic: `request` builds the request, and `read` parses the body.
    pub(super) const fn on(
        mut self,
        topic: Topic,
        request: fn(PageQuery<'_>) -> ProviderRequest,
        read: fn(PageQuery<'_>, &str) -> Result<Listing, ProviderError>,
    ) -> Self {
        self.endpoints[topic as usize] = Some(Endpoint { request, read });
        self
    }

    pub fn topics(&self) -> impl Iterator<Item = Topic> {
        Topic::ALL
            .iter()
            .copied()
            .filter(|topic| self.endpoint(*topic).is_some())
    }

    pub fn takes_key(&self) -> bool {
        self.auth.is_some()
    }

    pub fn keys<'a>(&self, config: &'a Config) -> Option<&'a KeySet> {
        config
            .keys
            .of(&[self.id, self.alias])
            .filter(|_| self.takes_key())
    }

    /// Returns the name of the environment variable that can hold the provider's keys.
    pub fn key_variable(&self) -> String {
        format!("{}_API_KEY", self.id.to_uppercase())
    }

    pub(super) fn endpoint(&self, topic: Topic) -> Option<Endpoint> {
        self.endpoints[topic as usize]
    }

    /// Returns the minimum time between two calls.
    pub(super) fn interval(&self, config: &Config) -> Duration {
        Duration::from_secs(60)
            / config
                .source_rates
                .get(self.id)
                .map_or(self.calls_per_minute, |rate| rate.get())
    }
}

impl Auth {
    pub(super) fn sign(self, request: ProviderRequest, key: &str) -> ProviderRequest {
        match self {
            Self::Header(name) => request.header(name, key),
            Self::Bearer => request.header("authorization", &format!("Bearer {key}")),
            Self::Parameter(name) => request.with(name, Some(key)),
            Self::Custom(sign) => sign(request, key),
        }
    }
}

impl PageQuery<'_> {
    /// Returns the cursor as a page number or row offset, or `first` on the first page.
    pub(super) fn position(self, first: u64) -> u64 {
        self.cursor
            .and_then(|cursor| cursor.parse().ok())
            .unwrap_or(first)
    }

    /// Returns the subject's registrable domain, for a provider that does not accept subdomains.
    pub(super) fn apex(self) -> String {
        let registered = self
            .subject
            .parse::<DomainName>()
            .ok()
            .and_then(|name| name.registrable());
        registered.map_or_else(|| self.subject.to_owned(), |name| name.to_string())
    }
}

impl ProviderRequest {
    pub(super) fn get(target: impl Into<String>) -> Self {
        Self {
            target: target.into(),
            ..Self::default()
        }
    }

    pub(super) fn post(target: &str, body: Value) -> Self {
        Self {
            body: Some(body),
            ..Self::get(target)
        }
    }

    /// Adds a query parameter, unless `value` is `None`.
    pub(super) fn with(mut self, name: &str, value: Option<&str>) -> Self {
        if let Some(value) = value {
            let separator = if self.target.contains('?') { '&' } else { '?' };
            self.target += &format!(
                "{separator}{name}={}",
                utf8_percent_encode(value, NON_ALPHANUMERIC)
            );
        }
        self
    }

    pub(super) fn header(mut self, name: &'static str, value: &str) -> Self {
        self.headers.push((name, value.to_owned()));
        self
    }

    pub(super) fn depending_on_plan(self) -> Self {
        Self {
            depends_on_plan: true,
            ..self
        }
    }
}
