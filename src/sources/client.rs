//! The one HTTP client for all that is not a target: providers, models, publishers, issuers and receivers of alerts.

use std::time::Duration;

use reqwest::{Client, ClientBuilder};

use crate::settings::ServiceUrl;

/// It follows no redirect, which could point anywhere, since it does not pass the gate.
pub fn client_builder() -> ClientBuilder {
    let roots = crate::net::tls::roots().iter().filter_map(|root| reqwest::Certificate::from_der(root).ok());
    #[expect(clippy::disallowed_methods, reason = "outside services are not targets")]
    let builder = Client::builder().tls_certs_only(roots).connect_timeout(CONNECT);
    builder.redirect(reqwest::redirect::Policy::none()).user_agent(concat!("Vedette/", env!("CARGO_PKG_VERSION")))
}

/// `None` if TLS cannot be set up.
pub fn client() -> Option<Client> {
    client_builder().build().ok()
}

/// For an address that the operator has given. A whole exchange may take `patience`.
pub fn client_for(ServiceUrl(url): &ServiceUrl, patience: Duration) -> Option<Client> {
    let builder = client_builder().timeout(patience);
    // Plain HTTP is allowed only on this machine, and a proxy would carry it elsewhere.
    if url.scheme() == "http" { builder.no_proxy() } else { builder }.build().ok()
}

pub(super) const CONNECT: Duration = Duration::from_secs(6);
