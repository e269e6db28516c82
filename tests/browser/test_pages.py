"""Tests what each page shows, and that text from a scanned target is never rendered as HTML."""

import pytest
from mock_sites import XSS_PAYLOAD
from playwright.sync_api import expect

PROJECT_PAGES = ["overview", "findings", "inventory", "graph", "changes", "runs", "scope"]


def expect_payload_is_text(tab):
    expect(tab.main).to_contain_text(XSS_PAYLOAD)
    expect(tab.page.locator("body script, img[src=x], [onerror]")).to_have_count(0)


def test_from_sign_in_to_a_triaged_finding_with_an_xss_payload(open_tab, instance):
    hacker = open_tab("hacker")
    hacker.main.get_by_role("link", name="acme").click()
    expect(hacker.main.locator(".tile.critical b")).to_have_text("1")
    expect(hacker.main.locator(".trend li").first).to_contain_text("v1")
    hacker.row("Critical").get_by_role("link").click()
    expect_payload_is_text(hacker)

    hacker.button("Confirm").click()
    hacker.submit_dialog("Save", Reason=f"Seen: {XSS_PAYLOAD}")
    expect(hacker.page.get_by_role("status")).to_have_text("1 finding updated.")
    expect(hacker.main.locator(".timeline li").first).to_contain_text(f"by {hacker.user}Seen: {XSS_PAYLOAD}")
    expect(hacker.button("Confirm")).to_have_count(0)
    expect_payload_is_text(hacker)
    assert instance.finding("nuclei", "blog.acme.test")["status"] == "confirmed"

    hacker.button("Adjust the risk").click()
    hacker.submit_dialog("Save", **{"Risk adjustment": "-1.5", "Reason": "It is behind the VPN"})
    expect(hacker.main.locator(".score b")).to_have_text("7.5")


def test_several_findings_are_triaged_together_or_not_at_all(open_tab, instance):
    hacker = open_tab("hacker")
    hacker.open("acme/findings")
    expect(hacker.button("Triage selected")).to_be_disabled()
    for title in ("no SPF record", "no DMARC record"):
        hacker.row(title).get_by_role("checkbox").check()
    hacker.button("Triage selected").click()
    hacker.dialog.get_by_label("Decision").select_option("Accept the risk")
    hacker.dialog.get_by_label("Reason").fill("It sends no mail")
    hacker.button("Save").click()
    expect(hacker.dialog.get_by_role("alert")).to_contain_text("Nothing was changed")
    hacker.dialog.get_by_label("Decision").select_option("Mark as false positive")
    hacker.submit_dialog("Save")
    expect(hacker.row("no SPF record")).to_have_count(0)
    hacker.page.get_by_label("Status").select_option("False positive")
    expect(hacker.row("False positive")).to_have_count(2)
    hacker.page.reload()
    expect(hacker.row("False positive")).to_have_count(2)


def test_the_inventory_is_searched_and_an_asset_shows_its_discovery_path(open_tab, instance):
    hacker = open_tab("hacker")
    hacker.open("acme/inventory")
    hacker.page.get_by_role("radio", name="Sites").check()
    hacker.page.get_by_role("searchbox").fill("blog")
    expect(hacker.row("")).to_have_count(1)
    expect_payload_is_text(hacker)
    hacker.page.get_by_role("radio", name="Screenshots").check()
    expect(hacker.main.get_by_role("img")).to_have_js_property("naturalWidth", 1280)
    hacker.main.get_by_role("img").click()
    site = f"http://blog.acme.test:{instance.http_port}"
    expect(hacker.main.locator(".timeline li > :first-child")).to_have_text(["acme.test", "blog.acme.test", site])
    expect_payload_is_text(hacker)

    hacker.button("Annotate").click()
    hacker.submit_dialog("Save", Tags="press, old", Note=XSS_PAYLOAD)
    hacker.button("Annotate").click()
    hacker.submit_dialog("Save", Tags="press")
    asset = instance.call("get_asset", asset=site)
    assert (asset["tags"], asset["note"]) == (["press"], XSS_PAYLOAD)

    hacker.open("acme/asset?value=www.acme.test")
    hacker.main.locator(".screenshot").scroll_into_view_if_needed()
    expect(hacker.main.locator(".screenshot")).to_have_text("No screenshot")


