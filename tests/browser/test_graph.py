"""Tests the graph of a large project: it draws few nodes, and each node's count matches the assets behind it."""

import pytest
from playwright.sync_api import expect
from vedette_instance import FLEET_SIZE

MAX_NODES = 35


def drill_down(tab, node):
    """Selects a node, checks that the new centre has the node's count, and returns whether it is a single asset."""
    label, count = node.get_attribute("title"), node.locator("b").all_inner_texts()
    node.click()
    expect(tab.main.locator(".breadcrumb[aria-current]")).to_have_text(
        "IP addresses" if label.startswith("All their") else label
    )
    tab.wait_until_idle()
    assert tab.main.locator(".center-count b").all_inner_texts() == count, label
    assert tab.main.locator(".graph-node").count() <= MAX_NODES and tab.main.get_by_role("alert").count() == 0
    return not count


@pytest.mark.parametrize("group_index", [0, 1], ids=["names", "addresses"])
def test_the_largest_groups_lead_down_to_one_asset(open_tab, group_index):
    client = open_tab("client")
    client.open("fleet/graph")
    expect(client.main.locator(".center-count b")).to_have_text(f"{FLEET_SIZE + 1:,}")
    expect(client.main.locator(".ribbons path")).to_have_count(client.main.locator(".graph-node").count())
    node = client.main.locator(".node-group").nth(group_index).locator(".graph-node").first
    for _ in range(10):
        if drill_down(client, node):
            break
        node = client.main.locator(".graph-node").first
    value = client.main.locator(".center-node h2").text_content()
    client.main.get_by_role("link", name="Details").click()
    expect(client.page.locator("h1")).to_have_text(value)


def test_the_breadcrumbs_survive_a_reload_and_the_back_button(open_tab):
    hacker = open_tab("hacker")
    hacker.open("fleet/graph")

    def node(label):
        return hacker.main.get_by_title(label, exact=True)

    expect(node("*.us.fleet.example").locator("b")).to_have_text(f"{FLEET_SIZE // 4:,}")
    for label in ("*.us.fleet.example", "Port 22", "All their IP addresses"):
        drill_down(hacker, node(label))
    hacker.page.reload()
    expect(hacker.main.locator(".breadcrumb")).to_have_text(["fleet", "*.us.fleet.example", "Port 22", "IP addresses"])
    hacker.page.go_back()
    expect(hacker.main.locator(".center-node h2")).to_have_text("Port 22")
    hacker.button("fleet").click()
    expect(hacker.main.locator(".center-node h2")).to_have_text("fleet")
    drill_down(hacker, node("Low"))
    expect(hacker.row("outdated-tls").first).to_be_visible()


def test_names_and_addresses_of_any_shape_are_grouped(open_tab, instance):
    page = open_tab().page
    page.goto(instance.url)

    def group(function, *arguments):
        run = "async ([name, all]) => (await import('./dashboard/views/graph-grouping.js'))[name](...all)"
        return {part["pattern"]: part["count"] for part in page.evaluate(run, [function, arguments])}

    flat = [f"host-{n:05}.a.test" for n in range(20_000)]
    assert group("groupHostnames", flat, "*.a.test") == {"host-0*.a.test": 10_000, "host-1*.a.test": 10_000}
    words = [f"{a}{b}{c}.a.test" for a in "xy" for b in "abcdefghij" for c in "abcdefghij"]
    assert group("groupHostnames", words, "*.a.test") == {"x*.a.test": 100, "y*.a.test": 100}
    assert group("groupHostnames", ["w.a.test", "w1.a.test", "w.b.test"], "w*.a.test") == {
        "w.a.test": 1,
        "w1.a.test": 1,
    }
    assert group("groupHostnames", [], "*.a.test") == {}
    names = ["x.a.co.uk", "y.x.a.co.uk", "z.y.b.test"]
    assert group("groupByDomain", names, ["a.co.uk"]) == {"*.a.co.uk": 2, "*.b.test": 1}

    addresses = ["192.0.2.1", "192.0.2.2", "192.0.3.1", "2001:db8::1", "2001:db8:0:1::1", "2001:db8:0:1::2"]
    blocks = {"192.0.2.0/24": 2, "192.0.3.0/24": 1, "2001:db8:0:0::/64": 1, "2001:db8:0:1::/64": 2}
    assert group("groupAddresses", addresses) == blocks
    assert group("groupAddresses", addresses, "2001:db8:0:1::/64") == {"2001:db8:0:1::1": 1, "2001:db8:0:1::2": 1}
