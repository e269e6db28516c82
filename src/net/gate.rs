//! The gate. It holds every packet against the scope, takes a rate token, and dials the very address that it judged.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::{Mutex, RwLock};
use tokio::sync::Semaphore;

use super::chains::Chains;
use super::pace::{Cap, Pacer, SharedBudget, Window};
use super::resolvers::Resolvers;
use super::session::Session;
use super::{NetError, Target, socket_budget};
use crate::model::Host;
use crate::scope::{Refusal, Rules};
use crate::settings::Settings;

/// One project's way to the network. All its runs share it, and so share the ceiling.
#[derive(Debug)]
pub struct Gate {
    policy: RwLock<Arc<Policy>>,
    /// When the policy expires unless it is renewed. `None` for a gate that follows no store.
    expires: Mutex<Option<Instant>>,
    pub(super) ceiling: Pacer,
    pub(super) lookups: Pacer,
    /// Held by the one program that has a share of the ceiling.
    pub(super) lending: tokio::sync::Mutex<()>,
    pub(super) probe_pace: Cap,
    pub(super) probe_window: Window,
    /// Whether a raw socket has had an answer, over IPv4 and over IPv6.
    pub(super) hears_raw: [AtomicBool; 2],
    pub(super) resolvers: Resolvers,
    pub(super) chains: Chains,
    lanes: Mutex<HashMap<IpAddr, Weak<Lane>>>,
}

/// What the gate enforces.
#[derive(Clone, Debug, Default)]
pub struct Policy {
    pub rules: Rules,
    pub settings: Settings,
    /// What signs the scan in, and where.
    pub sessions: Vec<Session>,
}

/// The polite caps of one address.
#[derive(Debug)]
pub(super) struct Lane {
    pub(super) probes: Cap,
    pub(super) probes_in_flight: Semaphore,
    conversations: Cap,
}

impl Gate {
    pub fn new(policy: Policy) -> Arc<Self> {
        let settings = &policy.settings;
        Arc::new(Self {
            ceiling: Pacer::new(settings.max_rate),
            lookups: Pacer::new(settings.max_rate),
            probe_pace: Cap::new(settings.probe_rate, Duration::from_millis(4)),
            probe_window: Window::new((socket_budget() / 4).min(1024)),
            lending: tokio::sync::Mutex::default(),
            hears_raw: Default::default(),
            resolvers: Resolvers::new(&settings.resolvers),
            chains: Chains::default(),
            lanes: Mutex::default(),
            expires: Mutex::default(),
            policy: RwLock::new(Arc::new(policy)),
        })
    }

    /// Makes the ceiling one with that of the project's gates in other processes.
    pub fn share_ceiling(&self, traffic: Box<dyn SharedBudget>, lookups: Box<dyn SharedBudget>) {
        self.ceiling.share(traffic);
        self.lookups.share(lookups);
    }

    pub fn policy(&self) -> Arc<Policy> {
        self.policy.read().clone()
    }

    /// Takes effect with the next packet, on connections that are already open too.
    pub fn enforce(&self, policy: Policy) {
        self.ceiling.set_rate(policy.settings.max_rate);
        self.lookups.set_rate(policy.settings.max_rate);
        self.probe_pace.set_rate(policy.settings.probe_rate);
        *self.policy.write() = Arc::new(policy);
    }

    /// Says that the store held this policy at that moment. From the first call on, the gate sends nothing once a
    /// second has passed without a later one.
    pub(crate) fn confirm_policy(&self, read_at: Instant) {
        *self.expires.lock() = Some(read_at + POLICY_LIFETIME);
    }

    /// Sends nothing until the policy is confirmed again.
    pub(crate) fn suspend(&self) {
        *self.expires.lock() = Some(Instant::now());
    }

    /// An address at which a host may be reached on a port, from a lookup made now.
    pub async fn locate(&self, host: &Host, port: u16) -> Result<Target, NetError> {
        self.policy().rules.check_host_port(host, port)?;
        let targets = match host {
            Host::Name(name) => self.resolve(name).await.targets(),
            Host::Address(address) => vec![Target::direct(*address)],
        };
        let policy = self.policy();
        let judged = targets.into_iter().map(|target| policy.rules.check_port(target.route(), port).map(|()| target));
        Ok(judged.min_by_key(Result::is_err).ok_or(NetError::Unresolved)??)
    }

    /// The same target, unless its lookup is over an hour old: then the name must still lead to that address.
    pub async fn renew(&self, target: Target) -> Result<Target, NetError> {
        match &target.route().name {
            Some(name) if Timestamp::now().duration_since(target.looked_up).as_hours() >= 1 => {
                let fresh = self.resolve(name).await.targets();
                fresh.into_iter().find(|fresh| fresh.address() == target.address()).ok_or(NetError::Unresolved)
            }
            _ => Ok(target),
        }
    }

    /// Waits for the tokens of lookups that are made past the gate.
    pub async fn spend_lookups(&self, count: u32) {
        self.lookups.tokens(count).await;
    }

    pub fn connect_timeout(&self) -> Duration {
        Duration::from_secs(self.policy().settings.connect_timeout.into())
    }

    /// Lets one connection or request through, which `judge` has allowed under `judged`. If the policy has changed by
    /// the end of the wait, it is judged again.
    pub(super) async fn admit(
        &self,
        lane: &Lane,
        judged: &Arc<Policy>,
        judge: impl Fn(&Rules) -> Result<(), Refusal>,
    ) -> Result<(), Refusal> {
        lane.conversations.turns(1).await;
        self.ceiling.token().await;
        let policy = self.policy_in_window().await;
        if Arc::ptr_eq(judged, &policy) { Ok(()) } else { judge(&policy.rules) }
    }

    /// The policy, as soon as it is confirmed and its time window is open.
    pub(super) async fn policy_in_window(&self) -> Arc<Policy> {
        loop {
            if self.expires.lock().is_some_and(|expires| expires <= Instant::now()) {
                tokio::time::sleep(Duration::from_millis(20)).await;
                continue;
            }
            let policy = self.policy();
            if policy.settings.window.as_ref().is_none_or(|window| window.is_open(Timestamp::now())) {
                return policy;
            }
            tokio::time::sleep(Duration::from_secs(5)).await;
        }
    }

    pub(super) fn lane(&self, address: IpAddr) -> Arc<Lane> {
        let mut lanes = self.lanes.lock();
        if let Some(lane) = lanes.get(&address).and_then(Weak::upgrade) {
            return lane;
        }
        if lanes.len() >= 4096 {
            lanes.retain(|_, lane| lane.strong_count() > 0);
        }
        let lane = Arc::new(Lane {
            probes: Cap::new(PROBES_A_SECOND_PER_ADDRESS, BEAT),
            probes_in_flight: Semaphore::new(PROBES_IN_FLIGHT_PER_ADDRESS),
            conversations: Cap::new(REQUESTS_A_SECOND_PER_ADDRESS, BEAT),
        });
        lanes.insert(address, Arc::downgrade(&lane));
        lane
    }
}

const POLICY_LIFETIME: Duration = Duration::from_secs(1);
pub(super) const PROBES_IN_FLIGHT_PER_ADDRESS: usize = 256;
pub(super) const PROBES_A_SECOND_PER_ADDRESS: u32 = 1000;
const REQUESTS_A_SECOND_PER_ADDRESS: u32 = 150;
/// At that rate, the time for one site's requests that go side by side.
const BEAT: Duration = Duration::from_millis(40);
