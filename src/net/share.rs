//! Leave for a program that sends its own packets: checked ports of one address, and a share of the ceiling.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::net::TcpStream;
use tokio::sync::MutexGuard;
use tokio::time::sleep;

use super::gate::PROBES_A_SECOND_PER_ADDRESS;
use super::pace::Cap;
use super::socket::dial;
use super::{Gate, NetError, Policy, Target};
use crate::scope::Refusal;

/// While it lives, the gate's own traffic makes do with the rest of the ceiling.
pub struct Share<'a> {
    gate: &'a Gate,
    target: &'a Target,
    policy: Arc<Policy>,
    pub ports: Vec<u16>,
    /// Packets a second. It is below the share, since programs keep to a rate only on average.
    pub rate: u32,
    /// What a sandbox holds the program to.
    pace: Cap,
    _turn: MutexGuard<'a, ()>,
}

impl Gate {
    /// One program has a share at a time. It gets those of the ports that the scope allows, which may be none.
    pub async fn lend<'a>(&'a self, target: &'a Target, mut ports: Vec<u16>) -> Result<Share<'a>, &'static str> {
        let turn = self.lending.lock().await;
        let policy = self.policy_in_window().await;
        ports.retain(|port| may_reach(&policy, target, *port));
        let lent = match policy.settings.max_rate {
            None => 0,
            Some(_) if self.ceiling.is_shared() => {
                return Err("it sends its own packets, which no worker may allow under a ceiling");
            }
            Some(ceiling) if ceiling < LOWEST_CEILING => {
                return Err("it sends its own packets, and the ceiling is too low to share");
            }
            Some(ceiling) => ceiling / 2,
        };
        self.ceiling.lent.store(lent, Ordering::Relaxed);
        let polite = PROBES_A_SECOND_PER_ADDRESS.min(policy.settings.probe_rate);
        let rate = if lent == 0 { polite } else { polite.min(lent * 2 / 3) };
        let pace = Cap::new(if lent == 0 { polite } else { polite.min(lent) }, Duration::from_millis(4));
        let share = Share { gate: self, target, policy, ports, rate, pace, _turn: turn };
        // A program's first packets do not wait for their turn.
        sleep(Duration::from_secs(3) / rate).await;
        Ok(share)
    }
}

impl Share<'_> {
    pub(super) fn target(&self) -> &Target {
        self.target
    }

    /// A connection for the program, within its share and the scope as it is now.
    pub(super) async fn connect(&self, port: u16, patience: Duration) -> Result<TcpStream, NetError> {
        loop {
            self.pace.turns(1).await;
            if !may_reach(&*self.gate.policy_in_window().await, self.target, port) {
                return Err(Refusal::Port.into());
            }
            if let Some(stream) = dial(SocketAddr::new(self.target.address(), port), patience).await? {
                return Ok(stream);
            }
        }
    }

    /// Ends when the scope or the rules no longer allow what was lent.
    pub async fn revoked(&self) {
        let mut known = self.policy.clone();
        loop {
            let policy = self.gate.policy();
            let ceiling = |policy: &Policy| policy.settings.max_rate.unwrap_or(u32::MAX);
            let is_narrower = || {
                ceiling(&policy) < ceiling(&self.policy)
                    || !self.ports.iter().all(|port| may_reach(&policy, self.target, *port))
            };
            let is_closed =
                policy.settings.window.as_ref().is_some_and(|window| !window.is_open(jiff::Timestamp::now()));
            if is_closed || !Arc::ptr_eq(&policy, &known) && is_narrower() {
                return;
            }
            known = policy;
            sleep(Duration::from_millis(50)).await;
        }
    }
}

impl Drop for Share<'_> {
    fn drop(&mut self) {
        self.gate.ceiling.lent.store(0, Ordering::Relaxed);
    }
}

/// Where only a URL is in scope, the gate must see each path.
fn may_reach(policy: &Policy, target: &Target, port: u16) -> bool {
    policy.rules.check_port(target.route(), port).is_ok() && !policy.rules.is_url_only(&target.host(), port)
}

const LOWEST_CEILING: u32 = 6;

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use tokio::time::Instant;

    use crate::net::testing::Bench;

    #[tokio::test]
    async fn a_share_is_taken_from_the_ceiling_and_ends_with_its_scope() {
        let bench = Bench::new(&[40_001, 40_002]).await;
        let target = bench.gate.locate(&"www.acme.test".parse().unwrap(), 40_001).await.unwrap();
        bench.change(|policy| policy.settings.max_rate = Some(60));
        tokio::time::pause();
        let share = bench.gate.lend(&target, vec![22, 40_001, 40_002]).await.unwrap();
        assert_eq!((share.ports.as_slice(), share.rate), ([40_001, 40_002].as_slice(), 20));
        let began = Instant::now();
        for _ in 0..300 {
            bench.gate.ceiling.token().await;
        }
        assert_eq!(began.elapsed().as_secs_f64().round(), 10.0);
        assert!(share.revoked().now_or_never().is_none());
        bench.change(|policy| policy.rules.exclusions.push("port:40002".parse().unwrap()));
        assert!(share.revoked().now_or_never().is_some());
        drop(share);
        bench.change(|policy| policy.settings.max_rate = Some(2));
        assert!(bench.gate.lend(&target, vec![40_001]).await.is_err());
    }
}
