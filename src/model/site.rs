//! A web site: a scheme, a host and a port.

use std::fmt;
use std::str::FromStr;

use url::Url;

use super::Host;
use super::text::quoted;

super::vocabulary! {
    pub enum Scheme { Http, Https }
}

/// A site is written without a default port or a trailing slash, as in `https://a.acme.com` or
/// `http://a.acme.com:8080`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Site {
    pub scheme: Scheme,
    pub host: Host,
    pub port: u16,
}

impl Scheme {
    pub fn default_port(self) -> u16 {
        match self {
            Self::Http => 80,
            Self::Https => 443,
        }
    }
}

impl Site {
    /// Returns the site of a URL, or `None` unless it is HTTP or HTTPS with a valid host.
    pub fn of(url: &Url) -> Option<Self> {
        Some(Self {
            scheme: url.scheme().parse().ok()?,
            host: url.host_str()?.parse().ok()?,
            port: url.port_or_known_default().filter(|port| *port != 0)?,
        })
    }

    /// Returns the value for a `Host` header.
    pub fn authority(&self) -> String {
        if self.port == self.scheme.default_port() {
            return self.host.in_url();
        }
        format!("{}:{}", self.host.in_url(), self.port)
    }

    /// Returns the URL of a path (with any query) on this site. The path cannot lead to another
    /// site.
    pub fn url(&self, path: &str) -> Option<Url> {
        let slash = if path.starts_with('/') { "" } else { "/" };
        Url::parse(&format!("{self}{slash}{path}")).ok()
    }

    pub fn holds(&self, url: &Url) -> bool {
        Self::of(url).as_ref() == Some(self)
    }
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}", self.scheme, self.authority())
    }
}

impl FromStr for Site {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let site = Url::parse(text).ok().as_ref().and_then(Self::of);
        site.ok_or_else(|| format!("{} is not an http or https URL", quoted(text)))
    }
}

super::stored_as_text!(Site);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_site_has_one_spelling() {
        let spelt = |text: &str| text.parse::<Site>().unwrap().to_string();
        assert_eq!(spelt("HTTPS://Acme.com.:443/x"), "https://acme.com");
        assert_eq!(spelt("http://acme.com:443"), "http://acme.com:443");
        assert_eq!(spelt("https://acme.com@other.test/"), "https://other.test");
        assert_eq!(
            spelt("http://[2001:DB8::1]:8080/"),
            "http://[2001:db8::1]:8080"
        );
    }

    #[test]
    fn a_path_stays_on_its_site() {
        let site: Site = "https://acme.com".parse().unwrap();
        for path in [
            "//other.test/",
            "@other.test",
            ".other.test",
            ":8443/",
            "\\\\other.test",
        ] {
            assert!(site.holds(&site.url(path).unwrap()), "{path}");
        }
    }
}
