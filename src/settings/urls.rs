//! The URLs of the services that the operator configures.
//!
//! Those of Neo4j and of the object store are split into parts, so that an address can be shown
//! without its password. They have no `Debug`, and no error quotes them.

use std::str::FromStr;

use serde::Deserialize;
use url::{Position, Url};

use super::SettingsError;
use crate::model::text::{percent_decoded, quoted};

#[derive(Clone)]
pub struct Neo4jUrl {
    /// Scheme, host and port.
    pub address: String,
    pub user: String,
    pub password: String,
    /// `None` for the server's default.
    pub database: Option<String>,
}

#[derive(Clone)]
pub struct BucketUrl {
    /// The endpoint, or `None` for Amazon S3.
    pub endpoint: Option<String>,
    pub bucket: String,
    /// The prefix of every object key. It may be empty.
    pub prefix: String,
    pub region: String,
    pub key_id: String,
    pub secret: String,
    /// Whether users can reach the object store. If not, downloads go through the server.
    pub direct_links: bool,
}

/// The URL of a service whose responses are trusted. It must be HTTPS unless it is on this machine.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct ServiceUrl(pub Url);

impl TryFrom<String> for ServiceUrl {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let is_local =
            |url: &Url| matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"));
        let url = Url::parse(&text)
            .ok()
            .filter(|url| url.scheme() == "https" || (url.scheme() == "http" && is_local(url)));
        url.map(Self)
            .ok_or_else(|| format!("{} is not an https address", quoted(&text)))
    }
}

impl FromStr for Neo4jUrl {
    type Err = SettingsError;

    fn from_str(text: &str) -> Result<Self, SettingsError> {
        let invalid = || {
            malformed(
                "VEDETTE_NEO4J_URL",
                "bolt://USER:PASSWORD@HOST:7687[/DATABASE], or bolt+s for TLS",
            )
        };
        let url = parse(text).ok_or_else(invalid)?;
        // The mirror is one server, so there is nothing to route.
        let scheme = url.scheme().replace("neo4j", "bolt");
        if !matches!(scheme.as_str(), "bolt" | "bolt+s" | "bolt+ssc") || url.query().is_some() {
            return Err(invalid());
        }
        Ok(Self {
            address: format!(
                "{scheme}://{}",
                &url[Position::BeforeHost..Position::AfterPort]
            ),
            user: percent_decoded(url.username()),
            password: percent_decoded(url.password().unwrap_or_default()),
            database: Some(percent_decoded(url.path().trim_matches('/')))
                .filter(|name| !name.is_empty()),
        })
    }
}

impl BucketUrl {
    /// Parses the object store's URL. `fallback` is the key id and secret for a URL that has none;
    /// no other credentials are looked for.
    pub fn parse(text: &str, fallback: Option<(String, String)>) -> Result<Self, SettingsError> {
        const NAME: &str = "VEDETTE_OBJECT_STORE_URL";
        let shape = "https://KEY:SECRET@HOST/BUCKET or s3://KEY:SECRET@BUCKET, with the options \
            region, endpoint and links=server";
        let invalid = || malformed(NAME, shape);
        let url = parse(text).ok_or_else(invalid)?;
        let path = percent_decoded(url.path().trim_matches('/'));
        let (mut endpoint, (bucket, prefix)) = match url.scheme() {
            "s3" => (None, (url.host_str().unwrap_or_default(), path.as_str())),
            "http" | "https" => (
                Some(url.origin().ascii_serialization()),
                path.split_once('/').unwrap_or((&path, "")),
            ),
            _ => return Err(invalid()),
        };
        let (mut region, mut direct_links) = ("us-east-1".to_owned(), true);
        for (name, value) in url.query_pairs() {
            match (&*name, &*value) {
                ("region", value) if is_plain(value) => region = value.to_owned(),
                ("endpoint", value) => {
                    let given = parse(value).filter(|url| matches!(url.scheme(), "http" | "https"));
                    endpoint = Some(given.ok_or_else(invalid)?.origin().ascii_serialization());
                }
                ("links", "server" | "direct") => direct_links = value == "direct",
                _ => return Err(invalid()),
            }
        }
        let own = url
            .password()
            .map(|secret| (percent_decoded(url.username()), percent_decoded(secret)));
        let keyless = || {
            SettingsError(format!(
                "{NAME} has no key; put one in it, or set AWS_ACCESS_KEY_ID and \
                 AWS_SECRET_ACCESS_KEY"
            ))
        };
        let (key_id, secret) = own.or(fallback).ok_or_else(keyless)?;
        // The id goes into a header.
        if !is_plain(bucket) || key_id.is_empty() || !key_id.chars().all(|c| c.is_ascii_graphic()) {
            return Err(invalid());
        }
        Ok(Self {
            endpoint,
            bucket: bucket.to_owned(),
            prefix: prefix.to_owned(),
            region,
            key_id,
            secret,
            direct_links,
        })
    }
}

