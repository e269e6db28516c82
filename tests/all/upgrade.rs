//! Upgrading a home of format 1: no data is lost, and its findings stay as safe from false fixes as
//! new ones.

use serde_json::json;
use vedette::loopback::StubResponse;

use crate::support::World;

/// SQL that undoes every migration after 0006.
const BACK_TO_FORMAT_1: &str = "DROP INDEX states_of_seeds; DROP TABLE held_removals;
    ALTER TABLE states DROP COLUMN gone; ALTER TABLE states DROP COLUMN seed; ALTER TABLE states \
    DROP COLUMN resolves;
    ALTER TABLE states DROP COLUMN rotating; ALTER TABLE states DROP COLUMN second_hand;
    ALTER TABLE assets DROP COLUMN places; ALTER TABLE findings DROP COLUMN vetted;
    ALTER TABLE draft_assets DROP COLUMN answers; ALTER TABLE draft_assets DROP COLUMN rotating;
    DELETE FROM _sqlx_migrations WHERE version > 6";

#[tokio::test(flavor = "multi_thread")]
async fn an_upgraded_format_1_home_gives_the_same_results_and_can_still_scan() {
    let world = World::new(&["www", "dev"]).await;
    world.estate.expose_git("dev.acme.test", true);
    world.scan().await;
    let finding = world.git_finding("dev.acme.test").await;
    for status in ["confirmed", "retest_required"] {
        world
            .call(
                "update_findings",
                json!({ "findings": [finding], "status": status, "reason": "looked" }),
            )
            .await;
    }
    let home = &world.home;
    let results = async || {
        let mut results = Vec::new();
        for tool in [
            "list_assets",
            "list_findings",
            "graph_summary",
            "list_changes",
        ] {
            results.push(home.cli(&["call", tool, r#"{"project": "acme"}"#]).await);
        }
        let flags = "SELECT count(*) FROM states WHERE seed = 1 OR resolves = 1";
        (
            results,
            home.sql(flags).await,
            home.sql("SELECT count(*) FROM findings WHERE vetted = 1")
                .await,
        )
    };
    let before = results().await;
    assert_eq!((before.1, before.2), (Some(4), Some(1)));
    for statement in BACK_TO_FORMAT_1.split(';') {
        home.sql(statement).await;
    }
    assert_eq!(results().await, before);

    world.estate.expose_git("dev.acme.test", false);
    for (front, is_open) in [
        (
            Some(StubResponse::html("<title>Guest network</title>")),
            true,
        ),
        (None, false),
    ] {
        world.estate.set_page("dev.acme.test/", front);
        home.cli(&["scan", "acme.test", "--project", "acme", "--yes"])
            .await;
        assert_eq!(
            home.cli(&["findings", "acme", "--json"])
                .await
                .contains("exposed_git"),
            is_open
        );
    }
}
