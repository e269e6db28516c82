//! A test server on loopback, and REST and MCP clients for it.

use std::net::SocketAddr;

use http::{HeaderMap, Method};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::OnceCell;
use tokio_util::sync::{CancellationToken, DropGuard};
use vedette::http::routes::{self, Route};
use vedette::model::{Permission, Role};
use vedette::service::team::UserChange;
use vedette::service::tokens::NewToken;

use crate::support::World;
use vedette::model::OrgId;

pub(super) const PASSWORD: &str = "a lantern on the quay";

pub(super) struct Server {
    pub world: World,
    pub url: String,
    http: reqwest::Client,
    _closing: DropGuard,
}

pub(super) struct Client {
    pub secret: String,
    url: String,
    http: reqwest::Client,
    session: OnceCell<String>,
}

#[derive(Debug)]
pub(super) struct TestResponse {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
}

impl Server {
    /// Starts a server with `toml` in the `[server]` table of its configuration.
    pub(super) async fn new(toml: &str, labels: &[&str]) -> Self {
        let rate = if toml.contains("calls_per_minute") {
            ""
        } else {
            "calls_per_minute = 1000000"
        };
        let world = World::with_config(
            &format!("start_interval = 0\n[server]\n{rate}\n{toml}"),
            labels,
        )
        .await;
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (address, closing) = (listener.local_addr().unwrap(), CancellationToken::new());
        let router = vedette::http::router(world.service.clone(), address, closing.clone());
        let serving = axum::serve(
            listener,
            router.into_make_service_with_connect_info::<SocketAddr>(),
        );
        tokio::spawn(
            serving
                .with_graceful_shutdown(closing.clone().cancelled_owned())
                .into_future(),
        );
        Self {
            world,
            url: format!("http://{address}"),
            http: http(),
            _closing: closing.drop_guard(),
        }
    }

    /// Returns a client. With an empty secret it sends no `Authorization` header.
    pub(super) fn client(&self, secret: &str) -> Client {
        Client {
            secret: secret.to_owned(),
            url: self.url.clone(),
            http: self.http.clone(),
            session: OnceCell::new(),
        }
    }

    /// Creates a user with a role in an organisation, and signs them in. Their name is also their
    /// OAuth subject.
    pub(super) async fn user(&self, name: &str, org: &str, role: Role) -> Client {
        let change = UserChange {
            password: Some(PASSWORD.into()),
            admin: None,
            subject: Some(name.into()),
        };
        self.world.service.create_user(name, change).await.unwrap();
        self.set_role(name, org, role).await;
        self.sign_in(name).await
    }

    pub(super) async fn set_role(&self, name: &str, org: &str, role: Role) {
        let (service, admin) = (&self.world.service, role == Role::Admin);
        service
            .change_user(
                name,
                UserChange {
                    admin: Some(admin),
                    ..UserChange::default()
                },
            )
            .await
            .unwrap();
        if !admin {
            service
                .set_role(&OrgId::new(org), name, Some(role))
                .await
                .unwrap();
        }
    }

    pub(super) async fn try_sign_in(&self, user: &str, password: &str) -> TestResponse {
        self.client("")
            .rest("sign_in", json!({ "user": user, "password": password }))
            .await
    }

    pub(super) async fn sign_in(&self, user: &str) -> Client {
        self.client(
            self.try_sign_in(user, PASSWORD).await.ok()["access_token"]
                .as_str()
                .unwrap(),
        )
    }

    /// Creates a token of the default organisation. It is an admin's with every scope, unless
    /// `change` alters that.
    pub(super) async fn token(
        &self,
        owner: Option<&str>,
        change: impl FnOnce(&mut NewToken),
    ) -> Client {
        let scopes = Permission::ALL.iter().copied().collect();
        let mut new = NewToken {
            label: String::new(),
            scopes,
            projects: Vec::new(),
            admin: true,
            expires_at: None,
        };
        change(&mut new);
        self.client(
            &self
                .world
                .service
                .create_token_for(owner, new)
                .await
                .unwrap(),
        )
    }
}

impl Client {
    /// Returns a client for a server that runs as a separate process.
    pub(super) fn at(url: &str, secret: &str) -> Self {
        Self {
            secret: secret.to_owned(),
            url: url.to_owned(),
            http: http(),
            session: OnceCell::new(),
        }
    }

    pub(super) fn request(&self, method: Method, path: &str) -> reqwest::RequestBuilder {
        let request = self.http.request(method, format!("{}{path}", self.url));
        if self.secret.is_empty() {
            request
        } else {
            request.bearer_auth(&self.secret)
        }
    }

    pub(super) async fn get(&self, path: &str) -> TestResponse {
        send(self.request(Method::GET, path)).await
    }

