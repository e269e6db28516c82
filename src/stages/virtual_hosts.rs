//! Asks a web port of one of the estate's own machines for in-scope names that DNS does not send there.

use std::net::SocketAddr;

use serde::Deserialize;
use serde_json::json;

use super::wildcard::Shape;
use super::wildcard_sites::DEFAULT_SITE;
use super::{StageContext, Task, TaskOutput, WebContext, leads};
use crate::inspect::appearance::PageDigest;
use crate::inspect::banner::Identity;
use crate::inspect::blocks;
use crate::inspect::crawl_summary::OriginServer;
use crate::inspect::default_site::{FrontPage, are_all_similar};
use crate::model::Attribute;
use crate::model::{
    AssetKey, DomainName, Evidence, GapKind, Origin, Proof, Relation, Stage, random_word,
};
use crate::net::NetError;
use crate::net::http::{Client, Request};
use crate::scope::Entry;

/// What a machine gave for a name.
struct Answer {
    /// `None` if it refused the name outright.
    page: Option<FrontPage>,
    proof: Option<Proof>,
}

pub(super) fn offer(cx: &WebContext, server: &OriginServer, out: &mut TaskOutput) {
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
            let reason = "made-up names got no steady answer, or the machine stopped answering";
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

/// False if the hits are too many to believe. `None` if the search broke off.
async fn search(
    cx: &WebContext,
    server: &OriginServer,
    root: &DomainName,
    service: &AssetKey,
    out: &mut TaskOutput,
) -> Option<bool> {
    let socket = SocketAddr::new(server.target.address(), server.port);
    let default = ask(cx, server, &root.child(&random_word())?).await?;
    let known = cx.memory.linked(service, Relation::Serves).await;
    let doubt = doubt_about(cx, service, socket, &default).await;
    let (mut asked, mut hits, mut denials) = (0, 0, 0);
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
        let (key, answer) = (AssetKey::site(&site), ask(cx, server, &name).await?);
        let is_site = |page: &&FrontPage| {
            !matches!(page.response.status, 400 | 404 | 421) && !answer.is_like(&default)
        };
        let own = match answer.page.as_ref().filter(is_site) {
            Some(page) => stands_out(cx, server, &name, page).await?.then_some(page),
            None => None,
        };
        asked += 1;
        if own.is_none() && !known.contains(&key) {
            continue;
        }
        let resolution = cx.gate.resolve(&name).await;
        let is_only_here = resolution.is_known() && !resolution.is_positive();
        let Some(page) = own else {
            // A name that was in DNS is judged by its own lookup.
            let is_virtual = cx
                .memory
                .attributes(&key)
                .await
                .contains_key("virtual_host");
            let is_denied = answer.is_like(&default)
                || answer
                    .page
                    .iter()
                    .all(|page| matches!(page.response.status, 404 | 421));
            if let Some(proof) = answer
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
            // A name that is in DNS is that site, wherever it leads, and its own lookup finds it.
            leads::name(cx, &name, &Origin::new("virtual_host", service), out);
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
        if hits >= FEWEST_TO_JUDGE && hits * 5 > asked * 4 {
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

/// A maintenance page makes every name look like a made-up one, so a denial needs the default site to be what it was.
async fn doubt_about(
    cx: &StageContext,
    service: &AssetKey,
    socket: SocketAddr,
    default: &Answer,
) -> Option<&'static str> {
    let known = cx.memory.known(service).await;
    let before = known.and_then(|known| {
        PageDigest::deserialize(known.places.get(&socket)?.get(DEFAULT_SITE)?).ok()
    });
    let is_unchanged = default.page.as_ref().is_none_or(|page| match before {
        Some(before) => page.digest().resembles(&before),
        None => matches!(page.response.status, 404 | 421),
    });
    (!is_unchanged)
        .then_some("its server gives every name a page that made-up names did not get before")
}

/// Holds a page against fresh answers for made-up names of the same length and shape.
async fn stands_out(
    cx: &StageContext,
    server: &OriginServer,
    name: &DomainName,
    page: &FrontPage,
) -> Option<bool> {
    let shape = Shape::like(name)?;
    let (mut controls, mut asked) = (Vec::new(), 0);
    while asked
        < if are_all_similar(&controls) {
            CONTROLS
        } else {
            CONTROLS_IF_UNSTEADY
        }
    {
        let made_up = (0..8)
            .filter_map(|_| shape.instance())
            .find(|made_up| made_up != name)?;
        controls.extend(ask(cx, server, &made_up).await?.page);
        asked += 1;
    }
    let again = ask(cx, server, name).await?.page;
    Some(
        page.stands_out_from(&controls)
            && again.is_some_and(|again| again.stands_out_from(&controls)),
    )
}

/// `None` if nothing can be told from the answer.
async fn ask(cx: &StageContext, server: &OriginServer, name: &DomainName) -> Option<Answer> {
    let client = Client::new(&cx.gate, &server.target, &server.site(name.clone().into()));
    match client.fetch(Request::get("/").up_to(COMPARED_BYTES)).await {
        Ok(response) if blocks::reason(&response).is_some() => None,
        Ok(response) => {
            let proof = (response.status < 500).then(|| client.proof(&response));
            Some(Answer {
                page: Some(FrontPage::new(response)),
                proof,
            })
        }
        Err(error @ (NetError::TlsRefused | NetError::Broken)) => Some(Answer {
            page: None,
            proof: client.refusal(&error),
        }),
        Err(_) => None,
    }
}

impl Answer {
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
const CONTROLS_IF_UNSTEADY: usize = 6;
const FEWEST_TO_JUDGE: usize = 20;

#[cfg(test)]
mod tests {
    use crate::loopback::{StubResponse, WebServer};
    use crate::model::AssetType;
    use crate::stages::testing::Estate;

    #[tokio::test]
    async fn a_site_that_is_not_in_dns_is_found_and_an_excluded_name_is_not_asked_for() {
        let server = WebServer::start(None, |asked| match asked.host.as_str() {
            "wiki.acme.test" => StubResponse::html("<title>Staff wiki</title>"),
            other => StubResponse::html(format!("Nothing is set up for {other}")),
        });
        let server = server.await.unwrap();
        let mut estate = Estate::new(&[server.port]).await;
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
                .all(|asked| asked.host != "pay.acme.test")
        );
    }
}
