//! Backs `vedette doctor`: reports which services, feeds, scanners and API keys are usable, and how
//! to fix each one that is not.

use std::collections::BTreeSet;

use futures_util::future::join_all;
use serde::Serialize;

use super::Service;
use crate::advice::{Advisor, hooks};
use crate::feeds::Feeds;
use crate::model::{now, vocabulary};
use crate::net::sandbox::Sandbox;
use crate::net::{Gate, Policy, socket_budget};
use crate::scanners;
use crate::settings::{Config, Settings};
use crate::sources::{self, ProviderClient, QuerySubject, Source, Topic};
use crate::store::Store;

vocabulary! {
    /// `Off` means that a component is not configured, which is not an error.
    pub enum Health { Ok, Off, Broken }
}

/// The result of checking one component.
#[derive(Debug, Serialize)]
pub struct ComponentHealth {
    pub kind: &'static str,
    pub name: String,
    pub health: Health,
    /// What the check found, or how to fix the problem.
    pub detail: String,
}

/// Checks every component. Data providers and the language model are contacted only if `online` is
/// set.
pub async fn examine(config: Config, online: bool) -> Vec<ComponentHealth> {
    let defaults = Settings::layered(&[&config.defaults]).unwrap_or_default();
    let (mut components, projects) = check_services(&config).await;
    let in_use: BTreeSet<&String> = projects
        .iter()
        .chain([&defaults])
        .flat_map(|settings| &settings.scanners)
        .collect();
    let sockets = socket_budget();
    let advice = if sockets < 1000 {
        "; a higher `ulimit -n` makes scans faster"
    } else {
        ""
    };
    components.push(component(
        "machine",
        "sockets",
        Ok(format!("{sockets} at once{advice}")),
    ));
    let with_scanners = || {
        projects
            .iter()
            .chain([&defaults])
            .filter(|settings| !settings.scanners.is_empty())
    };
    let allows_unsandboxed =
        with_scanners().all(|settings| settings.dangerous_run_scanners_unsandboxed);
    components.push(check_sandbox(!in_use.is_empty(), allows_unsandboxed).await);
    components.extend(check_feeds(&config));
    components.extend(check_scanners(&config, &in_use).await);
    let probe_settings = Settings {
        cache_hours: 0,
        max_source_pages: 1,
        source_timeout: 30,
        sources_off: Vec::new(),
        ..defaults
    };
    let client = ProviderClient::new(
        Gate::new(Policy {
            settings: probe_settings.clone(),
            ..Policy::default()
        }),
        &config,
        &probe_settings,
    );
    let keyed = sources::ALL.iter().filter(|source| source.takes_key());
    components.extend(
        join_all(keyed.map(|source| check_keys(&config, source, online.then_some(&client)))).await,
    );
    components.push(
        check_model(
            &config,
            probe_settings.use_model || projects.iter().any(|settings| settings.use_model),
            online,
        )
        .await,
    );
    components
}

/// Checks the database and the optional services. Also returns the settings of each project.
async fn check_services(config: &Config) -> (Vec<ComponentHealth>, Vec<Settings>) {
    let database = if config.database_url.is_some() {
        "check VEDETTE_DATABASE_URL"
    } else {
        "check VEDETTE_HOME"
    };
    let service = match Service::open(config.clone()).await {
        Ok(service) => service,
        Err(error) => {
            return (
                vec![component(
                    "service",
                    "database",
                    Err(format!("{}; {database}", error.message)),
                )],
                Vec::new(),
            );
        }
    };
    let projects = async |store: &Store| store.begin_read().await?.projects(service.org_id()).await;
    let projects = projects(service.store())
        .await
        .map_err(|error| format!("{error}; {database}"));
    let mut components = vec![component(
        "service",
        "database",
        projects
            .clone()
            .map(|all| format!("{} projects", all.len())),
    )];
    let orchestrator = &service.orchestrator;
    let neo4j = match &orchestrator.mirror {
        Some(mirror) => Some(mirror.project_ids().await.is_ok()),
        None => None,
    };
    let objects = orchestrator.artefacts.holds("doctor").await.is_ok();
    let optional = [
        (
            "redis",
            "VEDETTE_REDIS_URL",
            orchestrator.ping_redis().await,
        ),
        ("neo4j", "VEDETTE_NEO4J_URL", neo4j),
        (
            "object store",
            "VEDETTE_OBJECT_STORE_URL",
            config.bucket.as_ref().map(|_| objects),
        ),
    ];
    components.extend(
        optional.map(|(name, variable, is_reachable)| match is_reachable {
            None => not_configured("service", name, format!("set {variable} to use it")),
            Some(true) => component("service", name, Ok("it answers".to_owned())),
            Some(false) => component(
                "service",
                name,
                Err(format!(
                    "it does not answer, or refuses the password; start it, or check {variable}"
                )),
            ),
        }),
    );
    service.store().close().await;
    let settings = projects
        .into_iter()
        .flatten()
        .filter_map(|project| Settings::layered(&[&config.defaults, &project.settings]).ok());
    (components, settings.collect())
}

fn check_feeds(config: &Config) -> Vec<ComponentHealth> {
    let status = Feeds::open(&config.home).status().into_iter().map(|feed| {
        let name = feed.feed.as_str();
        let remedy = format!("run `vedette feeds update --only {}`", feed.feed);
        let days = feed
            .updated
            .map_or(0, |updated| now().duration_since(updated).as_hours() / 24);
        match feed.problem {
            Some(problem) => component("feed", name, Err(format!("{problem}; {remedy}"))),
            None if !feed.present => not_configured("feed", name, remedy),
            None if days > 30 => component(
                "feed",
                name,
                Err(format!("it is {days} days old; {remedy}")),
            ),
            None => component(
                "feed",
                name,
                Ok(format!(
                    "{} {}, {days} days old",
                    feed.count,
                    feed.feed.unit()
                )),
            ),
        }
    });
    status.collect()
}

