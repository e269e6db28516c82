//! `acme.test` on loopback: a resolver and a web server, which a test can change between runs.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use vedette::loopback::{self, DnsServer, StubResponse, WebServer};

pub(crate) struct Estate {
    pub dns: DnsServer,
    pub web: WebServer,
    /// The pages, keyed by host and path.
    pages: Arc<Mutex<HashMap<String, StubResponse>>>,
}

impl Estate {
    /// Serves `acme.test` and these labels below it, each with a site.
    pub(crate) async fn new(labels: &[&str]) -> Self {
        let pages = Arc::<Mutex<HashMap<String, StubResponse>>>::default();
        let served = pages.clone();
        let web = WebServer::start(None, move |request| {
            match served
                .lock()
                .get(&format!("{}{}", request.host, request.path))
            {
                Some(response) => response.clone(),
                None if request.path == "/" => {
                    StubResponse::html(format!("<title>{}</title>", request.host))
                }
                None => StubResponse::not_found(),
            }
        });
        let estate = Self {
            dns: DnsServer::start("").await.unwrap(),
            web: web.await.unwrap(),
            pages,
        };
        estate.set_names(labels, "");
        estate
    }

    /// Replaces the DNS records. `extra_records` has the format that [`DnsServer::start`] takes.
    pub(crate) fn set_names(&self, labels: &[&str], extra_records: &str) {
        let names: String = labels
            .iter()
            .map(|label| format!("{label}.acme.test A 127.0.0.1\n"))
            .collect();
        self.dns
            .serve(&format!("acme.test A 127.0.0.1\n{names}{extra_records}"))
            .unwrap();
    }

    /// Sets or removes a page such as `www.acme.test/about`.
    pub(crate) fn set_page(&self, page: &str, response: Option<StubResponse>) {
        let mut pages = self.pages.lock();
        match response {
            Some(response) => pages.insert(page.to_owned(), response),
            None => pages.remove(page),
        };
    }

    /// Creates or fixes the cause of an `exposed_git` finding.
    pub(crate) fn expose_git(&self, host: &str, exposed: bool) {
        for (file, text) in [
            ("HEAD", "ref: refs/heads/main\n"),
            ("config", "[core]\n\trepositoryformatversion = 0\n"),
        ] {
            self.set_page(
                &format!("{host}/.git/{file}"),
                exposed.then(|| StubResponse::new(200, "text/plain", text)),
            );
        }
    }

    pub(crate) fn site(&self, host: &str) -> String {
        format!("http://{host}:{}", self.web.port)
    }

    /// Returns how many requests the site of a host has received.
    pub(crate) fn requests(&self, host: &str) -> usize {
        self.web
            .requests()
            .iter()
            .filter(|request| request.host == host)
            .count()
    }

    /// Returns the number of lookups, connections and requests so far.
    pub(crate) fn traffic(&self) -> usize {
        self.dns.queried_names().len() + self.web.connections() + self.web.requests().len()
    }

    /// Returns a `vedette.toml` under which every project uses this resolver and no source, scans
    /// only this port, and guesses few names.
    pub(crate) fn toml(&self) -> String {
        let sources: Vec<&str> = vedette::sources::ALL
            .iter()
            .map(|source| source.id)
            .collect();
        format!(
            "[defaults]\nresolvers = ['{}']\nreachable_nets = ['127.0.0.1/32']\nports = '{}'\n\
             sources_off = {sources:?}\n\
             max_words = 60\nmax_permuted = 0\nmax_path_words = 0\n",
            self.dns.address, self.web.port,
        )
    }

    /// Returns exclusions for every port but the web server's.
    pub(crate) fn other_port_exclusions(&self) -> Vec<String> {
        loopback::exclude_other_ports(&[self.web.port])
    }
}
