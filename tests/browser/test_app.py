"""The MCP App, from `vedette mcp` into a stand-in for a client's frame."""

import json
import subprocess
from pathlib import Path

import pytest
from playwright.sync_api import expect
from sites import HOSTILE
from world import FLEET

HOST = Path(__file__).with_name("host.js").read_text()


@pytest.fixture(scope="module")
def server(world):
    command, pipe = [world.binary, "mcp", "--read-only"], subprocess.PIPE
    with subprocess.Popen(
        command, env={"VEDETTE_HOME": str(world.home)}, stdin=pipe, stdout=pipe, text=True
    ) as process:

        def send(**message):
            print(json.dumps({"jsonrpc": "2.0", **message}), file=process.stdin, flush=True)

        def request(method, params):
            send(id=1, method=method, params=params)
            return json.loads(process.stdout.readline())["result"]

        apps = {"extensions": {"io.modelcontextprotocol/ui": {"mimeTypes": ["text/html;profile=mcp-app"]}}}
        about = {"name": "host", "version": "1"}
        request("initialize", {"protocolVersion": "2025-11-25", "capabilities": apps, "clientInfo": about})
        send(method="notifications/initialized")
        yield request
        process.stdin.close()


@pytest.fixture
def show(visit, server):
    def show(tool, capabilities=None, **arguments):
        capabilities = {"serverTools": {}} if capabilities is None else capabilities
        definition = next(it for it in server("tools/list", {})["tools"] if it["name"] == tool)
        html = server("resources/read", {"uri": definition["_meta"]["ui"]["resourceUri"]})["contents"][0]["text"]
        result = server("tools/call", {"name": tool, "arguments": arguments})
        page = visit().page
        page.expose_function("callServer", lambda method, params: server(method, params))
        page.evaluate(HOST, {"html": html, "input": arguments, "result": result, "capabilities": capabilities})
        return page, page.frame_locator("iframe")

    return show


def test_the_summary_shows_follows_its_host_and_leads_to_the_graph(show):
    page, app = show("graph_summary", project="acme")
    expect(app.locator(".tile.critical b")).to_have_text("1")
    expect(app.locator(".trend li").first).to_contain_text("v1")
    expect(app.locator("a")).to_have_count(0)
    expect(page.locator("iframe")).to_have_attribute(
        "height", str(app.locator("body").evaluate("it => Math.ceil(it.getBoundingClientRect().height)"))
    )
    expect(app.locator("html")).to_have_css("color-scheme", "dark")
    page.evaluate("send({ id: 'last', method: 'ui/resource-teardown', params: {} })")
    page.evaluate("send({ method: 'ui/notifications/host-context-changed', params: { theme: 'light' } })")
    expect(app.locator("html")).to_have_css("color-scheme", "light")

    app.get_by_role("button", name="Graph").click()
    app.get_by_role("button", name="blog.acme.test").click()
    app.get_by_role("button", name="http://blog.acme.test").click()
    expect(app.locator(".hub")).to_contain_text(HOSTILE)
    assert {"jsonrpc": "2.0", "id": "last", "result": {}} in page.evaluate("heard")


def test_an_agents_walk_is_the_middle_of_the_graph(show):
    _, app = show("query_graph", project="fleet", start={"type": "url"}, group_by="technologies")
    expect(app.locator(".amount")).to_have_text(f"{FLEET:,} sites")
    app.get_by_role("region", name="By technologies").get_by_role("button", name="Envoy").click()
    expect(app.locator(".amount")).to_have_text(f"{FLEET // 5:,} sites")


def test_a_group_of_versions_leads_to_its_members(show):
    _, app = show("query_graph", project="fleet", start={"type": "url"}, group_by="versions")
    app.get_by_role("button", name="Nginx: 1.22.1").click()
    expect(app.locator(".amount")).to_have_text(f"{FLEET // 5:,} sites")


def test_a_host_that_allows_no_calls_gets_the_result_alone(show):
    page, app = show("query_graph", capabilities={}, project="acme", start={"type": "url"}, group_by="title")
    expect(app.locator(".rows")).to_contain_text(HOSTILE)
    expect(app.locator("img, button")).to_have_count(0)
    assert "tools/call" not in [message.get("method") for message in page.evaluate("heard")]


def test_a_refusal_shows_as_one(show):
    _, app = show("graph_summary", project="nobody")
    expect(app.get_by_role("alert")).to_contain_text("there is no project")
