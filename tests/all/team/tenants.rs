//! Tenant isolation: every tool and route is called with another tenant's ids.

use serde_json::{Value, json};
use vedette::model::Role;
use vedette::service::tools;

use super::rules::{self, Fixture, Rule, Who, fill};
use super::server::{Client, route};

/// A caller who has a project of their own, and must learn nothing about `acme`.
struct Outsider {
    description: &'static str,
    client: Client,
    org: &'static str,
}

async fn outsiders(
    Fixture {
        server,
        admin,
        issuer,
        ..
    }: &Fixture,
) -> Vec<Outsider> {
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
    let admin_token =
        json!({ "org": "rival", "scopes": vedette::model::Permission::ALL, "admin": true });
    let admin_token = server.client(
        admin.rest("create_token", admin_token).await.ok()["secret"]
            .as_str()
            .unwrap(),
    );
    let rival = |description, client| Outsider {
        description,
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
        rival("an admin's token", admin_token),
        Outsider {
            description: "a token held to another project",
            client: neighbour,
            org: "default",
        },
    ]
}

/// Makes the call over REST, and also over MCP if it is a tool.
async fn outcomes(client: &Client, rule: &Rule, arguments: Value) -> Vec<(String, String)> {
    let mut outcomes = vec![client.rest(rule.name, arguments.clone()).await.outcome()];
    if tools::named(rule.name).is_some() {
        outcomes.push(client.tool(rule.name, arguments).await);
    }
    outcomes
}

/// Returns the rule's arguments, and a variant with a run if the call accepts one.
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
async fn another_tenants_ids_get_the_same_response_as_nonexistent_ids() {
    let fixture = Fixture::new().await;
    let outsiders = outsiders(&fixture).await;
    let mut real = fixture.ids.clone();
    real.extend([("$org", "default".to_owned()), ("$name", "acme".to_owned())]);
    // Each nonexistent id has the same format as the real one.
    let nonexistent_id = |id: &str| format!("{}zq", &id[..id.len() - 2]);
    let nonexistent: Vec<(&str, String)> = real
        .iter()
        .map(|(word, id)| (*word, nonexistent_id(id)))
        .collect();
    let mut compared = 0;
    for Outsider {
        description,
        client,
        org,
    } in &outsiders
    {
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
                let is_shared = |candidate: &Value| {
                    *org == "default"
                        && candidate["project"] == "own"
                        && candidate.get("preset").is_some()
                };
                for template in tries.iter().filter(|candidate| {
                    candidate.to_string().contains('$') && !is_shared(candidate)
                }) {
                    let got = outcomes(client, rule, fill(template, &real)).await;
                    let unknown = outcomes(client, rule, fill(template, &nonexistent)).await;
                    for ((code, message), (_, if_nonexistent)) in got.iter().zip(&unknown) {
                        let context =
                            format!("{description}, {} {template}: {code}: {message}", rule.name);
                        assert!(
                            ["not_found", "forbidden", "invalid_arguments"]
                                .contains(&code.as_str()),
                            "{context}"
                        );
                        let if_nonexistent =
                            real.iter().fold(if_nonexistent.clone(), |text, (_, id)| {
                                text.replace(&nonexistent_id(id), id)
                            });
                        assert_eq!(*message, if_nonexistent, "{context}");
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
async fn no_list_or_borrowed_cursor_reveals_another_tenants_data() {
    let fixture = Fixture::new().await;
    let outsiders = outsiders(&fixture).await;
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
        for (
            Outsider {
                description,
                client,
                org,
            },
            cursor,
        ) in outsiders
            .iter()
            .flat_map(|candidate| cursors.iter().map(move |cursor| (candidate, cursor)))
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
                    "{description}, {}: {text}",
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
