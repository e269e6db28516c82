//! What signs a scan in: a cookie or a header, and the hosts that may be sent it.

use std::fmt;

use http::header::COOKIE;
use http::{HeaderMap, HeaderName, HeaderValue};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use regex::bytes::Regex;

use crate::model::{Scheme, Site};
use crate::scope::{Entry, Grant, Route, Rules};

/// Nothing reads its value back: it has no accessor, and `Debug` leaves it out.
#[derive(Clone)]
pub struct Session {
    name: HeaderName,
    value: HeaderValue,
    hosts: Rules,
    /// The entries that name plain HTTP outright.
    plain_hosts: Rules,
    /// The value and its secret parts, as a target may repeat them.
    echoes: Regex,
}

/// None of these repeats the value.
#[derive(Clone, Debug, thiserror::Error, PartialEq, Eq)]
pub enum SessionError {
    #[error("a session's value is 1 to 8,192 characters, none of them a control character; copy it again")]
    Value,
    #[error("a session's header is named in letters, digits and hyphens, and cannot be one that steers the request")]
    Name,
    #[error("a session needs at least one host, wildcard, address, range or URL that it may be sent to")]
    Hosts,
}

impl Session {
    /// `value` is what follows `Cookie:`, as in `sid=…; theme=dark`.
    pub fn cookie(value: &str, hosts: &[Entry]) -> Result<Self, SessionError> {
        Self::header(COOKIE.as_str(), value, hosts)
    }

    /// The value is checked and never cleaned, since a trimmed one would be another.
    pub fn header(name: &str, value: &str, hosts: &[Entry]) -> Result<Self, SessionError> {
        let name: HeaderName = name.parse().map_err(|_| SessionError::Name)?;
        if STEERING.contains(&name.as_str()) {
            return Err(SessionError::Name);
        }
        if value.trim().is_empty() || value.chars().count() > MAX_CHARACTERS || value.contains(char::is_control) {
            return Err(SessionError::Value);
        }
        let names_hosts = |entry: &Entry| !matches!(entry, Entry::Asn(_) | Entry::Org(_));
        if hosts.is_empty() || !hosts.iter().all(|entry| names_hosts(entry) && entry.check_includable().is_ok()) {
            return Err(SessionError::Hosts);
        }
        let (mut all, mut plain_hosts) = (Rules::default(), Rules::default());
        for entry in hosts {
            let grant = Grant { entry: entry.clone(), by_operator: true };
            if matches!(entry, Entry::Url { .. } | Entry::Ports { .. }) {
                plain_hosts.approve(grant.clone());
            }
            all.approve(grant);
        }
        let echoes = echoes(value).ok_or(SessionError::Value)?;
        let mut value = HeaderValue::from_bytes(value.as_bytes()).map_err(|_| SessionError::Value)?;
        value.set_sensitive(true);
        Ok(Self { name, value, hosts: all, plain_hosts, echoes })
    }

    /// Whether the profile allows it here; the gate asks the scope. A machine that is asked for another name than
    /// the one that led to it gets nothing, and plain HTTP only where an entry gives that URL or port.
    pub(super) fn is_meant_for(&self, route: &Route, site: &Site, path: &str) -> bool {
        let hosts = if site.scheme == Scheme::Https { &self.hosts } else { &self.plain_hosts };
        route.host() == site.host && hosts.check_url(site, path).is_ok()
    }

