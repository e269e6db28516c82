//! Credentials for authenticated scanning: a cookie or a header, and the hosts that may receive it.

use std::fmt;

use http::header::COOKIE;
use http::{HeaderMap, HeaderName, HeaderValue};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use regex::bytes::Regex;

use crate::model::{Scheme, Site};
use crate::scope::{Entry, Grant, Route, Rules};

/// A secret request header. Its value cannot be read back: there is no accessor, and `Debug` omits
/// it.
#[derive(Clone)]
pub struct Session {
    name: HeaderName,
    value: HeaderValue,
    /// The hosts that may receive it over HTTPS.
    hosts: Rules,
    /// The URL and `host:port` entries, which alone can allow it over plain HTTP.
    plain_hosts: Rules,
    /// Matches the value and its secret parts, in the forms in which a target may echo them.
    secret_pattern: Regex,
}

/// Why a session is invalid. No message repeats the session's value.
#[derive(Clone, Debug, thiserror::Error, PartialEq, Eq)]
pub enum SessionError {
    #[error(
        "a session's value is 1 to 8,192 characters, none of them a control character; copy it again"
    )]
    Value,
    #[error(
        "a session's header is named in letters, digits and hyphens, and cannot be one that steers the request"
    )]
    Name,
    #[error(
        "a session needs at least one host, wildcard, address, range or URL that it may be sent to"
    )]
    Hosts,
}

impl Session {
    /// Builds a cookie session. `value` is what follows `Cookie:`, as in `sid=…; theme=dark`.
    pub fn cookie(value: &str, hosts: &[Entry]) -> Result<Self, SessionError> {
        Self::header(COOKIE.as_str(), value, hosts)
    }

    /// Builds a session that is sent as the header `name`. The value is validated but never trimmed
    /// or cleaned, because that would make it a different credential.
    pub fn header(name: &str, value: &str, hosts: &[Entry]) -> Result<Self, SessionError> {
        let name: HeaderName = name.parse().map_err(|_| SessionError::Name)?;
        if RESERVED_HEADERS.contains(&name.as_str()) {
            return Err(SessionError::Name);
        }
        if value.trim().is_empty()
            || value.chars().count() > MAX_CHARACTERS
            || value.contains(char::is_control)
        {
            return Err(SessionError::Value);
        }
        let names_hosts = |entry: &Entry| !matches!(entry, Entry::Asn(_) | Entry::Org(_));
        if hosts.is_empty()
            || !hosts
                .iter()
                .all(|entry| names_hosts(entry) && entry.check_includable().is_ok())
        {
            return Err(SessionError::Hosts);
        }
        let (mut all, mut plain_hosts) = (Rules::default(), Rules::default());
        for entry in hosts {
            let grant = Grant {
                entry: entry.clone(),
                by_operator: true,
            };
            if matches!(entry, Entry::Url { .. } | Entry::Ports { .. }) {
                plain_hosts.approve(grant.clone());
            }
            all.approve(grant);
        }
        let secret_pattern = secret_pattern(value).ok_or(SessionError::Value)?;
        let mut value =
            HeaderValue::from_bytes(value.as_bytes()).map_err(|_| SessionError::Value)?;
        value.set_sensitive(true);
        Ok(Self {
            name,
            value,
            hosts: all,
            plain_hosts,
            secret_pattern,
        })
    }

    /// Returns whether the session's own host list covers this request. The gate checks the scope
    /// separately.
    ///
    /// A request for a host other than the one that resolved to the address gets no session. Plain
    /// HTTP gets one only if an entry names that URL or port.
    pub(super) fn is_meant_for(&self, route: &Route, site: &Site, path: &str) -> bool {
        let hosts = if site.scheme == Scheme::Https {
            &self.hosts
        } else {
            &self.plain_hosts
        };
        route.host() == site.host && hosts.check_url(site, path).is_ok()
    }

