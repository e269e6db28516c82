//! Decides whether a name that only a wildcard resolves has a web site of its own, as is common
//! behind an ingress controller.

use serde::Deserialize;
use serde_json::Value;

use super::wildcard::LabelPattern;
use super::{DnsContext, PreviousAsset};
use crate::inspect::appearance::PageDigest;
use crate::inspect::blocks;
use crate::inspect::default_site::{FrontPage, are_all_similar};
use crate::model::{DomainName, Evidence, Scheme, Site, Stage};
use crate::net::dns::Resolution;
use crate::net::http::{Client, Request};
use crate::net::{NetError, Target};

/// The key, in the details of a name's or a service's place, of the page that random names got when
/// the name was found to differ from it.
pub(super) const DEFAULT_SITE: &str = "default_site";

/// How the response for a name on one port compares with the responses for random names.
enum SiteComparison {
    /// The name has its own site. The value is the default site, unless random names are refused.
    Own(Option<PageDigest>),
    Default(Box<FrontPage>),
    /// Neither the name nor a random one gets a page. The value is true if the server itself
    /// refused both.
    NoSite(bool),
    Unclear,
}

/// Returns the evidence for whether the name has its own site, and the default site that it differs
/// from, if there is one.
pub(super) async fn detect(
    cx: &DnsContext,
    name: &DomainName,
    resolution: &Resolution,
    known: Option<&PreviousAsset>,
) -> (Evidence, Option<PageDigest>) {
    let unclear = || {
        (
            Evidence::unknown("it could not be distinguished from its parent domain's wildcard"),
            None,
        )
    };
    let Some(proof) = resolution.a().proof().or_else(|| resolution.aaaa().proof()) else {
        return unclear();
    };
    let Some(own) = resolution.targets().into_iter().next() else {
        return (Evidence::Absent(proof), None);
    };
    let sites = if known.is_some() {
        cx.previous.sites(&own.host()).await
    } else {
        Vec::new()
    };
    let mut ports: Vec<(Scheme, u16)> = sites
        .iter()
        .map(|(site, _)| (site.scheme, site.port))
        .collect();
    // A name that had sites is gone only if each of them was requested.
    let mut is_clear = ports.iter().all(|(_, port)| cx.ports.contains(port));
    if !cx.settings.runs(Stage::Sites) {
        return unclear();
    }
    let usual = [Scheme::Https, Scheme::Http].map(|scheme| (scheme, scheme.default_port()));
    ports.extend(
        usual
            .into_iter()
            .filter(|usual| !sites.iter().any(|(site, _)| site.port == usual.1)),
    );
    let mut defaults = Vec::new();
    for (scheme, port) in ports
        .into_iter()
        .filter(|(_, port)| cx.ports.contains(port))
    {
        let had_site = sites.iter().any(|(site, _)| site.port == port);
        match compare(cx, name, &own, (scheme, port), known.is_some()).await {
            SiteComparison::Own(default) => return (Evidence::Present, default),
            SiteComparison::Default(page) => defaults.push(*page),
            SiteComparison::NoSite(is_refused) => is_clear &= is_refused || !had_site,
            SiteComparison::Unclear => is_clear = false,
        }
    }
    if !is_clear {
        return unclear();
    }
    let is_proven = known
        .is_none_or(|known| sites.is_empty() || is_default_unchanged(known, resolution, &defaults));
    let doubt =
        (!is_proven).then_some("its server now returns a new default page for every host name");
    (Evidence::Absent(proof.doubted(doubt)), None)
}

/// Returns whether the default site can prove that a name is gone. A maintenance page makes every
/// name look like a random one, so the default site must be unchanged, unless the name had its own
/// DNS record, whose deletion is the proof.
fn is_default_unchanged(
    known: &PreviousAsset,
    resolution: &Resolution,
    defaults: &[FrontPage],
) -> bool {
    let before = known
        .places
        .values()
        .find_map(|details| PageDigest::deserialize(details.get(DEFAULT_SITE)?).ok());
    let has_moved = resolution
        .addresses()
        .all(|address| !known.addresses().contains(&address));
    let had_record = !known.places.is_empty()
        && known
            .places
            .values()
            .all(|details| details.get(DEFAULT_SITE).is_none_or(Value::is_null));
    match before {
        Some(before) => defaults.iter().any(|page| page.digest().resembles(&before)),
        None => {
            had_record
                || has_moved
                || defaults
                    .iter()
                    .all(|page| matches!(page.response.status, 404 | 421))
        }
    }
}

