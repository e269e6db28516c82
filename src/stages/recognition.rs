//! Whether a site is the one that was seen before, or something that stands in its place: a ban, a maintenance page,
//! a captive portal. It is judged by what the site served last time, since such a page may look like anything.

use std::net::SocketAddr;

use serde::Deserialize;
use serde_json::{Value, json};

use super::{PreviousAsset, StageContext, TaskOutput};
use crate::checks::{self, CatchAllBaseline, PathPresence, Visit};
use crate::inspect::appearance::{Appearance, PageDigest};
use crate::inspect::html::Page;
use crate::inspect::{blocks, shape};
use crate::model::Attribute;
use crate::model::AttributeMap;
use crate::model::{AssetKey, Attributes, Host, Proof, Relation, Scheme, Site};
use crate::net::Target;
use crate::net::http::{Client, Request};

/// From the most trust to the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Recognition {
    /// It is as it was, or was never seen before.
    Same,
    /// It has been put behind a password or moved to HTTPS, which is how many faults are fixed.
    Protected,
    /// It is a site of some kind, with nothing in common with the one before.
    Changed,
    /// One page that is not its own answers every path.
    Replaced,
    /// It answers with a server error, a rate limit or a well-known block page.
    Failing,
}

/// What a site looked like in the version before.
pub(super) struct Remembered {
    /// At this address if it has been seen there, and otherwise at each of its others.
    appearances: Vec<Appearance>,
    pub(super) is_new_address: bool,
}

/// A site that stopped being itself while it was looked at.
pub(super) struct Interruption {
    pub(super) reason: &'static str,
    /// What it answers now, if that could be taken for a page of its own.
    pub(super) page: Option<PageDigest>,
}

impl Recognition {
    /// Whether what the site shows may be something else's.
    pub(super) fn is_obscured(self) -> bool {
        self >= Self::Replaced
    }

    /// Why the site's answers prove no absence.
    pub(super) fn doubt(self) -> Option<&'static str> {
        match self {
            Self::Same | Self::Protected => None,
            Self::Changed => Some("the site no longer looks like itself"),
            Self::Replaced => Some("one page that is not the site's own answers every path"),
            Self::Failing => Some("the site answers with an error or a block page"),
        }
    }
}

impl Remembered {
    /// `None` for a new site, and for one whose new appearance a person has accepted.
    pub(super) async fn of(cx: &StageContext, client: &Client) -> Option<Self> {
        let known = cx.memory.known(&AssetKey::site(client.site())).await?;
        let read = |notes: &Attributes| Appearance::deserialize(notes.get(APPEARANCE)?).ok();
        if let Some(appearance) = known.places.get(&client.socket()).and_then(read) {
            return Some(Self {
                appearances: vec![appearance],
                is_new_address: false,
            });
        }
        if known
            .places
            .values()
            .any(|notes| notes.contains_key("accepted") && read(notes).is_none())
        {
            return None;
        }
        let elsewhere: Vec<Appearance> = known.places.values().filter_map(read).collect();
        let is_new_address = !elsewhere.is_empty();
        let appearances = if is_new_address {
            elsewhere
        } else {
            vec![from_attributes(client.site(), &known)?]
        };
        Some(Self {
            appearances,
            is_new_address,
        })
    }

    /// A first look that costs no request.
    pub(super) fn has_front(&self, front: &[Visit]) -> bool {
        of_front(front).is_some_and(|now| {
            self.appearances
                .iter()
                .any(|before| now.has_same_front_page(before))
        })
    }

    /// Keeps the old appearance on record, since the site's attributes are about to show the new one.
    pub(super) fn preserve(&self, client: &Client, out: &mut TaskOutput) {
        if let Some(appearance) = self.appearances.first().filter(|_| !self.is_new_address) {
            remember(client.site(), client.socket(), appearance, out);
        }
    }

    pub(super) async fn recognise(
        &self,
        cx: &StageContext,
        control: &CatchAllBaseline<'_>,
        client: &Client,
        front: &[Visit],
    ) -> Recognition {
        let (Some(now), Some(landing)) = (appearance(control, front).await, front.last()) else {
            return Recognition::Failing;
        };
        let compared = self
            .appearances
            .iter()
            .map(|before| compare(before, &now, landing, front.len() > 1));
        match compared.min().unwrap_or(Recognition::Same) {
            // Another machine is expected to look different.
            Recognition::Changed if self.is_new_address => Recognition::Same,
            Recognition::Replaced if self.is_new_address => Recognition::Changed,
            Recognition::Changed if serves_known_page(cx, control, client).await => {
                Recognition::Same
            }
            recognition => recognition,
        }
    }
}

