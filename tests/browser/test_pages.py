"""What each page shows, and that a target's text stays text."""

import pytest
from playwright.sync_api import expect
from sites import HOSTILE

OF_PROJECT = ["overview", "findings", "inventory", "graph", "changes", "runs", "scope"]


def expect_inert(visitor):
    expect(visitor.main).to_contain_text(HOSTILE)
    expect(visitor.page.locator("body script, img[src=x], [onerror]")).to_have_count(0)


def test_from_sign_in_to_a_triaged_finding_with_hostile_text(visit, world):
    hana = visit("hacker")
    hana.main.get_by_role("link", name="acme").click()
    expect(hana.main.locator(".tile.critical b")).to_have_text("1")
    expect(hana.main.locator(".trend li").first).to_contain_text("v1")
    hana.row("Critical").get_by_role("link").click()
    expect_inert(hana)

    hana.button("Confirm").click()
    hana.answer("Save", Reason=f"Seen: {HOSTILE}")
    expect(hana.page.get_by_role("status")).to_have_text("1 finding is updated.")
    expect(hana.main.locator(".chain li").first).to_contain_text(f"by {hana.user}Seen: {HOSTILE}")
    expect(hana.button("Confirm")).to_have_count(0)
    expect_inert(hana)
    assert world.finding("nuclei", "blog.acme.test")["status"] == "confirmed"

    hana.button("Adjust the risk").click()
    hana.answer("Save", **{"Add to the risk": "-1.5", "Reason": "It is behind the VPN"})
    expect(hana.main.locator(".score b")).to_have_text("7.5")


def test_several_findings_are_triaged_together_or_not_at_all(visit, world):
    hana = visit("hacker")
    hana.open("acme/findings")
    expect(hana.button("Triage selected")).to_be_disabled()
    for title in ("no SPF record", "no DMARC record"):
        hana.row(title).get_by_role("checkbox").check()
    hana.button("Triage selected").click()
    hana.dialog.get_by_label("Decision").select_option("Accept the risk")
    hana.dialog.get_by_label("Reason").fill("It sends no mail")
    hana.button("Save").click()
    expect(hana.dialog.get_by_role("alert")).to_contain_text("Nothing was changed")
    hana.dialog.get_by_label("Decision").select_option("Mark as false positive")
    hana.answer("Save")
    expect(hana.row("no SPF record")).to_have_count(0)
    hana.page.get_by_label("Status").select_option("False positive")
    expect(hana.row("False positive")).to_have_count(2)
    hana.page.reload()
    expect(hana.row("False positive")).to_have_count(2)


def test_the_inventory_is_searched_and_an_asset_says_why_it_is_yours(visit, world):
    hana = visit("hacker")
    hana.open("acme/inventory")
    hana.page.get_by_role("radio", name="Sites").check()
    hana.page.get_by_role("searchbox").fill("blog")
    expect(hana.row("")).to_have_count(1)
    expect_inert(hana)
    hana.page.get_by_role("radio", name="Screenshots").check()
    expect(hana.main.get_by_role("img")).to_have_js_property("naturalWidth", 1280)
    hana.main.get_by_role("img").click()
    site = f"http://blog.acme.test:{world.web}"
    expect(hana.main.locator(".chain li > :first-child")).to_have_text(["acme.test", "blog.acme.test", site])
    expect_inert(hana)

    hana.button("Annotate").click()
    hana.answer("Save", Tags="press, old", Note=HOSTILE)
    hana.button("Annotate").click()
    hana.answer("Save", Tags="press")
    asset = world.call("get_asset", asset=site)
    assert (asset["tags"], asset["note"]) == (["press"], HOSTILE)

    hana.open("acme/asset?value=www.acme.test")
    hana.main.locator(".shot").scroll_into_view_if_needed()
    expect(hana.main.locator(".shot")).to_have_text("No screenshot")


def test_a_long_list_comes_a_page_at_a_time(visit):
    cleo = visit("client")
    cleo.open("fleet/inventory?type=subdomain")
    cleo.button("Show more").click()
    expect(cleo.row("")).to_have_count(100)
    assert len(set(cleo.main.locator("a.lead").all_inner_texts())) == 100
    expect(cleo.button("Show more")).to_be_focused()


def test_two_versions_are_compared(visit):
    hana = visit("hacker")
    hana.open("acme/changes?to=2&type=subdomain")
    expect(hana.row("")).to_have_text(["Addedstaging.acme.testSubdomain", "Removedstatus.acme.testSubdomain"])
    hana.page.get_by_label("Type").select_option("Findings")
    hana.row("Removed").filter(has_text="Exposed git").get_by_role("link").click()
    expect(hana.main.locator(".heading")).to_contain_text("Fixed on shop.acme.test")


def test_the_report_is_saved_as_a_file(visit):
    hana = visit("hacker")
    hana.open("acme/overview")
    hana.button("Report").click()
    with hana.page.expect_download() as download:
        hana.answer("Download")
    assert download.value.suggested_filename == "acme-report.html"
    assert "A Git repository can be downloaded" in download.value.path().read_text()


def test_a_wrong_address_says_what_is_wrong(visit):
    hana = visit("hacker")
    for path, words in {
        "nobody/overview": "there is no project",
        "acme/constructor": "there is no such page",
        "acme/asset?value=..": "names no asset",
        "acme/asset?value=../../../me": "the graph has no asset",
        "acme/finding?id=%3Cb%3E": "<b>",
        "%E0%A4%A/overview": "there is no project",
        "acme/graph?trail=7": "this link to the graph is damaged",
    }.items():
        hana.open(path)
        expect(hana.main.get_by_role("alert")).to_contain_text(words)


@pytest.mark.parametrize("scheme, width", [("light", 1280), ("dark", 360)])
def test_every_page_fits_its_window_full_and_empty(visit, world, scheme, width):
    ada = visit("admin", color_scheme=scheme, viewport={"width": width, "height": 800})
    details = [
        f"asset?value=http://blog.acme.test:{world.web}",
        f"finding?id={world.finding('nuclei', 'blog.acme.test')['id']}",
    ]
    full, empty = [f"acme/{page}" for page in OF_PROJECT + details], [f"blank/{page}" for page in OF_PROJECT]
    for path in [*full, *empty, "projects", "tokens"]:
        ada.open(path)
        assert ada.main.get_by_role("alert").count() == 0, path
        assert ada.page.evaluate("document.documentElement.scrollWidth") <= width, path
        assert path == "tokens" or ada.main.locator(".blank").count() == (path in empty), path


def test_the_theme_follows_the_system_until_it_is_switched(visit):
    cleo = visit("client", color_scheme="dark")
    dark, light = "rgb(12, 18, 24)", "rgb(244, 246, 248)"
    expect(cleo.page.locator("html")).to_have_css("background-color", dark)
    cleo.button("Light or dark").click()
    cleo.page.reload()
    expect(cleo.page.locator("html")).to_have_css("background-color", light)


def test_the_policy_stops_html_and_inline_script_and_the_tests_would_notice(visit, world):
    anyone = visit()
    anyone.page.goto(world.url)
    with pytest.raises(Exception, match="TrustedHTML"):
        anyone.page.evaluate("document.body.innerHTML = '<b>text</b>'")
    with anyone.page.expect_console_message(lambda message: "style-src" in message.text):
        anyone.page.evaluate("document.body.setAttribute('style', 'color: red')")
    assert len(anyone.faults) == 2
    anyone.faults.clear()
