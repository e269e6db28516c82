//! Decides whether a site is the one that was seen before, or whether a ban, a maintenance page or
//! a captive portal responds in its place. Such a page can look like anything, so the site is
//! compared with what it served last time.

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

/// How a site compares with its previous appearance, ordered from most to least trusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Recognition {
    /// The site is unchanged, or was never seen before.
    Same,
    /// The site now requires a password or redirects to HTTPS, which is how many findings are
    /// fixed.
    Protected,
    /// A working site responds, but it has nothing in common with the previous one.
    Changed,
    /// A single page that is not the site's own is returned for every path.
    Replaced,
    /// The site responds with a server error, a rate limit or a well-known block page.
    Failing,
}

/// What a site looked like in the previous version.
pub(super) struct PreviousAppearance {
    /// The appearance at this address if the site was seen there, or else those at its other
    /// addresses.
    appearances: Vec<Appearance>,
    pub(super) is_new_address: bool,
}

/// A change in how a site responded while it was being scanned, such as the start of a ban.
pub(super) struct Interruption {
    pub(super) reason: &'static str,
    /// The page that it returns now, if that could be mistaken for one of its own.
    pub(super) page: Option<PageDigest>,
}

impl Recognition {
    /// Returns whether the responses may come from something other than the site.
    pub(super) fn is_obscured(self) -> bool {
        self >= Self::Replaced
    }

    /// Returns the reason, if any, that the site's responses cannot prove that something is gone.
    pub(super) fn doubt(self) -> Option<&'static str> {
        match self {
            Self::Same | Self::Protected => None,
            Self::Changed => Some("the site no longer looks like itself"),
            Self::Replaced => Some("one page that is not the site's own answers every path"),
            Self::Failing => Some("the site answers with an error or a block page"),
        }
    }
}

