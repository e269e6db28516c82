//! Finds virtual hosts: sends in-scope names that DNS does not point there to a web port of one of
//! the organisation's own servers.

use std::net::SocketAddr;

use serde::Deserialize;
use serde_json::json;

use super::wildcard::LabelPattern;
use super::wildcard_sites::DEFAULT_SITE;
use super::{StageContext, Task, TaskOutput, WebContext, leads};
use crate::inspect::appearance::PageDigest;
use crate::inspect::banner::Identity;
use crate::inspect::blocks;
use crate::inspect::crawl_summary::OriginServer;
use crate::inspect::default_site::{FrontPage, are_all_similar};
use crate::model::{
    AssetKey, DomainName, Evidence, GapKind, Origin, Proof, Relation, Stage, random_word,
};
use crate::model::{Attribute, AttributeMap};
use crate::net::NetError;
use crate::net::http::{Client, Request};
use crate::scope::Entry;

/// A server's response to one host name.
struct HostResponse {
    /// The front page, or `None` if the server refused the name outright.
    page: Option<FrontPage>,
    proof: Option<Proof>,
}

pub(super) fn queue(cx: &WebContext, server: &OriginServer, out: &mut TaskOutput) {
    if cx.host_words.is_empty() {
        return;
    }
    let rules = &cx.gate.policy().rules;
    let roots: Vec<&DomainName> = match &server.target.route().name {
        Some(name) => rules.discovery_root(name).into_iter().collect(),
        None => rules
            .broad_entries()
            .filter_map(Entry::root)
            .take(MAX_ROOTS)
            .collect(),
    };
    out.tasks
        .extend(roots.into_iter().map(|root| Task::VirtualHosts {
            server: server.clone(),
            root: root.clone(),
        }));
}

pub(super) async fn run(
    cx: &WebContext,
    server: &OriginServer,
    root: &DomainName,
    out: &mut TaskOutput,
) {
    let service = AssetKey::service(server.target.address(), server.port);
    let mut found = TaskOutput::default();
    match search(cx, server, root, &service, &mut found).await {
        Some(true) => {}
        Some(false) => {
            return out.gap(
                Stage::VirtualHosts,
                GapKind::WildcardUnclear,
                &service.value,
                "nearly every name got a site of its own",
            );
        }
        None => {
            let reason = "random names got no stable response, or the server stopped responding";
            out.gap(
                Stage::VirtualHosts,
                GapKind::CouldNotTell,
                &service.value,
                reason,
            );
        }
    }
    out.merge(found);
}

/// Tries each word under `root`. Returns `Some(false)` if there are too many hits to believe, and
/// `None` if the search had to stop early.
async fn search(
    cx: &WebContext,
    server: &OriginServer,
    root: &DomainName,
    service: &AssetKey,
    out: &mut TaskOutput,
) -> Option<bool> {
    let socket = SocketAddr::new(server.target.address(), server.port);
    let default = fetch_as(cx, server, &root.child(&random_word())?).await?;
    let known = cx.previous.linked(service, Relation::Serves).await;
    let doubt = doubt_about_default_site(cx, service, socket, &default).await;
    let (mut requested, mut hits, mut denials) = (0, 0, 0);
    let names = cx.host_words.iter().filter_map(|word| root.child(word));
    for name in names.filter(|name| name.is_hostname() && cx.gate.policy().rules.admits(name)) {
        let site = server.site(name.clone().into());
        if cx
            .gate
            .policy()
            .rules
            .check_request(server.target.route(), &site, "/")
            .is_err()
        {
            continue;
        }
        let (key, host_response) = (AssetKey::site(&site), fetch_as(cx, server, &name).await?);
        let is_site = |page: &&FrontPage| {
            !matches!(page.response.status, 400 | 404 | 421) && !host_response.is_like(&default)
        };
        let own = match host_response.page.as_ref().filter(is_site) {
            Some(page) => stands_out(cx, server, &name, page).await?.then_some(page),
            None => None,
        };
        requested += 1;
        if own.is_none() && !known.contains(&key) {
            continue;
        }
        let resolution = cx.gate.resolve(&name).await;
        let is_only_here = resolution.is_known() && !resolution.is_positive();
        let Some(page) = own else {
            // A name that was in DNS is confirmed or removed by its own lookup.
            let is_virtual = cx
                .previous
                .attributes(&key)
                .await
                .has(Attribute::VirtualHost);
            let is_denied = host_response.is_like(&default)
                || host_response
                    .page
                    .iter()
                    .all(|page| matches!(page.response.status, 404 | 421));
            if let Some(proof) = host_response
                .proof
                .filter(|_| is_only_here && is_virtual && is_denied)
            {
                out.found
                    .record(&key, Evidence::Absent(proof.doubted(doubt)));
                denials += 1;
            }
            continue;
        };
        if resolution.is_positive() {
            // A name that is in DNS is an ordinary site, wherever it points, and its own lookup
            // finds it.
            leads::queue_name(cx, &name, &Origin::new("virtual_host", service), out);
        } else if is_only_here {
            hits += 1;
            let observation = out
                .found
                .child(service, Relation::Serves, &key, "virtual_host");
            observation
                .set_attribute(Attribute::StatusCode, page.response.status)
                .set_attribute(Attribute::Title, &page.title)
                .set_attribute(Attribute::VirtualHost, true)
                .at(socket);
            out.tasks.push(Task::Crawl {
                target: server.target.clone(),
                site,
                server: Identity::default(),
            });
        }
        if hits >= MIN_SAMPLE_SIZE && hits * 5 > requested * 4 {
            return Some(false);
        }
    }
    if hits > 0 && (doubt.is_none() || denials == 0) {
        let digest = default.page.as_ref().map(FrontPage::digest);
        out.found
            .lead(service)
            .at(socket)
            .insert(DEFAULT_SITE.to_owned(), json!(digest));
    }
    Some(true)
}