/// Whether a known site cannot be seen for something that stands in its place.
pub(super) async fn is_obscured(cx: &StageContext, target: &Target, site: &Site) -> bool {
    let client = Client::new(&cx.gate, target, site);
    let Some(remembered) = Remembered::of(cx, &client).await else {
        return false;
    };
    let Some(front) = fetch_front(cx, &client).await else {
        return true;
    };
    remembered
        .recognise(cx, &CatchAllBaseline::new(&client), &client, &front)
        .await
        .is_obscured()
}

/// How a site looks now. It asks for a made-up path, unless the control has already.
pub(super) async fn appearance(
    control: &CatchAllBaseline<'_>,
    front: &[Visit],
) -> Option<Appearance> {
    let (first, seen) = (front.first()?, of_front(front)?);
    let folder = first.response.url.path().trim_end_matches('/');
    let Ok(missing) = control.random_sibling(&format!("{folder}/page")).await else {
        return Some(seen);
    };
    let title = Page::read(&missing).title;
    let is_uniform = missing.status == first.response.status
        && title == first.page.title
        && (title.is_some() || checks::is_same_page(&first.response, &missing));
    Some(Appearance {
        missing: Some(missing.status),
        is_uniform: Some(is_uniform),
        ..seen
    })
}

/// Looks at a site again after its checks, and gives the proof that it was itself throughout. A ban may spare the
/// front page, so where something is `at_stake` a made-up path is asked for too.
pub(super) async fn confirm(
    cx: &StageContext,
    client: &Client,
    before: &Appearance,
    at_stake: bool,
) -> Result<Proof, Interruption> {
    let silent = || Interruption {
        reason: "the site stopped answering while it was checked",
        page: None,
    };
    let front = fetch_front(cx, client).await.ok_or_else(silent)?;
    let (first, now) = front.first().zip(of_front(&front)).ok_or_else(silent)?;
    if !at_stake && now.has_same_front_page(before) {
        return Ok(client.proof(&first.response));
    }
    let now = appearance(&CatchAllBaseline::new(client), &front)
        .await
        .ok_or_else(silent)?;
    if now.is_steady_since(before) {
        return Ok(client.proof(&first.response));
    }
    let is_disguised =
        !now.has_same_front_page(before) && blocks::reason(&first.response).is_none();
    let page = is_disguised.then(|| PageDigest::of(&first.response, first.page.title.as_deref()));
    Err(Interruption {
        reason: "the site began to answer differently while it was checked",
        page,
    })
}

pub(super) fn remember(
    site: &Site,
    server: SocketAddr,
    appearance: &Appearance,
    out: &mut TaskOutput,
) {
    out.found
        .lead(&AssetKey::site(site))
        .at(server)
        .insert(APPEARANCE.to_owned(), json!(appearance));
}

fn compare(
    before: &Appearance,
    now: &Appearance,
    landing: &Visit,
    was_redirected: bool,
) -> Recognition {
    let (response, has_same_front) = (&landing.response, now.has_same_front_page(before));
    if response.status >= 500 || blocks::reason(response).is_some() {
        return if has_same_front {
            Recognition::Same
        } else {
            Recognition::Failing
        };
    }
    let is_uniform = now.is_uniform == Some(true);
    let admits_missing = matches!(now.missing, Some(404 | 410));
    let has_same_missing =
        admits_missing || before.missing.is_none() || now.missing == before.missing;
    let has_become_uniform = is_uniform && before.is_uniform == Some(false);
    let still_asks_for_password = has_same_front && response.status == 401;
    let was_failing = before.landing.status().unwrap_or(before.status) >= 500;
    if (has_same_front && has_same_missing && !has_become_uniform)
        || still_asks_for_password
        || (was_failing && !is_uniform)
    {
        return Recognition::Same;
    }
    let has_password_field = landing
        .page
        .forms
        .iter()
        .flat_map(|form| &form.fields)
        .any(|(_, kind)| kind == "password");
    // A portal shows its form at every path or on another host. An application sends visitors to its own sign-in page.
    let asks_for_password =
        response.status == 401 || (has_password_field && (was_redirected || !is_uniform));
    let denies_front = response.status == 403 && admits_missing;
    if !has_same_front && (asks_for_password || denies_front || moves_to_https(landing)) {
        Recognition::Protected
    } else if is_uniform
        || (!has_same_front && !has_same_missing && now.missing == Some(now.status))
    {
        // A page that stands in may differ at every request.
        Recognition::Replaced
    } else {
        Recognition::Changed
    }
}

