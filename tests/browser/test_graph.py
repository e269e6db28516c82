"""The graph of a large estate: few things are drawn, and each count is that of what lies behind it."""

import pytest
from playwright.sync_api import expect
from world import FLEET

MOST_DRAWN = 35


def enter(visitor, twig):
    """Goes into a group, and gives whether it was a single asset."""
    label, count = twig.get_attribute("title"), twig.locator("b").all_inner_texts()
    twig.click()
    expect(visitor.main.locator(".crumb[aria-current]")).to_have_text(
        "Addresses" if label.startswith("All their") else label
    )
    visitor.settle()
    assert visitor.main.locator(".amount b").all_inner_texts() == count, label
    assert visitor.main.locator(".twig").count() <= MOST_DRAWN and visitor.main.get_by_role("alert").count() == 0
    return not count


@pytest.mark.parametrize("lane", [0, 1], ids=["names", "addresses"])
def test_the_largest_groups_lead_down_to_one_asset(visit, lane):
    cleo = visit("client")
    cleo.open("fleet/graph")
    expect(cleo.main.locator(".amount b")).to_have_text(f"{FLEET + 1:,}")
    expect(cleo.main.locator(".ribbons path")).to_have_count(cleo.main.locator(".twig").count())
    twig = cleo.main.locator(".lane").nth(lane).locator(".twig").first
    for _ in range(10):
        if enter(cleo, twig):
            break
        twig = cleo.main.locator(".twig").first
    value = cleo.main.locator(".hub h2").text_content()
    cleo.main.get_by_role("link", name="Details").click()
    expect(cleo.page.locator("h1")).to_have_text(value)


def test_a_walk_across_types_can_be_reloaded_and_gone_back_along(visit):
    hana = visit("hacker")
    hana.open("fleet/graph")

    def twig(label):
        return hana.main.get_by_title(label, exact=True)

    expect(twig("*.us.fleet.example").locator("b")).to_have_text(f"{FLEET // 4:,}")
    for label in ("*.us.fleet.example", "Port 22", "All their addresses"):
        enter(hana, twig(label))
    hana.page.reload()
    expect(hana.main.locator(".crumb")).to_have_text(["fleet", "*.us.fleet.example", "Port 22", "Addresses"])
    hana.page.go_back()
    expect(hana.main.locator(".hub h2")).to_have_text("Port 22")
    hana.button("fleet").click()
    expect(hana.main.locator(".hub h2")).to_have_text("fleet")
    enter(hana, twig("Low"))
    expect(hana.row("outdated-tls").first).to_be_visible()


def test_names_and_addresses_of_any_shape_are_split(visit, world):
    page = visit().page
    page.goto(world.url)

    def split(function, *arguments):
        run = "async ([name, all]) => (await import('./dashboard/views/patterns.js'))[name](...all)"
        return {part["pattern"]: part["count"] for part in page.evaluate(run, [function, arguments])}

    flat = [f"host-{n:05}.a.test" for n in range(20_000)]
    assert split("splitNames", flat, "*.a.test") == {"host-0*.a.test": 10_000, "host-1*.a.test": 10_000}
    words = [f"{a}{b}{c}.a.test" for a in "xy" for b in "abcdefghij" for c in "abcdefghij"]
    assert split("splitNames", words, "*.a.test") == {"x*.a.test": 100, "y*.a.test": 100}
    assert split("splitNames", ["w.a.test", "w1.a.test", "w.b.test"], "w*.a.test") == {"w.a.test": 1, "w1.a.test": 1}
    assert split("splitNames", [], "*.a.test") == {}
    names = ["x.a.co.uk", "y.x.a.co.uk", "z.y.b.test"]
    assert split("splitDomains", names, ["a.co.uk"]) == {"*.a.co.uk": 2, "*.b.test": 1}

    addresses = ["192.0.2.1", "192.0.2.2", "192.0.3.1", "2001:db8::1", "2001:db8:0:1::1", "2001:db8:0:1::2"]
    blocks = {"192.0.2.0/24": 2, "192.0.3.0/24": 1, "2001:db8:0:0::/64": 1, "2001:db8:0:1::/64": 2}
    assert split("splitAddresses", addresses) == blocks
    assert split("splitAddresses", addresses, "2001:db8:0:1::/64") == {"2001:db8:0:1::1": 1, "2001:db8:0:1::2": 1}