async fn compare(
    cx: &DnsContext,
    name: &DomainName,
    own: &Target,
    (scheme, port): (Scheme, u16),
    is_known: bool,
) -> SiteComparison {
    let front = async |target: &Target| {
        let client = Client::new(
            &cx.gate,
            target,
            &Site {
                scheme,
                host: target.host(),
                port,
            },
        );
        client
            .try_once(Request::get("/").up_to(COMPARED_BYTES))
            .await
            .map(FrontPage::new)
    };
    let control = async || {
        // A short random label may be the name itself.
        let sibling = LabelPattern::like(name).and_then(|pattern| {
            (0..8)
                .filter_map(|_| pattern.random_name())
                .find(|sibling| sibling != name)
        });
        let targets = cx
            .gate
            .resolve(&sibling.ok_or(NetError::Unresolved)?)
            .await
            .targets();
        front(targets.first().ok_or(NetError::Unresolved)?).await
    };
    let is_failing =
        |page: &FrontPage| page.response.status >= 500 || blocks::reason(&page.response).is_some();
    let (page, mut controls) = match tokio::join!(front(own), control()) {
        (Ok(page), _) if is_failing(&page) => return SiteComparison::Unclear,
        (Ok(page), Ok(control)) if page.is_similar_to(&control) => {
            return SiteComparison::Default(Box::new(control));
        }
        (Ok(page), Ok(control)) => (page, vec![control]),
        (Ok(_), Err(NetError::TlsRefused | NetError::Broken)) => {
            let is_refused_again = matches!(
                control().await,
                Err(NetError::TlsRefused | NetError::Broken)
            );
            return if is_refused_again && front(own).await.is_ok() {
                SiteComparison::Own(None)
            } else {
                SiteComparison::Unclear
            };
        }
        (Err(own), Err(control)) if own == control && own != NetError::Silent => {
            return SiteComparison::NoSite(own == NetError::TlsRefused);
        }
        _ => return SiteComparison::Unclear,
    };
    let Some(branch) = name.parent() else {
        return SiteComparison::Unclear;
    };
    let is_unstable = |controls: &[FrontPage]| {
        !are_all_similar(controls) || cx.wildcards.unstable_branches.lock().contains_key(&branch)
    };
    while controls.len()
        < if is_unstable(&controls) {
            CONTROLS_IF_UNSTABLE
        } else {
            CONTROLS
        }
    {
        let Ok(control) = control().await else {
            return SiteComparison::Unclear;
        };
        controls.push(control);
    }
    // The name is requested again, in case a ban or outage began between its first request and the
    // controls.
    let Ok(again) = front(own).await else {
        return SiteComparison::Unclear;
    };
    let stands_out = [page, again]
        .iter()
        .all(|page| !is_failing(page) && page.stands_out_from(&controls));
    if is_unstable(&controls) {
        let mut branches = cx.wildcards.unstable_branches.lock();
        let accepted = branches.entry(branch).or_default();
        *accepted += usize::from(stands_out && !is_known);
        // If the default site keeps changing, some names differ from it by chance, and each of
        // those links to more. The number that is accepted is therefore limited.
        if (stands_out && !is_known && *accepted > MAX_ACCEPTED_IF_UNSTABLE)
            || (!stands_out && is_known)
        {
            return SiteComparison::Unclear;
        }
    }
    match controls.pop() {
        Some(control) if stands_out => SiteComparison::Own(Some(control.digest())),
        Some(control) if !is_failing(&control) => SiteComparison::Default(Box::new(control)),
        _ => SiteComparison::Unclear,
    }
}

const COMPARED_BYTES: usize = 64 * 1024;
const CONTROLS: usize = 3;
const CONTROLS_IF_UNSTABLE: usize = 6;
const MAX_ACCEPTED_IF_UNSTABLE: usize = 50;
