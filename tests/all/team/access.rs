//! Access control: every tool and route is called by every kind of caller.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use vedette::http::routes::{self, Access};
use vedette::model::{Permission, Role};
use vedette::service::tools;
use vedette::settings::Settings;

use super::issuer::now;
use super::rules::{self, Fixture, Rule, Who, fill};
use super::server::{Client, Server, route};
use crate::support::column;

struct TestCaller {
    description: String,
    client: Client,
    /// The caller's role, or `None` if authentication must fail.
    role: Option<Role>,
    missing_scope: Option<String>,
    gave_password: bool,
}

impl TestCaller {
    fn expected_error(&self, rule: &Rule) -> Option<&'static str> {
        let Some(role) = self.role else {
            return (rule.who != Who::Anyone).then_some("unauthorized");
        };
        let has_role = match rule.who {
            Who::Anyone | Who::Member => true,
            Who::Staff => role != Role::Client,
            Who::Admin => role == Role::Admin,
            Who::Person => self.gave_password,
            Who::StaffPerson => self.gave_password && role != Role::Client,
            Who::Operator => self.gave_password && role == Role::Admin,
        };
        (!has_role || self.missing_scope.as_deref() == Some(rule.scope)).then_some("forbidden")
    }
}

async fn callers(Fixture { server, issuer, .. }: &Fixture) -> Vec<TestCaller> {
    let caller = |description: String, client, role| TestCaller {
        description,
        client,
        role,
        missing_scope: None,
        gave_password: false,
    };
    let mut all = Vec::new();
    for &role in Role::ALL {
        // Each was an admin when they signed in and got their token.
        let (name, some) = (role.as_str(), Some(role));
        let (signed_in, token) = (
            server.user(name, "default", Role::Admin).await,
            server.token(Some(name), |_| ()).await,
        );
        server.set_role(name, "default", role).await;
        all.push(TestCaller {
            gave_password: true,
            ..caller(format!("a signed-in {role}"), signed_in, some)
        });
        all.push(caller(format!("the token of a {role}"), token, some));
        all.push(caller(
            format!("a {role} by OAuth"),
            server.client(&issuer.token(name, json!({}))),
            some,
        ));
    }
    let plain = server.token(None, |new| {
        new.admin = false;
        new.scopes.retain(|scope| scope.is_default());
    });
    all.push(caller(
        "a plain token".into(),
        plain.await,
        Some(Role::Hacker),
    ));
    for scope in Permission::ALL {
        let token = server
            .token(None, |new| new.scopes.retain(|other| other != scope))
            .await;
        all.push(TestCaller {
            missing_scope: Some(scope.to_string()),
            ..caller(format!("no {scope}"), token, Some(Role::Admin))
        });
    }

    // These callers have an MCP session open when their credentials end.
    let service = &server.world.service;
    let (revoked, signed_out) = (
        server.token(None, |_| ()).await,
        server.user("gone", "default", Role::Admin).await,
    );
    let orphan = server.token(Some("gone"), |_| ()).await;
    for client in [&revoked, &signed_out, &orphan] {
        client.session().await.unwrap();
    }
    service.revoke_token(&revoked.secret).await.unwrap();
    signed_out.rest("sign_out", json!({})).await.ok();
    service.remove_user("gone").await.unwrap();
    let refused = [
        ("a revoked token", revoked),
        ("a sign-in that ended", signed_out),
        ("a removed user's token", orphan),
        (
            "an expired token",
            server
                .token(None, |new| new.expires_at = Some(vedette::model::now()))
                .await,
        ),
        (
            "an expired JWT",
            server.client(&issuer.token("admin", json!({ "exp": now() - 120 }))),
        ),
        (
            "a made-up token",
            server.client(&format!("vdt_{}", "0".repeat(64))),
        ),
        ("no token", server.client("")),
    ];
    all.extend(refused.map(|(description, client)| caller(description.into(), client, None)));
    all
}

