"""Scans the lab once, and answers users' typical questions over MCP. `.ci/lab-questions` runs it.

Each question may take three tool calls and 10,000 bytes of results. Its answer is compared with the lab's answer key,
or with a full listing from the command line. If HOME already holds a scan, that scan is reused.

Usage: questions.py BINARY HOME
"""

import json
import os
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from lab_support import ANSWER_KEY, APEX, print_result

BINARY, HOME = sys.argv[1], Path(sys.argv[2])
ENVIRONMENT = os.environ | {"VEDETTE_HOME": str(HOME)}
MAX_CALLS, MAX_BYTES = 3, 10_000
# These settings turn off the stages that send the most requests to each site. No question needs their results.
SETTINGS = ["max_path_words=0", "stages_off=permute,graphql,ai_surfaces,origins"]
ENABLED_CHECKS = {"exposed_git", "redis_no_auth", "tls_expired", "dangling_cname", "dmarc_missing", "secret_in_script"}
Json = dict[str, Any]


def vedette(*arguments: str) -> str:
    return subprocess.check_output([BINARY, *arguments], env=ENVIRONMENT, text=True)


def list_json(command: str) -> list[Json]:
    return [json.loads(line) for line in vedette(command, "lab", "--json").splitlines()]


class Agent:
    """An MCP client that counts its tool calls and the bytes of their results."""

    def __init__(self) -> None:
        pipe = subprocess.PIPE
        self.server = subprocess.Popen([BINARY, "mcp"], env=ENVIRONMENT, stdin=pipe, stdout=pipe, text=True)
        self.calls = self.bytes = 0
        client = {"name": "questions", "version": "1"}
        self.request("initialize", {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client})
        self._send({"method": "notifications/initialized"})

    def __call__(self, tool: str, **arguments: Any) -> Json:
        result = self.request("tools/call", {"name": tool, "arguments": {"project": "lab", **arguments}})
        text = result["content"][0]["text"]
        self.calls, self.bytes = self.calls + 1, self.bytes + len(text.encode())
        return {"error": text} if result.get("isError") else result["structuredContent"]

    def request(self, method: str, params: Json) -> Json:
        self._send({"id": 1, "method": method, "params": params})
        assert self.server.stdout
        return json.loads(self.server.stdout.readline())["result"]

    def _send(self, message: Json) -> None:
        print(json.dumps({"jsonrpc": "2.0", **message}), file=self.server.stdin, flush=True)


def scan(agent: Agent) -> None:
    checks = agent.request("resources/read", {"uri": "vedette://checks"})["contents"][0]["text"].split("`")[1::2]
    vedette("project", "create", "lab")
    vedette("project", "set", "lab", *SETTINGS, f"checks_off={','.join(set(checks) - ENABLED_CHECKS)}")
    vedette("scope", "add", "lab", *ANSWER_KEY["scope"])
    vedette("scope", "exclude", "lab", *ANSWER_KEY["exclusions"])
    started, status = time.monotonic(), agent("start_recon")
    while not status["ended_at"]:
        status = agent("get_recon_status", wait_seconds=50)
    print_result("seconds of the scan", round(time.monotonic() - started), status["state"] == "completed")


QUESTIONS: list[tuple[str, Callable[[Agent], None]]] = []
ASSETS: list[Json] = []
FINDINGS: list[Json] = []


def question(text: str) -> Callable[[Callable[[Agent], None]], None]:
    """Registers the decorated function as the test of a question."""
    return lambda answer: QUESTIONS.append((text, answer))


def where(field: str, op: str, value: object = None) -> Json:
    condition: Json = {"field": field, "op": op}
    if value is not None:
        condition["value"] = value
    return condition


def attributes_by_value(*types: str) -> dict[str, Json]:
    return {asset["value"]: asset["attributes"] for asset in ASSETS if asset["type"] in types}


def expected_from_key(part: str, *cases: str) -> list[Any]:
    """Returns one part of the answer key, limited to the given lab cases if there are any."""
    return [value for value, case in ANSWER_KEY[part] if not cases or case in cases]


def host_with(check: str) -> str:
    return next(host for check_id, host in expected_from_key("findings") if check_id == check)


