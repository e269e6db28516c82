//! Gathers the facts on each asset that a run has denied, and has it decided. Nothing is written here.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::net::SocketAddr;

use super::Publisher;
use super::decision::{Case, Decision, decide};
use super::mass_loss::{Layer, Tally};
use crate::model::{AssetKey, AssetType, Direction, Host, Proof, Relation};
use crate::store::{CHUNK, DraftAsset, Loss, Result, StoredAsset, VersionView};

/// An asset of the current version, and the report that denies it.
pub(super) struct Denied {
    pub(super) known: StoredAsset,
    pub(super) report: DraftAsset,
    pub(super) loss: Loss,
}

#[derive(Default)]
pub(super) struct Losses {
    /// By asset. It includes the sites that are lost with their name or their services.
    pub(super) decisions: BTreeMap<i64, Decision>,
    /// Each name with an address that it no longer has.
    moved: HashSet<(i64, i64)>,
}

/// A service that the current version links to a site.
pub(super) struct Server {
    pub(super) id: i64,
    socket: SocketAddr,
    is_rotating: bool,
    /// False if the site's name has moved away from it.
    pub(super) is_led_to: bool,
}

impl Losses {
    /// The proof that an asset is gone, if it is to be removed or fixed.
    pub(super) fn proof(&self, id: i64) -> Option<&Proof> {
        match self.decisions.get(&id)? {
            Decision::Remove(proof) | Decision::Fix(proof) => Some(proof),
            _ => None,
        }
    }
}

impl Publisher<'_, '_> {
    /// Works from the names down, since the loss of a name or a service clears the places below it.
    ///
    /// `asked` holds the names of a retest. It looks at too little to judge the other layers, and its stages ask a
    /// control port or page instead.
    pub(super) async fn judge(
        &mut self,
        denied: &[Denied],
        asked: Option<&HashSet<i64>>,
    ) -> Result<Losses> {
        let mut losses = Losses::default();
        if let Some(vantage) = self.vantage {
            losses.moved.extend(
                self.edit
                    .tx
                    .replaced_edges(self.draft, Relation::ResolvesTo, vantage)
                    .await?,
            );
        }
        let of_kind = |wanted: fn(AssetType) -> bool| {
            denied
                .iter()
                .filter(|it| wanted(it.report.key.kind))
                .collect::<Vec<_>>()
        };
        let (names, services) = (
            of_kind(AssetType::is_name),
            of_kind(|kind| kind == AssetType::Service),
        );
        let (sites, is_whole) = (of_kind(|kind| kind == AssetType::Url), asked.is_none());
        let has_sites_at_stake = is_whole && names.len() + services.len() + sites.len() > 0;
        let site_tally = self.tally(Layer::Sites, has_sites_at_stake, None).await?;

        let mut exposed: Vec<(StoredAsset, Proof)> = Vec::new();
        for (layer, members) in [(Layer::Names, names), (Layer::Services, services)] {
            let tally = self
                .tally(
                    layer,
                    !members.is_empty() && (is_whole || layer == Layer::Names),
                    asked,
                )
                .await?;
            for member in members {
                let dependents = self.sites_of(&member.known).await?;
                let mass_loss = tally
                    .as_ref()
                    .and_then(|tally| tally.loss_around(&member.known));
                let mass_loss = mass_loss.or_else(|| {
                    dependents
                        .iter()
                        .find_map(|site| site_tally.as_ref()?.loss_around(site))
                });
                let places: Vec<SocketAddr> = match layer {
                    Layer::Names => member.known.identity.places.keys().copied().collect(),
                    _ => member.report.key.socket().into_iter().collect(),
                };
                let decision = self.decide(member, &places, mass_loss.as_deref());
                match &decision {
                    Decision::Remove(proof) if layer == Layer::Names => {
                        let unseen = dependents.iter().filter(|site| !self.has_seen(site));
                        losses.decisions.extend(
                            unseen.map(|site| (site.identity.id, Decision::Remove(proof.clone()))),
                        );
                    }
                    Decision::Remove(proof) => {
                        exposed.extend(dependents.into_iter().map(|site| (site, proof.clone())))
                    }
                    _ => losses.moved.retain(|(name, _)| *name != member.report.id),
                }
                losses.decisions.insert(member.report.id, decision);
            }
        }
        for (site, proof) in exposed {
            let servers = self.servers(&site.identity.key, &losses).await?;
            if !self.has_seen(&site)
                && servers
                    .iter()
                    .all(|server| losses.proof(server.id).is_some())
            {
                losses
                    .decisions
                    .insert(site.identity.id, Decision::Remove(proof));
            }
        }

        let findings = of_kind(|kind| kind == AssetType::Finding);
        let finding_tally = self
            .tally(Layer::Findings, is_whole && !findings.is_empty(), None)
            .await?;
        let others = of_kind(|kind| {
            !kind.is_name()
                && ![AssetType::Service, AssetType::Url, AssetType::Finding].contains(&kind)
        });
        let mut servers = HashMap::new();
        for (members, tally) in [
            (sites, site_tally),
            (others, None),
            (findings, finding_tally),
        ] {
            for member in members {
                let mut places = Vec::new();
                if let Some(site) = self.site_of(&member.known).await? {
                    if !servers.contains_key(&site) {
                        servers.insert(site.clone(), self.servers(&site, &losses).await?);
                    }
                    places = places_to_clear(
                        &member.known,
                        servers.get(&site).into_iter().flatten(),
                        &losses,
                    );
                }
                let mass_loss = tally
                    .as_ref()
                    .and_then(|tally| tally.loss_around(&member.known));
                let decision = self.decide(member, &places, mass_loss.as_deref());
                losses.decisions.entry(member.report.id).or_insert(decision);
            }
        }
        Ok(losses)
    }

