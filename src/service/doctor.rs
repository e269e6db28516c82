//! Says which tools, keys, feeds and services are usable, and how to mend each that is not.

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
    /// `off` is not set up, which is no fault.
    pub enum Health { Ok, Off, Broken }
}

#[derive(Debug, Serialize)]
pub struct ComponentHealth {
    pub kind: &'static str,
    pub name: String,
    pub health: Health,
    /// What was found, or what to do.
    pub detail: String,
}

/// Only with `online` is a provider or the model called.
pub async fn examine(config: Config, online: bool) -> Vec<ComponentHealth> {
    let defaults = Settings::layered(&[&config.defaults]).unwrap_or_default();
    let (mut parts, projects) = services(&config).await;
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
    parts.push(part(
        "machine",
        "sockets",
        Ok(format!("{sockets} at once{advice}")),
    ));
    let in_projects = || {
        projects
            .iter()
            .chain([&defaults])
            .filter(|settings| !settings.scanners.is_empty())
    };
    let may_go_without = in_projects().all(|settings| settings.dangerous_run_scanners_unsandboxed);
    parts.push(sandbox(!in_use.is_empty(), may_go_without).await);
    parts.extend(feeds(&config));
    parts.extend(scanners(&config, &in_use).await);
    let trial = Settings {
        cache_hours: 0,
        max_source_pages: 1,
        source_timeout: 30,
        sources_off: Vec::new(),
        ..defaults
    };
    let driver = ProviderClient::new(
        Gate::new(Policy {
            settings: trial.clone(),
            ..Policy::default()
        }),
        &config,
        &trial,
    );
    let keyed = sources::ALL.iter().filter(|source| source.takes_key());
    parts.extend(
        join_all(keyed.map(|source| key(&config, source, online.then_some(&driver)))).await,
    );
    parts.push(
        model(
            &config,
            trial.use_model || projects.iter().any(|settings| settings.use_model),
            online,
        )
        .await,
    );
    parts
}

