"""Runs, started and steered from the page."""

import estate
import sites
from playwright.sync_api import expect


def test_a_run_is_started_paused_resumed_and_stopped(visit, world):
    hana = visit("hacker")
    state = hana.main.locator("h2 .badge")
    hana.open("acme/overview")
    hana.button("Start a run").click()
    expect(hana.dialog).to_contain_text("acme.test")
    sites.Sites.answering.clear()
    try:
        hana.answer("Start")
        expect(state).to_have_text("Running")
        expect(hana.row("Sites").first).to_contain_text("Running")
        hana.button("Pause").click()
        expect(state).to_have_text("Paused")
        assert world.call("get_recon_status")["state"] == "paused"
        hana.button("Resume").click()
        expect(state).to_have_text("Running")
        hana.button("Stop").click()
        hana.answer("Stop")
        expect(state).to_have_text("Stopped")
    finally:
        sites.Sites.answering.set()


def test_a_retest_is_watched_to_its_end(visit, world):
    hana = visit("hacker")
    hana.open(f"acme/finding?id={world.finding('login_without_tls', 'admin.acme.test')['id']}")
    hana.button("Retest").click()
    hana.answer("Start")
    expect(hana.main.locator("h2").first).to_have_text("Partial run: checks Completed")
    expect(hana.row("Still there")).to_contain_text("its check failed")


def test_removals_that_were_held_back_are_accepted_in_one_step(visit, world):
    names, leaks = set(estate.NAMES), sites.Sites.leaks
    world.cli("project", "create", "closing")
    world.cli("scope", "exclude", "closing", f"port:1-{world.web - 1}", f"port:{world.web + 1}-65535")
    world.scan("closing")
    try:
        sites.publish(["www"], {})
        world.scan("closing")
    finally:
        estate.NAMES.update(names)
        sites.Sites.leaks = leaks
    hana = visit("hacker")
    hana.open("closing/overview")
    hana.button("Accept the loss").click()
    expect(hana.dialog).to_contain_text("names went unseen at once")
    hana.answer("Accept", Reason="The office has closed.")
    expect(hana.button("Accept the loss")).to_have_count(0)
    left = world.call("list_assets", "closing", type="subdomain")["items"]
    assert [asset["value"] for asset in left] == ["www.acme.test"]


def test_a_start_that_would_be_refused_says_why_beforehand(visit):
    hana = visit("hacker")
    hana.open("blank/runs")
    hana.button("Start a run").click()
    expect(hana.dialog.get_by_role("alert")).to_contain_text("no approved entry")