    /// Why it is not sent to a site that it is meant for. Whoever holds a stale name's address must not get it, and
    /// neither must whoever has claimed the target of its CNAME, who can even get a certificate for the name.
    pub(super) fn objection(&self, route: &Route, rules: &Rules, has_proved_name: bool) -> Option<&'static str> {
        if !has_proved_name {
            Some("the session was not sent, since the site has no trusted certificate for its name; see session_ca")
        } else if rules.is_providers(route) && !rules.owns(route.address) && !self.hosts.is_listed(&route.host()) {
            Some("the session was not sent, since the machine is a third party's; give this very name as its host")
        } else {
            None
        }
    }

    pub(super) fn attach(&self, headers: &mut HeaderMap) {
        let earlier = headers.get(COOKIE).filter(|_| self.name == COOKIE);
        let joined = earlier.map(|earlier| [earlier.as_bytes(), b"; ", self.value.as_bytes()].concat());
        let mut value = joined.and_then(|all| HeaderValue::from_bytes(&all).ok()).unwrap_or_else(|| self.value.clone());
        value.set_sensitive(true);
        headers.insert(self.name.clone(), value);
    }

    /// Hides the value wherever an answer repeats it, before anything else reads that answer.
    pub(super) fn mask(&self, headers: &mut HeaderMap, body: &mut Vec<u8>) {
        if self.echoes.is_match(body) {
            *body = self.echoes.replace_all(body, MASK).into_owned();
        }
        for value in headers.values_mut().filter(|value| self.echoes.is_match(value.as_bytes())) {
            // A cookie keeps its name, so that its flags can still be judged.
            let masked = self.echoes.replace_all(value.as_bytes(), MASK);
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

/// Matches each cookie's value, or a header's token, in the encodings that pages use. Short parts such as `en`
/// are common words, so they are matched only as the whole value.
fn echoes(value: &str) -> Option<Regex> {
    let parts = value.split(';').map(|part| match part.trim().split_once(['=', ' ']) {
        Some((_, rest)) if !rest.trim_matches('=').is_empty() => rest.trim_matches([' ', '"']),
        _ => part.trim(),
    });
    let mut parts: Vec<&str> = parts.filter(|part| part.len() >= SHORTEST_PART).collect();
    if parts.is_empty() || !value.contains([';', ' ']) && value.find('=').is_some_and(|at| at > LONGEST_NAME) {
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
    spellings.sort_by(|one, other| other.len().cmp(&one.len()).then(one.cmp(other)));
    spellings.dedup();
    Regex::new(&spellings.join("|")).ok()
}

const MAX_CHARACTERS: usize = 8192;
const SHORTEST_PART: usize = 6;
/// What stands before a later `=` is no cookie's name, but a part of the secret.
const LONGEST_NAME: usize = 40;
const MASK: &[u8] = b"masked-session";
const IN_URL: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
const STEERING: [&str; 6] = ["host", "content-length", "transfer-encoding", "connection", "upgrade", "user-agent"];

#[cfg(test)]
mod tests {
    use openssl::ssl::SslContext;

    use super::*;
    use crate::loopback::{CertificateSpec, Reply, WebServer};
    use crate::net::http::{Client, Request};
    use crate::net::testing::Bench;

    fn session(value: &str, host: &str) -> Result<Session, SessionError> {
        Session::cookie(value, &[host.parse().unwrap()])
    }

    /// A server's TLS, and its certificate as PEM.
    fn self_signed(name: &str) -> (SslContext, String) {
        let tls = CertificateSpec { issuer: None, ..CertificateSpec::new(&[name]) }.tls().unwrap().build();
        let pem = String::from_utf8(tls.certificate().unwrap().to_pem().unwrap()).unwrap();
        (tls, pem)
    }

    #[tokio::test]
    async fn it_waits_for_a_trusted_chain_and_the_right_name_unless_the_operator_opts_out() {
        let cases = [
            ("app.acme.test", true, false, true),
            ("app.acme.test", false, false, false),
            ("stranger.test", true, false, false),
            ("stranger.test", false, true, true),
        ];
        for (name, is_trusted, opts_out, is_sent) in cases {
            let (tls, ca) = self_signed(name);
            let server = WebServer::start(Some(tls), |_| Reply::html("Hello")).await.unwrap();
            let bench = Bench::new(&[server.port]).await;
            bench.change(|policy| {
                policy.sessions = vec![session("sid=walnut-tree", "*.acme.test").unwrap()];
                policy.settings.session_ca = is_trusted.then(|| ca.parse().unwrap());
                policy.settings.dangerous_send_sessions_unverified = opts_out;
            });
            let client = bench.client(&format!("https://app.acme.test:{}", server.port)).await;
            client.fetch(Request::get("/")).await.unwrap();
            let got = server.asked().iter().any(|asked| asked.header("cookie").is_some());
            assert_eq!([got, client.is_signed_in("/"), client.withheld_session("/").is_none()], [is_sent; 3], "{name}");
        }
    }

    #[test]
    fn a_wildcard_sends_it_to_no_third_party() {
        let mut rules = Rules::default();
        rules.approve(Grant { entry: "*.acme.test".parse().unwrap(), by_operator: true });
        let route = Route {
            name: "old.acme.test".parse().ok(),
            aliases: vec!["acme.hosting.example".parse().unwrap()],
            ..Route::direct([192, 0, 2, 1].into())
        };
        let objects = |host| session("sid=walnut-tree", host).unwrap().objection(&route, &rules, true).is_some();
        assert!(objects("*.acme.test") && !objects("old.acme.test"));
    }

    #[test]
    fn a_value_is_checked_and_never_shown() {
        for value in ["", "a=b\r\nHost: other", "a=\tb", "a=\u{85}", &"x".repeat(8193)] {
            assert_eq!(session(value, "acme.test").err(), Some(SessionError::Value));
        }
        assert!(session(&"x/".repeat(4096), "acme.test").is_ok());
        assert_eq!(Session::header("Host", "x", &["acme.test".parse().unwrap()]).err(), Some(SessionError::Name));
        assert_eq!(Session::cookie("a=b", &[]).err(), Some(SessionError::Hosts));
        assert!(!format!("{:?}", session("sid=walnut-tree", "acme.test").unwrap()).contains("walnut"));
    }

    #[test]
    fn plain_http_must_be_named_outright() {
        let goes = |entry, url: &str| {
            let site: Site = url.parse().unwrap();
            let route = Route { name: site.host.name().cloned(), ..Route::direct([192, 0, 2, 1].into()) };
            session("sid=walnut-tree", entry).unwrap().is_meant_for(&route, &site, url::Url::parse(url).unwrap().path())
        };
        assert!(goes("*.acme.test", "https://a.acme.test/") && !goes("*.acme.test", "http://a.acme.test/"));
        assert!(goes("http://a.acme.test/app", "http://a.acme.test/app/x"));
        assert!(!goes("http://a.acme.test/app", "http://a.acme.test/other"));
        assert!(!goes("https://a.acme.test", "http://a.acme.test/"));
    }

    #[tokio::test]
    async fn it_goes_to_its_own_host_alone_and_comes_back_masked() {
        let (tls, ca) = self_signed("*.acme.test");
        let server = WebServer::start(Some(tls), |asked| match asked.path.as_str() {
            "/away" => Reply::redirect(&format!("https://{}/", asked.header("host").unwrap().replace("app", "blog"))),
            _ => Reply::html(format!("{} walnut%2Ftree", asked.header("cookie").unwrap_or_default()))
                .header("set-cookie", "sid=walnut/tree; Secure"),
        });
        let server = server.await.unwrap();
        let bench = Bench::new(&[server.port]).await;
        bench.change(|policy| policy.sessions = vec![session("sid=walnut/tree; lang=en", "app.acme.test").unwrap()]);
        bench.change(|policy| policy.settings.session_ca = Some(ca.parse().unwrap()));
        let app = bench.client(&format!("https://app.acme.test:{}", server.port)).await;
        let blog = bench.client(&format!("https://blog.acme.test:{}", server.port)).await;

        let echo = app.fetch(Request::get("/")).await.unwrap();
        assert_eq!(echo.text(), "sid=masked-session; lang=en masked-session");
        assert_eq!(echo.header("set-cookie").unwrap(), "sid=masked-session; Secure");
        app.follow("/away").await.unwrap();
        app.fetch(Request::get("/").anonymous()).await.unwrap();
        blog.fetch(Request::get("/")).await.unwrap();
        Client::new(&bench.gate, blog.target(), app.site()).fetch(Request::get("/")).await.unwrap();
        let signed: Vec<bool> = server.asked().iter().map(|asked| asked.header("cookie").is_some()).collect();
        assert_eq!(signed, [true, true, false, false, false]);
    }
}