    /// Calls a route by its name, in `default` and on `acme` unless the arguments name others.
    pub(super) async fn rest(&self, name: &str, arguments: Value) -> TestResponse {
        let (route, mut arguments) = (route(name), arguments.as_object().unwrap().clone());
        let text = |value: &Value| {
            value
                .as_str()
                .map_or_else(|| value.to_string(), str::to_owned)
        };
        let mut fill = |part: &str| match part
            .strip_prefix('{')
            .and_then(|name| name.strip_suffix('}'))
        {
            Some("org") if !arguments.contains_key("org") => "default".to_owned(),
            Some("project") if !arguments.contains_key("project") => "acme".to_owned(),
            Some(name) => {
                let value = arguments
                    .remove(name)
                    .unwrap_or_else(|| panic!("{} needs `{name}`", route.name));
                percent_encoding::utf8_percent_encode(
                    &text(&value),
                    percent_encoding::NON_ALPHANUMERIC,
                )
                .to_string()
            }
            None => part.to_owned(),
        };
        let path = route
            .path
            .split('/')
            .map(&mut fill)
            .collect::<Vec<_>>()
            .join("/");
        arguments.remove("org");
        let request = self.request(route.method.clone(), &path);
        if route.method != Method::GET {
            return send(
                request
                    .header("content-type", "application/json")
                    .body(Value::from(arguments).to_string()),
            )
            .await;
        }
        let pairs = arguments.iter().flat_map(|(name, value)| {
            let values = value
                .as_array()
                .map_or(std::slice::from_ref(value), Vec::as_slice);
            values.iter().map(move |value| (name, text(value)))
        });
        send(request.query(&pairs.collect::<Vec<_>>())).await
    }

    pub(super) fn to_mcp(&self, method: Method) -> reqwest::RequestBuilder {
        let request = self
            .request(method, "/mcp")
            .header("accept", "application/json, text/event-stream");
        request.header("content-type", "application/json")
    }

    /// Returns the id of this client's MCP session, or the response that refused to open one.
    pub(super) async fn session(&self) -> Result<&String, TestResponse> {
        let open = async || {
            let hello = json!({
                "protocolVersion": "2025-06-18",
                "capabilities": {},
                "clientInfo": { "name": "test", "version": "1" }
            });
            let response = send(self.to_mcp(Method::POST).body(message("initialize", hello))).await;
            let Some(id) = response
                .headers
                .get(SESSION)
                .map(|id| id.to_str().unwrap().to_owned())
            else {
                return Err(response);
            };
            let ready =
                json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }).to_string();
            assert_eq!(
                send(self.to_mcp(Method::POST).header(SESSION, &id).body(ready))
                    .await
                    .status,
                202
            );
            Ok(id)
        };
        self.session.get_or_try_init(open).await
    }

    /// Returns the result of an MCP request, or the HTTP response if it has no result.
    pub(super) async fn mcp(
        &self,
        method: &str,
        params: Value,
        org: Option<&str>,
    ) -> Result<Value, TestResponse> {
        let request = self
            .to_mcp(Method::POST)
            .header(SESSION, self.session().await?)
            .body(message(method, params));
        let response = send(
            org.into_iter()
                .fold(request, |request, org| request.header("vedette-org", org)),
        )
        .await;
        let mut events = response
            .text
            .lines()
            .filter_map(|line| line.strip_prefix("data:")?.parse::<Value>().ok());
        let result = events.find_map(|event| event.get("result").cloned());
        result.ok_or(response)
    }

    /// Calls a tool over MCP. Returns `ok` and the JSON, or an error's code and message.
    pub(super) async fn tool(&self, name: &str, mut arguments: Value) -> (String, String) {
        let org = arguments.as_object_mut().unwrap().remove("org");
        let params = json!({ "name": name, "arguments": arguments });
        match self
            .mcp("tools/call", params, org.as_ref().and_then(Value::as_str))
            .await
        {
            Ok(result) if result["isError"] == true => {
                let (code, message) = result["content"][0]["text"]
                    .as_str()
                    .unwrap()
                    .split_once(": ")
                    .unwrap();
                (code.to_owned(), message.to_owned())
            }
            Ok(result) => ("ok".to_owned(), result["structuredContent"].to_string()),
            Err(response) => response.outcome(),
        }
    }
}

impl TestResponse {
    #[track_caller]
    pub(super) fn ok(&self) -> Value {
        assert_eq!(self.status, 200, "{}", self.text);
        self.text.parse().unwrap()
    }

    /// Returns `ok` and the body, or an error's code and message.
    pub(super) fn outcome(&self) -> (String, String) {
        if self.status == 200 {
            return ("ok".to_owned(), self.text.clone());
        }
        let error: Value = self.text.parse().unwrap_or_else(|_| panic!("{self:?}"));
        (
            error["code"].as_str().unwrap().to_owned(),
            error["message"].as_str().unwrap().to_owned(),
        )
    }

    pub(super) fn header(&self, name: &str) -> &str {
        self.headers
            .get(name)
            .map_or("", |value| value.to_str().unwrap())
    }
}

#[expect(
    clippy::disallowed_methods,
    reason = "it speaks to the test's own server"
)]
pub(super) fn http() -> reqwest::Client {
    reqwest::Client::builder()
        .no_proxy()
        .tls_certs_only([])
        .build()
        .unwrap()
}

pub(super) async fn send(request: reqwest::RequestBuilder) -> TestResponse {
    let response = request.send().await.unwrap();
    let (status, headers) = (response.status().as_u16(), response.headers().clone());
    TestResponse {
        status,
        headers,
        text: response.text().await.unwrap(),
    }
}

pub(super) fn route(name: &str) -> &'static Route {
    routes::all()
        .iter()
        .find(|route| route.name == name)
        .unwrap_or_else(|| panic!("there is no route {name}"))
}

pub(super) fn message(method: &str, params: Value) -> String {
    json!({
        "jsonrpc": "2.0",
        "id": vedette::model::random_word(),
        "method": method,
        "params": params
    })
    .to_string()
}

pub(super) const SESSION: &str = "mcp-session-id";
