//! Whole crawls of real servers.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::json;

use crate::inspect::secrets::made_up_key;
use crate::loopback::{RecordedRequest, StubResponse, WebServer};
use crate::model::AssetType::{Parameter, Path};
use crate::model::Presence::{Gone, Seen};
use crate::model::{Stage, random_word};
use crate::stages::Task;
use crate::stages::testing::{Estate, Run};

/// A site whose answer depends on the day, which begins at 1.
struct Fixture {
    estate: Estate,
    server: WebServer,
    day: Arc<AtomicUsize>,
}

impl Fixture {
    async fn new(
        answer: impl Fn(&RecordedRequest, usize) -> Option<StubResponse> + Send + Sync + 'static,
    ) -> Self {
        let day = Arc::<AtomicUsize>::default();
        let today = day.clone();
        let answer = move |asked: &RecordedRequest| {
            answer(asked, today.load(Ordering::SeqCst)).unwrap_or_else(StubResponse::not_found)
        };
        let server = WebServer::start(None, answer).await.unwrap();
        Self {
            estate: Estate::new(&[server.port]).await,
            server,
            day,
        }
    }

    async fn scan(&mut self) -> Run {
        self.day.fetch_add(1, Ordering::SeqCst);
        self.estate.scan(&[("www", self.server.port)]).await
    }

    fn was_asked(&self, start: &str) -> bool {
        self.server
            .requests()
            .iter()
            .any(|asked| asked.path.starts_with(start))
    }
}

fn script(code: impl Into<Vec<u8>>) -> StubResponse {
    StubResponse::new(200, "text/javascript", code)
}

fn api(body: serde_json::Value) -> StubResponse {
    StubResponse::new(200, "application/json", body.to_string())
}

#[tokio::test]
async fn paths_parameters_and_forms_are_recorded_and_nothing_is_set_off() {
    let mut site = Fixture::new(|asked, _| match asked.path.as_str() {
        "/" => Some(StubResponse::html(
            "<a href='/find?term=walnut'></a><a href=/logout></a><a href=/broken></a><img src=/files/a.png>\
            <form method=post action=/orders/create><input name=item value=walnut></form>",
        )),
        "/find" | "/files/" | "/private" => Some(StubResponse::html("Here")),
        "/robots.txt" => Some(StubResponse::new(200, "text/plain", "Disallow: /private\nDisallow: /account/delete")),
        _ => None,
    })
    .await;
    for _ in 0..2 {
        let run = site.scan().await;
        assert_eq!(
            run.tails(Path, Seen),
            [
                "/",
                "/files/",
                "/find",
                "/orders/create",
                "/private",
                "/robots.txt"
            ]
        );
        assert_eq!(
            run.tails(Parameter, Seen),
            ["/find?term", "/orders/create?item"]
        );
        assert_eq!(
            run.attributes(&format!("{}/", site.server.port))["forms"][0]["fields"],
            json!(["item"])
        );
        assert!(!format!("{:?}", run.0).contains("walnut"));
    }
    assert!(
        !["/logout", "/orders", "/account"]
            .iter()
            .any(|path| site.was_asked(path))
    );
    assert!(
        site.server
            .requests()
            .iter()
            .all(|asked| asked.method == "GET" || asked.path.contains("ql"))
    );
}

#[tokio::test]
async fn a_one_page_site_is_cheap_and_a_redirecting_twin_is_nearly_free() {
    let mut site =
        Fixture::new(|asked, _| (asked.path == "/").then(|| StubResponse::html("Hello"))).await;
    let run = site.scan().await;
    assert!(
        site.server.requests().len() <= 55,
        "{}",
        site.server.requests().len()
    );
    assert_eq!((site.server.connections(), run.0.gaps), (1, Vec::new()));

    let mut twin = Fixture::new(|asked, _| {
        Some(StubResponse::redirect(&format!(
            "https://www.acme.test{}",
            asked.path
        )))
    })
    .await;
    twin.scan().await;
    assert_eq!(twin.server.requests().len(), 4);
}