/// Parses a URL, but refuses one with `@` after the host. That means that a `/`, `?` or `#` cut the
/// password short, and part of it would be taken for the address.
fn parse(text: &str) -> Option<Url> {
    let url = Url::parse(text.trim()).ok()?;
    (url.has_host() && !url[Position::AfterPort..].contains('@')).then_some(url)
}

fn malformed(name: &str, shape: &str) -> SettingsError {
    SettingsError(format!(
        "{name} must look like {shape}. Percent-encode any / ? # or @ in the password"
    ))
}

fn is_plain(name: &str) -> bool {
    !name.is_empty()
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-._".contains(c))
}

#[cfg(test)]
mod tests {
    use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn each_form_of_a_url_is_taken_apart() {
        let url: Neo4jUrl = " neo4j+s://neo4j:pw@graph.test:7688/recon\n"
            .parse()
            .unwrap();
        assert_eq!(
            (url.address.as_str(), url.database.as_deref()),
            ("bolt+s://graph.test:7688", Some("recon"))
        );
        let url =
            BucketUrl::parse("http://id:pw@s3.test:9000/files/a/b/?links=server", None).unwrap();
        assert_eq!(url.endpoint.as_deref(), Some("http://s3.test:9000"));
        assert_eq!(
            (url.bucket.as_str(), url.prefix.as_str(), url.direct_links),
            ("files", "a/b", false)
        );
        let url = BucketUrl::parse(
            "s3://files?region=eu-west-1",
            Some(("id".into(), "pw".into())),
        )
        .unwrap();
        assert_eq!(
            (url.endpoint, url.region.as_str(), url.secret.as_str()),
            (None, "eu-west-1", "pw")
        );
    }

    #[test]
    fn a_wrong_url_is_refused_without_being_quoted() {
        let buckets = [
            "s3://files",
            "http://id:hunter2@s3.test",
            "s3://id:hunter2@files?acl=1",
            "http://id:1/hunter2@s3.test/b",
        ];
        let graphs = [
            "graph.test:7687",
            "http://neo4j:hunter2@graph.test",
            "bolt://neo4j:1#hunter2@graph.test",
        ];
        let errors = buckets
            .map(|url| BucketUrl::parse(url, None).err())
            .into_iter();
        for error in errors.chain(graphs.map(|url| url.parse::<Neo4jUrl>().err())) {
            let message = error.unwrap().0;
            assert!(
                message.starts_with("VEDETTE_") && !message.contains("hunter2"),
                "{message}"
            );
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_password_comes_back_as_it_was(password in ".+") {
            let encoded = utf8_percent_encode(&password, NON_ALPHANUMERIC);
            let (graph, bucket) = (format!("bolt://neo4j:{encoded}@graph.test"), format!("s3://id:{encoded}@files"));
            prop_assert_eq!(&graph.parse::<Neo4jUrl>().unwrap().password, &password);
            prop_assert_eq!(&BucketUrl::parse(&bucket, None).unwrap().secret, &password);
        }
    }
}