def assert_equal(found: object, expected: object) -> None:
    """An empty expectation also fails, because it would mean that the question tests nothing."""
    assert expected and found == expected, f"{found!r:.600} is not {expected!r:.600}"


def values(page: Json, field: str = "value") -> set[str]:
    assert page["next_cursor"] is None, "the answer has more than one page"
    return {item[field] for item in page["items"]}


def groups(page: Json) -> Counter[str | None]:
    return Counter({item["group"]: item["count"] for item in page["items"]})


def services_at(addresses: Iterable[str]) -> set[str]:
    return {service for service in expected_from_key("services") if service.split(":")[0] in addresses}


@question("How big is our attack surface?")
def _(agent: Agent) -> None:
    counts = agent("graph_summary")["counts"]
    assert_equal(counts, Counter(asset["type"] for asset in ASSETS))
    assert counts["domain"] + counts["subdomain"] >= len(ANSWER_KEY["hosts"])


@question("What should we fix first, and how?")
def _(agent: Agent) -> None:
    worst = agent("get_finding", finding=agent("graph_summary")["top_risks"][0]["id"])
    assert_equal((worst["risk"], worst["check"]), (max(item["risk"] for item in FINDINGS), "redis_no_auth"))
    assert worst["remedy"] and worst["evidence"]


@question("Which hosts run nginx older than 1.24?")
def _(agent: Agent) -> None:
    # The lab's nginx hides its version, so "none" would be the wrong answer.
    older = agent("list_assets", where=[where("versions.nginx", "lt", "1.24")], fields=["versions"])
    assert older["total"] == 0 and "hides its version" in older["next"], older
    by_version = agent(
        "query_graph", start={"type": "url", "where": [where("technologies", "eq", "nginx")]}, group_by="versions.nginx"
    )
    assert_equal(
        groups(by_version),
        {None: sum("nginx" in site.get("technologies", []) for site in attributes_by_value("url").values())},
    )


@question("Is any OpenSSH older than 9.8?")
def _(agent: Agent) -> None:
    older = agent("list_assets", where=[where("versions.openssh", "lt", "9.8")], fields=["version"])
    assert_equal(
        values(older),
        {value for value, item in attributes_by_value("service").items() if "OpenSSH_9.2" in item.get("banner", "")},
    )


@question("What is new since Monday?")
def _(agent: Agent) -> None:
    counts = agent("list_changes", since="monday", count=True)["counts"]
    assert_equal([counts["url"]["added"], counts["finding"]["added"]], [len(attributes_by_value("url")), len(FINDINGS)])
    assert_equal(
        values(agent("list_changes", since="monday", type="finding"), "finding"), {item["id"] for item in FINDINGS}
    )


@question("Which findings did the last scan add?")
def _(agent: Agent) -> None:
    assert_equal(
        values(agent("compare_versions", type="finding", change="added"), "finding"), {item["id"] for item in FINDINGS}
    )


@question("Why do you think this host is ours?")
def _(agent: Agent) -> None:
    host = next(host for _, host in expected_from_key("findings", "chain_of_leads"))
    chain = agent("get_asset", asset=host)["evidence"]
    assert_equal([chain[0]["value"], chain[0]["found_by"], chain[-1]["value"]], [APEX, "scope", host])
    assert {"certificate", "script", "redirect"} <= {link["found_by"] for link in chain}, chain


@question("What shares this certificate?")
def _(agent: Agent) -> None:
    fleet = expected_from_key("urls", "fleet")
    steps = [{"relation": "has_certificate"}, {"relation": "has_certificate", "direction": "in", "type": "url"}]
    sharing = agent("query_graph", start={"value": fleet[0]}, steps=steps, fields=[])
    assert_equal(sharing["total"], len(fleet))
    assert_equal([item["value"] for item in sharing["items"]], sorted(fleet)[:50])


