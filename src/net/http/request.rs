//! What may be asked of a site. The constructors are the only kinds of request there are.

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method};
use url::{Position, Url};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request {
    pub(super) method: Method,
    /// With any query.
    pub(super) path: String,
    pub(super) headers: HeaderMap,
    pub(super) body: Bytes,
    pub(super) max_body: usize,
    pub(super) intrusive: bool,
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

    /// A POST of a GraphQL query. The text is put inside `query { … }`, so it cannot be a mutation.
    pub fn graphql(path: impl Into<String>, selection: &'static str) -> Self {
        let body = serde_json::json!({ "query": format!("query {{ {selection} }}") }).to_string();
        Self { method: Method::POST, body: body.into(), ..Self::get(path) }.header("content-type", "application/json")
    }

    /// A GET of a URL's path and query. The client that sends it decides the site.
    pub fn at(url: &Url) -> Self {
        Self::get(&url[Position::BeforePath..Position::AfterQuery])
    }

    /// A request that is sent only where the operator has allowed intrusive checks. Only a GET is ever signed in.
    pub fn intrusive(method: Method, path: impl Into<String>, body: impl Into<Bytes>) -> Self {
        Self { anonymous: method != Method::GET, method, body: body.into(), intrusive: true, ..Self::get(path) }
    }

    /// An external program's request, which is never signed in. `None` unless its method changes nothing.
    pub(in crate::net) fn relayed(method: &Method, path: &str, headers: HeaderMap) -> Option<Self> {
        Self::is_relayed(method).then(|| Self { method: method.clone(), headers, ..Self::get(path).anonymous() })
    }

    pub(in crate::net) fn is_relayed(method: &Method) -> bool {
        matches!(*method, Method::GET | Method::HEAD | Method::OPTIONS)
    }

    /// Adds a header, unless the value cannot stand in one. `name` is in lower case.
    #[must_use]
    pub fn header(mut self, name: &'static str, value: &str) -> Self {
        if let Ok(value) = HeaderValue::from_str(value) {
            self.headers.insert(name, value);
        }
        self
    }

    /// Sends no session, so that the answer is the one that a stranger gets.
    #[must_use]
    pub fn anonymous(self) -> Self {
        Self { anonymous: true, ..self }
    }

    /// Reads at most this many bytes of the body, if that is less than the setting allows.
    #[must_use]
    pub fn up_to(self, max_body: usize) -> Self {
        Self { max_body, ..self }
    }
}
