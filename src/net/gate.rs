//! The gate, through which all traffic to targets passes. It checks each packet against the scope,
//! takes a rate token, and connects to exactly the address that it checked.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::{Mutex, RwLock};
use tokio::sync::Semaphore;

use super::chains::ChainCache;
use super::pace::{AdaptiveWindow, Pacer, RateLimiter, SharedBudget};
use super::resolvers::Resolvers;
use super::session::Session;
use super::{NetError, Target, socket_budget};
use crate::model::Host;
use crate::scope::{Refusal, Rules};
use crate::settings::Settings;

/// One project's access to the network. All of the project's runs share it, and so share the rate
/// ceiling (`max_rate`).
#[derive(Debug)]
pub struct Gate {
    policy: RwLock<Arc<Policy>>,
    /// When the policy expires unless it is confirmed again. It is `None` for a gate whose policy
    /// does not come from a store.
    expires: Mutex<Option<Instant>>,
    /// Applies the rate ceiling to connections, requests and probes.
    pub(super) ceiling: Pacer,
    /// Applies the rate ceiling to DNS queries.
    pub(super) lookups: Pacer,
    /// The one external scanner that has a share of the ceiling holds this lock.
    pub(super) rate_share_lock: tokio::sync::Mutex<()>,
    /// Applies `probe_rate` to the port probes of all addresses together.
    pub(super) probe_pace: RateLimiter,
    /// Limits the port probes in flight to all addresses together.
    pub(super) probe_window: AdaptiveWindow,
    /// Whether a raw socket has ever received a response, for IPv4 and for IPv6.
    pub(super) raw_socket_works: [AtomicBool; 2],
    pub(super) resolvers: Resolvers,
    pub(super) chains: ChainCache,
    address_limits: Mutex<HashMap<IpAddr, Weak<AddressLimits>>>,
}

/// The scope and the settings that the gate enforces.
#[derive(Clone, Debug, Default)]
pub struct Policy {
    pub rules: Rules,
    pub settings: Settings,
    /// The credentials for authenticated scanning, each with the hosts that may receive it.
    pub sessions: Vec<Session>,
}

/// The limits that keep a scan from overloading one address. They apply with or without a ceiling.
#[derive(Debug)]
pub(super) struct AddressLimits {
    pub(super) probes: RateLimiter,
    pub(super) probes_in_flight: Semaphore,
    /// Limits connections and HTTP requests.
    requests: RateLimiter,
}

impl Gate {
    pub fn new(policy: Policy) -> Arc<Self> {
        let settings = &policy.settings;
        Arc::new(Self {
            ceiling: Pacer::new(settings.max_rate),
            lookups: Pacer::new(settings.max_rate),
            probe_pace: RateLimiter::new(settings.probe_rate, Duration::from_millis(4)),
            probe_window: AdaptiveWindow::new((socket_budget() / 4).min(1024)),
            rate_share_lock: tokio::sync::Mutex::default(),
            raw_socket_works: Default::default(),
            resolvers: Resolvers::new(&settings.resolvers),
            chains: ChainCache::default(),
            address_limits: Mutex::default(),
            expires: Mutex::default(),
            policy: RwLock::new(Arc::new(policy)),
        })
    }

    /// Makes this gate share its rate ceiling with the project's gates in other processes.
    pub fn share_ceiling(&self, traffic: Box<dyn SharedBudget>, lookups: Box<dyn SharedBudget>) {
        self.ceiling.share(traffic);
        self.lookups.share(lookups);
    }

    pub fn policy(&self) -> Arc<Policy> {
        self.policy.read().clone()
    }

    /// Replaces the policy. It applies from the next packet, even on connections that are open.
    pub fn enforce(&self, policy: Policy) {
        self.ceiling.set_rate(policy.settings.max_rate);
        self.lookups.set_rate(policy.settings.max_rate);
        self.probe_pace.set_rate(policy.settings.probe_rate);
        *self.policy.write() = Arc::new(policy);
    }

    /// Records that the store held the current policy at `read_at`. After the first call, the gate
    /// stops sending whenever a second passes without another confirmation.
    pub(crate) fn confirm_policy(&self, read_at: Instant) {
        *self.expires.lock() = Some(read_at + POLICY_LIFETIME);
    }

    /// Stops all traffic until the policy is confirmed again.
    pub(crate) fn suspend(&self) {
        *self.expires.lock() = Some(Instant::now());
    }

