//! Every tool and route, called with what belongs to someone else.

use serde_json::{Value, json};
use vedette::model::Role;
use vedette::service::tools;

use super::rules::{self, Fixture, Rule, Who, fill};
use super::server::{Client, route};

/// One who must learn nothing of `acme`, and has a project of their own.
struct Stranger {
    what: &'static str,
    client: Client,
    org: &'static str,
}

async fn strangers(
    Fixture {
        server,
        admin,
        issuer,
        ..
    }: &Fixture,
) -> Vec<Stranger> {
    admin
        .rest("create_organization", json!({ "name": "rival" }))
        .await
        .ok();
    for org in ["rival", "default"] {
        admin
            .rest("create_project", json!({ "org": org, "name": "own" }))
            .await
            .ok();
    }
    let mighty =
        json!({ "org": "rival", "scopes": vedette::model::Permission::ALL, "admin": true });
    let mighty = server.client(
        admin.rest("create_token", mighty).await.ok()["secret"]
            .as_str()
            .unwrap(),
    );
    let rival = |what, client| Stranger {
        what,
        client,
        org: "rival",
    };
    let neighbour = server
        .token(None, |new| new.projects.push("own".into()))
        .await;
    vec![
        rival("a hacker", server.user("rex", "rival", Role::Hacker).await),
        rival(
            "a hacker by OAuth",
            server.client(&issuer.token("rex", json!({}))),
        ),
        rival("a client", server.user("rue", "rival", Role::Client).await),
        rival("an admin's token", mighty),
        Stranger {
            what: "a token held to another project",
            client: neighbour,
            org: "default",
        },
    ]
}

/// Over REST, and over MCP if it is a tool.
async fn outcomes(client: &Client, rule: &Rule, arguments: Value) -> Vec<(String, String)> {
    let mut outcomes = vec![client.rest(rule.name, arguments.clone()).await.outcome()];
    if tools::named(rule.name).is_some() {
        outcomes.push(client.tool(rule.name, arguments).await);
    }
    outcomes
}