fn moves_to_https(landing: &Visit) -> bool {
    let bare = |host: &Host| host.to_string().trim_start_matches("www.").to_owned();
    let sites = Site::of(&landing.response.url)
        .zip(landing.response.location().as_ref().and_then(Site::of));
    sites.is_some_and(|(from, to)| {
        (from.scheme, to.scheme) == (Scheme::Http, Scheme::Https)
            && bare(&from.host) == bare(&to.host)
    })
}

/// Whether one of the site's other pages still has an answer of its own, as it does when only the front page is new.
async fn serves_known_page(
    cx: &StageContext,
    control: &CatchAllBaseline<'_>,
    client: &Client,
) -> bool {
    let site = AssetKey::site(client.site());
    let mut asked = 0;
    for page in cx.memory.linked(&site, Relation::HasPath).await {
        let Some(path) = page
            .value
            .strip_prefix(&site.value)
            .filter(|path| *path != "/" && !shape::is_template(path))
        else {
            continue;
        };
        let before = cx.memory.attributes(&page).await;
        let media = before
            .value(Attribute::ContentType)
            .and_then(Value::as_str)
            .unwrap_or_default();
        if before.value(Attribute::Status) != Some(&json!(200))
            || is_served_beside_any_page(path, media)
        {
            continue;
        }
        if let Ok(answer) = client.fetch(Request::get(path).up_to(COMPARED_BYTES)).await
            && answer.status == 200
            && answer.media_type() == media
            && matches!(control.classify(answer).await, PathPresence::Found(_))
        {
            return true;
        }
        asked += 1;
        if asked == MAX_PAGES_ASKED {
            break;
        }
    }
    false
}

/// A maintenance page is often served beside the site's own scripts, styles, pictures and files for robots.
fn is_served_beside_any_page(path: &str, media: &str) -> bool {
    let is_resource = ["script", "css", "image/", "font/", "manifest"]
        .iter()
        .any(|kind| media.contains(kind));
    is_resource
        || shape::is_script(path)
        || shape::extension(path) == "map"
        || ["/robots.txt", "/sitemap", "/.well-known/"]
            .iter()
            .any(|start| path.starts_with(start))
}

pub(super) async fn fetch_front(cx: &StageContext, client: &Client) -> Option<Vec<Visit>> {
    let entry = cx
        .gate
        .policy()
        .rules
        .entry_paths(client.site())
        .into_iter()
        .next()?;
    Some(
        client
            .follow_up_to(&entry, FRONT_BYTES)
            .await
            .ok()?
            .into_iter()
            .map(Visit::from)
            .collect(),
    )
}

fn of_front(front: &[Visit]) -> Option<Appearance> {
    let (first, last) = (front.first()?, front.last()?);
    let title = last
        .page
        .title
        .as_deref()
        .filter(|_| last.response.location().is_none());
    let landing = PageDigest::of(&last.response, title);
    Some(Appearance {
        status: first.response.status,
        landing,
        missing: None,
        is_uniform: None,
    })
}

/// For a site of which no appearance is on record, as after an upgrade from format 1.
fn from_attributes(site: &Site, known: &PreviousAsset) -> Option<Appearance> {
    let text = |name: Attribute| known.attributes.value(name).and_then(Value::as_str);
    let status = u16::deserialize(known.attributes.value(Attribute::StatusCode)?).ok()?;
    let redirect = text(Attribute::RedirectsTo).and_then(|url| url.parse().ok());
    let landing = redirect
        .clone()
        .filter(|url| site.holds(url))
        .or_else(|| site.url("/"))?;
    let landing = PageDigest::of_title(&landing, text(Attribute::Title), redirect.as_ref());
    Some(Appearance {
        status,
        landing,
        missing: None,
        is_uniform: None,
    })
}

/// How much of a front page is read.
pub(super) const FRONT_BYTES: usize = 512 * 1024;
const APPEARANCE: &str = "appearance";
const COMPARED_BYTES: usize = 32 * 1024;
const MAX_PAGES_ASKED: usize = 5;
