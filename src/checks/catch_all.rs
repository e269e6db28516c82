//! Detects catch-all responses, also known as soft 404s.
//!
//! Many servers respond to every path in the same way. A path therefore counts as existing only if
//! its response differs from that of a random path in the same directory.

use std::collections::HashMap;

use tokio::sync::Mutex;
use url::Url;

use crate::inspect::{blocks, similarity};
use crate::model::random_word;
use crate::net::NetError;
use crate::net::http::{Client, Request, Response};

/// Compares one site's responses with its responses to random paths. Each shape of random path is
/// requested once and then cached.
pub struct CatchAllBaseline<'a> {
    client: &'a Client,
    /// The responses to random paths, by the path's shape and by whether the request was sent
    /// without the session.
    cache: Mutex<HashMap<(String, bool), Response>>,
}

/// Whether a path exists on a site.
#[derive(Debug)]
pub enum PathPresence {
    /// The path has its own response, with any status but 404 and 410.
    Found(Box<Response>),
    /// The response is a 404, a 410 or the site's catch-all page.
    Absent,
    /// Nothing is known about the path, for example because of a block page or because the scope
    /// forbids it. The reason contains no text from the target.
    CouldNotTell(String),
}

impl<'a> CatchAllBaseline<'a> {
    pub fn new(client: &'a Client) -> Self {
        Self {
            client,
            cache: Mutex::default(),
        }
    }

    /// Decides whether a path exists, by comparing its response with that of a random sibling.
    pub async fn classify(&self, response: Response) -> PathPresence {
        self.classify_as(response, false).await
    }

    /// Does the same as [`Self::classify`] for a request that was sent without the session. An
    /// anonymous visitor may get a different catch-all page than a logged-in user.
    pub async fn classify_anonymous(&self, response: Response) -> PathPresence {
        let differs = self.client.is_signed_in(response.url.path());
        self.classify_as(response, differs).await
    }

    async fn classify_as(&self, response: Response, anonymous: bool) -> PathPresence {
        if let Some(reason) = blocks::reason(&response) {
            return PathPresence::CouldNotTell(reason.to_owned());
        }
        if matches!(response.status, 404 | 410) {
            return PathPresence::Absent;
        }
        match self.random_sibling_as(response.url.path(), anonymous).await {
            Ok(baseline) if is_same_page(&response, &baseline) => PathPresence::Absent,
            Ok(baseline) => match blocks::reason(&baseline) {
                Some(reason) => PathPresence::CouldNotTell(reason.to_owned()),
                None => PathPresence::Found(Box::new(response)),
            },
            Err(error) => PathPresence::CouldNotTell(error.to_string()),
        }
    }

    /// Returns whether a response that matches its directory's catch-all differs from the catch-all
    /// at the site's root. If so, something specific, such as a login form, responds for everything
    /// in that directory.
    pub(crate) async fn is_directory_catch_all(&self, response: &Response) -> bool {
        let is_nested = response.url.path().trim_start_matches('/').contains('/');
        if !is_nested || !response.is_success() {
            return false;
        }
        self.random_sibling("/page")
            .await
            .is_ok_and(|at_root| !is_same_page(response, &at_root))
    }

    /// Returns whether a random path in this directory redirects to another site, as it does on an
    /// `http://` site that only redirects to HTTPS.
    ///
    /// A redirect to a login service does not count, because the web server in front of such an
    /// application still serves files.
    pub async fn redirects_off_site(&self, folder: &str) -> bool {
        let Ok(response) = self.random_sibling(&format!("{folder}page")).await else {
            return false;
        };
        response.location().is_some_and(|to| {
            let signs_in = to.query().is_some() || is_login(&to);
            !self.client.site().holds(&to) && (to.path() == response.url.path() || !signs_in)
        })
    }

    /// Returns the response for a random path in the same directory as `path`, with the same
    /// extension, leading dot and trailing slash.
    pub async fn random_sibling(&self, path: &str) -> Result<Response, NetError> {
        self.random_sibling_as(path, false).await
    }