impl PreviousAppearance {
    /// Returns `None` for a new site, and for a site whose new appearance a person has accepted.
    pub(super) async fn of(cx: &StageContext, client: &Client) -> Option<Self> {
        let known = cx.previous.known(&AssetKey::site(client.site())).await?;
        let read = |details: &Attributes| Appearance::deserialize(details.get(APPEARANCE)?).ok();
        if let Some(appearance) = known.places.get(&client.socket()).and_then(read) {
            return Some(Self {
                appearances: vec![appearance],
                is_new_address: false,
            });
        }
        if known
            .places
            .values()
            .any(|details| details.contains_key("accepted") && read(details).is_none())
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

    /// Returns whether the front page is unchanged. This sends no request.
    pub(super) fn matches_front_page(&self, front: &[Visit]) -> bool {
        front_page_appearance(front).is_some_and(|now| {
            self.appearances
                .iter()
                .any(|before| now.has_same_front_page(before))
        })
    }

    /// Stores the old appearance again, because the site's attributes are about to show the new
    /// one.
    pub(super) fn preserve(&self, client: &Client, out: &mut TaskOutput) {
        if let Some(appearance) = self.appearances.first().filter(|_| !self.is_new_address) {
            store_appearance(client.site(), client.socket(), appearance, out);
        }
    }

    pub(super) async fn recognise(
        &self,
        cx: &StageContext,
        baseline: &CatchAllBaseline<'_>,
        client: &Client,
        front: &[Visit],
    ) -> Recognition {
        let (Some(now), Some(landing)) = (appearance(baseline, front).await, front.last()) else {
            return Recognition::Failing;
        };
        let compared = self
            .appearances
            .iter()
            .map(|before| compare(before, &now, landing, front.len() > 1));
        match compared.min().unwrap_or(Recognition::Same) {
            // A different server is expected to look different.
            Recognition::Changed if self.is_new_address => Recognition::Same,
            Recognition::Replaced if self.is_new_address => Recognition::Changed,
            Recognition::Changed if serves_known_page(cx, baseline, client).await => {
                Recognition::Same
            }
            recognition => recognition,
        }
    }
}

/// Returns whether a known site is hidden by something that responds in its place.
pub(super) async fn is_obscured(cx: &StageContext, target: &Target, site: &Site) -> bool {
    let client = Client::new(&cx.gate, target, site);
    let Some(previous_appearance) = PreviousAppearance::of(cx, &client).await else {
        return false;
    };
    let Some(front) = fetch_front_page(cx, &client).await else {
        return true;
    };
    previous_appearance
        .recognise(cx, &CatchAllBaseline::new(&client), &client, &front)
        .await
        .is_obscured()
}

/// Returns the site's current appearance. This requests a random path, unless the baseline already
/// has one.
pub(super) async fn appearance(
    baseline: &CatchAllBaseline<'_>,
    front: &[Visit],
) -> Option<Appearance> {
    let (first, seen) = (front.first()?, front_page_appearance(front)?);
    let folder = first.response.url.path().trim_end_matches('/');
    let Ok(missing) = baseline.random_sibling(&format!("{folder}/page")).await else {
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

/// Fetches the front page again after the checks, and returns the proof that the real site
/// responded throughout. A ban may spare the front page, so if a removal or a fix is `at_stake`, a
/// random path is requested too.
pub(super) async fn confirm(
    cx: &StageContext,
    client: &Client,
    before: &Appearance,
    at_stake: bool,
) -> Result<Proof, Interruption> {
    let no_response = || Interruption {
        reason: "the site stopped answering while it was checked",
        page: None,
    };
    let front = fetch_front_page(cx, client).await.ok_or_else(no_response)?;
    let (first, now) = front
        .first()
        .zip(front_page_appearance(&front))
        .ok_or_else(no_response)?;
    if !at_stake && now.has_same_front_page(before) {
        return Ok(client.proof(&first.response));
    }
    let now = appearance(&CatchAllBaseline::new(client), &front)
        .await
        .ok_or_else(no_response)?;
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

pub(super) fn store_appearance(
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
    let returns_not_found = matches!(now.missing, Some(404 | 410));
    let has_same_missing =
        returns_not_found || before.missing.is_none() || now.missing == before.missing;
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
    // A captive portal shows its form at every path or on another host, whereas an application
    // redirects visitors to its own login page.
    let asks_for_password =
        response.status == 401 || (has_password_field && (was_redirected || !is_uniform));
    let denies_front = response.status == 403 && returns_not_found;
    if !has_same_front && (asks_for_password || denies_front || moves_to_https(landing)) {
        Recognition::Protected
    } else if is_uniform
        || (!has_same_front && !has_same_missing && now.missing == Some(now.status))
    {
        // A block page may differ on every request, so an identical status is enough.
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

/// Returns whether one of the site's other pages is still served, as it is when only the front page
/// has changed.
async fn serves_known_page(
    cx: &StageContext,
    baseline: &CatchAllBaseline<'_>,
    client: &Client,
) -> bool {
    let site = AssetKey::site(client.site());
    let mut requested = 0;
    for page in cx.previous.linked(&site, Relation::HasPath).await {
        let Some(path) = page
            .value
            .strip_prefix(&site.value)
            .filter(|path| *path != "/" && !shape::is_template(path))
        else {
            continue;
        };
        let before = cx.previous.attributes(&page).await;
        let media = before
            .value(Attribute::ContentType)
            .and_then(Value::as_str)
            .unwrap_or_default();
        if before.value(Attribute::Status) != Some(&json!(200))
            || is_served_beside_any_page(path, media)
        {
            continue;
        }
        if let Ok(response) = client.fetch(Request::get(path).up_to(COMPARED_BYTES)).await
            && response.status == 200
            && response.media_type() == media
            && matches!(baseline.classify(response).await, PathPresence::Found(_))
        {
            return true;
        }
        requested += 1;
        if requested == MAX_PAGES_REQUESTED {
            break;
        }
    }
    false
}

/// Returns whether the path is a script, style, image or file for robots. Those are often still
/// served during maintenance, so they do not show that the site is up.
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

/// Fetches the site's first entry path, and returns each hop of its redirects.
pub(super) async fn fetch_front_page(cx: &StageContext, client: &Client) -> Option<Vec<Visit>> {
    let entry = cx
        .gate
        .policy()
        .rules
        .entry_paths(client.site())
        .into_iter()
        .next()?;
    Some(
        client
            .follow_up_to(&entry, FRONT_PAGE_BYTES)
            .await
            .ok()?
            .into_iter()
            .map(Visit::from)
            .collect(),
    )
}

fn front_page_appearance(front: &[Visit]) -> Option<Appearance> {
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

/// Reconstructs an appearance from a site's attributes, for a site that has none stored, as after
/// an upgrade from format 1.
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

/// The maximum number of bytes that are read from a front page.
pub(super) const FRONT_PAGE_BYTES: usize = 512 * 1024;
const APPEARANCE: &str = "appearance";
const COMPARED_BYTES: usize = 32 * 1024;
const MAX_PAGES_REQUESTED: usize = 5;
