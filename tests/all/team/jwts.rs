//! Validation of JWTs, both an OAuth issuer's and the server's own.

use openssl::pkey::PKey;
use serde_json::{Value, json};
use vedette::credentials::secret_key;
use vedette::model::Role;

use super::issuer::{self, Issuer, claims, ec_key, encode, jwt, now};
use super::server::Server;

async fn assert_refused(server: &Server, cases: &[(&str, String)]) {
    for (what, token) in cases {
        let client = server.client(token);
        for response in [
            client.get("/api/v1/me").await,
            client.session().await.expect_err(what),
        ] {
            assert_eq!(response.status, 401, "{what}");
            assert!(
                response
                    .header("www-authenticate")
                    .contains("error=\"invalid_token\""),
                "{what}"
            );
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_client_discovers_the_issuer_and_authenticates_with_its_token() {
    let issuer = Issuer::new().await;
    let server = Server::new(&issuer.toml(), &[]).await;
    server.user("hana", "default", Role::Hacker).await;
    let refusal = server.client("").session().await.unwrap_err();
    let path = "/.well-known/oauth-protected-resource/mcp";
    let pointer = format!("resource_metadata=\"https://vedette.acme.test{path}\"");
    assert!(
        refusal.header("www-authenticate").contains(&pointer),
        "{refusal:?}"
    );
    let metadata = server.client("").get(path).await.ok();
    assert_eq!(metadata["resource"], issuer::RESOURCE);
    assert_eq!(metadata["authorization_servers"], json!([issuer::NAME]));

    let (rsa, good) = (
        &issuer.rsa,
        claims("hana", json!({ "aud": ["another", issuer::RESOURCE] })),
    );
    let keys = [
        ("RS256", "rsa", rsa),
        ("RS512", "rsa", rsa),
        ("PS256", "rsa", rsa),
    ];
    for (algorithm, id, key) in keys
        .into_iter()
        .chain([("ES256", "ec", &issuer.ec), ("EdDSA", "ed", &issuer.ed)])
    {
        let client = server.client(&jwt(algorithm, id, key, &good));
        assert_eq!(
            client.tool("list_projects", json!({})).await.0,
            "ok",
            "{algorithm}"
        );
    }
    // The caller gets only the scopes that both the token and the role allow.
    let narrow = issuer.token(
        "hana",
        json!({ "scope": null, "scp": ["openid", "recon:read", "recon:overwrite"] }),
    );
    let me = server.client(&narrow).get("/api/v1/me").await.ok();
    assert_eq!(
        (&me["name"], &me["scopes"]),
        (&json!("user:hana via oauth"), &json!(["recon:read"]))
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_forged_token_of_the_issuer_is_refused() {
    let issuer = Issuer::new().await;
    let server = Server::new(&issuer.toml(), &[]).await;
    server.user("ada", "default", Role::Admin).await;
    let (good, with) = (claims("ada", json!({})), |changes: Value| {
        issuer.token("ada", changes)
    });
    server.client(&with(json!({}))).get("/api/v1/me").await.ok();
    let shared = |secret: &[u8]| PKey::hmac(secret).unwrap();
    let of_another = issuer.token("nobody", json!({}));
    let parts: Vec<&str> = of_another.split('.').collect();
    let cases = [
        ("none", jwt("none", "rsa", &issuer.rsa, &good)),
        ("nOnE", jwt("nOnE", "rsa", &issuer.rsa, &good)),
        (
            "no signature",
            format!("{}.", with(json!({})).rsplit_once('.').unwrap().0),
        ),
        (
            "a public key as a secret",
            jwt(
                "HS256",
                "rsa",
                &shared(&issuer.rsa.public_key_to_pem().unwrap()),
                &good,
            ),
        ),
        (
            "a raw public key as a secret",
            jwt(
                "HS512",
                "ed",
                &shared(&issuer.ed.raw_public_key().unwrap()),
                &good,
            ),
        ),
        (
            "a published secret",
            jwt("HS512", "shared", &shared(b"published"), &good),
        ),
        (
            "an algorithm of another key",
            jwt("ES256", "rsa", &issuer.ec, &good),
        ),
        ("a stranger's key", jwt("ES256", "ec", &ec_key(), &good)),
        ("an unknown key", jwt("ES256", "new", &ec_key(), &good)),
        ("a short key", jwt("RS256", "short", &issuer.short, &good)),
        (
            "other claims",
            format!(
                "{}.{}.{}",
                parts[0],
                encode(good.to_string().as_bytes()),
                parts[2]
            ),
        ),
        (
            "the wrong audience",
            with(json!({ "aud": "https://mail.acme.test" })),
        ),
        ("no audience", with(json!({ "aud": null }))),
        (
            "the wrong issuer",
            with(json!({ "iss": "https://id.rival.test" })),
        ),
        ("no issuer", with(json!({ "iss": null }))),
        ("expired", with(json!({ "exp": now() - 120 }))),
        ("no expiry", with(json!({ "exp": null }))),
        ("not yet valid", with(json!({ "nbf": now() + 3000 }))),
        ("no user's subject", of_another.clone()),
        ("an empty subject", with(json!({ "sub": "" }))),
        ("no JWT", "a.b.c".to_owned()),
    ];
    assert_refused(&server, &cases).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_forged_sign_in_is_refused() {
    let server = Server::new("", &[]).await;
    let real = server.user("ada", "default", Role::Admin).await.secret;
    let service = &server.world.service;
    let user = service
        .store()
        .begin_read()
        .await
        .unwrap()
        .user_named("ada")
        .await
        .unwrap()
        .unwrap();
    let secret = [
        b"sign-in\n".as_slice(),
        &secret_key(service.config()).unwrap(),
    ]
    .concat();
    let key = PKey::hmac(&openssl::sha::sha256(&secret)).unwrap();
    let own = json!({
        "iss": "vedette",
        "aud": "vedette",
        "sub": user.id,
        "exp": now() + 3600,
        "stamp": user.stamp
    });
    let with = |claim: &str, value: Value| {
        let mut claims = own.clone();
        claims[claim] = value;
        jwt("HS256", "", &key, &claims)
    };
    server
        .client(&jwt("HS256", "", &key, &own))
        .get("/api/v1/me")
        .await
        .ok();
    let cases = [
        ("none", jwt("none", "", &key, &own)),
        (
            "no signature",
            format!("{}.", real.rsplit_once('.').unwrap().0),
        ),
        ("another algorithm", jwt("HS512", "", &key, &own)),
        ("a key pair", jwt("ES256", "", &ec_key(), &own)),
        (
            "another secret",
            jwt("HS256", "", &PKey::hmac(b"vedette").unwrap(), &own),
        ),
        ("the wrong audience", with("aud", "another".into())),
        ("the wrong issuer", with("iss", "another".into())),
        ("expired", with("exp", (now() - 2).into())),
        ("an old stamp", with("stamp", "old".into())),
    ];
    assert_refused(&server, &cases).await;
}
