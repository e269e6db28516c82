//! Asks a web port of one of the estate's own machines for in-scope names that DNS does not send there.

use super::{Context, Output, Task, leads};
use crate::checks::Visit;
use crate::inspect::banner::Identity;
use crate::inspect::survey::OriginServer;
use crate::inspect::{blocks, similarity};
use crate::model::{AssetKey, DomainName, GapKind, Origin, Relation, Stage, random_word};
use crate::net::NetError;
use crate::net::http::{Client, Request};
use crate::scope::Entry;

/// What a machine gave for a name. `None` if it refused the name outright.
struct Answer {
    visit: Option<Visit>,
    /// Without the name, which a default site may echo.
    gist: String,
}

pub(super) fn offer(cx: &Context, server: &OriginServer, out: &mut Output) {
    if cx.host_words.is_empty() {
        return;
    }
    let rules = &cx.gate.policy().rules;
    let roots: Vec<&DomainName> = match &server.target.route().name {
        Some(name) => rules.discovery_root(name).into_iter().collect(),
        None => rules.broad_entries().filter_map(Entry::root).take(MAX_ROOTS).collect(),
    };
    out.tasks.extend(roots.into_iter().map(|root| Task::VirtualHosts { server: server.clone(), root: root.clone() }));
}

pub(super) async fn run(cx: &Context, server: &OriginServer, root: &DomainName, out: &mut Output) {
    let service = AssetKey::service(server.target.address(), server.port);
    if search(cx, server, root, &service, out).await.is_none() {
        let reason = "made-up names got no steady answer, or the machine stopped answering";
        out.gap(Stage::VirtualHosts, GapKind::CouldNotTell, &service.value, reason);
    }
}

async fn search(
    cx: &Context,
    server: &OriginServer,
    root: &DomainName,
    service: &AssetKey,
    out: &mut Output,
) -> Option<()> {
    let default = ask(cx, server, &root.child(&random_word())?).await?;
    let known = cx.memory.linked(service, Relation::Serves).await;
    let names = cx.host_words.iter().filter_map(|word| root.child(word));
    for name in names.filter(|name| name.is_hostname() && cx.gate.policy().rules.admits(name)) {
        let site = server.site(name.clone().into());
        if cx.gate.policy().rules.check_request(server.target.route(), &site, "/").is_err() {
            continue;
        }
        let key = AssetKey::site(&site);
        let answer = ask(cx, server, &name).await?;
        let differs = !answer.is_like(&default);
        let own = answer.visit.filter(|visit| differs && !matches!(visit.response.status, 400 | 404 | 421));
        if own.is_none() && !known.contains(&key) {
            continue;
        }
        let resolution = cx.gate.resolve(&name).await;
        let Some(Visit { response, page }) = own else {
            if resolution.is_known() && !resolution.is_positive() {
                out.found.gone(&key);
            }
            continue;
        };
        // The default answer is asked for again: one that has changed makes every name look special.
        ask(cx, server, &root.child(&random_word())?).await.filter(|again| again.is_like(&default))?;
        if resolution.is_positive() {
            // A name that is in DNS is that site, wherever it leads, and its own lookup finds it.
            leads::name(cx, &name, &Origin::new("virtual_host", service), out);
        } else if resolution.is_known() {
            out.found
                .child(service, Relation::Serves, &key, "virtual_host")
                .set("status_code", response.status)
                .set("title", page.title)
                .set("virtual_host", true);
            out.tasks.push(Task::Crawl { target: server.target.clone(), site, server: Identity::default() });
        }
    }
    Some(())
}

/// `None` if nothing can be told from the answer.
async fn ask(cx: &Context, server: &OriginServer, name: &DomainName) -> Option<Answer> {
    let client = Client::new(&cx.gate, &server.target, &server.site(name.clone().into()));
    match client.fetch(Request::get("/").up_to(COMPARED_BYTES)).await {
        Ok(response) if blocks::reason(&response).is_some() => None,
        Ok(response) => {
            let text = format!("{} {}", response.header("location").unwrap_or_default(), response.text());
            Some(Answer { gist: text.replace(name.as_str(), ""), visit: Some(response.into()) })
        }
        Err(NetError::TlsRefused | NetError::Broken) => Some(Answer { visit: None, gist: String::new() }),
        Err(_) => None,
    }
}

impl Answer {
    fn is_like(&self, other: &Self) -> bool {
        let status = |answer: &Self| answer.visit.as_ref().map(|visit| visit.response.status);
        status(self) == status(other) && similarity::of_pages(&self.gist, &other.gist) >= 0.9
    }
}

const COMPARED_BYTES: usize = 64 * 1024;
const MAX_ROOTS: usize = 5;

#[cfg(test)]
mod tests {
    use crate::loopback::{Reply, WebServer};
    use crate::model::AssetType;
    use crate::stages::testing::Estate;

    #[tokio::test]
    async fn a_site_that_is_not_in_dns_is_found_and_an_excluded_name_is_not_asked_for() {
        let server = WebServer::start(None, |asked| match asked.host.as_str() {
            "wiki.acme.test" => Reply::html("<title>Staff wiki</title>"),
            other => Reply::html(format!("Nothing is set up for {other}")),
        });
        let server = server.await.unwrap();
        let mut estate = Estate::new(&[server.port]).await;
        estate.bench.dns.serve("www.acme.test A 127.0.0.1").unwrap();
        estate.bench.change(|policy| policy.rules.exclusions.push("pay.acme.test".parse().unwrap()));
        estate.settings.word_list = estate.register("wiki\npay\nmail");
        estate.settings.max_virtual_hosts = 10;
        let run = estate.scan(&[("www", server.port)]).await;
        let sites = ["wiki", "www"].map(|label| format!("http://{label}.acme.test:{}", server.port));
        assert_eq!(run.seen(AssetType::Url), sites);
        assert!(server.asked().iter().all(|asked| asked.host != "pay.acme.test"));
    }
}
