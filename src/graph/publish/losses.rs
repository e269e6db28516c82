//! Gathers the facts about each asset that a run has denied, and passes them to `decision`. It
//! writes nothing.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::net::SocketAddr;

use super::Publisher;
use super::decision::{RemovalDecision, RemovalFacts, decide};
use super::mass_loss::{Layer, LayerCounts};
use crate::model::{AssetKey, AssetType, Direction, Host, Proof, Relation};
use crate::store::{CHUNK, DraftAsset, Loss, Result, StoredAsset, VersionView};

/// An asset of the current version, and the report which says that it is gone.
pub(super) struct Denied {
    pub(super) known: StoredAsset,
    pub(super) report: DraftAsset,
    pub(super) loss: Loss,
}

/// The decisions on everything that a run has denied.
#[derive(Default)]
pub(super) struct Losses {
    /// The decisions by asset id. They include the sites that are lost with their name or their
    /// services.
    pub(super) decisions: BTreeMap<i64, RemovalDecision>,
    /// The ids of each name and of an address that it no longer resolves to.
    moved: HashSet<(i64, i64)>,
}

/// A service that the current version links to a site.
pub(super) struct Server {
    pub(super) id: i64,
    socket: SocketAddr,
    is_rotating: bool,
    /// This is `false` if the site's name has moved away from the server's address.
    pub(super) is_resolved_to: bool,
}

impl Losses {
    /// Returns the proof that an asset is gone, if it is to be removed or fixed.
    pub(super) fn proof(&self, id: i64) -> Option<&Proof> {
        match self.decisions.get(&id)? {
            RemovalDecision::Remove(proof) | RemovalDecision::Fix(proof) => Some(proof),
            _ => None,
        }
    }
}

impl Publisher<'_, '_> {
    /// Decides every denied asset. It works from the names down, because a lost name or service no
    /// longer has to deny what was hosted on it.
    ///
    /// For a retest, `retested` holds the assets that it looked for. A retest sees too little to
    /// detect a mass loss in any layer but names, so its stages probe a control port or page
    /// instead.
    pub(super) async fn decide_losses(
        &mut self,
        denied: &[Denied],
        retested: Option<&HashSet<i64>>,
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
                .filter(|asset| wanted(asset.report.key.kind))
                .collect::<Vec<_>>()
        };
        let names = of_kind(AssetType::is_name);
        let services = of_kind(|kind| kind == AssetType::Service);
        let sites = of_kind(|kind| kind == AssetType::Url);
        let is_whole = retested.is_none();
        let has_sites_at_stake = is_whole && names.len() + services.len() + sites.len() > 0;
        let site_counts = self
            .count_layer(Layer::Sites, has_sites_at_stake, None)
            .await?;

        let mut sites_of_closed_services: Vec<(StoredAsset, Proof)> = Vec::new();
        for (layer, members) in [(Layer::Names, names), (Layer::Services, services)] {
            let counts = self
                .count_layer(
                    layer,
                    !members.is_empty() && (is_whole || layer == Layer::Names),
                    retested,
                )
                .await?;
            for member in members {
                let dependents = self.sites_of(&member.known).await?;
                let mass_loss = counts
                    .as_ref()
                    .and_then(|counts| counts.mass_loss_around(&member.known));
                let mass_loss = mass_loss.or_else(|| {
                    dependents
                        .iter()
                        .find_map(|site| site_counts.as_ref()?.mass_loss_around(site))
                });
                let places: Vec<SocketAddr> = match layer {
                    Layer::Names => member.known.identity.places.keys().copied().collect(),
                    _ => member.report.key.socket().into_iter().collect(),
                };
                let decision = self.decide(member, &places, mass_loss.as_deref());
                match &decision {
                    RemovalDecision::Remove(proof) if layer == Layer::Names => {
                        let unseen = dependents.iter().filter(|site| !self.has_seen(site));
                        losses.decisions.extend(unseen.map(|site| {
                            (site.identity.id, RemovalDecision::Remove(proof.clone()))
                        }));
                    }
                    RemovalDecision::Remove(proof) => sites_of_closed_services
                        .extend(dependents.into_iter().map(|site| (site, proof.clone()))),
                    _ => losses.moved.retain(|(name, _)| *name != member.report.id),
                }
                losses.decisions.insert(member.report.id, decision);
            }
        }
        for (site, proof) in sites_of_closed_services {
            let servers = self.servers(&site.identity.key, &losses).await?;
            if !self.has_seen(&site)
                && servers
                    .iter()
                    .all(|server| losses.proof(server.id).is_some())
            {
                losses
                    .decisions
                    .insert(site.identity.id, RemovalDecision::Remove(proof));
            }
        }

