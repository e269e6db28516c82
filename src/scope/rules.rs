//! The scope decision: whether a name, at an address, may be contacted on a port and a path.

use std::collections::HashMap;
use std::net::IpAddr;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use super::address::aliases;
use super::entry::covers;
use super::{AddressClass, CdnRanges, Entry, guardrail, path};
use crate::model::{DomainName, Host, Site};

/// A project's approved entries, with the exclusions and settings that qualify them.
#[derive(Clone, Debug, Default)]
pub struct Rules {
    /// The entries that name one host, indexed by it, because very large scopes consist mostly of
    /// these.
    by_host: HashMap<Host, Vec<Grant>>,
    /// The entries that name no single host, such as wildcards and networks.
    broad: Vec<Grant>,
    pub exclusions: Vec<Entry>,
    /// Internal networks in which in-scope names may be contacted.
    pub reachable_nets: Vec<IpNet>,
    /// Reserved networks to treat as public.
    pub routable_nets: Vec<IpNet>,
    /// Names that run on the owner's own machines, even if a CNAME or a CDN range suggests
    /// otherwise.
    pub self_hosted: Vec<Entry>,
    pub cdn: CdnRanges,
}

/// An approved entry.
#[derive(Clone, Debug)]
pub struct Grant {
    pub entry: Entry,
    /// False if a DNS TXT record approved it. That proves control of a domain, but not of an
    /// internal machine.
    pub by_operator: bool,
}

/// An address, and how it was resolved.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Route {
    pub address: IpAddr,
    /// The name that resolved to the address, or `None` if it comes from an address entry.
    pub name: Option<DomainName>,
    /// The CNAME targets between the name and the address.
    pub aliases: Vec<DomainName>,
}

/// The ports that the scope allows on a route, before port exclusions are applied.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AllowedPorts {
    AllPorts,
    Only(Vec<u16>),
}

/// Why the scope does not allow something.
#[derive(Clone, Debug, thiserror::Error, PartialEq, Eq)]
pub enum Refusal {
    #[error("the guardrail protects it")]
    Guardrail,
    #[error("it is excluded by `{0}`")]
    Excluded(Entry),
    #[error("the address is link-local, multicast, unspecified or a cloud's metadata service")]
    ForbiddenAddress,
    #[error("no approved entry covers it")]
    NotApproved,
    #[error("the address is private, loopback or reserved, and outside reachable_nets")]
    InternalAddress,
    #[error(
        "that port is outside the approved entry, or the machine is a provider's (ports 80 and 443 only)"
    )]
    Port,
    #[error("that path is outside the approved URL")]
    Path,
    #[error("the link looks as if following it would change something")]
    ChangesState,
}

/// The only ports that are contacted on a third party's machine.
pub const WEB_PORTS: [u16; 2] = [80, 443];

impl Route {
    pub fn direct(address: IpAddr) -> Self {
        Self {
            address: address.to_canonical(),
            name: None,
            aliases: Vec::new(),
        }
    }

    /// Returns the route's name or, if it has none, its address.
    pub fn host(&self) -> Host {
        self.name
            .clone()
            .map_or_else(|| self.address.into(), Host::Name)
    }

    /// Returns the name, every CNAME target and the address. An exclusion of any of them applies.
    fn hosts(&self) -> Vec<Host> {
        let names = self
            .name
            .iter()
            .chain(&self.aliases)
            .cloned()
            .map(Host::Name);
        names.chain([self.address.into()]).collect()
    }
}

impl Rules {
    pub fn approve(&mut self, grant: Grant) {
        match grant.entry.host() {
            Some(host) => self.by_host.entry(host.clone()).or_default().push(grant),
            None => self.broad.push(grant),
        }
    }

    /// Returns the approved entries, in a stable order.
    pub fn entries(&self) -> Vec<&Entry> {
        let grants = self.broad.iter().chain(self.by_host.values().flatten());
        let mut entries: Vec<&Entry> = grants.map(|grant| &grant.entry).collect();
        entries.sort();
        entries
    }

