//! Limits how often a password may be tried, for each user name and for each client address.

use std::net::IpAddr;
use std::num::NonZeroU32;

use governor::clock::Clock;
use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};

use super::AuthError;
use crate::model::text::clean;

pub(super) struct LoginLimiter {
    by_name: DefaultKeyedRateLimiter<String>,
    by_address: DefaultKeyedRateLimiter<String>,
}

impl LoginLimiter {
    pub(super) fn new() -> Self {
        let limiter = |rate| {
            RateLimiter::keyed(Quota::per_minute(
                NonZeroU32::new(rate).unwrap_or(NonZeroU32::MIN),
            ))
        };
        Self {
            by_name: limiter(ATTEMPTS_PER_NAME),
            by_address: limiter(ATTEMPTS_PER_ADDRESS),
        }
    }

    /// Counts one attempt. Unknown names are counted too, or a refusal would reveal who exists.
    pub(super) fn count_attempt(
        &self,
        name: &str,
        client: Option<IpAddr>,
    ) -> Result<(), AuthError> {
        let network = match client.map(|address| address.to_canonical()) {
            // An IPv6 /64 counts as one client, because one subscriber usually has all of it.
            Some(IpAddr::V6(address)) => format!("{:x}", address.to_bits() >> 64),
            Some(address) => address.to_string(),
            None => String::new(),
        };
        for (limiter, key) in [
            (&self.by_address, network),
            (&self.by_name, clean(name, 80)),
        ] {
            if limiter.len() > MAX_KEYS {
                limiter.retain_recent();
            }
            if let Err(refusal) = limiter.check_key(&key) {
                let retry_after = refusal.wait_time_from(limiter.clock().now());
                return Err(AuthError::TooManyAttempts { retry_after });
            }
        }
        Ok(())
    }
}

/// Both limits are in attempts per minute.
const ATTEMPTS_PER_NAME: u32 = 5;
const ATTEMPTS_PER_ADDRESS: u32 = 60;
const MAX_KEYS: usize = 10_000;
