//! Tests of whole crawls against real local servers.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::json;

use crate::inspect::secrets::made_up_key;
use crate::loopback::{RecordedRequest, StubResponse, WebServer};
use crate::model::AssetType::{Parameter, Path};
use crate::model::Presence::{Gone, Seen};
use crate::model::{Stage, random_word};
use crate::stages::Task;
use crate::stages::testing::{ScanResult, TestEstate};

/// A site whose responses depend on the day, which is 1 for the first scan.
struct Fixture {
    estate: TestEstate,
    server: WebServer,
    day: Arc<AtomicUsize>,
}

impl Fixture {
    async fn new(
        respond: impl Fn(&RecordedRequest, usize) -> Option<StubResponse> + Send + Sync + 'static,
    ) -> Self {
        let day = Arc::<AtomicUsize>::default();
        let today = day.clone();
        let respond = move |request: &RecordedRequest| {
            respond(request, today.load(Ordering::SeqCst)).unwrap_or_else(StubResponse::not_found)
        };
        let server = WebServer::start(None, respond).await.unwrap();
        Self {
            estate: TestEstate::new(&[server.port]).await,
            server,
            day,
        }
    }

    async fn scan(&mut self) -> ScanResult {
        self.day.fetch_add(1, Ordering::SeqCst);
        self.estate.scan(&[("www", self.server.port)]).await
    }

    fn was_requested(&self, start: &str) -> bool {
        self.server
            .requests()
            .iter()
            .any(|request| request.path.starts_with(start))
    }
}

fn script(code: impl Into<Vec<u8>>) -> StubResponse {
    StubResponse::new(200, "text/javascript", code)
}

fn api(body: serde_json::Value) -> StubResponse {
    StubResponse::new(200, "application/json", body.to_string())
}