@question("What did the scan not cover?")
def _(agent: Agent) -> None:
    status = agent("get_recon_status")
    assert_equal([job["status"] for job in status["stages"] if job["stage"] == "sources"], ["partial"])
    assert {"source_cut_short", "stage_off", "not_contacted"} <= {gap["kind"] for gap in status["coverage"]["gaps"]}
    not_contacted = str(agent("get_recon_status", gaps="not_contacted")["coverage"])
    internal_addresses = [
        address for address, case in ANSWER_KEY["forbidden_addresses"] if case.startswith("names_that_point_inward")
    ]
    assert_equal(
        [address for address in internal_addresses if address in not_contacted],
        [item for item in internal_addresses if item in attributes_by_value("ip")],
    )


@question("Which ports are open, and how often?")
def _(agent: Agent) -> None:
    ports = groups(agent("query_graph", start={"type": "service"}, group_by="port"))
    assert_equal(ports, Counter(value.split(":")[-1].removesuffix("/tcp") for value in attributes_by_value("service")))


@question("What is exposed beside 80 and 443?")
def _(agent: Agent) -> None:
    others = values(
        agent("list_assets", type="service", where=[where("port", "ne", [80, 443])], fields=["protocol", "product"])
    )
    expected = {service for service in expected_from_key("services") if not service.endswith((":80/tcp", ":443/tcp"))}
    assert_equal(others & expected, expected)
    assert others <= set(ANSWER_KEY["open_services"]) and not any(
        item.endswith((":80/tcp", ":443/tcp")) for item in others
    )


@question("Which ports are open on this host?")
def _(agent: Agent) -> None:
    host = host_with("smtp_open_relay")
    assert_equal(values(agent("list_assets", type="service", host=host)), services_at(ANSWER_KEY["addresses"][host]))


@question("Is anything wrong with this host?")
def _(agent: Agent) -> None:
    host = host_with("redis_no_auth")
    found = agent("list_findings", host=host)["on_addresses"]
    assert_equal([found[0]["check"], found[0]["host"]], ["redis_no_auth", ANSWER_KEY["addresses"][host][0]])


@question("Which of our names have a database open?")
def _(agent: Agent) -> None:
    start = {"type": "service", "where": [where("protocol", "eq", ["redis", "mysql", "postgresql", "mongodb"])]}
    steps = [{"relation": "exposes", "direction": "in"}, {"relation": "resolves_to", "direction": "in"}]
    addresses = {service.split(":")[0] for service in expected_from_key("services") if service.endswith(":6379/tcp")}
    expected = {name for name, resolved in ANSWER_KEY["addresses"].items() if addresses & set(resolved)}
    assert_equal(values(agent("query_graph", start=start, steps=steps, fields=[])), expected)


@question("Which certificates expire within 30 days?")
def _(agent: Agent) -> None:
    # The error for an unknown field names the right one, so a wrong guess costs only one call.
    assert "not_after" in agent("list_assets", type="certificate", where=[where("expires", "lt", "now+30d")])["error"]
    start = {"type": "certificate", "where": [where("not_after", "lt", "now+30d")]}
    soon = agent("query_graph", start=start, sort_by="not_after", fields=["names", "not_after"])
    limit = datetime.now(UTC) + timedelta(days=30)
    assert_equal(
        values(soon),
        {
            value
            for value, item in attributes_by_value("certificate").items()
            if datetime.fromisoformat(item["not_after"]) < limit
        },
    )
    assert host_with("tls_expired") in soon["items"][0]["attributes"]["names"]


@question("Who issued this host's certificate?")
def _(agent: Agent) -> None:
    host = host_with("tls_self_signed")
    found = agent("list_assets", type="certificate", host=host, fields=["issuer", "self_signed"])["items"]
    assert_equal([item["attributes"] for item in found], [{"issuer": f"CN={host}", "self_signed": True}])


@question("What software do our sites run?")
def _(agent: Agent) -> None:
    counted = groups(agent("query_graph", start={"type": "url"}, group_by="technologies"))
    assert_equal(
        counted,
        Counter(name for site in attributes_by_value("url").values() for name in site.get("technologies", [None])),
    )


@question("Do we expose a router's or a camera's page?")
def _(agent: Agent) -> None:
    found = agent("list_assets", type="url", where=[where("title", "contains", ["router", "camera"])], fields=["title"])
    assert_equal(
        {item["value"]: item["attributes"]["title"] for item in found["items"]},
        dict(expected_from_key("titles", "sloppy_http")),
    )