/// The rule's arguments, and the same with a run where it could take one.
fn templates(rule: &Rule) -> Vec<Value> {
    let (plain, mut with_run) = (rule.template(), rule.template());
    with_run["run"] = "$run".into();
    if rule.takes("run") && plain != with_run {
        vec![plain, with_run]
    } else {
        vec![plain]
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn what_is_anothers_is_answered_as_what_does_not_exist() {
    let fixture = Fixture::new().await;
    let strangers = strangers(&fixture).await;
    let mut real = fixture.ids.clone();
    real.extend([("$org", "default".to_owned()), ("$name", "acme".to_owned())]);
    // Each has the form of the real one.
    let ghost = |id: &str| format!("{}zq", &id[..id.len() - 2]);
    let ghosts: Vec<(&str, String)> = real.iter().map(|(word, id)| (*word, ghost(id))).collect();
    let mut compared = 0;
    for Stranger { what, client, org } in &strangers {
        for rule in rules::all().iter().filter(|rule| rule.who != Who::Anyone) {
            for template in templates(rule) {
                let within = |org: &str, project: &str| {
                    let mut template = fill(&template, &[("$project", project.to_owned())]);
                    template["org"] = org.into();
                    template
                };
                let mut tries = vec![
                    within(org, "$project"),
                    within(org, "$name"),
                    within(org, "own"),
                ];
                if *org != "default" && route(rule.name).path.contains("{org}") {
                    tries.push(within("$org", "$project"));
                }
                tries.dedup();
                // Presets belong to an organisation, and so to each of its projects.
                let is_shared = |it: &Value| {
                    *org == "default" && it["project"] == "own" && it.get("preset").is_some()
                };
                for template in tries
                    .iter()
                    .filter(|it| it.to_string().contains('$') && !is_shared(it))
                {
                    let got = outcomes(client, rule, fill(template, &real)).await;
                    let unknown = outcomes(client, rule, fill(template, &ghosts)).await;
                    for ((code, message), (_, of_ghost)) in got.iter().zip(&unknown) {
                        let place = format!("{what}, {} {template}: {code}: {message}", rule.name);
                        assert!(
                            ["not_found", "forbidden", "invalid_arguments"]
                                .contains(&code.as_str()),
                            "{place}"
                        );
                        let of_ghost = real.iter().fold(of_ghost.clone(), |text, (_, id)| {
                            text.replace(&ghost(id), id)
                        });
                        assert_eq!(*message, of_ghost, "{place}");
                        compared += 1;
                    }
                    assert_eq!(got[0].0, unknown[0].0);
                }
            }
        }
    }
    assert!(compared > 1000, "{compared}");
}

#[tokio::test(flavor = "multi_thread")]
async fn no_list_and_no_borrowed_cursor_shows_what_is_anothers() {
    let fixture = Fixture::new().await;
    let strangers = strangers(&fixture).await;
    fixture
        .admin
        .rest("create_token", json!({ "scopes": ["recon:read"] }))
        .await
        .ok();
    for member in ["rex", "rue"].map(|name| format!("{name}2")) {
        fixture
            .admin
            .rest("create_user", json!({ "user": member }))
            .await
            .ok();
        fixture
            .admin
            .rest("set_member", json!({ "user": member, "role": "client" }))
            .await
            .ok();
    }
    let is_read = |rule: &&Rule| {
        route(rule.name).method == "GET" && rule.who != Who::Anyone || rule.takes("cursor")
    };
    for rule in rules::all().iter().filter(is_read) {
        let mut cursors = vec![None];
        if rule.takes("cursor") {
            let mut first = fill(&rule.template(), &fixture.ids);
            first[if rule.takes("limit") {
                "limit"
            } else {
                "max_kb"
            }] = 1.into();
            let cursor = fixture.admin.rest(rule.name, first).await.ok()["next_cursor"].take();
            assert!(
                cursor.is_string(),
                "the fixture needs a second item for {}",
                rule.name
            );
            cursors.push(Some(cursor));
        }
        for (Stranger { what, client, org }, cursor) in strangers
            .iter()
            .flat_map(|it| cursors.iter().map(move |cursor| (it, cursor)))
        {
            let mut arguments = fill(&rule.template(), &[("$project", "own".to_owned())]);
            arguments["org"] = (*org).into();
            arguments
                .as_object_mut()
                .unwrap()
                .extend(cursor.clone().map(|cursor| ("cursor".to_owned(), cursor)));
            let secrets = fixture
                .ids
                .iter()
                .filter(|(word, _)| *word != "$preset" || *org != "default");
            let secrets: Vec<&str> = secrets
                .map(|(_, id)| id.as_str())
                .chain(["acme.test", "\"acme\""])
                .collect();
            for (code, text) in outcomes(client, rule, arguments).await {
                assert_ne!(code, "internal");
                assert!(
                    secrets.iter().all(|secret| !text.contains(secret)),
                    "{what}, {}: {text}",
                    rule.name
                );
            }
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_user_has_each_organisations_role_only_there() {
    let server = super::server::Server::new("", &[]).await;
    server.world.service.create_org("rival").await.unwrap();
    let user = server.user("hana", "default", Role::Client).await;
    server.set_role("hana", "rival", Role::Hacker).await;
    let new = |org| json!({ "org": org, "name": "acme", "scope": ["rival.test"] });
    assert_eq!(
        user.rest("create_project", new("default")).await.status,
        403
    );
    let made = user.rest("create_project", new("rival")).await.ok();
    let command = made["approve_command"].as_str().unwrap();
    assert_eq!(command, "vedette --org rival scope approve acme rival.test");
    server
        .world
        .home
        .cli(&command.split(' ').skip(1).collect::<Vec<_>>())
        .await;
    assert_eq!(
        user.rest("get_project", json!({ "org": "rival" }))
            .await
            .ok()["items"][0]["state"],
        "approved"
    );
    assert!(
        !user
            .rest("get_project", json!({}))
            .await
            .text
            .contains("rival.test")
    );
}