#[tokio::test]
async fn a_catch_all_has_no_paths_and_no_findings() {
    let mut site = Fixture::new(|asked, _| {
        Some(api(
            json!({ "errors": [{ "message": "no route" }], "path": asked.path }),
        ))
    })
    .await;
    let run = site.scan().await;
    assert_eq!(run.tails(Path, Seen), ["/"]);
    assert_eq!(run.seen(crate::model::AssetType::Finding), [""; 0]);
}

#[tokio::test]
async fn endless_links_starve_nothing_and_make_no_change() {
    let mut site =
        Fixture::new(
            |asked, day| match asked.path.split('/').collect::<Vec<_>>()[1..] {
                [""] => Some(StubResponse::html(format!(
                    "<a href=/day/{}></a><a href=/share/{:032x}></a><a href=/about></a>",
                    day * 100,
                    rand::random::<u128>()
                ))),
                ["day", number] => number
                    .parse::<u32>()
                    .ok()
                    .map(|number| StubResponse::html(format!("<a href={}>Next</a>", number + 1))),
                ["share", id] if id.len() == 32 => Some(StubResponse::html(random_word())),
                ["about"] => Some(StubResponse::html("About")),
                _ => None,
            },
        )
        .await;
    let first = site.scan().await.tails(Path, Seen);
    assert_eq!(
        first,
        [
            "/",
            "/about",
            "/day/100",
            "/day/101",
            "/day/102",
            "/day/103",
            "/day/104",
            "/share/{id}"
        ]
    );
    let second = site.scan().await;
    assert_eq!(
        (second.tails(Path, Seen), second.tails(Path, Gone)),
        (first, Vec::new())
    );
}

#[tokio::test]
async fn a_path_is_gone_only_on_evidence() {
    let mut site = Fixture::new(|asked, day| match (asked.path.as_str(), day) {
        ("/", 1) => Some(StubResponse::html(
            "<a href=/kept></a><a href=/dead></a><a href=/busy></a>",
        )),
        ("/" | "/kept", _) | ("/dead" | "/busy", 1) => Some(StubResponse::html("Here")),
        ("/busy", _) => Some(StubResponse::new(429, "text/plain", "")),
        _ => None,
    })
    .await;
    site.scan().await;
    let run = site.scan().await;
    assert_eq!(run.tails(Path, Seen), ["/", "/kept"]);
    assert_eq!(run.tails(Path, Gone), ["/dead"]);
}

#[tokio::test]
async fn scripts_give_endpoints_libraries_and_masked_secrets() {
    let key = made_up_key();
    let planted = key.clone();
    let mut site = Fixture::new(move |asked, day| match asked.path.as_str() {
        "/" => Some(
            StubResponse::html(format!("<title>{planted}</title><script src=/app.js></script><a href=/k/{planted}></a>"))
                .header("x-powered-by", &planted)
                .header("set-cookie", "cart=O%3A4%3A%22Cart%22%3A0%3A%7B%7D"),
        ),
        "/app.js" if day == 2 => Some(StubResponse::new(503, "text/plain", "")),
        // The calls lie beyond the part of a body that is read at first.
        "/app.js" => Some(script(format!(
            "/*! jQuery v1.12.4 */{}get('/api/items?page=1');get('/api/none');a.post('/api/buy');h='cdn.acme.test'",
            " ".repeat(300_000)
        ))),
        "/app.js.map" if day == 1 => Some(api(json!({
            "version": 3, "sources": ["src/a.ts"], "mappings": "", "sourcesContent": [format!("id = \"{planted}\"")]
        }))),
        "/api/items" => Some(api(json!([]))),
        path => path.starts_with("/k/A").then(|| StubResponse::html("Key")),
    })
    .await;
    let run = site.scan().await;
    assert_eq!(
        run.tails(Path, Seen),
        [
            "/",
            "/api/buy",
            "/api/items",
            "/app.js",
            "/app.js.map",
            "/k/AKIA********"
        ]
    );
    assert_eq!(
        run.attributes(&site.server.port.to_string())["libraries"],
        json!(["jQuery 1.12.4"])
    );
    for check in [
        "secret_in_script",
        "source_map_exposed",
        "serialized_object",
    ] {
        assert_eq!(run.findings(check).len(), 1, "{check}");
    }
    assert!(
        run.0
            .tasks
            .iter()
            .any(|task| task.key() == "resolve cdn.acme.test")
    );
    assert!(
        !format!("{:?}", run.0).to_uppercase().contains(&key[4..]) && !site.was_asked("/api/buy")
    );

    let unreadable = site.scan().await;
    assert!(!unreadable.fixes("secret_in_script"));
    let mended = site.scan().await;
    assert!(mended.fixes("secret_in_script") && mended.findings("secret_in_script").is_empty());
}

