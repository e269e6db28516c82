"""Tests the MCP App. Its page comes from `vedette mcp`, and host.js plays the MCP client that shows it."""

import json
import subprocess
from pathlib import Path

import pytest
from mock_sites import XSS_PAYLOAD
from playwright.sync_api import expect
from vedette_instance import FLEET_SIZE

MOCK_HOST_SCRIPT = Path(__file__).with_name("host.js").read_text()


@pytest.fixture(scope="module")
def server(instance):
    """Starts `vedette mcp` for a client that supports MCP Apps, and yields a function that sends it a request."""
    command, pipe = [instance.binary, "mcp", "--read-only"], subprocess.PIPE
    with subprocess.Popen(
        command, env={"VEDETTE_HOME": str(instance.home)}, stdin=pipe, stdout=pipe, text=True
    ) as process:

        def send(**message):
            print(json.dumps({"jsonrpc": "2.0", **message}), file=process.stdin, flush=True)

        def request(method, params):
            send(id=1, method=method, params=params)
            return json.loads(process.stdout.readline())["result"]

        apps = {"extensions": {"io.modelcontextprotocol/ui": {"mimeTypes": ["text/html;profile=mcp-app"]}}}
        client_info = {"name": "host", "version": "1"}
        request("initialize", {"protocolVersion": "2025-11-25", "capabilities": apps, "clientInfo": client_info})
        send(method="notifications/initialized")
        yield request
        process.stdin.close()


@pytest.fixture
def show(open_tab, server):
    """Returns a function that calls a tool and shows its result in the app."""

    def show(tool, capabilities=None, **arguments):
        capabilities = {"serverTools": {}} if capabilities is None else capabilities
        definition = next(item for item in server("tools/list", {})["tools"] if item["name"] == tool)
        html = server("resources/read", {"uri": definition["_meta"]["ui"]["resourceUri"]})["contents"][0]["text"]
        result = server("tools/call", {"name": tool, "arguments": arguments})
        page = open_tab().page
        page.expose_function("callServer", lambda method, params: server(method, params))
        page.evaluate(
            MOCK_HOST_SCRIPT, {"html": html, "input": arguments, "result": result, "capabilities": capabilities}
        )
        return page, page.frame_locator("iframe")

    return show


def test_the_summary_shows_follows_its_host_and_leads_to_the_graph(show):
    page, app = show("graph_summary", project="acme")
    expect(app.locator(".tile.critical b")).to_have_text("1")
    expect(app.locator(".trend li").first).to_contain_text("v1")
    expect(app.locator("a")).to_have_count(0)
    expect(page.locator("iframe")).to_have_attribute(
        "height", str(app.locator("body").evaluate("body => Math.ceil(body.getBoundingClientRect().height)"))
    )
    expect(app.locator("html")).to_have_css("color-scheme", "dark")
    page.evaluate("send({ id: 'last', method: 'ui/resource-teardown', params: {} })")
    page.evaluate("send({ method: 'ui/notifications/host-context-changed', params: { theme: 'light' } })")
    expect(app.locator("html")).to_have_css("color-scheme", "light")

    app.get_by_role("button", name="Graph").click()
    app.get_by_role("button", name="blog.acme.test").click()
    app.get_by_role("button", name="http://blog.acme.test").click()
    expect(app.locator(".center-node")).to_contain_text(XSS_PAYLOAD)
    assert {"jsonrpc": "2.0", "id": "last", "result": {}} in page.evaluate("receivedMessages")


def test_an_agents_query_is_the_centre_of_the_graph(show):
    _, app = show("query_graph", project="fleet", start={"type": "url"}, group_by="technologies")
    expect(app.locator(".center-count")).to_have_text(f"{FLEET_SIZE:,} sites")
    app.get_by_role("region", name="By technologies").get_by_role("button", name="Envoy").click()
    expect(app.locator(".center-count")).to_have_text(f"{FLEET_SIZE // 5:,} sites")


def test_a_group_of_versions_leads_to_its_members(show):
    _, app = show("query_graph", project="fleet", start={"type": "url"}, group_by="versions")
    app.get_by_role("button", name="Nginx: 1.22.1").click()
    expect(app.locator(".center-count")).to_have_text(f"{FLEET_SIZE // 5:,} sites")


def test_a_host_that_allows_no_calls_gets_the_result_alone(show):
    page, app = show("query_graph", capabilities={}, project="acme", start={"type": "url"}, group_by="title")
    expect(app.locator(".rows")).to_contain_text(XSS_PAYLOAD)
    expect(app.locator("img, button")).to_have_count(0)
    assert "tools/call" not in [message.get("method") for message in page.evaluate("receivedMessages")]


def test_a_tool_error_is_shown_as_an_alert(show):
    _, app = show("graph_summary", project="nobody")
    expect(app.get_by_role("alert")).to_contain_text("there is no project")
