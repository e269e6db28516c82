//! The catch-all control. Many servers answer every path alike, so a hit counts only if a made-up path beside it fares otherwise.

use std::collections::HashMap;

use tokio::sync::Mutex;
use url::Url;

use crate::inspect::{blocks, similarity};
use crate::model::random_word;
use crate::net::NetError;
use crate::net::http::{Client, Request, Response};

/// Looks at paths of one site. It asks for each kind of made-up path once.
pub struct Control<'a> {
    client: &'a Client,
    made_up: Mutex<HashMap<(String, bool), Response>>,
}

#[derive(Debug)]
pub enum Look {
    /// The path has an answer of its own, of any status but 404 and 410.
    Found(Box<Response>),
    Absent,
    /// The reason, in our own words. A path that the scope forbids is this too: nothing is known of it.
    CouldNotTell(String),
}

impl<'a> Control<'a> {
    pub fn new(client: &'a Client) -> Self {
        Self { client, made_up: Mutex::default() }
    }

    /// Holds an answer against a made-up path beside it.
    pub async fn judge(&self, response: Response) -> Look {
        self.judge_as(response, false).await
    }

    /// Judges the answer to a request without the session. A stranger may meet another catch-all than a member does.
    pub async fn judge_anonymous(&self, response: Response) -> Look {
        let differs = self.client.is_signed_in(response.url.path());
        self.judge_as(response, differs).await
    }

    async fn judge_as(&self, response: Response, anonymous: bool) -> Look {
        if let Some(reason) = blocks::reason(&response) {
            return Look::CouldNotTell(reason.to_owned());
        }
        if matches!(response.status, 404 | 410) {
            return Look::Absent;
        }
        match self.beside_as(response.url.path(), anonymous).await {
            Ok(control) if is_same_page(&response, &control) => Look::Absent,
            Ok(control) => match blocks::reason(&control) {
                Some(reason) => Look::CouldNotTell(reason.to_owned()),
                None => Look::Found(Box::new(response)),
            },
            Err(error) => Look::CouldNotTell(error.to_string()),
        }
    }

    /// Whether an answer that is like its folder's made-up paths is unlike those at the top of the site. Then
    /// something of the site's own, such as a sign-in form, answers for all that lies in that folder.
    pub(crate) async fn covers_folder(&self, response: &Response) -> bool {
        let is_nested = response.url.path().trim_start_matches('/').contains('/');
        let top = if is_nested && response.is_success() { self.beside("/page").await.ok() } else { None };
        top.is_some_and(|top| !is_same_page(response, &top))
    }

    /// Whether a made-up path in this folder is sent on to another site, as by the `http://` twin of a site.
    /// A redirect to a sign-in service does not count: the server in front of such an application still hands out files.
    pub async fn forwards(&self, folder: &str) -> bool {
        let Ok(answer) = self.beside(&format!("{folder}page")).await else { return false };
        answer.location().is_some_and(|to| {
            let signs_in = to.query().is_some() || is_sign_in(&to);
            !self.client.site().holds(&to) && (to.path() == answer.url.path() || !signs_in)
        })
    }

    /// The answer for a made-up path in the same folder and of the same shape.
    pub async fn beside(&self, path: &str) -> Result<Response, NetError> {
        self.beside_as(path, false).await
    }

    async fn beside_as(&self, path: &str, anonymous: bool) -> Result<Response, NetError> {
        let (folder, name) = path.trim_end_matches('/').rsplit_once('/').unwrap_or_default();
        let dot = if name.starts_with('.') { "." } else { "" };
        let ending = match name.trim_start_matches('.').rsplit_once('.') {
            _ if path.ends_with('/') => "/".to_owned(),
            Some((_, extension)) => format!(".{extension}"),
            None => String::new(),
        };
        let mut made_up = self.made_up.lock().await;
        let shape = (format!("{folder}/{dot}*{ending}"), anonymous);
        if let Some(known) = made_up.get(&shape) {
            return Ok(known.clone());
        }
        let request = Request::get(format!("{folder}/{dot}{}{ending}", random_word()));
        let request = if anonymous { request.anonymous() } else { request };
        let response = self.client.fetch(request.up_to(COMPARED_BYTES)).await?;
        if made_up.len() < MAX_SHAPES && blocks::reason(&response).is_none() {
            made_up.insert(shape, response.clone());
        }
        Ok(response)
    }
}

pub(super) fn is_sign_in(url: &Url) -> bool {
    SIGN_IN.iter().any(|word| url.path().to_lowercase().contains(word))
}

/// Whether two answers are one page, apart from the path that each may echo.
pub(crate) fn is_same_page(one: &Response, other: &Response) -> bool {
    let size = if one.complete && other.complete { COMPARED_BYTES } else { one.body.len().min(other.body.len()) };
    let gist = |response: &Response| {
        let body = String::from_utf8_lossy(response.body.get(..size).unwrap_or(&response.body));
        let text = format!("{} {body}", response.header("location").unwrap_or_default());
        let words = [one, other].map(|asked| asked.url.path().split(|c: char| !c.is_alphanumeric()));
        let echoed: Vec<&str> = words.into_iter().flatten().collect();
        text.split(|c: char| !c.is_alphanumeric()).filter(|word| !echoed.contains(word)).collect::<Vec<_>>().join(" ")
    };
    // A redirect from `/admin` to `/admin/` shows a folder, unless the made-up path is sent the same way.
    let adds_slash =
        |response: &Response| response.location().is_some_and(|to| to.path() == format!("{}/", response.url.path()));
    one.status == other.status
        && adds_slash(one) == adds_slash(other)
        && similarity::of(&gist(one), &gist(other)) >= 0.9
}

const COMPARED_BYTES: usize = 32 * 1024;
const MAX_SHAPES: usize = 64;
const SIGN_IN: [&str; 7] = ["login", "signin", "sign-in", "sign_in", "auth", "sso", "saml"];

#[cfg(test)]
mod tests {
    use super::*;
    use crate::loopback::{Asked, Reply, WebServer};
    use crate::net::testing::Bench;

    async fn look(path: &str, answer: fn(&Asked) -> Reply) -> Look {
        let server = WebServer::start(None, answer).await.unwrap();
        let client = Bench::new(&[server.port]).await.client(&format!("http://acme.test:{}", server.port)).await;
        Control::new(&client).judge(client.fetch(Request::get(path)).await.unwrap()).await
    }

    #[tokio::test]
    async fn a_server_that_answers_every_path_alike_has_none() {
        let echo = |asked: &Asked| {
            Reply::new(200, "application/json", format!(r#"{{"code":"NOT_FOUND","path":"{}"}}"#, asked.path))
        };
        assert!(matches!(look("/.git/config", echo).await, Look::Absent));
        assert!(matches!(
            look("/admin", |asked| Reply::redirect(&format!("/login?next={}", asked.path))).await,
            Look::Absent
        ));
        assert!(matches!(look("/backup.zip", |_| Reply::html("<title>Shop</title>")).await, Look::Absent));
    }

    #[tokio::test]
    async fn a_page_of_its_own_is_found_behind_a_catch_all() {
        let shell = |asked: &Asked| {
            Reply::html(if asked.path == "/status" { "Active connections" } else { "<title>Shop</title>" })
        };
        assert!(matches!(look("/status", shell).await, Look::Found(_)));
    }

    #[tokio::test]
    async fn a_rate_limit_tells_nothing() {
        assert!(matches!(look("/.env", |_| Reply::new(429, "text/plain", "slow down")).await, Look::CouldNotTell(_)));
    }
}