#[tokio::test]
async fn a_script_on_another_host_is_read_for_both() {
    let mut site = Fixture::new(
        |asked, _| match (asked.host.as_str(), asked.path.as_str()) {
            ("www.acme.test", "/") => Some(StubResponse::html(format!(
                "<script src=//{}/a.js></script>",
                asked.header("host")?.replace("www", "cdn")
            ))),
            ("www.acme.test", "/me") => Some(api(json!({}))),
            ("cdn.acme.test", "/a.js") => {
                Some(script(format!("fetch('/me',{{key:'{}'}})", made_up_key())))
            }
            _ => None,
        },
    )
    .await;
    let (www, cdn) = (("www", site.server.port), ("cdn", site.server.port));
    for order in [[www, cdn], [cdn, www]] {
        site.estate.forget();
        let run = site.estate.scan(&order).await;
        assert_eq!(run.tails(Path, Seen), ["/a.js", "/", "/me"]);
        assert_eq!(run.findings("secret_in_script")[0]["host"], "cdn.acme.test");
    }
}

#[tokio::test]
async fn apis_are_found_and_only_read() {
    let mut site = Fixture::new(|asked, _| match asked.path.as_str() {
        "/openapi.yaml" => Some(StubResponse::new(
            200,
            "application/yaml",
            "openapi: 3.0.3\nservers: [{url: 'http://localhost/v1'}]\npaths:\n  /pets: {get: {}}\n  /pets/{id}: {get: {}}\n  /feed: {post: {}}",
        )),
        "/v1/pets" => Some(api(json!([]))),
        "/api/graphql" if asked.method == "POST" => Some(api(json!({ "data": { "__typename": "Query", "__schema": { "types": [] } } }))),
        "/collections" => Some(api(json!({ "result": { "collections": [] }, "status": "ok" }))),
        _ => None,
    })
    .await;
    for _ in 0..2 {
        let run = site.scan().await;
        let paths = [
            "/api/graphql",
            "/collections",
            "/openapi.yaml",
            "/v1/feed",
            "/v1/pets",
            "/v1/pets/{id}",
        ];
        assert_eq!(run.tails(Path, Seen), paths);
        assert_eq!(
            (
                run.findings("graphql_introspection").len(),
                run.findings("ai_surface_open").len()
            ),
            (1, 1)
        );
    }
    assert!(!site.was_asked("/v1/feed") && !site.was_asked("/v1/pets/"));

    site.estate.settings.stages_off = vec![Stage::Graphql, Stage::AiSurfaces];
    let run = site.scan().await;
    assert_eq!(run.tails(Path, Gone), [""; 0]);
    assert!(!run.fixes("graphql_introspection") && !run.fixes("ai_surface_open"));
}

