"""Tests starting, pausing, resuming and stopping runs from the dashboard."""

import estate
import mock_sites
from playwright.sync_api import expect


def test_a_run_is_started_paused_resumed_and_stopped(open_tab, instance):
    hacker = open_tab("hacker")
    state = hacker.main.locator("h2 .badge")
    hacker.open("acme/overview")
    hacker.button("Start a run").click()
    expect(hacker.dialog).to_contain_text("acme.test")
    mock_sites.SiteHandler.unblocked.clear()
    try:
        hacker.submit_dialog("Start")
        expect(state).to_have_text("Running")
        expect(hacker.row("Sites").first).to_contain_text("Running")
        hacker.button("Pause").click()
        expect(state).to_have_text("Paused")
        assert instance.call("get_recon_status")["state"] == "paused"
        hacker.button("Resume").click()
        expect(state).to_have_text("Running")
        hacker.button("Stop").click()
        hacker.submit_dialog("Stop")
        expect(state).to_have_text("Stopped")
    finally:
        mock_sites.SiteHandler.unblocked.set()


def test_a_retest_is_watched_to_its_end(open_tab, instance):
    hacker = open_tab("hacker")
    hacker.open(f"acme/finding?id={instance.finding('login_without_tls', 'admin.acme.test')['id']}")
    hacker.button("Retest").click()
    hacker.submit_dialog("Start")
    expect(hacker.main.locator("h2").first).to_have_text("Partial run: checks Completed")
    expect(hacker.row("Still present")).to_contain_text("its check failed")


def test_pending_removals_are_accepted_in_one_step(open_tab, instance):
    names, exposed_files = set(estate.NAMES), mock_sites.SiteHandler.exposed_files
    instance.cli("project", "create", "closing")
    instance.cli(
        "scope", "exclude", "closing", f"port:1-{instance.http_port - 1}", f"port:{instance.http_port + 1}-65535"
    )
    instance.scan("closing")
    try:
        mock_sites.set_subdomains(["www"], {})
        instance.scan("closing")
    finally:
        estate.NAMES.update(names)
        mock_sites.SiteHandler.exposed_files = exposed_files
    hacker = open_tab("hacker")
    hacker.open("closing/overview")
    hacker.button("Accept removals").click()
    expect(hacker.dialog).to_contain_text("names went unseen at once")
    hacker.submit_dialog("Accept", Reason="The office has closed.")
    expect(hacker.button("Accept removals")).to_have_count(0)
    left = instance.call("list_assets", "closing", type="subdomain")["items"]
    assert [asset["value"] for asset in left] == ["www.acme.test"]


def test_a_start_that_would_be_refused_says_why_beforehand(open_tab):
    hacker = open_tab("hacker")
    hacker.open("blank/runs")
    hacker.button("Start a run").click()
    expect(hacker.dialog.get_by_role("alert")).to_contain_text("no approved entry")