    /// Returns why the session must not be sent to a site that it is meant for, if there is a
    /// reason.
    ///
    /// Whoever now holds the address of a stale name must not receive it. Neither must whoever has
    /// claimed the target of the name's CNAME, and they can even obtain a valid certificate.
    pub(super) fn reason_to_withhold(
        &self,
        route: &Route,
        rules: &Rules,
        is_name_verified: bool,
    ) -> Option<&'static str> {
        if !is_name_verified {
            Some(
                "the session was not sent, since the site has no trusted certificate for its name; see session_ca",
            )
        } else if rules.is_third_party_hosted(route)
            && !rules.owns(route.address)
            && !self.hosts.is_listed(&route.host())
        {
            Some(
                "the session was not sent, since the machine is a third party's; give this very name as its host",
            )
        } else {
            None
        }
    }

    /// Adds the session to a request's headers. A cookie is appended to any that are already there.
    pub(super) fn attach(&self, headers: &mut HeaderMap) {
        let earlier = headers.get(COOKIE).filter(|_| self.name == COOKIE);
        let joined =
            earlier.map(|earlier| [earlier.as_bytes(), b"; ", self.value.as_bytes()].concat());
        let mut value = joined
            .and_then(|all| HeaderValue::from_bytes(&all).ok())
            .unwrap_or_else(|| self.value.clone());
        value.set_sensitive(true);
        headers.insert(self.name.clone(), value);
    }

    /// Masks the value wherever a response echoes it. This runs before anything else reads the
    /// response.
    pub(super) fn mask(&self, headers: &mut HeaderMap, body: &mut Vec<u8>) {
        if self.secret_pattern.is_match(body) {
            *body = self.secret_pattern.replace_all(body, MASK).into_owned();
        }
        for value in headers
            .values_mut()
            .filter(|value| self.secret_pattern.is_match(value.as_bytes()))
        {
            // A cookie keeps its name, so that its attributes can still be checked.
            let masked = self.secret_pattern.replace_all(value.as_bytes(), MASK);
            *value = HeaderValue::from_bytes(&masked).unwrap_or(HeaderValue::from_static(""));
        }
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session")
            .field("name", &self.name)
            .field("hosts", &self.hosts.entries())
            .finish_non_exhaustive()
    }
}

/// Builds a pattern for each cookie's value, or for a header's token, in the encodings that pages
/// use. Short parts such as `en` are common words, so they are matched only within the whole value.
fn secret_pattern(value: &str) -> Option<Regex> {
    let parts = value
        .split(';')
        .map(|part| match part.trim().split_once(['=', ' ']) {
            Some((_, rest)) if !rest.trim_matches('=').is_empty() => rest.trim_matches([' ', '"']),
            _ => part.trim(),
        });
    let mut parts: Vec<&str> = parts.filter(|part| part.len() >= MIN_SECRET_LEN).collect();
    let is_one_word = !value.contains([';', ' ']);
    let is_bare_token = is_one_word && value.find('=').is_some_and(|at| at > MAX_COOKIE_NAME_LEN);
    if parts.is_empty() || is_bare_token {
        parts.push(value.trim());
    }
    let spellings = parts.into_iter().flat_map(|part| {
        [
            part.to_owned(),
            utf8_percent_encode(part, IN_URL).to_string(),
            percent_decode_str(part).decode_utf8_lossy().into_owned(),
            html_escape::encode_quoted_attribute(part).into_owned(),
            part.replace('"', "\\\"").replace('/', "\\/"),
        ]
    });
    let mut spellings: Vec<String> = spellings.map(|spelling| regex::escape(&spelling)).collect();
    // The longest spelling comes first, so that a shorter one cannot mask only a part of it.
    spellings.sort_by(|one, other| other.len().cmp(&one.len()).then(one.cmp(other)));
    spellings.dedup();
    Regex::new(&spellings.join("|")).ok()
}

const MAX_CHARACTERS: usize = 8192;
const MIN_SECRET_LEN: usize = 6;
/// Text before an `=` that is longer than this is part of the secret, not a cookie's name.
const MAX_COOKIE_NAME_LEN: usize = 40;
const MASK: &[u8] = b"masked-session";
const IN_URL: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'_')
    .remove(b'.')
    .remove(b'~');
/// Headers that control how a request is routed, framed or identified.
const RESERVED_HEADERS: [&str; 6] = [
    "host",
    "content-length",
    "transfer-encoding",
    "connection",
    "upgrade",
    "user-agent",
];

#[cfg(test)]
mod tests {
    use openssl::ssl::SslContext;

    use super::*;
    use crate::loopback::{CertificateSpec, StubResponse, WebServer};
    use crate::net::http::{Client, Request};
    use crate::net::testing::Bench;

    fn session(value: &str, host: &str) -> Result<Session, SessionError> {
        Session::cookie(value, &[host.parse().unwrap()])
    }

    /// Returns a server's TLS context, and its certificate as PEM.
    fn self_signed(name: &str) -> (SslContext, String) {
        let tls = CertificateSpec {
            issuer: None,
            ..CertificateSpec::new(&[name])
        }
        .tls()
        .unwrap()
        .build();
        let pem = String::from_utf8(tls.certificate().unwrap().to_pem().unwrap()).unwrap();
        (tls, pem)
    }

    #[tokio::test]
    async fn a_session_needs_a_trusted_certificate_for_the_name_unless_the_operator_opts_out() {
        let cases = [
            ("app.acme.test", true, false, true),
            ("app.acme.test", false, false, false),
            ("stranger.test", true, false, false),
            ("stranger.test", false, true, true),
        ];
        for (name, is_trusted, opts_out, is_sent) in cases {
            let (tls, ca) = self_signed(name);
            let server = WebServer::start(Some(tls), |_| StubResponse::html("Hello"))
                .await
                .unwrap();
            let bench = Bench::new(&[server.port]).await;
            bench.change(|policy| {
                policy.sessions = vec![session("sid=walnut-tree", "*.acme.test").unwrap()];
                policy.settings.session_ca = is_trusted.then(|| ca.parse().unwrap());
                policy.settings.dangerous_send_sessions_unverified = opts_out;
            });
            let client = bench
                .client(&format!("https://app.acme.test:{}", server.port))
                .await;
            client.fetch(Request::get("/")).await.unwrap();
            let got = server
                .requests()
                .iter()
                .any(|request| request.header("cookie").is_some());
            assert_eq!(
                [
                    got,
                    client.is_signed_in("/"),
                    client.withheld_session("/").is_none()
                ],
                [is_sent; 3],
                "{name}"
            );
        }
    }