    /// Checks what no approval overrides: exclusions, the guardrail and forbidden addresses.
    pub fn check_not_excluded(&self, host: &Host) -> Result<(), Refusal> {
        if let Some(exclusion) = self
            .exclusions
            .iter()
            .find(|exclusion| exclusion.excludes(host))
        {
            return Err(Refusal::Excluded(exclusion.clone()));
        }
        match host {
            Host::Name(name) if guardrail::protects(name) => Err(Refusal::Guardrail),
            Host::Address(address) if self.class(*address) == AddressClass::Forbidden => {
                Err(Refusal::ForbiddenAddress)
            }
            _ => Ok(()),
        }
    }

    /// Returns the entry that puts `host` in scope, preferring one that covers all its ports.
    pub fn check_host(&self, host: &Host) -> Result<&Entry, Refusal> {
        self.check_not_excluded(host)?;
        let widest = self
            .grants(host)
            .min_by_key(|grant| !grant.entry.includes(host));
        widest.map(|grant| &grant.entry).ok_or(Refusal::NotApproved)
    }

    /// Returns whether `name` is in scope.
    pub fn admits(&self, name: &DomainName) -> bool {
        self.check_host(&name.clone().into()).is_ok()
    }

    /// Returns whether an entry names exactly this host.
    pub fn is_listed(&self, host: &Host) -> bool {
        self.by_host.contains_key(host)
    }

    /// Returns the ports that URL and `host:port` entries name for `host`.
    pub fn listed_ports(&self, host: &Host) -> Vec<u16> {
        let mut listed = Vec::new();
        for grant in self.grants(host) {
            match &grant.entry {
                Entry::Url { site, .. } => listed.push(site.port),
                Entry::Ports { ports, .. } => listed.extend(ports.ports()),
                _ => {}
            }
        }
        listed.sort_unstable();
        listed.dedup();
        listed
    }

    /// Yields the approved entries that name no single host, such as wildcards, networks and
    /// ranges.
    pub fn broad_entries(&self) -> impl Iterator<Item = &Entry> {
        self.broad.iter().map(|grant| &grant.entry)
    }

    /// Returns the base of the nearest wildcard at or above `name`. Subdomains may be discovered
    /// below that base.
    pub fn discovery_root(&self, name: &DomainName) -> Option<&DomainName> {
        let bases = self.broad_entries().filter_map(Entry::root);
        bases
            .filter(|base| name.is_within(base))
            .max_by_key(|base| base.as_str().len())
    }

    /// Returns the ports that may be contacted on `route`. The first rule that applies decides:
    ///
    /// 1. An excluded or unapproved route is refused.
    /// 2. An address that is approved itself gets the granted ports.
    /// 3. An internal address needs the operator to have named the host, or `reachable_nets`.
    /// 4. A third party's machine gets only the web ports among those granted.
    /// 5. Any other address gets the granted ports.
    pub fn allowed_ports(&self, route: &Route) -> Result<AllowedPorts, Refusal> {
        route
            .hosts()
            .iter()
            .try_for_each(|host| self.check_not_excluded(host))?;
        let host = route.host();
        let granted = self.granted_ports(&host)?;
        if route.name.is_none() || self.owns(route.address) {
            return Ok(granted);
        }
        if self.class(route.address) == AddressClass::Internal {
            let named_by_operator = self
                .by_host
                .get(&host)
                .is_some_and(|grants| grants.iter().any(|grant| grant.by_operator));
            let reachable = self
                .reachable_nets
                .iter()
                .any(|net| net.contains(&route.address.to_canonical()));
            return if named_by_operator || reachable {
                Ok(granted)
            } else {
                Err(Refusal::InternalAddress)
            };
        }
        if !self.is_third_party_hosted(route) {
            return Ok(granted);
        }
        Ok(match granted {
            AllowedPorts::AllPorts => AllowedPorts::Only(WEB_PORTS.to_vec()),
            AllowedPorts::Only(ports) => AllowedPorts::Only(
                ports
                    .into_iter()
                    .filter(|port| WEB_PORTS.contains(port))
                    .collect(),
            ),
        })
    }

