"""Tests that the dashboard can be used with the keyboard alone."""

from playwright.sync_api import expect


def test_a_finding_is_found_and_triaged_by_keyboard_alone(open_tab, instance):
    hacker = open_tab()
    keys, heading = hacker.page.keyboard, hacker.page.locator("h1")
    password = instance.add_user("kim", "hacker")
    hacker.page.goto(instance.url)
    expect(hacker.page.get_by_label("User")).to_be_focused()
    keys.type("kim")
    keys.press("Tab")
    keys.type(f"{password}\n")
    expect(heading).to_have_text("Projects")
    keys.type("j\n")
    expect(heading).to_have_text("Overview")
    expect(heading).to_be_focused()
    hacker.tab_to(hacker.page.get_by_role("navigation").get_by_role("link", name="Findings"))
    keys.press("Enter")
    expect(heading).to_have_text("Findings")

    keys.type("/dev.acme.test\n")
    expect(hacker.row("")).to_have_count(2)
    keys.press("Tab")
    hacker.tab_to(hacker.page.get_by_label("Include muted"))
    keys.type("jjk\n")
    expect(heading).to_have_text("A Git repository can be downloaded")

    hacker.tab_to(hacker.button("Mute"))
    keys.press("Enter")
    expect(hacker.dialog.get_by_label("Reason")).to_be_focused()
    keys.press("Escape")
    expect(hacker.button("Mute")).to_be_focused()
    hacker.tab_to(hacker.button("Confirm"))
    keys.press("Enter")
    keys.type("j, k and / are letters here\n")
    expect(hacker.main).to_contain_text("j, k and / are letters here")
    expect(hacker.main).to_be_focused()
    assert instance.finding("exposed_git", "dev.acme.test")["status"] == "confirmed"


def test_the_skip_link_bypasses_the_sidebar_and_the_graph_keeps_the_focus(open_tab):
    client = open_tab("client")
    client.open("acme/graph")
    client.page.reload()
    expect(client.main.locator(".center-node")).to_be_visible()
    client.page.keyboard.press("Tab")
    expect(client.button("Skip to content")).to_be_in_viewport()
    client.page.keyboard.press("Enter")
    expect(client.page.locator("h1")).to_be_focused()
    client.page.keyboard.type("j\n")
    expect(client.main.locator(".center-node h2")).to_have_text("admin.acme.test")
    client.page.keyboard.press("Tab")
    expect(client.button("acme")).to_be_focused()