        let findings = of_kind(|kind| kind == AssetType::Finding);
        let finding_counts = self
            .count_layer(Layer::Findings, is_whole && !findings.is_empty(), None)
            .await?;
        let others = of_kind(|kind| {
            !kind.is_name()
                && ![AssetType::Service, AssetType::Url, AssetType::Finding].contains(&kind)
        });
        let mut servers = HashMap::new();
        for (members, counts) in [
            (sites, site_counts),
            (others, None),
            (findings, finding_counts),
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
                let mass_loss = counts
                    .as_ref()
                    .and_then(|counts| counts.mass_loss_around(&member.known));
                let decision = self.decide(member, &places, mass_loss.as_deref());
                losses.decisions.entry(member.report.id).or_insert(decision);
            }
        }
        Ok(losses)
    }

    /// Returns the services that the current version links to a site.
    pub(super) async fn servers(
        &mut self,
        site: &AssetKey,
        losses: &Losses,
    ) -> Result<Vec<Server>> {
        let (tx, project) = (&mut *self.edit.tx, &*self.edit.project);
        let view = VersionView::current(project);
        let links = tx
            .links(
                &view,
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
                    &view,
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
            // A virtual host, or a site on a bare address, has no DNS addresses to move between.
            let is_resolved_to = addresses.is_empty()
                || addresses.contains(&project.asset_id(&AssetKey::ip(socket.ip())));
            Some(Server {
                id: service.identity.id,
                socket,
                is_rotating: service.flags().rotating,
                is_resolved_to,
            })
        };
        Ok(services.into_iter().filter_map(server).collect())
    }

    /// Returns the site that an asset or a finding is, or is hosted on.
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
        if !matches!(
            key.kind,
            AssetType::Url | AssetType::Path | AssetType::Parameter
        ) {
            return Ok(None);
        }
        Ok(key.value.parse().ok().map(|site| AssetKey::site(&site)))
    }

    /// Returns the current sites on a name or on a service.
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
            let stored = tx.stored_assets(chunk).await?.into_iter();
            sites.extend(stored.filter(|asset| {
                asset.identity.key.kind == AssetType::Url && asset.state.is_some()
            }));
        }
        Ok(sites)
    }

    fn decide(
        &self,
        denied: &Denied,
        places: &[SocketAddr],
        mass_loss: Option<&str>,
    ) -> RemovalDecision {
        decide(&RemovalFacts {
            kind: denied.report.key.kind,
            is_seen: self.has_seen(&denied.known),
            denials: &denied.report.observation.answers.denials,
            places,
            is_same_vantage: self.is_same_vantage(&denied.known),
            mass_loss,
        })
    }

    async fn count_layer(
        &mut self,
        layer: Layer,
        is_needed: bool,
        retested: Option<&HashSet<i64>>,
    ) -> Result<Option<LayerCounts>> {
        if !is_needed {
            return Ok(None);
        }
        LayerCounts::of(
            self.edit.tx,
            self.edit.project.id(),
            self.draft,
            layer,
            retested,
        )
        .await
        .map(Some)
    }
}

/// Returns the servers that must deny an asset: those that showed it and could still show it. If it
/// is not known which showed it, that is every server of its site, except the members of a rotating
/// pool, of which a run checks only a sample.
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
        server.is_resolved_to && losses.proof(server.id).is_none() && showed_it(server)
    });
    open.map(|server| server.socket).collect()
}
