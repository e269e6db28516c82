//! All that goes through Redis: the word that a job is on offer, and the ceiling. Nothing in it has to last.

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
    /// Made at the first need. It reconnects by itself.
    connection: OnceCell<ConnectionManager>,
    queue: apalis_redis::Config,
}

/// A job as Redis holds it. Whoever can write there can at most offer a job again.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Offer {
    pub(super) job: String,
}

/// One of a project's two budgets.
struct Budget {
    broker: Arc<Broker>,
    key: String,
}

impl Broker {
    pub(super) fn of(config: &Config) -> Option<Arc<Self>> {
        let client = config.redis.clone()?;
        // A worker gets only the jobs of its own database, and of a server that reads its reports as it means them.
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

    pub(super) fn share_ceiling(self: &Arc<Self>, gate: &Gate, project_id: &ProjectId) {
        let budget = |name| {
            Box::new(Budget {
                broker: self.clone(),
                key: format!("vedette:{name}:{project_id}"),
            })
        };
        gate.share_ceiling(budget("traffic"), budget("lookups"));
    }

    pub(super) async fn storage(&self) -> RedisResult<RedisStorage<Offer>> {
        Ok(RedisStorage::new(self.connection().await?).with_config(self.queue.clone()))
    }

    pub(super) async fn offer(&self, job: &str) -> Result<(), BoxDynError> {
        Ok(self
            .storage()
            .await?
            .push(Offer {
                job: job.to_owned(),
            })
            .await?)
    }

    /// Whether no offer waits for a worker. A job that is still unclaimed has then been lost on its way.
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

    /// Forgets the offers that have been dealt with.
    pub(super) async fn tidy(&self) -> Result<(), BoxDynError> {
        self.storage().await?.vacuum().await?;
        Ok(redis::cmd("DEL")
            .arg(self.queue.done_jobs_set())
            .query_async(&mut self.connection().await?)
            .await?)
    }

    async fn connection(&self) -> RedisResult<ConnectionManager> {
        let options = ConnectionManagerConfig::new()
            .set_number_of_retries(0)
            .set_connection_timeout(Some(PATIENCE))
            .set_response_timeout(Some(PATIENCE));
        let connect = || ConnectionManager::new_with_config(self.client.clone(), options);
        self.connection.get_or_try_init(connect).await.cloned()
    }
}

impl SharedBudget for Budget {
    fn book(&self, rate: u32, tokens: u32) -> BoxFuture<'_, Option<Duration>> {
        Box::pin(async move {
            let mut connection = self.broker.connection().await.ok()?;
            BOOK.key(&self.key)
                .arg(rate)
                .arg(tokens)
                .invoke_async(&mut connection)
                .await
                .ok()
                .map(Duration::from_micros)
        })
    }
}

impl fmt::Debug for Budget {
    /// Without the client, which holds a password.
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.key)
    }
}

/// The key holds when the next token is due, in microseconds by Redis's own clock. At most a twentieth of a second's
/// worth is saved up, which leaves room in a burst for the lots that processes hold. Nothing is saved if the key is
/// missing: a Redis that has lost it grants no second burst.
static BOOK: LazyLock<Script> = LazyLock::new(|| {
    Script::new(
        "local rate, time = tonumber(ARGV[1]), redis.call('TIME')
         local now, interval = time[1] * 1000000 + time[2], math.ceil(1000000 / rate)
         local saved = interval * math.max(math.floor(rate / 20) - 1, 0)
         local turn = math.max(tonumber(redis.call('GET', KEYS[1])) or now, now - saved)
         local wait = math.max(turn - now, 0)
         redis.call('SET', KEYS[1], string.format('%.0f', turn + interval * tonumber(ARGV[2])), 'PX', math.ceil(wait / 1000) + 60000)
         return wait",
    )
});

const PATIENCE: Duration = Duration::from_secs(2);
