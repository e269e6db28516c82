"""The dashboard without a pointer."""

from playwright.sync_api import expect


def test_a_finding_is_found_and_triaged_by_keyboard_alone(visit, world):
    kim = visit()
    keys, heading = kim.page.keyboard, kim.page.locator("h1")
    password = world.add_user("kim", "hacker")
    kim.page.goto(world.url)
    expect(kim.page.get_by_label("User")).to_be_focused()
    keys.type("kim")
    keys.press("Tab")
    keys.type(f"{password}\n")
    expect(heading).to_have_text("Projects")
    keys.type("j\n")
    expect(heading).to_have_text("Overview")
    expect(heading).to_be_focused()
    kim.tab_to(kim.page.get_by_role("navigation").get_by_role("link", name="Findings"))
    keys.press("Enter")
    expect(heading).to_have_text("Findings")

    keys.type("/dev.acme.test\n")
    expect(kim.row("")).to_have_count(2)
    keys.press("Tab")
    kim.tab_to(kim.page.get_by_label("With muted"))
    keys.type("jjk\n")
    expect(heading).to_have_text("A Git repository can be downloaded")

    kim.tab_to(kim.button("Mute"))
    keys.press("Enter")
    expect(kim.dialog.get_by_label("Reason")).to_be_focused()
    keys.press("Escape")
    expect(kim.button("Mute")).to_be_focused()
    kim.tab_to(kim.button("Confirm"))
    keys.press("Enter")
    keys.type("j, k and / are letters here\n")
    expect(kim.main).to_contain_text("j, k and / are letters here")
    expect(kim.main).to_be_focused()
    assert world.finding("exposed_git", "dev.acme.test")["status"] == "confirmed"


def test_the_first_stop_skips_the_sidebar_and_the_graph_keeps_the_focus(visit):
    cleo = visit("client")
    cleo.open("acme/graph")
    cleo.page.reload()
    expect(cleo.main.locator(".hub")).to_be_visible()
    cleo.page.keyboard.press("Tab")
    expect(cleo.button("Skip to the content")).to_be_in_viewport()
    cleo.page.keyboard.press("Enter")
    expect(cleo.page.locator("h1")).to_be_focused()
    cleo.page.keyboard.type("j\n")
    expect(cleo.main.locator(".hub h2")).to_have_text("admin.acme.test")
    cleo.page.keyboard.press("Tab")
    expect(cleo.button("acme")).to_be_focused()