    pub(super) async fn servers(
        &mut self,
        site: &AssetKey,
        losses: &Losses,
    ) -> Result<Vec<Server>> {
        let (tx, project) = (&mut *self.edit.tx, &*self.edit.project);
        let lens = VersionView::current(project);
        let links = tx
            .links(
                &lens,
                &[project.asset_id(site)],
                Direction::In,
                &[Relation::Serves],
                CHUNK,
            )
            .await?;
        let services = tx
            .stored_assets(
                &links
                    .into_iter()
                    .map(|(_, _, service)| service)
                    .collect::<Vec<_>>(),
            )
            .await?;
        let mut addresses = Vec::new();
        if let Some(Host::Name(name)) = site.on_host() {
            let name = project.asset_id(&AssetKey::name(&name));
            let links = tx
                .links(
                    &lens,
                    &[name],
                    Direction::Out,
                    &[Relation::ResolvesTo],
                    CHUNK,
                )
                .await?;
            addresses.extend(
                links
                    .into_iter()
                    .map(|(_, _, ip)| ip)
                    .filter(|ip| !losses.moved.contains(&(name, *ip))),
            );
        }
        let server = |service: StoredAsset| {
            let socket = service.identity.key.socket()?;
            // A virtual host, and a site on a bare address, have no addresses in DNS to move between.
            let is_led_to = addresses.is_empty()
                || addresses.contains(&project.asset_id(&AssetKey::ip(socket.ip())));
            Some(Server {
                id: service.identity.id,
                socket,
                is_rotating: service.flags().rotating,
                is_led_to,
            })
        };
        Ok(services.into_iter().filter_map(server).collect())
    }

    /// The site that an asset or a finding is, or lies on.
    pub(super) async fn site_of(&mut self, asset: &StoredAsset) -> Result<Option<AssetKey>> {
        let mut key = asset.identity.key.clone();
        if key.kind == AssetType::Finding {
            let finding = self
                .edit
                .tx
                .findings_by_id(self.edit.project, &[asset.identity.id])
                .await?
                .pop();
            key = finding.map_or(key, |finding| finding.record.finding.asset);
        }
        let is_web = matches!(
            key.kind,
            AssetType::Url | AssetType::Path | AssetType::Parameter
        );
        Ok(key
            .value
            .parse()
            .ok()
            .filter(|_| is_web)
            .map(|site| AssetKey::site(&site)))
    }

    /// The current sites on a name, or on a service.
    pub(super) async fn sites_of(&mut self, asset: &StoredAsset) -> Result<Vec<StoredAsset>> {
        let (tx, project, identity) = (&mut *self.edit.tx, &*self.edit.project, &asset.identity);
        let ids = if identity.key.kind.is_name() {
            tx.web_assets_on(project.id(), &identity.key.value).await?
        } else {
            let links = tx
                .links(
                    &VersionView::current(project),
                    &[identity.id],
                    Direction::Out,
                    &[Relation::Serves],
                    super::ALL_LINKS,
                )
                .await?;
            links.into_iter().map(|(_, _, site)| site).collect()
        };
        let mut sites = Vec::new();
        for chunk in ids.chunks(CHUNK) {
            let held = tx.stored_assets(chunk).await?.into_iter();
            sites.extend(
                held.filter(|it| it.identity.key.kind == AssetType::Url && it.state.is_some()),
            );
        }
        Ok(sites)
    }

    fn decide(&self, denied: &Denied, places: &[SocketAddr], mass_loss: Option<&str>) -> Decision {
        decide(&Case {
            kind: denied.report.key.kind,
            is_seen: self.has_seen(&denied.known),
            denials: &denied.report.observation.answers.denials,
            places,
            is_same_vantage: self.is_same_vantage(&denied.known),
            mass_loss,
        })
    }

    async fn tally(
        &mut self,
        layer: Layer,
        is_needed: bool,
        asked: Option<&HashSet<i64>>,
    ) -> Result<Option<Tally>> {
        if !is_needed {
            return Ok(None);
        }
        Tally::of(
            self.edit.tx,
            self.edit.project.id(),
            self.draft,
            layer,
            asked,
        )
        .await
        .map(Some)
    }
}

/// The servers that showed an asset and could show it still. If it is not known which showed it, that is all of its
/// site's, except the members of a pool, of which a run checks only a sample.
fn places_to_clear<'a>(
    asset: &StoredAsset,
    servers: impl Iterator<Item = &'a Server>,
    losses: &Losses,
) -> Vec<SocketAddr> {
    let places = &asset.identity.places;
    let showed_it = |server: &Server| {
        if places.is_empty() {
            !server.is_rotating
        } else {
            places.contains_key(&server.socket)
        }
    };
    let open = servers.filter(|server| {
        server.is_led_to && losses.proof(server.id).is_none() && showed_it(server)
    });
    open.map(|server| server.socket).collect()
}