#[tokio::test]
async fn archived_urls_count_only_if_they_still_answer() {
    let mut site = Fixture::new(|asked, _| {
        (asked.path == "/report.php").then(|| StubResponse::html("Report"))
    })
    .await;
    let base = format!("http://www.acme.test:{}", site.server.port);
    let rows = format!("{base}/report.php?token=walnut\n{base}/dead\nhttp://other.test/x\n");
    let archive = WebServer::start(None, move |_| {
        StubResponse::new(200, "text/plain", rows.clone())
    })
    .await
    .unwrap();
    site.estate.config.source_urls.insert(
        "wayback".into(),
        format!("http://127.0.0.1:{}", archive.port),
    );
    site.estate
        .settings
        .sources_off
        .retain(|id| id != "wayback");
    site.estate.first = vec![Task::Source {
        source: "wayback".into(),
        root: "acme.test".parse().unwrap(),
    }];
    let run = site.scan().await;
    assert_eq!(run.tails(Path, Seen), ["/report.php"]);
    assert_eq!(run.tails(Parameter, Seen), ["/report.php?token"]);
    assert!(site.was_asked("/dead") && !format!("{:?}", run.0).contains("walnut"));
}

#[tokio::test]
async fn the_users_words_and_fingerprints_are_used() {
    let mut site = Fixture::new(|asked, _| match asked.path.as_str() {
        "/" if asked.query.split('&').any(|pair| pair == "verbose=1") => {
            Some(StubResponse::html("Kiln, with a trace"))
        }
        "/" => Some(StubResponse::html(format!(
            "Kiln <link href='/?{}'>",
            asked.query
        ))),
        "/cellar" => Some(StubResponse::new(401, "text/plain", "Who goes there?")),
        _ => None,
    })
    .await;
    let words = site
        .estate
        .register("attic\ncellar\ndelete\nverbose\ncolour");
    let settings = &mut site.estate.settings;
    (
        settings.path_list,
        settings.parameter_list,
        settings.max_parameter_words,
    ) = (words.clone(), words, 10);
    let folder = site.estate.config.home.join("fingerprints");
    std::fs::create_dir(&folder).unwrap();
    std::fs::write(folder.join("mine.json"), r#"{"Kiln": {"html": "^Kiln"}}"#).unwrap();
    let run = site.scan().await;
    assert_eq!(run.tails(Path, Seen), ["/", "/cellar"]);
    assert_eq!(run.tails(Parameter, Seen), ["/?verbose"]);
    assert_eq!(
        run.attributes(&site.server.port.to_string())["technologies"],
        json!(["Kiln"])
    );
    assert!(
        site.server
            .requests()
            .iter()
            .all(|asked| !asked.query.contains("delete"))
    );
}

#[tokio::test]
async fn a_site_is_found_and_crawled_over_one_connection() {
    let mut site = Fixture::new(|asked, _| {
        (asked.path == "/").then(|| StubResponse::html("<title>Home</title>"))
    })
    .await;
    site.scan().await;
    let fronts = site
        .server
        .requests()
        .into_iter()
        .filter(|asked| asked.path == "/" && asked.query.is_empty());
    // Once to find it, and once after its checks.
    assert_eq!((fronts.count(), site.server.connections()), (2, 1));
}

#[tokio::test]
async fn guesses_that_travel_together_are_each_sent_once_and_keep_their_own_answers() {
    let answer = |asked: &RecordedRequest| match asked.path.as_str() {
        "/" | "/admin" | "/health" => {
            StubResponse::html(format!("<title>{}</title>", random_word()))
        }
        _ => StubResponse::not_found(),
    };
    let server = WebServer::start(Some(crate::net::testing::http2()), answer)
        .await
        .unwrap();
    let mut estate = Estate::new(&[server.port]).await;
    let client = estate
        .bench
        .client(&format!("https://www.acme.test:{}", server.port))
        .await;
    estate.first.push(Task::Crawl {
        target: client.target().clone(),
        site: client.site().clone(),
        server: Default::default(),
    });
    assert_eq!(
        estate.scan(&[]).await.tails(Path, Seen),
        ["/", "/admin", "/health"]
    );
    let asked: Vec<_> = server
        .requests()
        .into_iter()
        .map(|asked| (asked.path, asked.query))
        .filter(|it| it.0 != "/")
        .collect();
    assert_eq!(
        (
            std::collections::BTreeSet::from_iter(&asked).len(),
            server.connections()
        ),
        (asked.len(), 1)
    );
}