    async fn random_sibling_as(&self, path: &str, anonymous: bool) -> Result<Response, NetError> {
        let (folder, name) = path
            .trim_end_matches('/')
            .rsplit_once('/')
            .unwrap_or_default();
        let dot = if name.starts_with('.') { "." } else { "" };
        let ending = match name.trim_start_matches('.').rsplit_once('.') {
            _ if path.ends_with('/') => "/".to_owned(),
            Some((_, extension)) => format!(".{extension}"),
            None => String::new(),
        };
        let mut cache = self.cache.lock().await;
        let shape = (format!("{folder}/{dot}*{ending}"), anonymous);
        if let Some(known) = cache.get(&shape) {
            return Ok(known.clone());
        }
        let request = Request::get(format!("{folder}/{dot}{}{ending}", random_word()));
        let request = if anonymous {
            request.anonymous()
        } else {
            request
        };
        let response = self.client.fetch(request.up_to(COMPARED_BYTES)).await?;
        if cache.len() < MAX_SHAPES && blocks::reason(&response).is_none() {
            cache.insert(shape, response.clone());
        }
        Ok(response)
    }
}

/// Returns whether the URL's path suggests a login page or a single sign-on service.
pub(super) fn is_login(url: &Url) -> bool {
    LOGIN_WORDS
        .iter()
        .any(|word| url.path().to_lowercase().contains(word))
}

/// Returns whether two responses are the same page, ignoring any echo of the requested paths.
pub(crate) fn is_same_page(one: &Response, other: &Response) -> bool {
    let size = if one.complete && other.complete {
        COMPARED_BYTES
    } else {
        one.body.len().min(other.body.len())
    };
    let normalised_text = |response: &Response| {
        let body = String::from_utf8_lossy(response.body.get(..size).unwrap_or(&response.body));
        let text = format!("{} {body}", response.header("location").unwrap_or_default());
        let words =
            [one, other].map(|response| response.url.path().split(|c: char| !c.is_alphanumeric()));
        let echoed: Vec<&str> = words.into_iter().flatten().collect();
        text.split(|c: char| !c.is_alphanumeric())
            .filter(|word| !echoed.contains(word))
            .collect::<Vec<_>>()
            .join(" ")
    };
    // A redirect from `/admin` to `/admin/` reveals a directory, unless the random path is
    // redirected in the same way.
    let adds_slash = |response: &Response| {
        response
            .location()
            .is_some_and(|to| to.path() == format!("{}/", response.url.path()))
    };
    one.status == other.status
        && adds_slash(one) == adds_slash(other)
        && similarity::of(&normalised_text(one), &normalised_text(other)) >= 0.9
}

const COMPARED_BYTES: usize = 32 * 1024;
const MAX_SHAPES: usize = 64;
const LOGIN_WORDS: [&str; 7] = [
    "login", "signin", "sign-in", "sign_in", "auth", "sso", "saml",
];

#[cfg(test)]
mod tests {
    use super::*;
    use crate::loopback::{RecordedRequest, StubResponse, WebServer};
    use crate::net::testing::Bench;

    async fn presence(path: &str, handler: fn(&RecordedRequest) -> StubResponse) -> PathPresence {
        let server = WebServer::start(None, handler).await.unwrap();
        let client = Bench::new(&[server.port])
            .await
            .client(&format!("http://acme.test:{}", server.port))
            .await;
        CatchAllBaseline::new(&client)
            .classify(client.fetch(Request::get(path)).await.unwrap())
            .await
    }

    #[tokio::test]
    async fn a_catch_all_response_means_the_path_is_absent() {
        let echo = |request: &RecordedRequest| {
            StubResponse::new(
                200,
                "application/json",
                format!(r#"{{"code":"NOT_FOUND","path":"{}"}}"#, request.path),
            )
        };
        assert!(matches!(
            presence("/.git/config", echo).await,
            PathPresence::Absent
        ));
        assert!(matches!(
            presence("/admin", |request| StubResponse::redirect(&format!(
                "/login?next={}",
                request.path
            )))
            .await,
            PathPresence::Absent
        ));
        assert!(matches!(
            presence("/backup.zip", |_| StubResponse::html("<title>Shop</title>")).await,
            PathPresence::Absent
        ));
    }

    #[tokio::test]
    async fn a_real_page_is_found_behind_a_catch_all() {
        let shell = |request: &RecordedRequest| {
            StubResponse::html(if request.path == "/status" {
                "Active connections"
            } else {
                "<title>Shop</title>"
            })
        };
        assert!(matches!(
            presence("/status", shell).await,
            PathPresence::Found(_)
        ));
    }

    #[tokio::test]
    async fn a_rate_limit_is_inconclusive() {
        assert!(matches!(
            presence("/.env", |_| StubResponse::new(
                429,
                "text/plain",
                "slow down"
            ))
            .await,
            PathPresence::CouldNotTell(_)
        ));
    }
}