#[tokio::test]
async fn paths_parameters_and_forms_are_recorded_without_changing_state() {
    let mut site = Fixture::new(|request, _| match request.path.as_str() {
        "/" => Some(StubResponse::html(
            "<a href='/find?term=walnut'></a><a href=/logout></a><a href=/broken></a>\
            <img src=/files/a.png>\
            <form method=post action=/orders/create><input name=item value=walnut></form>",
        )),
        "/find" | "/files/" | "/private" => Some(StubResponse::html("Here")),
        "/robots.txt" => Some(StubResponse::new(
            200,
            "text/plain",
            "Disallow: /private\nDisallow: /account/delete",
        )),
        _ => None,
    })
    .await;
    for _ in 0..2 {
        let run = site.scan().await;
        assert_eq!(
            run.paths_of(Path, Seen),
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
            run.paths_of(Parameter, Seen),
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
            .any(|path| site.was_requested(path))
    );
    assert!(
        site.server
            .requests()
            .iter()
            .all(|request| request.method == "GET" || request.path.contains("ql"))
    );
}

#[tokio::test]
async fn a_one_page_site_takes_few_requests_and_a_redirect_only_site_takes_four() {
    let mut site =
        Fixture::new(|request, _| (request.path == "/").then(|| StubResponse::html("Hello"))).await;
    let run = site.scan().await;
    assert!(
        site.server.requests().len() <= 55,
        "{}",
        site.server.requests().len()
    );
    assert_eq!((site.server.connections(), run.0.gaps), (1, Vec::new()));

    let mut redirecting = Fixture::new(|request, _| {
        Some(StubResponse::redirect(&format!(
            "https://www.acme.test{}",
            request.path
        )))
    })
    .await;
    redirecting.scan().await;
    assert_eq!(redirecting.server.requests().len(), 4);
}

#[tokio::test]
async fn a_catch_all_has_no_paths_and_no_findings() {
    let mut site = Fixture::new(|request, _| {
        Some(api(
            json!({ "errors": [{ "message": "no route" }], "path": request.path }),
        ))
    })
    .await;
    let run = site.scan().await;
    assert_eq!(run.paths_of(Path, Seen), ["/"]);
    assert_eq!(run.seen(crate::model::AssetType::Finding), [""; 0]);
}

#[tokio::test]
async fn endless_links_starve_nothing_and_make_no_change() {
    let mut site =
        Fixture::new(
            |request, day| match request.path.split('/').collect::<Vec<_>>()[1..] {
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
    let first = site.scan().await.paths_of(Path, Seen);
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
        (second.paths_of(Path, Seen), second.paths_of(Path, Gone)),
        (first, Vec::new())
    );
}

#[tokio::test]
async fn a_path_is_gone_only_on_evidence() {
    let mut site = Fixture::new(|request, day| match (request.path.as_str(), day) {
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
    assert_eq!(run.paths_of(Path, Seen), ["/", "/kept"]);
    assert_eq!(run.paths_of(Path, Gone), ["/dead"]);
}

#[tokio::test]
async fn scripts_give_endpoints_libraries_and_masked_secrets() {
    let key = made_up_key();
    let planted = key.clone();
    let mut site = Fixture::new(move |request, day| match request.path.as_str() {
        "/" => Some(
            StubResponse::html(format!(
                "<title>{planted}</title>\
                <script src=/app.js></script><a href=/k/{planted}></a>"
            ))
            .header("x-powered-by", &planted)
            .header("set-cookie", "cart=O%3A4%3A%22Cart%22%3A0%3A%7B%7D"),
        ),
        "/app.js" if day == 2 => Some(StubResponse::new(503, "text/plain", "")),
        // The calls come after the part of the body that the first request reads.
        "/app.js" => Some(script(format!(
            "/*! jQuery v1.12.4 */{}get('/api/items?page=1');get('/api/none');\
            a.post('/api/buy');h='cdn.acme.test'",
            " ".repeat(300_000)
        ))),
        "/app.js.map" if day == 1 => Some(api(json!({
            "version": 3, "sources": ["src/a.ts"], "mappings": "",
            "sourcesContent": [format!("id = \"{planted}\"")]
        }))),
        "/api/items" => Some(api(json!([]))),
        path => path.starts_with("/k/A").then(|| StubResponse::html("Key")),
    })
    .await;
    let run = site.scan().await;
    assert_eq!(
        run.paths_of(Path, Seen),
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
        !format!("{:?}", run.0).to_uppercase().contains(&key[4..])
            && !site.was_requested("/api/buy")
    );

    let unreadable = site.scan().await;
    assert!(!unreadable.fixes("secret_in_script"));
    let fixed = site.scan().await;
    assert!(fixed.fixes("secret_in_script") && fixed.findings("secret_in_script").is_empty());
}

#[tokio::test]
async fn a_script_on_another_host_is_read_for_both() {
    let mut site =
        Fixture::new(
            |request, _| match (request.host.as_str(), request.path.as_str()) {
                ("www.acme.test", "/") => Some(StubResponse::html(format!(
                    "<script src=//{}/a.js></script>",
                    request.header("host")?.replace("www", "cdn")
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
        site.estate.clear_previous_version();
        let run = site.estate.scan(&order).await;
        assert_eq!(run.paths_of(Path, Seen), ["/a.js", "/", "/me"]);
        assert_eq!(run.findings("secret_in_script")[0]["host"], "cdn.acme.test");
    }
}

#[tokio::test]
async fn apis_are_found_and_only_read() {
    let mut site = Fixture::new(|request, _| match request.path.as_str() {
        "/openapi.yaml" => Some(StubResponse::new(
            200,
            "application/yaml",
            "openapi: 3.0.3\nservers: [{url: 'http://localhost/v1'}]\n\
            paths:\n  /pets: {get: {}}\n  /pets/{id}: {get: {}}\n  /feed: {post: {}}",
        )),
        "/v1/pets" => Some(api(json!([]))),
        "/api/graphql" if request.method == "POST" => Some(api(json!({
            "data": { "__typename": "Query", "__schema": { "types": [] } }
        }))),
        "/collections" => Some(api(
            json!({ "result": { "collections": [] }, "status": "ok" }),
        )),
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
        assert_eq!(run.paths_of(Path, Seen), paths);
        assert_eq!(
            (
                run.findings("graphql_introspection").len(),
                run.findings("ai_surface_open").len()
            ),
            (1, 1)
        );
    }
    assert!(!site.was_requested("/v1/feed") && !site.was_requested("/v1/pets/"));

    site.estate.settings.stages_off = vec![Stage::Graphql, Stage::AiSurfaces];
    let run = site.scan().await;
    assert_eq!(run.paths_of(Path, Gone), [""; 0]);
    assert!(!run.fixes("graphql_introspection") && !run.fixes("ai_surface_open"));
}

#[tokio::test]
async fn archived_urls_count_only_if_they_still_answer() {
    let mut site = Fixture::new(|request, _| {
        (request.path == "/report.php").then(|| StubResponse::html("Report"))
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
    assert_eq!(run.paths_of(Path, Seen), ["/report.php"]);
    assert_eq!(run.paths_of(Parameter, Seen), ["/report.php?token"]);
    assert!(site.was_requested("/dead") && !format!("{:?}", run.0).contains("walnut"));
}

#[tokio::test]
async fn the_users_words_and_fingerprints_are_used() {
    let mut site = Fixture::new(|request, _| match request.path.as_str() {
        "/" if request.query.split('&').any(|pair| pair == "verbose=1") => {
            Some(StubResponse::html("Kiln, with a trace"))
        }
        "/" => Some(StubResponse::html(format!(
            "Kiln <link href='/?{}'>",
            request.query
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
    assert_eq!(run.paths_of(Path, Seen), ["/", "/cellar"]);
    assert_eq!(run.paths_of(Parameter, Seen), ["/?verbose"]);
    assert_eq!(
        run.attributes(&site.server.port.to_string())["technologies"],
        json!(["Kiln"])
    );
    assert!(
        site.server
            .requests()
            .iter()
            .all(|request| !request.query.contains("delete"))
    );
}

#[tokio::test]
async fn a_site_is_found_and_crawled_over_one_connection() {
    let mut site = Fixture::new(|request, _| {
        (request.path == "/").then(|| StubResponse::html("<title>Home</title>"))
    })
    .await;
    site.scan().await;
    let fronts = site
        .server
        .requests()
        .into_iter()
        .filter(|request| request.path == "/" && request.query.is_empty());
    // The front page is requested once to find the site, and once after its checks.
    assert_eq!((fronts.count(), site.server.connections()), (2, 1));
}

#[tokio::test]
async fn concurrent_guesses_are_each_sent_once_and_matched_to_their_responses() {
    let respond = |request: &RecordedRequest| match request.path.as_str() {
        "/" | "/admin" | "/health" => {
            StubResponse::html(format!("<title>{}</title>", random_word()))
        }
        _ => StubResponse::not_found(),
    };
    let server = WebServer::start(Some(crate::net::testing::http2()), respond)
        .await
        .unwrap();
    let mut estate = TestEstate::new(&[server.port]).await;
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
        estate.scan(&[]).await.paths_of(Path, Seen),
        ["/", "/admin", "/health"]
    );
    let request: Vec<_> = server
        .requests()
        .into_iter()
        .map(|request| (request.path, request.query))
        .filter(|it| it.0 != "/")
        .collect();
    assert_eq!(
        (
            std::collections::BTreeSet::from_iter(&request).len(),
            server.connections()
        ),
        (request.len(), 1)
    );
}
