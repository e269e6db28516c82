//! Everything that goes through Redis: job offers, and the rate limit that processes share.
//!
//! Redis holds nothing that has to survive its restart. The jobs themselves are in the store.

use std::fmt;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use apalis::prelude::{BoxDynError, TaskSink};
use apalis_core::backend::Vacuum;
use apalis_redis::RedisStorage;
use futures_util::future::BoxFuture;
use redis::aio::{ConnectionManager, ConnectionManagerConfig};
use redis::{Client, RedisResult, Script};
use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;

use crate::model::ProjectId;
use crate::net::{Gate, SharedBudget};
use crate::settings::Config;

pub(super) struct Broker {
    client: Client,
    /// The connection is opened on first use, and reconnects by itself.
    connection: OnceCell<ConnectionManager>,
    queue: apalis_redis::Config,
}

/// The Redis message that announces a job. It holds only the id, so someone who can write to Redis
/// can at most offer a job again.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct JobOffer {
    pub(super) job: String,
}

/// One of a project's two shared rate limits: traffic to targets, or DNS lookups.
struct RedisBudget {
    broker: Arc<Broker>,
    key: String,
}

impl Broker {
    /// Returns `None` if Redis is not configured.
    pub(super) fn of(config: &Config) -> Option<Arc<Self>> {
        let client = config.redis.clone()?;
        // The queue's name holds the database and the version, so that a worker gets jobs only from
        // its own database, and from a server that uses the same report format.
        let database = config
            .database_url
            .as_deref()
            .and_then(|url| url::Url::parse(url).ok());
        let database = database.filter(|url| url.scheme().starts_with("postgres"));
        let database = database
            .as_ref()
            .map_or("", |url| url.path().trim_start_matches('/'));
        let queue = apalis_redis::Config::default()
            .queue(format!(
                "vedette:jobs:{}:{database}",
                env!("CARGO_PKG_VERSION")
            ))
            .batch_size(1)
            .heartbeat_interval(Duration::from_secs(2))
            .missed_heartbeats(3)
            .lock_tasks(false)
            .emit_events(false);
        Some(Arc::new(Self {
            client,
            connection: OnceCell::new(),
            queue,
        }))
    }

    /// Makes `gate` draw its tokens from the project's rate limits in Redis.
    pub(super) fn share_ceiling(self: &Arc<Self>, gate: &Gate, project_id: &ProjectId) {
        let budget = |name| {
            Box::new(RedisBudget {
                broker: self.clone(),
                key: format!("vedette:{name}:{project_id}"),
            })
        };
        gate.share_ceiling(budget("traffic"), budget("lookups"));
    }

    pub(super) async fn storage(&self) -> RedisResult<RedisStorage<JobOffer>> {
        Ok(RedisStorage::new(self.connection().await?).with_config(self.queue.clone()))
    }

    pub(super) async fn offer(&self, job: &str) -> Result<(), BoxDynError> {
        Ok(self
            .storage()
            .await?
            .push(JobOffer {
                job: job.to_owned(),
            })
            .await?)
    }

    /// Returns whether the queue is empty. If it is, the offer of any unclaimed job was lost.
    pub(super) async fn is_drained(&self) -> RedisResult<bool> {
        let mut counts = redis::pipe();
        counts
            .atomic()
            .llen(self.queue.active_jobs_list())
            .zcard(self.queue.scheduled_jobs_set());
        Ok(counts
            .query_async::<(u64, u64)>(&mut self.connection().await?)
            .await?
            == (0, 0))
    }

    pub(super) async fn ping(&self) -> RedisResult<()> {
        redis::cmd("PING")
            .query_async(&mut self.connection().await?)
            .await
    }

    /// Deletes the offers that have been handled.
    pub(super) async fn delete_handled_offers(&self) -> Result<(), BoxDynError> {
        self.storage().await?.vacuum().await?;
        Ok(redis::cmd("DEL")
            .arg(self.queue.done_jobs_set())
            .query_async(&mut self.connection().await?)
            .await?)
    }

    async fn connection(&self) -> RedisResult<ConnectionManager> {
        let options = ConnectionManagerConfig::new()
            .set_number_of_retries(0)
            .set_connection_timeout(Some(REDIS_TIMEOUT))
            .set_response_timeout(Some(REDIS_TIMEOUT));
        let connect = || ConnectionManager::new_with_config(self.client.clone(), options);
        self.connection.get_or_try_init(connect).await.cloned()
    }
}

impl SharedBudget for RedisBudget {
    fn book(&self, rate: u32, tokens: u32) -> BoxFuture<'_, Option<Duration>> {
        Box::pin(async move {
            let mut connection = self.broker.connection().await.ok()?;
            RESERVE_TOKENS
                .key(&self.key)
                .arg(rate)
                .arg(tokens)
                .invoke_async(&mut connection)
                .await
                .ok()
                .map(Duration::from_micros)
        })
    }
}

impl fmt::Debug for RedisBudget {
    /// Prints only the key, because the client holds a password.
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.key)
    }
}

/// Reserves tokens from a shared rate limit, and returns the microseconds to wait for them.
///
/// The key holds the time at which the next token is due, in microseconds on Redis's own clock. At
/// most a twentieth of a second's worth of tokens accumulates, which leaves room in a burst for the
/// batches that processes already hold. Nothing accumulates if the key is missing, so a Redis that
/// lost the key grants no second burst.
static RESERVE_TOKENS: LazyLock<Script> = LazyLock::new(|| {
    Script::new(
        "local rate, time = tonumber(ARGV[1]), redis.call('TIME')
         local now, interval = time[1] * 1000000 + time[2], math.ceil(1000000 / rate)
         local saved = interval * math.max(math.floor(rate / 20) - 1, 0)
         local turn = math.max(tonumber(redis.call('GET', KEYS[1])) or now, now - saved)
         local wait = math.max(turn - now, 0)
         local due = string.format('%.0f', turn + interval * tonumber(ARGV[2]))
         redis.call('SET', KEYS[1], due, 'PX', math.ceil(wait / 1000) + 60000)
         return wait",
    )
});

const REDIS_TIMEOUT: Duration = Duration::from_secs(2);
