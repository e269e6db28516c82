//! Defends against DNS rebinding and cross-site requests: `Host` must be one of this server's, and
//! `Origin` must be its own or a listed one.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;
use http::HeaderValue;
use http::header::{CACHE_CONTROL, HOST, ORIGIN, X_CONTENT_TYPE_OPTIONS};
use http::uri::Authority;
use url::Url;

use super::HttpError;
use crate::model::Host;
use crate::service::{Code, Error};
use crate::settings::ServerConfig;

pub(super) struct HostGuard {
    /// An entry without a port matches any port.
    hosts: Vec<Authority>,
    origins: Vec<String>,
}

impl HostGuard {
    pub(super) fn new(config: &ServerConfig, address: SocketAddr) -> Self {
        // DNS rebinding cannot put an IP address in `Host`, so this machine's addresses are
        // allowed.
        let interfaces = if_addrs::get_if_addrs()
            .unwrap_or_default()
            .into_iter()
            .map(|interface| interface.ip());
        let own = interfaces
            .filter(|ip| address.ip().is_unspecified() || ip.is_loopback())
            .chain([address.ip()]);
        let public = config
            .oauth
            .as_ref()
            .and_then(|oauth| oauth.resource.0.host_str());
        let hosts = own
            .map(|ip| Host::from(ip).in_url())
            .chain(public.into_iter().chain(["localhost"]).map(str::to_owned));
        let hosts = hosts
            .chain(config.allowed_hosts.clone())
            .filter_map(|host| host.parse().ok());
        Self {
            hosts: hosts.collect(),
            origins: config.allowed_origins.clone(),
        }
    }

    fn allows_host(&self, host: &str) -> bool {
        let Some(host) = host
            .parse::<Authority>()
            .ok()
            .filter(|_| !host.contains('@'))
        else {
            return false;
        };
        let fits = |own: &Authority| {
            own.port_u16()
                .is_none_or(|port| host.port_u16() == Some(port))
        };
        self.hosts
            .iter()
            .any(|own| own.host().eq_ignore_ascii_case(host.host()) && fits(own))
    }

    fn allows_origin(&self, origin: &str, host: &str) -> bool {
        let Ok(url) = Url::parse(origin) else {
            return false;
        };
        let is_own = origin
            .split_once("://")
            .is_some_and(|(_, authority)| authority.eq_ignore_ascii_case(host));
        let is_listed = |listed: &String| match listed.strip_suffix(":*") {
            Some(site) => Url::parse(site)
                .is_ok_and(|site| (site.scheme(), site.host()) == (url.scheme(), url.host())),
            None => {
                listed.eq_ignore_ascii_case(origin)
                    || Url::parse(listed).is_ok_and(|it| it.origin() == url.origin())
            }
        };
        is_own || self.origins.iter().any(is_listed)
    }
}

pub(super) async fn check(
    State(guard): State<Arc<HostGuard>>,
    request: Request,
    next: Next,
) -> Result<Response, HttpError> {
    let [host, origin] = [HOST, ORIGIN].map(|name| {
        request
            .headers()
            .get(name)
            .map(|value| value.to_str().unwrap_or_default().to_owned())
    });
    let host = host.unwrap_or_default();
    // A load balancer's probe may send any `Host`, and these two routes reveal nothing.
    if !guard.allows_host(&host) && !matches!(request.uri().path(), "/healthz" | "/readyz") {
        return Err(Error::new(
            Code::Forbidden,
            "this `Host` is not served; the operator can list it in `allowed_hosts`",
        )
        .into());
    }
    if origin.is_some_and(|origin| !guard.allows_origin(&origin, &host)) {
        let message = "this `Origin` is not served; the operator can list it in `allowed_origins`";
        return Err(Error::new(Code::Forbidden, message).into());
    }
    let mut response = next.run(request).await;
    response
        .headers_mut()
        .entry(CACHE_CONTROL)
        .or_insert(HeaderValue::from_static("no-store"));
    response
        .headers_mut()
        .insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    Ok(response)
}
