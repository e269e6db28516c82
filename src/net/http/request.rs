//! The HTTP requests that may be sent to a target.

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method};
use url::{Position, Url};

/// An HTTP request. Its fields are private, so the constructors are the only kinds of request that
/// can be sent.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request {
    pub(super) method: Method,
    /// The path, including any query string.
    pub(super) path: String,
    pub(super) headers: HeaderMap,
    pub(super) body: Bytes,
    pub(super) max_body: usize,
    pub(super) intrusive: bool,
    /// Whether sessions are left off the request.
    pub(super) anonymous: bool,
}

impl Request {
    pub fn get(path: impl Into<String>) -> Self {
        Self {
            method: Method::GET,
            path: path.into(),
            headers: HeaderMap::new(),
            body: Bytes::new(),
            max_body: usize::MAX,
            intrusive: false,
            anonymous: false,
        }
    }

    /// Builds a POST of a GraphQL query. `selection` is wrapped in `query { … }`, so it cannot be a
    /// mutation.
    pub fn graphql(path: impl Into<String>, selection: &'static str) -> Self {
        let body = serde_json::json!({ "query": format!("query {{ {selection} }}") }).to_string();
        Self {
            method: Method::POST,
            body: body.into(),
            ..Self::get(path)
        }
        .header("content-type", "application/json")
    }

    /// Builds a GET of the path and query of `url`. The client that sends it determines the site.
    pub fn at(url: &Url) -> Self {
        Self::get(&url[Position::BeforePath..Position::AfterQuery])
    }

    /// Builds a request that is sent only if the operator has allowed intrusive checks. It carries
    /// a session only if it is a GET.
    pub fn intrusive(method: Method, path: impl Into<String>, body: impl Into<Bytes>) -> Self {
        Self {
            anonymous: method != Method::GET,
            method,
            body: body.into(),
            intrusive: true,
            ..Self::get(path)
        }
    }

    /// Builds an external scanner's request, which never carries a session. Returns `None` unless
    /// the method is a safe one.
    pub(in crate::net) fn relayed(method: &Method, path: &str, headers: HeaderMap) -> Option<Self> {
        Self::is_relayed(method).then(|| Self {
            method: method.clone(),
            headers,
            ..Self::get(path).anonymous()
        })
    }

    /// Returns whether an external scanner may use `method`.
    pub(in crate::net) fn is_relayed(method: &Method) -> bool {
        matches!(*method, Method::GET | Method::HEAD | Method::OPTIONS)
    }

    /// Adds a header, whose `name` must be in lower case. An invalid value is ignored.
    #[must_use]
    pub fn header(mut self, name: &'static str, value: &str) -> Self {
        if let Ok(value) = HeaderValue::from_str(value) {
            self.headers.insert(name, value);
        }
        self
    }

    /// Leaves sessions off the request, so that the response is what an unauthenticated visitor
    /// gets.
    #[must_use]
    pub fn anonymous(self) -> Self {
        Self {
            anonymous: true,
            ..self
        }
    }

    /// Limits the body to `max_body` bytes. The `max_body_kb` setting applies if it is lower.
    #[must_use]
    pub fn up_to(self, max_body: usize) -> Self {
        Self { max_body, ..self }
    }
}