#[test]
fn every_tool_and_route_has_a_rule() {
    let rules = rules::all();
    let with_rules: BTreeSet<&str> = rules.iter().map(|rule| rule.name).collect();
    let served = routes::all()
        .iter()
        .map(|route| route.name)
        .chain(tools::all().iter().map(|tool| tool.name));
    let unmatched: Vec<&str> = with_rules
        .symmetric_difference(&served.collect())
        .copied()
        .collect();
    assert!(
        unmatched.is_empty(),
        "{unmatched:?}: each tool and route has one line in tests/all/team/rules.rs"
    );
    assert_eq!(
        (rules.len(), routes::all().len()),
        (with_rules.len(), with_rules.len()),
        "a name is there twice"
    );
    for rule in rules {
        assert_eq!(
            route(rule.name).access == Access::Open,
            rule.who == Who::Anyone,
            "{}",
            rule.name
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn each_caller_gets_what_the_rules_say_and_no_more() {
    let (fixture, rules) = (Fixture::new().await, rules::all());
    let reads = |rule: &Rule| {
        tools::operation(rule.name).map_or(route(rule.name).method == "GET", |tool| {
            tool.effect == vedette::service::Effect::Reads
        })
    };
    let callers = callers(&fixture).await;
    for caller in &callers {
        for rule in &rules {
            let mut arguments = fill(&rule.template(), &fixture.ids);
            // Arguments are validated after the caller is authorised. An unknown argument therefore
            // shows that a write was allowed, and keeps it from taking effect.
            let expected = caller.expected_error(rule).unwrap_or(if reads(rule) {
                "ok"
            } else {
                "invalid_arguments"
            });
            // A download is authorised by its link's signature, and this request has none.
            let expected = if rule.name == "download_file" {
                "not_found"
            } else {
                expected
            };
            if expected == "invalid_arguments" {
                arguments["stray"] = true.into();
            }
            let mut outcomes = vec![
                caller
                    .client
                    .rest(rule.name, arguments.clone())
                    .await
                    .outcome(),
            ];
            if tools::named(rule.name).is_some() {
                outcomes.push(caller.client.tool(rule.name, arguments).await);
            }
            for (code, message) in outcomes {
                assert_eq!(
                    code, expected,
                    "{}, {}: {message}",
                    rule.name, caller.description
                );
                let lacks_it = caller.missing_scope.as_deref() == Some(rule.scope);
                assert!(
                    !lacks_it || message.contains(rule.scope),
                    "{}: {message}",
                    rule.name
                );
            }
        }
        if let Ok(listed) = caller.client.mcp("tools/list", json!({}), None).await {
            let allowed = rules.iter().filter(|rule| {
                tools::named(rule.name).is_some() && caller.expected_error(rule).is_none()
            });
            let allowed: BTreeSet<String> = allowed.map(|rule| rule.name.to_owned()).collect();
            assert_eq!(
                column(&json!({ "items": listed["tools"] }), "name"),
                Vec::from_iter(allowed),
                "{}",
                caller.description
            );
        }
    }
    for tool in tools::team::all() {
        let call = json!({ "name": tool.name, "arguments": {} });
        let refusal = fixture
            .admin
            .mcp("tools/call", call, None)
            .await
            .expect_err(tool.name);
        assert!(
            refusal.text.contains("there is no tool"),
            "{}",
            refusal.text
        );
    }

    // The rules' arguments are valid, so the refusals above were due to the caller alone.
    let mut admin = fixture.admin;
    for rule in rules
        .iter()
        .filter(|rule| rule.who != Who::Anyone && !reads(rule))
    {
        let (code, message) = admin
            .rest(rule.name, fill(&rule.template(), &fixture.ids))
            .await
            .outcome();
        assert!(
            ["ok", "conflict", "busy"].contains(&code.as_str()),
            "{}: {code}: {message}",
            rule.name
        );
        if rule.name == "change_password" {
            admin = fixture.server.sign_in("ada").await;
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn no_token_sets_what_only_the_operator_may() {
    let server = Server::new("", &[]).await;
    let (world, token) = (&server.world, server.token(None, |_| ()).await);
    world.set(json!({ "max_rate": 50 })).await;
    token
        .rest("update_scope", json!({ "exclude": ["pay.acme.test"] }))
        .await
        .ok();
    let rules = async || token.rest("get_project", json!({})).await.ok()["rules"].take();
    let before = rules().await;
    for name in Settings::OPERATOR_ONLY {
        for value in [Value::Null, before[name].clone(), true.into()] {
            let settings = json!({ *name: value });
            for (tool, arguments) in [
                ("update_settings", json!({ "settings": settings })),
                ("update_rules", json!({ "settings": settings })),
                (
                    "save_preset",
                    json!({ "name": "wide", "settings": settings }),
                ),
            ] {
                assert_eq!(
                    token.rest(tool, arguments).await.status,
                    403,
                    "{tool} {settings}"
                );
            }
        }
    }
    let wider = json!({ "add": ["other.test"], "lift": ["pay.acme.test"], "max_rate": 5000 });
    let result = token.rest("update_scope", wider).await.ok();
    assert_eq!(
        (&result["pending"], &result["approved"]),
        (&json!(3), &json!(2))
    );
    token
        .rest("apply_preset", json!({ "preset": "standard" }))
        .await
        .ok();
    assert_eq!(rules().await, before);
}
