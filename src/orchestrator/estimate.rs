//! A rough forecast of a run's traffic and time.

use schemars::JsonSchema;
use serde::Serialize;

use crate::model::Stage;
use crate::net::Policy;
use crate::scope;
use crate::settings::Config;
use crate::stages::Context;

/// From the last version or, before a first run, for 50 names below each wildcard. It can be off several times over.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Estimate {
    pub lookups: u64,
    pub probes: u64,
    pub requests: u64,
    pub seconds: u64,
}

impl Estimate {
    /// Estimates a run from the numbers of names, addresses and sites that are already known.
    pub fn new(policy: &Policy, config: &Config, names: u64, addresses: u64, sites: u64) -> Self {
        let (settings, entries) = (&policy.settings, policy.rules.entries());
        let when = |stage: Stage, amount: u64| if settings.runs(stage) { amount } else { 0 };
        let groups = scope::groups(entries.iter().copied());
        let roots = groups.iter().filter(|group| group.discovers).count() as u64;
        let listed = groups
            .iter()
            .map(|group| group.hosts.len() as u64)
            .sum::<u64>();
        let names = if sites > 0 {
            names.max(listed)
        } else {
            listed + 50 * roots
        };
        let swept = entries
            .iter()
            .filter_map(|entry| u64::try_from(entry.scanned_addresses()?.size()).ok())
            .sum::<u64>();
        let (addresses, sites) = if sites > 0 {
            (addresses, sites)
        } else {
            (names + swept / 10, 2 * names + swept / 10)
        };

        let words = Context::words(settings, config).map_or(0, |words| words.len() as u64);
        let branches = roots + (roots * names / 20).min(settings.max_branches.into());
        let permuted = names.min(settings.max_permuted.into()) * roots.min(1);
        let lookups = 7 * names
            + when(Stage::Reverse, swept)
            + when(Stage::Guess, words * branches)
            + when(Stage::Permute, 60 * permuted);
        let ports = settings.ports.ports().len() as u64;
        let probes = when(Stage::Ports, addresses * ports + 2 * swept * ports.min(100))
            .max(when(Stage::Sites, 2 * addresses));
        let requests = when(
            Stage::Sites,
            sites * (2 + when(Stage::Crawl, 30) + when(Stage::Checks, 20)),
        );

        let rate = |usual: u32| {
            u64::from(
                settings
                    .max_rate
                    .map_or(usual, |ceiling| ceiling.min(usual)),
            )
        };
        let traffic_seconds = probes / rate(settings.probe_rate) + requests / rate(500);
        Self {
            lookups,
            probes,
            requests,
            seconds: BASE_SECONDS + traffic_seconds.max(lookups / rate(2000)),
        }
    }
}

/// Seconds that nearly every run spends waiting for sources and silent hosts.
const BASE_SECONDS: u64 = 20;