    #[test]
    fn a_wildcard_sends_no_session_to_a_third_party() {
        let mut rules = Rules::default();
        rules.approve(Grant {
            entry: "*.acme.test".parse().unwrap(),
            by_operator: true,
        });
        let route = Route {
            name: "old.acme.test".parse().ok(),
            aliases: vec!["acme.hosting.example".parse().unwrap()],
            ..Route::direct([192, 0, 2, 1].into())
        };
        let is_withheld = |host| {
            session("sid=walnut-tree", host)
                .unwrap()
                .reason_to_withhold(&route, &rules, true)
                .is_some()
        };
        assert!(is_withheld("*.acme.test") && !is_withheld("old.acme.test"));
    }

    #[test]
    fn a_value_is_checked_and_never_shown() {
        for value in [
            "",
            "a=b\r\nHost: other",
            "a=\tb",
            "a=\u{85}",
            &"x".repeat(8193),
        ] {
            assert_eq!(session(value, "acme.test").err(), Some(SessionError::Value));
        }
        assert!(session(&"x/".repeat(4096), "acme.test").is_ok());
        assert_eq!(
            Session::header("Host", "x", &["acme.test".parse().unwrap()]).err(),
            Some(SessionError::Name)
        );
        assert_eq!(Session::cookie("a=b", &[]).err(), Some(SessionError::Hosts));
        assert!(
            !format!("{:?}", session("sid=walnut-tree", "acme.test").unwrap()).contains("walnut")
        );
    }

    #[test]
    fn plain_http_must_be_named_explicitly() {
        let is_sent_to = |entry, url: &str| {
            let site: Site = url.parse().unwrap();
            let route = Route {
                name: site.host.name().cloned(),
                ..Route::direct([192, 0, 2, 1].into())
            };
            session("sid=walnut-tree", entry).unwrap().is_meant_for(
                &route,
                &site,
                url::Url::parse(url).unwrap().path(),
            )
        };
        assert!(
            is_sent_to("*.acme.test", "https://a.acme.test/")
                && !is_sent_to("*.acme.test", "http://a.acme.test/")
        );
        assert!(is_sent_to(
            "http://a.acme.test/app",
            "http://a.acme.test/app/x"
        ));
        assert!(!is_sent_to(
            "http://a.acme.test/app",
            "http://a.acme.test/other"
        ));
        assert!(!is_sent_to("https://a.acme.test", "http://a.acme.test/"));
    }

    #[tokio::test]
    async fn a_session_goes_only_to_its_own_host_and_is_masked_in_responses() {
        let (tls, ca) = self_signed("*.acme.test");
        let server = WebServer::start(Some(tls), |request| match request.path.as_str() {
            "/away" => StubResponse::redirect(&format!(
                "https://{}/",
                request.header("host").unwrap().replace("app", "blog")
            )),
            _ => StubResponse::html(format!(
                "{} walnut%2Ftree",
                request.header("cookie").unwrap_or_default()
            ))
            .header("set-cookie", "sid=walnut/tree; Secure"),
        });
        let server = server.await.unwrap();
        let bench = Bench::new(&[server.port]).await;
        bench.change(|policy| {
            policy.sessions = vec![session("sid=walnut/tree; lang=en", "app.acme.test").unwrap()]
        });
        bench.change(|policy| policy.settings.session_ca = Some(ca.parse().unwrap()));
        let app = bench
            .client(&format!("https://app.acme.test:{}", server.port))
            .await;
        let blog = bench
            .client(&format!("https://blog.acme.test:{}", server.port))
            .await;

        let echo = app.fetch(Request::get("/")).await.unwrap();
        assert_eq!(echo.text(), "sid=masked-session; lang=en masked-session");
        assert_eq!(
            echo.header("set-cookie").unwrap(),
            "sid=masked-session; Secure"
        );
        app.follow("/away").await.unwrap();
        app.fetch(Request::get("/").anonymous()).await.unwrap();
        blog.fetch(Request::get("/")).await.unwrap();
        Client::new(&bench.gate, blog.target(), app.site())
            .fetch(Request::get("/"))
            .await
            .unwrap();
        let signed: Vec<bool> = server
            .requests()
            .iter()
            .map(|request| request.header("cookie").is_some())
            .collect();
        assert_eq!(signed, [true, true, false, false, false]);
    }
}