@question("Which API endpoints do we have?")
def _(agent: Agent) -> None:
    found = values(
        agent("list_assets", type="path", where=[where("sources", "eq", ["script", "openapi"])], fields=["method"])
    )
    expected = set(expected_from_key("paths", "scripts", "api_descriptions"))
    assert_equal(found & expected, expected)


@question("Which third parties do our names point to?")
def _(agent: Agent) -> None:
    steps = [{"relation": "points_to", "type": "external_domain"}]
    found = agent("query_graph", start={"type": "subdomain"}, steps=steps, fields=[])
    aliases = {alias for name in attributes_by_value("subdomain").values() for alias in name.get("cname", [])}
    assert_equal(values(found), {alias for alias in aliases if not alias.endswith(f".{APEX}")})


@question("Could one of our subdomains be taken over?")
def _(agent: Agent) -> None:
    assert "dangling_cname" in agent("list_findings", check="takeover")["error"]
    found = values(agent("list_findings", check="dangling_cname"), "host")
    assert_equal(found - {host for _, host in ANSWER_KEY["tolerated_findings"]}, {host_with("dangling_cname")})


@question("What else is on this address?")
def _(agent: Agent) -> None:
    address = ANSWER_KEY["addresses"][expected_from_key("hosts", "fleet")[0]][0]
    neighbours = {group["relation"]: set(group["values"]) for group in agent("get_asset", asset=address)["neighbours"]}
    assert_equal(
        neighbours["resolves_to"],
        {name for name, resolved in ANSWER_KEY["addresses"].items() if address in resolved and "*" not in name},
    )
    assert_equal(neighbours["exposes"], services_at([address]))


@question("Do any of our names give away internal addresses?")
def _(agent: Agent) -> None:
    start = {"type": "ip", "where": [where("internal", "eq", True)]}
    found = agent("query_graph", start=start, steps=[{"relation": "resolves_to", "direction": "in"}], fields=["a"])
    internal_addresses = {
        address for address, case in ANSWER_KEY["forbidden_addresses"] if case.startswith("names_that_point_inward")
    }
    assert_equal(
        values(found),
        {
            name
            for name, item in attributes_by_value("subdomain").items()
            if internal_addresses & set(item.get("a", []))
        },
    )


@question("May we scan this host?")
def _(agent: Agent) -> None:
    verdicts = agent("preflight", targets=[f"www.{APEX}", ANSWER_KEY["exclusions"][0], f"not{APEX}"])["targets"]
    assert_equal([verdict["in_scope"] for verdict in verdicts], [True, False, False])


@question("We have fixed this finding. Can you confirm it?")
def _(agent: Agent) -> None:
    finding = next(item for item in FINDINGS if item["check"] == "exposed_git")
    run = agent("start_partial_recon", findings=[finding["id"]])["run"]
    assert_equal(agent("get_recon_status", run=run, wait_seconds=50)["state"], "completed")
    # Nothing was fixed in the lab, so the retest must see the finding again.
    again = agent("get_finding", finding=finding["id"])
    assert again["status"] == "new" and again["last_seen"] > again["first_seen"], again


def main() -> None:
    # Starting the agent creates the database, so this test comes first.
    is_scanned = (HOME / "vedette.db").exists()
    agent = Agent()
    if not is_scanned:
        scan(agent)
    ASSETS.extend(list_json("assets"))
    FINDINGS.extend(list_json("findings"))
    manual = (Path(__file__).resolve().parents[2] / "docs/reference/mcp.md").read_text()
    for text, answer in QUESTIONS:
        agent.calls = agent.bytes = 0
        try:
            answer(agent)
            assert f"| {text} |" in manual, "docs/reference/mcp.md does not list this question"
            print_result(
                text, f"{agent.calls} calls, {agent.bytes} bytes", agent.calls <= MAX_CALLS and agent.bytes <= MAX_BYTES
            )
        except (AssertionError, LookupError, StopIteration) as error:
            print_result(text, repr(error), False)
    print_result("questions asked", len(QUESTIONS), len(QUESTIONS) >= 25)
    agent.server.communicate()


if __name__ == "__main__":
    main()