    /// Resolves `host` now, and returns the first of its addresses that the scope allows on `port`.
    pub async fn locate(&self, host: &Host, port: u16) -> Result<Target, NetError> {
        self.policy().rules.check_host_port(host, port)?;
        let targets = match host {
            Host::Name(name) => self.resolve(name).await.targets(),
            Host::Address(address) => vec![Target::direct(*address)],
        };
        let policy = self.policy();
        let mut first_refusal = None;
        for target in targets {
            match policy.rules.check_port(target.route(), port) {
                Ok(()) => return Ok(target),
                Err(refusal) => first_refusal = first_refusal.or(Some(refusal)),
            }
        }
        Err(first_refusal.map_or(NetError::Unresolved, NetError::OutOfScope))
    }

    /// Returns `target`, resolving its name again if the lookup is over an hour old. Fails if the
    /// name no longer resolves to that address.
    pub async fn renew(&self, target: Target) -> Result<Target, NetError> {
        match &target.route().name {
            Some(name) if Timestamp::now().duration_since(target.looked_up).as_hours() >= 1 => {
                let fresh = self.resolve(name).await.targets();
                fresh
                    .into_iter()
                    .find(|fresh| fresh.address() == target.address())
                    .ok_or(NetError::Unresolved)
            }
            _ => Ok(target),
        }
    }

    /// Waits for `count` rate tokens, for DNS queries that are made outside the gate.
    pub async fn spend_lookups(&self, count: u32) {
        self.lookups.tokens(count).await;
    }

    pub fn connect_timeout(&self) -> Duration {
        Duration::from_secs(self.policy().settings.connect_timeout.into())
    }

    /// Waits until the rate limits let one connection or request through.
    ///
    /// The caller has already run `check` under the policy `checked_under`. If the policy changed
    /// during the wait, `check` runs again.
    pub(super) async fn admit(
        &self,
        limits: &AddressLimits,
        checked_under: &Arc<Policy>,
        check: impl Fn(&Rules) -> Result<(), Refusal>,
    ) -> Result<(), Refusal> {
        limits.requests.acquire(1).await;
        self.ceiling.token().await;
        let policy = self.wait_for_policy().await;
        if Arc::ptr_eq(checked_under, &policy) {
            Ok(())
        } else {
            check(&policy.rules)
        }
    }

    /// Returns the policy, after waiting until it is confirmed and its scan window is open.
    pub(super) async fn wait_for_policy(&self) -> Arc<Policy> {
        loop {
            if self
                .expires
                .lock()
                .is_some_and(|expires| expires <= Instant::now())
            {
                tokio::time::sleep(Duration::from_millis(20)).await;
                continue;
            }
            let policy = self.policy();
            if policy
                .settings
                .window
                .as_ref()
                .is_none_or(|window| window.is_open(Timestamp::now()))
            {
                return policy;
            }
            tokio::time::sleep(Duration::from_secs(5)).await;
        }
    }

    /// Returns the limits of `address`, which everything that is contacting it shares.
    pub(super) fn limits(&self, address: IpAddr) -> Arc<AddressLimits> {
        let mut address_limits = self.address_limits.lock();
        if let Some(limits) = address_limits.get(&address).and_then(Weak::upgrade) {
            return limits;
        }
        if address_limits.len() >= 4096 {
            address_limits.retain(|_, limits| limits.strong_count() > 0);
        }
        let limits = Arc::new(AddressLimits {
            probes: RateLimiter::new(PROBES_PER_SECOND_PER_ADDRESS, WAKE_INTERVAL),
            probes_in_flight: Semaphore::new(PROBES_IN_FLIGHT_PER_ADDRESS),
            requests: RateLimiter::new(REQUESTS_PER_SECOND_PER_ADDRESS, WAKE_INTERVAL),
        });
        address_limits.insert(address, Arc::downgrade(&limits));
        limits
    }
}

const POLICY_LIFETIME: Duration = Duration::from_secs(1);
pub(super) const PROBES_IN_FLIGHT_PER_ADDRESS: usize = 256;
pub(super) const PROBES_PER_SECOND_PER_ADDRESS: u32 = 1000;
const REQUESTS_PER_SECOND_PER_ADDRESS: u32 = 150;
/// The time in which one site's concurrent requests earn their tokens at that rate, so that they
/// are sent together.
const WAKE_INTERVAL: Duration = Duration::from_millis(40);