def test_a_long_list_is_paginated(open_tab):
    client = open_tab("client")
    client.open("fleet/inventory?type=subdomain")
    client.button("Show more").click()
    expect(client.row("")).to_have_count(100)
    assert len(set(client.main.locator("a.item-title").all_inner_texts())) == 100
    expect(client.button("Show more")).to_be_focused()


def test_two_versions_are_compared(open_tab):
    hacker = open_tab("hacker")
    hacker.open("acme/changes?to=2&type=subdomain")
    expect(hacker.row("")).to_have_text(["Addedstaging.acme.testSubdomain", "Removedstatus.acme.testSubdomain"])
    hacker.page.get_by_label("Type").select_option("Findings")
    hacker.row("Removed").filter(has_text="Exposed git").get_by_role("link").click()
    expect(hacker.main.locator(".page-header")).to_contain_text("Fixed on shop.acme.test")


def test_the_report_is_saved_as_a_file(open_tab):
    hacker = open_tab("hacker")
    hacker.open("acme/overview")
    hacker.button("Report").click()
    with hacker.page.expect_download() as download:
        hacker.submit_dialog("Download")
    assert download.value.suggested_filename == "acme-report.html"
    assert "A Git repository can be downloaded" in download.value.path().read_text()


def test_an_invalid_url_shows_a_specific_error(open_tab):
    hacker = open_tab("hacker")
    for path, message in {
        "nobody/overview": "there is no project",
        "acme/constructor": "there is no such page",
        "acme/asset?value=..": "names no asset",
        "acme/asset?value=../../../me": "the graph has no asset",
        "acme/finding?id=%3Cb%3E": "<b>",
        "%E0%A4%A/overview": "there is no project",
        "acme/graph?trail=7": "this link to the graph is invalid",
    }.items():
        hacker.open(path)
        expect(hacker.main.get_by_role("alert")).to_contain_text(message)
        expect(hacker.main.get_by_role("alert")).not_to_contain_text("list_")


def test_advice_to_call_a_tool_is_dropped_from_messages(open_tab, instance):
    page = open_tab().page
    page.goto(instance.url)
    script = "async (message) => (await import('./dashboard/lib/format.js')).withoutToolAdvice(message)"
    for message, shown in {
        "this project has had no run; call start_recon": "this project has had no run",
        "The graph has no such host. preflight says whether it is in scope.": "The graph has no such host.",
        "there is no project `list_a`; list_projects gives the names": "there is no project `list_a`",
        "it is too soon; wait, or lower start_interval": "it is too soon; wait, or lower start_interval",
    }.items():
        assert page.evaluate(script, message) == shown


@pytest.mark.parametrize("scheme, width", [("light", 1280), ("dark", 360)])
def test_every_page_fits_its_window_full_and_empty(open_tab, instance, scheme, width):
    admin = open_tab("admin", color_scheme=scheme, viewport={"width": width, "height": 800})
    details = [
        f"asset?value=http://blog.acme.test:{instance.http_port}",
        f"finding?id={instance.finding('nuclei', 'blog.acme.test')['id']}",
    ]
    full, empty = [f"acme/{page}" for page in PROJECT_PAGES + details], [f"blank/{page}" for page in PROJECT_PAGES]
    for path in [*full, *empty, "projects", "tokens"]:
        admin.open(path)
        assert admin.main.get_by_role("alert").count() == 0, path
        assert admin.page.evaluate("document.documentElement.scrollWidth") <= width, path
        assert path == "tokens" or admin.main.locator(".empty-state").count() == (path in empty), path


def test_the_theme_follows_the_system_until_it_is_switched(open_tab):
    client = open_tab("client", color_scheme="dark")
    dark, light = "rgb(12, 18, 24)", "rgb(244, 246, 248)"
    expect(client.page.locator("html")).to_have_css("background-color", dark)
    client.button("Switch theme").click()
    client.page.reload()
    expect(client.page.locator("html")).to_have_css("background-color", light)


def test_the_csp_blocks_html_and_inline_script_and_the_tests_would_notice(open_tab, instance):
    anonymous = open_tab()
    anonymous.page.goto(instance.url)
    with pytest.raises(Exception, match="TrustedHTML"):
        anonymous.page.evaluate("document.body.innerHTML = '<b>text</b>'")
    with anonymous.page.expect_console_message(lambda message: "style-src" in message.text):
        anonymous.page.evaluate("document.body.setAttribute('style', 'color: red')")
    assert len(anonymous.errors) == 2
    anonymous.errors.clear()
