//! Permission for an external scanner to send its own packets: the allowed ports of one address,
//! and a share of the rate ceiling.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::net::TcpStream;
use tokio::sync::MutexGuard;
use tokio::time::sleep;

use super::gate::PROBES_PER_SECOND_PER_ADDRESS;
use super::pace::RateLimiter;
use super::socket::dial;
use super::{Gate, NetError, Policy, Target};
use crate::scope::Refusal;

/// A scanner's share of the rate ceiling. Until it is dropped, the gate's own traffic is limited to
/// the rest.
pub struct RateShare<'a> {
    gate: &'a Gate,
    target: &'a Target,
    policy: Arc<Policy>,
    /// The ports that the scanner may contact.
    pub ports: Vec<u16>,
    /// The packets per second to tell the scanner. This is below the reserved rate, because
    /// scanners keep to a rate only on average.
    pub rate: u32,
    /// The limit that a sandbox enforces on the scanner.
    pace: RateLimiter,
    _lock: MutexGuard<'a, ()>,
}

impl Gate {
    /// Reserves a share for scanning `target`, waiting until no other scanner has one. The share
    /// holds those of `ports` that the scope allows, which may be none.
    pub async fn reserve_share<'a>(
        &'a self,
        target: &'a Target,
        mut ports: Vec<u16>,
    ) -> Result<RateShare<'a>, &'static str> {
        let lock = self.rate_share_lock.lock().await;
        let policy = self.wait_for_policy().await;
        ports.retain(|port| may_reach(&policy, target, *port));
        let reserved = match policy.settings.max_rate {
            None => 0,
            Some(_) if self.ceiling.is_shared() => {
                return Err("it sends its own packets, which no worker may allow under a ceiling");
            }
            Some(ceiling) if ceiling < MIN_SHARED_CEILING => {
                return Err("it sends its own packets, and the ceiling is too low to share");
            }
            Some(ceiling) => ceiling / 2,
        };
        self.ceiling.reserved.store(reserved, Ordering::Relaxed);
        let max_probe_rate = PROBES_PER_SECOND_PER_ADDRESS.min(policy.settings.probe_rate);
        let rate = if reserved == 0 {
            max_probe_rate
        } else {
            max_probe_rate.min(reserved * 2 / 3)
        };
        let pace = RateLimiter::new(
            if reserved == 0 {
                max_probe_rate
            } else {
                max_probe_rate.min(reserved)
            },
            Duration::from_millis(4),
        );
        let share = RateShare {
            gate: self,
            target,
            policy,
            ports,
            rate,
            pace,
            _lock: lock,
        };
        // A scanner sends its first packets without pacing, so their time is waited out here.
        sleep(Duration::from_secs(3) / rate).await;
        Ok(share)
    }
}

impl RateShare<'_> {
    pub(super) fn target(&self) -> &Target {
        self.target
    }

    /// Opens a connection for the scanner, within its rate and the current scope.
    pub(super) async fn connect(
        &self,
        port: u16,
        timeout: Duration,
    ) -> Result<TcpStream, NetError> {
        loop {
            self.pace.acquire(1).await;
            if !may_reach(&*self.gate.wait_for_policy().await, self.target, port) {
                return Err(Refusal::Port.into());
            }
            if let Some(stream) =
                dial(SocketAddr::new(self.target.address(), port), timeout).await?
            {
                return Ok(stream);
            }
        }
    }

    /// Completes when the scope, the ceiling or the scan window no longer allows this share.
    pub async fn revoked(&self) {
        let mut last_checked = self.policy.clone();
        loop {
            let policy = self.gate.policy();
            let ceiling = |policy: &Policy| policy.settings.max_rate.unwrap_or(u32::MAX);
            let is_narrower = || {
                ceiling(&policy) < ceiling(&self.policy)
                    || !self
                        .ports
                        .iter()
                        .all(|port| may_reach(&policy, self.target, *port))
            };
            let is_closed = policy
                .settings
                .window
                .as_ref()
                .is_some_and(|window| !window.is_open(jiff::Timestamp::now()));
            if is_closed || (!Arc::ptr_eq(&policy, &last_checked) && is_narrower()) {
                return;
            }
            last_checked = policy;
            sleep(Duration::from_millis(50)).await;
        }
    }
}

impl Drop for RateShare<'_> {
    fn drop(&mut self) {
        self.gate.ceiling.reserved.store(0, Ordering::Relaxed);
    }
}

/// Returns whether a scanner may contact `port` directly. It may not if only a URL on that port is
/// in scope, because then the gate must see each path.
fn may_reach(policy: &Policy, target: &Target, port: u16) -> bool {
    policy.rules.check_port(target.route(), port).is_ok()
        && !policy.rules.is_url_only(&target.host(), port)
}

const MIN_SHARED_CEILING: u32 = 6;

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use tokio::time::Instant;

    use crate::net::testing::Bench;

    #[tokio::test]
    async fn a_share_is_taken_from_the_ceiling_and_ends_with_its_scope() {
        let bench = Bench::new(&[40_001, 40_002]).await;
        let target = bench
            .gate
            .locate(&"www.acme.test".parse().unwrap(), 40_001)
            .await
            .unwrap();
        bench.change(|policy| policy.settings.max_rate = Some(60));
        tokio::time::pause();
        let share = bench
            .gate
            .reserve_share(&target, vec![22, 40_001, 40_002])
            .await
            .unwrap();
        assert_eq!(
            (share.ports.as_slice(), share.rate),
            ([40_001, 40_002].as_slice(), 20)
        );
        let started = Instant::now();
        for _ in 0..300 {
            bench.gate.ceiling.token().await;
        }
        assert_eq!(started.elapsed().as_secs_f64().round(), 10.0);
        assert!(share.revoked().now_or_never().is_none());
        bench.change(|policy| policy.rules.exclusions.push("port:40002".parse().unwrap()));
        assert!(share.revoked().now_or_never().is_some());
        drop(share);
        bench.change(|policy| policy.settings.max_rate = Some(2));
        assert!(
            bench
                .gate
                .reserve_share(&target, vec![40_001])
                .await
                .is_err()
        );
    }
}