/// Checks whether external scanners can run in a network namespace.
async fn check_sandbox(is_needed: bool, allows_unsandboxed: bool) -> ComponentHealth {
    let missing = match (Sandbox::check(false).await, Sandbox::check(true).await) {
        (Err(why), _) => format!("there is none, since {why}"),
        (Ok(()), Err(why)) => {
            format!("there is none for scanners that send their own packets, since {why}")
        }
        (Ok(()), Ok(())) => {
            return component(
                "machine",
                "sandbox",
                Ok("each external scanner runs in a network namespace of its own".to_owned()),
            );
        }
    };
    let refused = format!(
        "{missing}. Scanners that lack one do not run unless dangerous_run_scanners_unsandboxed \
         is set"
    );
    match (is_needed, allows_unsandboxed) {
        (false, _) => not_configured("machine", "sandbox", refused),
        (true, true) => not_configured(
            "machine",
            "sandbox",
            format!("{missing}. Scanners run without one, as the operator has accepted"),
        ),
        (true, false) => component("machine", "sandbox", Err(refused)),
    }
}

async fn check_scanners(config: &Config, in_use: &BTreeSet<&String>) -> Vec<ComponentHealth> {
    let manifests = match scanners::manifests(&config.home) {
        Ok(manifests) => manifests,
        Err(error) => return vec![component("scanner", "manifests", Err(error.to_string()))],
    };
    let checks = manifests.iter().map(async |(name, manifest)| {
        let with_install_hint = |why: String| {
            format!(
                "{}; to get it: {}",
                why.split(';').next().unwrap_or_default(),
                manifest.install
            )
        };
        match scanners::version(manifest).await {
            Ok(version) if in_use.contains(name) => {
                component("scanner", name, Ok(format!("version {version}")))
            }
            Ok(version) => component(
                "scanner",
                name,
                Ok(format!(
                    "version {version}; to use it: `vedette project set PROJECT scanners={name}`"
                )),
            ),
            Err(why) if in_use.contains(name) => {
                component("scanner", name, Err(with_install_hint(why)))
            }
            Err(why) => not_configured("scanner", name, with_install_hint(why)),
        }
    });
    join_all(checks).await
}

/// Checks a provider's API keys. With a client, it also sends the provider one query.
async fn check_keys(
    config: &Config,
    source: &Source,
    client: Option<&ProviderClient>,
) -> ComponentHealth {
    let Some(set) = source.keys(config) else {
        return not_configured("key", source.id, format!("set {}", source.key_variable()));
    };
    let count = set.usable().len();
    let location = &set.place;
    let (topic, subject) = if source.topics().any(|topic| topic == Topic::Host) {
        (Topic::Host, QuerySubject::Address([1, 1, 1, 1].into()))
    } else {
        let subject = "example.com"
            .parse()
            .map_or_else(|_| QuerySubject::Words(String::new()), QuerySubject::Name);
        (Topic::Names, subject)
    };
    let outcome = match client {
        _ if count == 0 => Err(format!(
            "the key in {location} holds a space or another character that no key has"
        )),
        None => Ok(format!("{count} in {location}; --online tries it")),
        Some(client) => match client.fetch(source, topic, &subject).await.fault {
            None => Ok(format!("{count} in {location}, and it answers")),
            Some(error) => Err(format!(
                "{}; check {location}",
                error.to_string().split(';').next().unwrap_or_default()
            )),
        },
    };
    component("key", source.id, outcome)
}

async fn check_model(config: &Config, is_used: bool, online: bool) -> ComponentHealth {
    let name = &config.model.name;
    let is_set_up = config.model.key.is_some() || config.model.url.is_some();
    match (is_set_up, is_used) {
        (false, false) => not_configured(
            "model",
            name,
            "set VEDETTE_MODEL_KEY, and use_model=true on a project".to_owned(),
        ),
        (false, true) => component(
            "model",
            name,
            Err("use_model is on, and there is no key; set VEDETTE_MODEL_KEY".to_owned()),
        ),
        _ if !online => component(
            "model",
            name,
            Ok("it is set up; --online tries it".to_owned()),
        ),
        _ => {
            let advisor = Advisor::new(
                config,
                &Settings {
                    use_model: true,
                    ..Settings::default()
                },
                "",
                "doctor",
            );
            let response = advisor
                .consult(hooks::tool_health("doctor", Some(0), "", false))
                .await;
            component(
                "model",
                name,
                response
                    .map(|_| "it answers".to_owned())
                    .map_err(|error| format!("{error}; check [model] in vedette.toml")),
            )
        }
    }
}

/// Describes a component as healthy or broken, according to `outcome`.
fn component(kind: &'static str, name: &str, outcome: Result<String, String>) -> ComponentHealth {
    let health = if outcome.is_ok() {
        Health::Ok
    } else {
        Health::Broken
    };
    ComponentHealth {
        kind,
        name: name.to_owned(),
        health,
        detail: outcome.unwrap_or_else(|problem| problem),
    }
}

/// Describes a component that is not configured.
fn not_configured(kind: &'static str, name: &str, detail: String) -> ComponentHealth {
    ComponentHealth {
        kind,
        name: name.to_owned(),
        health: Health::Off,
        detail,
    }
}

#[deprecated(note = "renamed to `ComponentHealth`")]
pub type Part = ComponentHealth;