/// With the settings of each project.
async fn services(config: &Config) -> (Vec<ComponentHealth>, Vec<Settings>) {
    let database = if config.database_url.is_some() {
        "check VEDETTE_DATABASE_URL"
    } else {
        "check VEDETTE_HOME"
    };
    let service = match Service::open(config.clone()).await {
        Ok(service) => service,
        Err(error) => {
            return (
                vec![part(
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
    let mut parts = vec![part(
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
    parts.extend(optional.map(|(name, variable, answers)| match answers {
        None => off("service", name, format!("set {variable} to use it")),
        Some(true) => part("service", name, Ok("it answers".to_owned())),
        Some(false) => part(
            "service",
            name,
            Err(format!(
                "it does not answer, or refuses the password; start it, or check {variable}"
            )),
        ),
    }));
    service.store().close().await;
    let settings = projects
        .into_iter()
        .flatten()
        .filter_map(|project| Settings::layered(&[&config.defaults, &project.settings]).ok());
    (parts, settings.collect())
}

fn feeds(config: &Config) -> Vec<ComponentHealth> {
    let status = Feeds::open(&config.home).status().into_iter().map(|feed| {
        let (name, mend) = (
            feed.feed.as_str(),
            format!("run `vedette feeds update --only {}`", feed.feed),
        );
        let days = feed
            .updated
            .map_or(0, |updated| now().duration_since(updated).as_hours() / 24);
        match feed.problem {
            Some(problem) => part("feed", name, Err(format!("{problem}; {mend}"))),
            None if !feed.present => off("feed", name, mend),
            None if days > 30 => part("feed", name, Err(format!("it is {days} days old; {mend}"))),
            None => part(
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

async fn sandbox(is_needed: bool, may_go_without: bool) -> ComponentHealth {
    let lack = match (Sandbox::check(false).await, Sandbox::check(true).await) {
        (Err(why), _) => format!("there is none, since {why}"),
        (Ok(()), Err(why)) => {
            format!("there is none for scanners that send their own packets, since {why}")
        }
        (Ok(()), Ok(())) => {
            return part(
                "machine",
                "sandbox",
                Ok("each external scanner runs in a network namespace of its own".to_owned()),
            );
        }
    };
    let refused = format!(
        "{lack}. Scanners that lack one do not run unless dangerous_run_scanners_unsandboxed is set"
    );
    match (is_needed, may_go_without) {
        (false, _) => off("machine", "sandbox", refused),
        (true, true) => off(
            "machine",
            "sandbox",
            format!("{lack}. Scanners run without one, as the operator has accepted"),
        ),
        (true, false) => part("machine", "sandbox", Err(refused)),
    }
}

async fn scanners(config: &Config, in_use: &BTreeSet<&String>) -> Vec<ComponentHealth> {
    let manifests = match scanners::manifests(&config.home) {
        Ok(manifests) => manifests,
        Err(error) => return vec![part("scanner", "manifests", Err(error.to_string()))],
    };
    let checks = manifests.iter().map(async |(name, manifest)| {
        let mend = |why: String| {
            format!(
                "{}; to get it: {}",
                why.split(';').next().unwrap_or_default(),
                manifest.install
            )
        };
        match scanners::version(manifest).await {
            Ok(version) if in_use.contains(name) => {
                part("scanner", name, Ok(format!("version {version}")))
            }
            Ok(version) => part(
                "scanner",
                name,
                Ok(format!(
                    "version {version}; to use it: `vedette project set PROJECT scanners={name}`"
                )),
            ),
            Err(why) if in_use.contains(name) => part("scanner", name, Err(mend(why))),
            Err(why) => off("scanner", name, mend(why)),
        }
    });
    join_all(checks).await
}

async fn key(config: &Config, source: &Source, driver: Option<&ProviderClient>) -> ComponentHealth {
    let Some(set) = source.keys(config) else {
        return off("key", source.id, format!("set {}", source.key_variable()));
    };
    let (count, place) = (set.usable().len(), &set.place);
    let question = match source.topics().any(|topic| topic == Topic::Host) {
        true => (Topic::Host, QuerySubject::Address([1, 1, 1, 1].into())),
        false => (
            Topic::Names,
            "example.com"
                .parse()
                .map_or_else(|_| QuerySubject::Words(String::new()), QuerySubject::Name),
        ),
    };
    let outcome = match driver {
        _ if count == 0 => Err(format!(
            "the key in {place} holds a space or another character that no key has"
        )),
        None => Ok(format!("{count} in {place}; --online tries it")),
        Some(driver) => match driver.fetch(source, question.0, &question.1).await.fault {
            None => Ok(format!("{count} in {place}, and it answers")),
            Some(fault) => Err(format!(
                "{}; check {place}",
                fault.to_string().split(';').next().unwrap_or_default()
            )),
        },
    };
    part("key", source.id, outcome)
}

async fn model(config: &Config, is_used: bool, online: bool) -> ComponentHealth {
    let (name, is_set_up) = (
        &config.model.name,
        config.model.key.is_some() || config.model.url.is_some(),
    );
    match (is_set_up, is_used) {
        (false, false) => off(
            "model",
            name,
            "set VEDETTE_MODEL_KEY, and use_model=true on a project".to_owned(),
        ),
        (false, true) => part(
            "model",
            name,
            Err("use_model is on, and there is no key; set VEDETTE_MODEL_KEY".to_owned()),
        ),
        _ if !online => part(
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
            let answer = advisor
                .consult(hooks::tool_health("doctor", Some(0), "", false))
                .await;
            part(
                "model",
                name,
                answer
                    .map(|_| "it answers".to_owned())
                    .map_err(|fault| format!("{fault}; check [model] in vedette.toml")),
            )
        }
    }
}

fn part(kind: &'static str, name: &str, outcome: Result<String, String>) -> ComponentHealth {
    let health = if outcome.is_ok() {
        Health::Ok
    } else {
        Health::Broken
    };
    ComponentHealth {
        kind,
        name: name.to_owned(),
        health,
        detail: outcome.unwrap_or_else(|mend| mend),
    }
}

fn off(kind: &'static str, name: &str, detail: String) -> ComponentHealth {
    ComponentHealth {
        kind,
        name: name.to_owned(),
        health: Health::Off,
        detail,
    }
}

#[deprecated(note = "renamed to `ComponentHealth`")]
pub type Part = ComponentHealth;
