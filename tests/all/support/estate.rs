//! `acme.test` on loopback: a resolver and a web server, which a test can change between runs.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use vedette::loopback::{self, DnsServer, StubResponse, WebServer};

pub(crate) struct Estate {
    pub dns: DnsServer,
    pub web: WebServer,
    /// By host and path.
    pages: Arc<Mutex<HashMap<String, StubResponse>>>,
}

impl Estate {
    /// `acme.test`, and these labels below it, each with a site.
    pub(crate) async fn new(labels: &[&str]) -> Self {
        let pages = Arc::<Mutex<HashMap<String, StubResponse>>>::default();
        let served = pages.clone();
        let web = WebServer::start(None, move |asked| {
            match served.lock().get(&format!("{}{}", asked.host, asked.path)) {
                Some(reply) => reply.clone(),
                None if asked.path == "/" => {
                    StubResponse::html(format!("<title>{}</title>", asked.host))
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

    /// Replaces the names. `more` are further records, as [`DnsServer::start`] takes them.
    pub(crate) fn set_names(&self, labels: &[&str], more: &str) {
        let names: String = labels
            .iter()
            .map(|label| format!("{label}.acme.test A 127.0.0.1\n"))
            .collect();
        self.dns
            .serve(&format!("acme.test A 127.0.0.1\n{names}{more}"))
            .unwrap();
    }

    /// Sets, or takes down, a page such as `www.acme.test/about`.
    pub(crate) fn set_page(&self, page: &str, reply: Option<StubResponse>) {
        let mut pages = self.pages.lock();
        pages.remove(page);
        pages.extend(reply.map(|reply| (page.to_owned(), reply)));
    }

    /// Plants, or mends, an `exposed_git` finding.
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

    /// How many requests the site of a host has had.
    pub(crate) fn requests(&self, host: &str) -> usize {
        self.web
            .requests()
            .iter()
            .filter(|asked| asked.host == host)
            .count()
    }

    /// Lookups, connections and requests so far.
    pub(crate) fn traffic(&self) -> usize {
        self.dns.queried_names().len() + self.web.connections() + self.web.requests().len()
    }

    /// A `vedette.toml` under which every project asks this resolver and no source, scans this port, and guesses little.
    pub(crate) fn toml(&self) -> String {
        let sources: Vec<&str> = vedette::sources::ALL
            .iter()
            .map(|source| source.id)
            .collect();
        format!(
            "[defaults]\nresolvers = ['{}']\nreachable_nets = ['127.0.0.1/32']\nports = '{}'\nsources_off = {sources:?}\n\
             max_words = 60\nmax_permuted = 0\nmax_path_words = 0\n",
            self.dns.address, self.web.port,
        )
    }

    /// Exclusions for every port but the web server's.
    pub(crate) fn fence(&self) -> Vec<String> {
        loopback::exclude_other_ports(&[self.web.port])
    }
}