/// Returns a doubt if the server's default site has changed. A maintenance page makes every name
/// look like a random one, which must not be taken for a removed site.
async fn doubt_about_default_site(
    cx: &StageContext,
    service: &AssetKey,
    socket: SocketAddr,
    default: &HostResponse,
) -> Option<&'static str> {
    let known = cx.previous.known(service).await;
    let before = known.and_then(|known| {
        PageDigest::deserialize(known.places.get(&socket)?.get(DEFAULT_SITE)?).ok()
    });
    let is_unchanged = default.page.as_ref().is_none_or(|page| match before {
        Some(before) => page.digest().resembles(&before),
        None => matches!(page.response.status, 404 | 421),
    });
    (!is_unchanged).then_some("its server now returns a new default page for every host name")
}

/// Compares a page with fresh responses for random names of the same length and pattern.
async fn stands_out(
    cx: &StageContext,
    server: &OriginServer,
    name: &DomainName,
    page: &FrontPage,
) -> Option<bool> {
    let pattern = LabelPattern::like(name)?;
    let (mut controls, mut requested) = (Vec::new(), 0);
    while requested < controls_needed(&controls) {
        let random = (0..8)
            .filter_map(|_| pattern.random_name())
            .find(|random| random != name)?;
        controls.extend(fetch_as(cx, server, &random).await?.page);
        requested += 1;
    }
    let again = fetch_as(cx, server, name).await?.page;
    Some(
        page.stands_out_from(&controls)
            && again.is_some_and(|again| again.stands_out_from(&controls)),
    )
}

/// Requests the server's front page with `name` as the host. Returns `None` if the response is
/// inconclusive.
async fn fetch_as(
    cx: &StageContext,
    server: &OriginServer,
    name: &DomainName,
) -> Option<HostResponse> {
    let client = Client::new(&cx.gate, &server.target, &server.site(name.clone().into()));
    match client.fetch(Request::get("/").up_to(COMPARED_BYTES)).await {
        Ok(response) if blocks::reason(&response).is_some() => None,
        Ok(response) => {
            let proof = (response.status < 500).then(|| client.proof(&response));
            Some(HostResponse {
                page: Some(FrontPage::new(response)),
                proof,
            })
        }
        Err(error @ (NetError::TlsRefused | NetError::Broken)) => Some(HostResponse {
            page: None,
            proof: client.refusal(&error),
        }),
        Err(_) => None,
    }
}

/// Returns how many random names to request. A default site that varies needs more samples.
fn controls_needed(controls: &[FrontPage]) -> usize {
    if are_all_similar(controls) {
        CONTROLS
    } else {
        CONTROLS_IF_UNSTABLE
    }
}

impl HostResponse {
    fn is_like(&self, other: &Self) -> bool {
        match (&self.page, &other.page) {
            (Some(one), Some(other)) => one.is_similar_to(other),
            (one, other) => one.is_none() && other.is_none(),
        }
    }
}

const COMPARED_BYTES: usize = 64 * 1024;
const MAX_ROOTS: usize = 5;
const CONTROLS: usize = 2;
const CONTROLS_IF_UNSTABLE: usize = 6;
const MIN_SAMPLE_SIZE: usize = 20;

#[cfg(test)]
mod tests {
    use crate::loopback::{StubResponse, WebServer};
    use crate::model::AssetType;
    use crate::stages::testing::TestEstate;

    #[tokio::test]
    async fn a_site_that_is_not_in_dns_is_found_and_an_excluded_name_is_not_asked_for() {
        let server = WebServer::start(None, |request| match request.host.as_str() {
            "wiki.acme.test" => StubResponse::html("<title>Staff wiki</title>"),
            other => StubResponse::html(format!("Nothing is set up for {other}")),
        });
        let server = server.await.unwrap();
        let mut estate = TestEstate::new(&[server.port]).await;
        estate.bench.dns.serve("www.acme.test A 127.0.0.1").unwrap();
        estate.bench.change(|policy| {
            policy
                .rules
                .exclusions
                .push("pay.acme.test".parse().unwrap())
        });
        estate.settings.word_list = estate.register("wiki\npay\nmail");
        estate.settings.max_virtual_hosts = 10;
        let run = estate.scan(&[("www", server.port)]).await;
        let sites =
            ["wiki", "www"].map(|label| format!("http://{label}.acme.test:{}", server.port));
        assert_eq!(run.seen(AssetType::Url), sites);
        assert!(
            server
                .requests()
                .iter()
                .all(|request| request.host != "pay.acme.test")
        );
    }
}