    /// Checks that a connection to `port` may be opened.
    pub fn check_port(&self, route: &Route, port: u16) -> Result<(), Refusal> {
        self.port_check(route)?(port)
    }

    /// Returns a function that works like [`Self::check_port`], so that a route is checked once for
    /// many ports.
    pub fn port_check(
        &self,
        route: &Route,
    ) -> Result<impl Fn(u16) -> Result<(), Refusal> + use<'_>, Refusal> {
        let (allowed_ports, hosts) = (self.allowed_ports(route)?, route.hosts());
        Ok(move |port| match &allowed_ports {
            AllowedPorts::Only(ports) if !ports.contains(&port) => Err(Refusal::Port),
            _ => self.check_port_not_excluded(&hosts, port),
        })
    }

    /// Checks that an HTTP request may be sent.
    ///
    /// `site` may have a different host from the route, as when an origin server is tested for a
    /// site behind a CDN. Then both must be in scope, and the machine must not be a third party's.
    pub fn check_request(&self, route: &Route, site: &Site, path: &str) -> Result<(), Refusal> {
        self.check_port(route, site.port)?;
        if site.host != route.host() {
            if self.allowed_ports(route)? != AllowedPorts::AllPorts {
                return Err(Refusal::Port);
            }
            if site.host == Host::from(route.address) {
                return self.check_path_not_excluded(&route.hosts(), site, path);
            }
        }
        self.check_url(site, path)?;
        self.check_path_not_excluded(&route.hosts(), site, path)
    }

    /// Returns the entry that puts a URL in scope, as far as that can be told without a DNS lookup.
    pub fn check_url(&self, site: &Site, path: &str) -> Result<&Entry, Refusal> {
        let hosts = std::slice::from_ref(&site.host);
        self.check_host(&site.host)?;
        self.check_port_not_excluded(hosts, site.port)?;
        self.check_path_not_excluded(hosts, site, path)?;
        let admits = |entry: &&Entry| match entry {
            Entry::Url { site: own, prefix } => own == site && path::is_inside(path, prefix),
            Entry::Ports { ports, .. } => ports.contains(site.port),
            _ => true,
        };
        self.grants(&site.host)
            .map(|grant| &grant.entry)
            .find(admits)
            .ok_or(Refusal::Path)
    }

    /// Returns the entry that puts a port of `host` in scope, as far as that can be told without a
    /// DNS lookup.
    pub fn check_host_port(&self, host: &Host, port: u16) -> Result<&Entry, Refusal> {
        let entry = self.check_host(host)?;
        self.check_port_not_excluded(std::slice::from_ref(host), port)?;
        match self.granted_ports(host)? {
            AllowedPorts::Only(ports) if !ports.contains(&port) => Err(Refusal::Port),
            _ => Ok(entry),
        }
    }

    /// Checks that no exclusion covers `host`, nor the `port` and the `page` if they are given.
    /// Passing does not mean that they are in scope.
    pub fn check_location_not_excluded(
        &self,
        host: &Host,
        port: Option<u16>,
        page: Option<(&Site, &str)>,
    ) -> Result<(), Refusal> {
        let hosts = std::slice::from_ref(host);
        self.check_not_excluded(host)?;
        if let Some(port) = port {
            self.check_port_not_excluded(hosts, port)?;
        }
        if let Some((site, path)) = page {
            self.check_path_not_excluded(hosts, site, path)?;
        }
        Ok(())
    }

    /// Returns the paths at which a crawl of `site` may start: `/`, or the prefixes of its URL
    /// entries.
    pub fn entry_paths(&self, site: &Site) -> Vec<String> {
        if self.check_url(site, "/").is_ok() {
            return vec!["/".to_owned()];
        }
        let prefixes = self
            .grants(&site.host)
            .filter_map(|grant| match &grant.entry {
                Entry::Url { prefix, .. } if self.check_url(site, prefix).is_ok() => {
                    Some(prefix.clone())
                }
                _ => None,
            });
        prefixes.collect()
    }

    /// Returns whether only URL entries put `port` in scope, so that nothing but HTTP may be sent
    /// to it.
    pub fn is_url_only(&self, host: &Host, port: u16) -> bool {
        self.grants(host).all(|grant| match &grant.entry {
            Entry::Url { .. } => true,
            Entry::Ports { ports, .. } => !ports.contains(port),
            _ => false,
        })
    }

    /// Returns whether an approved address entry covers every port of `address`.
    pub fn owns(&self, address: IpAddr) -> bool {
        let host = address.into();
        self.grants(&host).any(|grant| grant.entry.includes(&host))
    }

    /// Returns whether the machine belongs to a CDN, or is reached by a CNAME that leaves the
    /// scope.
    pub fn is_third_party_hosted(&self, route: &Route) -> bool {
        let host = route.host();
        let leaves_scope = route
            .aliases
            .iter()
            .any(|alias| self.granted_ports(&alias.clone().into()).is_err());
        (leaves_scope || self.cdn.provider(route.address).is_some())
            && !self.self_hosted.iter().any(|entry| entry.includes(&host))
    }

    pub fn class(&self, address: IpAddr) -> AddressClass {
        AddressClass::of(address, &self.routable_nets)
    }

    fn grants<'a, 'h>(&'a self, host: &'h Host) -> impl Iterator<Item = &'a Grant> + use<'a, 'h> {
        let broad = self
            .broad
            .iter()
            .filter(move |grant| grant.entry.includes(host));
        self.by_host.get(host).into_iter().flatten().chain(broad)
    }

    fn granted_ports(&self, host: &Host) -> Result<AllowedPorts, Refusal> {
        if self.grants(host).any(|grant| grant.entry.includes(host)) {
            return Ok(AllowedPorts::AllPorts);
        }
        if self.is_listed(host) {
            Ok(AllowedPorts::Only(self.listed_ports(host)))
        } else {
            Err(Refusal::NotApproved)
        }
    }

    fn check_port_not_excluded(&self, hosts: &[Host], port: u16) -> Result<(), Refusal> {
        self.refuse_if(|exclusion| match exclusion {
            Entry::Ports { host, ports } => {
                ports.contains(port)
                    && host
                        .as_ref()
                        .is_none_or(|own| hosts.iter().any(|host| covers(own, host)))
            }
            Entry::Url { site, prefix } => {
                prefix == "/" && site.port == port && names_site(site, hosts)
            }
            _ => false,
        })
    }

    /// Checks the path exclusions. An excluded URL covers its prefix under both schemes and, unless
    /// it names a port, on every port.
    fn check_path_not_excluded(
        &self,
        hosts: &[Host],
        site: &Site,
        path: &str,
    ) -> Result<(), Refusal> {
        self.refuse_if(|exclusion| match exclusion {
            Entry::Path(prefix) => path::may_be_inside(path, prefix),
            Entry::Url { site: own, prefix } => {
                let port = own.port == own.scheme.default_port() || own.port == site.port;
                port && names_site(own, hosts) && path::may_be_inside(path, prefix)
            }
            _ => false,
        })
    }

    fn refuse_if(&self, applies: impl Fn(&Entry) -> bool) -> Result<(), Refusal> {
        match self.exclusions.iter().find(|exclusion| applies(exclusion)) {
            Some(exclusion) => Err(Refusal::Excluded(exclusion.clone())),
            None => Ok(()),
        }
    }
}

fn names_site(site: &Site, hosts: &[Host]) -> bool {
    hosts.iter().any(|host| match host {
        Host::Address(address) => aliases(*address).any(|alias| site.host == Host::Address(alias)),
        name => *name == site.host,
    })
}
