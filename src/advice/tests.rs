//! Tests the advisor against a mock server for each API.

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{AdviceError, Advisor, drafts, hooks};
use crate::inspect::secrets;
use crate::loopback::{StubResponse, WebServer};
use crate::settings::{Config, Hook, ModelApi, Settings};

struct MockModel {
    server: WebServer,
    home: TempDir,
}

impl MockModel {
    async fn answering(status: u16, answer: Value) -> Self {
        let answer = json!({ "answer": answer });
        let server = WebServer::start(None, move |request| {
            let body = match request.path.as_str() {
                "/v1/messages" => {
                    json!({ "content": [{ "type": "text" }, { "type": "tool_use", "input": answer }] })
                }
                _ => json!({ "choices": [{ "message": { "content": answer.to_string() } }] }),
            };
            StubResponse::new(status, "application/json", body.to_string())
        });
        Self {
            server: server.await.unwrap(),
            home: tempfile::tempdir().unwrap(),
        }
    }

    fn advisor(&self, api: ModelApi, settings: &Settings) -> Advisor {
        let mut config = Config {
            home: self.home.path().to_owned(),
            ..Config::default()
        };
        config.model.url = Some(
            format!("http://127.0.0.1:{}/v1", self.server.port)
                .try_into()
                .unwrap(),
        );
        (config.model.api, config.model.key) = (api, Some("walnut-key".into()));
        Advisor::new(&config, settings, &crate::model::random_word(), "run_1")
    }

    fn log(&self) -> Vec<Value> {
        let text =
            std::fs::read_to_string(self.home.path().join("decisions.jsonl")).unwrap_or_default();
        assert!(!text.contains("walnut"));
        text.lines().map(|line| line.parse().unwrap()).collect()
    }
}

fn model_enabled() -> Settings {
    Settings {
        use_model: true,
        ..Settings::default()
    }
}

#[tokio::test]
async fn both_apis_get_their_key_and_no_secret_from_the_page() {
    for (api, header) in [
        (ModelApi::Anthropic, "x-api-key"),
        (ModelApi::Openai, "authorization"),
    ] {
        let (model, secret) = (
            MockModel::answering(200, true.into()).await,
            secrets::made_up_key(),
        );
        assert!(
            model
                .advisor(api, &model_enabled())
                .decide(hooks::block_page("sqli", 403, &format!("key = {secret}")))
                .await
        );
        let request = &model.server.requests()[0];
        assert!(request.header(header).unwrap().ends_with("walnut-key"));
        assert!(!String::from_utf8_lossy(&request.body).contains(&secret));
        assert_eq!(
            (&model.log()[0]["mode"], &model.log()[0]["agrees"]),
            (&json!("act"), &json!(false))
        );
    }
}

#[tokio::test]
async fn no_call_is_made_by_default_and_shadow_mode_only_logs() {
    let model = MockModel::answering(200, true.into()).await;
    let shadow = Settings {
        hooks_in_shadow: vec![Hook::BlockPage],
        ..model_enabled()
    };
    for (settings, calls) in [
        (Settings::default(), 0),
        (
            Settings {
                hooks_off: vec![Hook::BlockPage],
                ..model_enabled()
            },
            0,
        ),
        (shadow, 1),
    ] {
        let advisor = model.advisor(ModelApi::Openai, &settings);
        assert!(!advisor.decide(hooks::block_page("sqli", 403, "")).await);
        assert_eq!(
            (
                model.server.requests().len(),
                model.log().len(),
                advisor.take_error()
            ),
            (calls, calls, None)
        );
    }
    assert_eq!(
        (&model.log()[0]["answer"], &model.log()[0]["baseline"]),
        (&json!(true), &json!(false))
    );
}

#[tokio::test]
async fn an_answer_outside_the_closed_list_gives_the_fallback() {
    let folders = ["/a/", "/b/", "/c/"].map(String::from);
    for answer in [
        json!([3]),
        json!(["https://other.test/"]),
        json!([1, 2]),
        json!(null),
    ] {
        let model = MockModel::answering(200, answer).await;
        let advisor = model.advisor(ModelApi::Anthropic, &model_enabled());
        assert_eq!(advisor.decide(hooks::base_paths(&folders, 1)).await, [0]);
        assert_eq!(advisor.take_error(), Some(AdviceError::Unusable));
    }
}

#[tokio::test]
async fn calls_stop_soon_when_the_model_is_down_or_refuses_the_key() {
    for (status, calls) in [(500, 3), (401, 1)] {
        let model = MockModel::answering(status, true.into()).await;
        let advisor = model.advisor(ModelApi::Anthropic, &model_enabled());
        for _ in 0..10 {
            assert!(!advisor.decide(hooks::block_page("sqli", 403, "")).await);
        }
        assert_eq!(model.server.requests().len(), calls);
    }
}

#[tokio::test]
async fn a_preset_cannot_hold_operator_settings() {
    for (answer, is_accepted) in [
        (json!({ "max_pages": 5 }), true),
        (json!({ "max_rate": 9000 }), false),
        (json!({ "max_pages": 9e9 }), false),
    ] {
        let model = MockModel::answering(200, answer).await;
        assert_eq!(
            model
                .advisor(ModelApi::Openai, &model_enabled())
                .consult(drafts::preset("quick"))
                .await
                .is_ok(),
            is_accepted
        );
    }
}

#[tokio::test]
async fn a_draft_proposes_only_what_the_document_names_and_loses_no_exclusion() {
    let document = "Test ACME.test and its subdomains, and 192.0.2.0/24. Leave pay.acme.test and the mainframe alone.";
    let answer = json!({
        "include": ["*.acme.test", "192.0.2.0/24", "me.test", "192.0.0.0/16"], "exclude": ["pay.acme.test", "the mainframe"],
        "other_rules": [],
    });
    let model = MockModel::answering(200, answer).await;
    let draft = model
        .advisor(ModelApi::Openai, &model_enabled())
        .consult(drafts::scope(document))
        .await
        .unwrap();
    let file = draft.validate_against(document);
    assert_eq!(
        json!([file.add, file.exclude]),
        json!([["*.acme.test", "192.0.2.0/24"], ["pay.acme.test"]])
    );
    assert_eq!((file.skipped.len(), file.unread.len()), (2, 1));
}
