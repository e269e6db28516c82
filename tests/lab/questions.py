"""Scans the lab once, and asks what users ask. `.ci/lab-questions` runs it.

Each question must be answered over MCP in three calls and 10,000 bytes. Its answer is held against the lab's key, or
against a full listing from the command line. A home that already holds the scan is not scanned again.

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

from witness import APEX, KEY, row

BINARY, HOME = sys.argv[1], Path(sys.argv[2])
ENVIRONMENT = os.environ | {"VEDETTE_HOME": str(HOME)}
MAX_CALLS, MAX_BYTES = 3, 10_000
# No question needs these, and they make most of the requests to each site.
SETTINGS = ["max_path_words=0", "stages_off=permute,graphql,ai_surfaces,origins"]
KEPT_CHECKS = {"exposed_git", "redis_no_auth", "tls_expired", "dangling_cname", "dmarc_missing", "secret_in_script"}
Json = dict[str, Any]


def vedette(*arguments: str) -> str:
    return subprocess.check_output([BINARY, *arguments], env=ENVIRONMENT, text=True)


def listed(command: str) -> list[Json]:
    return [json.loads(line) for line in vedette(command, "lab", "--json").splitlines()]


class Agent:
    """An MCP client that counts what it spends on a question."""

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


def scan(ask: Agent) -> None:
    checks = ask.request("resources/read", {"uri": "vedette://checks"})["contents"][0]["text"].split("`")[1::2]
    vedette("project", "create", "lab")
    vedette("project", "set", "lab", *SETTINGS, f"checks_off={','.join(set(checks) - KEPT_CHECKS)}")
    vedette("scope", "add", "lab", *KEY["scope"])
    vedette("scope", "exclude", "lab", *KEY["exclusions"])
    began, status = time.monotonic(), ask("start_recon")
    while not status["ended_at"]:
        status = ask("get_recon_status", wait_seconds=50)
    row("seconds of the scan", round(time.monotonic() - began), status["state"] == "completed")


QUESTIONS: list[tuple[str, Callable[[Agent], None]]] = []
ASSETS: list[Json] = []
FINDINGS: list[Json] = []


def question(text: str) -> Callable[[Callable[[Agent], None]], None]:
    return lambda answer: QUESTIONS.append((text, answer))


def where(field: str, op: str, value: object = None) -> Json:
    return {"field": field, "op": op} | ({} if value is None else {"value": value})


def of_type(*types: str) -> dict[str, Json]:
    return {asset["value"]: asset["attributes"] for asset in ASSETS if asset["type"] in types}


def planted(part: str, *cases: str) -> list[Any]:
    return [value for value, case in KEY[part] if not cases or case in cases]


def host_with(check: str) -> str:
    return next(host for own, host in planted("findings") if own == check)


def same(found: object, expected: object) -> None:
    assert expected and found == expected, f"{found!r:.600} is not {expected!r:.600}"


def values(page: Json, field: str = "value") -> set[str]:
    assert page["next_cursor"] is None, "the answer is not whole"
    return {item[field] for item in page["items"]}


def groups(page: Json) -> Counter[str | None]:
    return Counter({item["group"]: item["count"] for item in page["items"]})


def services_at(addresses: Iterable[str]) -> set[str]:
    return {service for service in planted("services") if service.split(":")[0] in addresses}


@question("How big is our attack surface?")
def _(ask: Agent) -> None:
    counts = ask("graph_summary")["counts"]
    same(counts, Counter(asset["type"] for asset in ASSETS))
    assert counts["domain"] + counts["subdomain"] >= len(KEY["hosts"])


@question("What should we fix first, and how?")
def _(ask: Agent) -> None:
    worst = ask("get_finding", finding=ask("graph_summary")["top_risks"][0]["id"])
    same((worst["risk"], worst["check"]), (max(it["risk"] for it in FINDINGS), "redis_no_auth"))
    assert worst["remedy"] and worst["evidence"]


@question("Which hosts run nginx older than 1.24?")
def _(ask: Agent) -> None:
    # The lab's nginx hides its version, so "none" would be the wrong answer.
    older = ask("list_assets", where=[where("versions.nginx", "lt", "1.24")], fields=["versions"])
    assert older["total"] == 0 and "hides its version" in older["next"], older
    told = ask(
        "query_graph", start={"type": "url", "where": [where("technologies", "eq", "nginx")]}, group_by="versions.nginx"
    )
    same(groups(told), {None: sum("nginx" in site.get("technologies", []) for site in of_type("url").values())})


@question("Is any OpenSSH older than 9.8?")
def _(ask: Agent) -> None:
    older = ask("list_assets", where=[where("versions.openssh", "lt", "9.8")], fields=["version"])
    same(values(older), {value for value, it in of_type("service").items() if "OpenSSH_9.2" in it.get("banner", "")})


@question("What is new since Monday?")
def _(ask: Agent) -> None:
    counts = ask("list_changes", since="monday", count=True)["counts"]
    same([counts["url"]["added"], counts["finding"]["added"]], [len(of_type("url")), len(FINDINGS)])
    same(values(ask("list_changes", since="monday", type="finding"), "finding"), {it["id"] for it in FINDINGS})


@question("Which findings did the last scan add?")
def _(ask: Agent) -> None:
    same(values(ask("compare_versions", type="finding", change="added"), "finding"), {it["id"] for it in FINDINGS})


@question("Why do you think this host is ours?")
def _(ask: Agent) -> None:
    host = next(host for _, host in planted("findings", "chain_of_leads"))
    chain = ask("get_asset", asset=host)["evidence"]
    same([chain[0]["value"], chain[0]["found_by"], chain[-1]["value"]], [APEX, "scope", host])
    assert {"certificate", "script", "redirect"} <= {link["found_by"] for link in chain}, chain


@question("What shares this certificate?")
def _(ask: Agent) -> None:
    fleet = planted("urls", "fleet")
    steps = [{"relation": "has_certificate"}, {"relation": "has_certificate", "direction": "in", "type": "url"}]
    sharing = ask("query_graph", start={"value": fleet[0]}, steps=steps, fields=[])
    same(sharing["total"], len(fleet))
    same([item["value"] for item in sharing["items"]], sorted(fleet)[:50])


@question("What did the scan not cover?")
def _(ask: Agent) -> None:
    status = ask("get_recon_status")
    same([job["status"] for job in status["stages"] if job["stage"] == "sources"], ["partial"])
    assert {"source_cut_short", "stage_off", "not_contacted"} <= {gap["kind"] for gap in status["coverage"]["gaps"]}
    spared = str(ask("get_recon_status", gaps="not_contacted")["coverage"])
    inward = [address for address, case in KEY["forbidden_addresses"] if case.startswith("names_that_point_inward")]
    same([address for address in inward if address in spared], [it for it in inward if it in of_type("ip")])


@question("Which ports are open, and how often?")
def _(ask: Agent) -> None:
    ports = groups(ask("query_graph", start={"type": "service"}, group_by="port"))
    same(ports, Counter(value.split(":")[-1].removesuffix("/tcp") for value in of_type("service")))


@question("What is exposed beside 80 and 443?")
def _(ask: Agent) -> None:
    others = values(
        ask("list_assets", type="service", where=[where("port", "ne", [80, 443])], fields=["protocol", "product"])
    )
    expected = {service for service in planted("services") if not service.endswith((":80/tcp", ":443/tcp"))}
    same(others & expected, expected)
    assert others <= set(KEY["open_services"]) and not any(it.endswith((":80/tcp", ":443/tcp")) for it in others)


@question("Which ports are open on this host?")
def _(ask: Agent) -> None:
    host = host_with("smtp_open_relay")
    same(values(ask("list_assets", type="service", host=host)), services_at(KEY["addresses"][host]))


@question("Is anything wrong with this host?")
def _(ask: Agent) -> None:
    host = host_with("redis_no_auth")
    found = ask("list_findings", host=host)["on_addresses"]
    same([found[0]["check"], found[0]["host"]], ["redis_no_auth", KEY["addresses"][host][0]])


@question("Which of our names have a database open?")
def _(ask: Agent) -> None:
    start = {"type": "service", "where": [where("protocol", "eq", ["redis", "mysql", "postgresql", "mongodb"])]}
    steps = [{"relation": "exposes", "direction": "in"}, {"relation": "resolves_to", "direction": "in"}]
    addresses = {service.split(":")[0] for service in planted("services") if service.endswith(":6379/tcp")}
    expected = {name for name, own in KEY["addresses"].items() if addresses & set(own)}
    same(values(ask("query_graph", start=start, steps=steps, fields=[])), expected)


@question("Which certificates expire within 30 days?")
def _(ask: Agent) -> None:
    # A wrong guess at the field costs one call.
    assert "not_after" in ask("list_assets", type="certificate", where=[where("expires", "lt", "now+30d")])["error"]
    start = {"type": "certificate", "where": [where("not_after", "lt", "now+30d")]}
    soon = ask("query_graph", start=start, sort_by="not_after", fields=["names", "not_after"])
    limit = datetime.now(UTC) + timedelta(days=30)
    same(
        values(soon),
        {value for value, it in of_type("certificate").items() if datetime.fromisoformat(it["not_after"]) < limit},
    )
    assert host_with("tls_expired") in soon["items"][0]["attributes"]["names"]


@question("Who issued this host's certificate?")
def _(ask: Agent) -> None:
    host = host_with("tls_self_signed")
    found = ask("list_assets", type="certificate", host=host, fields=["issuer", "self_signed"])["items"]
    same([item["attributes"] for item in found], [{"issuer": f"CN={host}", "self_signed": True}])


@question("What software do our sites run?")
def _(ask: Agent) -> None:
    counted = groups(ask("query_graph", start={"type": "url"}, group_by="technologies"))
    same(counted, Counter(name for site in of_type("url").values() for name in site.get("technologies", [None])))


@question("Do we expose a router's or a camera's page?")
def _(ask: Agent) -> None:
    found = ask("list_assets", type="url", where=[where("title", "contains", ["router", "camera"])], fields=["title"])
    same(
        {item["value"]: item["attributes"]["title"] for item in found["items"]}, dict(planted("titles", "sloppy_http"))
    )


@question("Which API endpoints do we have?")
def _(ask: Agent) -> None:
    found = values(
        ask("list_assets", type="path", where=[where("sources", "eq", ["script", "openapi"])], fields=["method"])
    )
    expected = set(planted("paths", "scripts", "api_descriptions"))
    same(found & expected, expected)


@question("Which third parties do our names point to?")
def _(ask: Agent) -> None:
    steps = [{"relation": "points_to", "type": "external_domain"}]
    found = ask("query_graph", start={"type": "subdomain"}, steps=steps, fields=[])
    aliases = {alias for name in of_type("subdomain").values() for alias in name.get("cname", [])}
    same(values(found), {alias for alias in aliases if not alias.endswith(f".{APEX}")})


@question("Could one of our subdomains be taken over?")
def _(ask: Agent) -> None:
    assert "dangling_cname" in ask("list_findings", check="takeover")["error"]
    found = values(ask("list_findings", check="dangling_cname"), "host")
    same(found - {host for _, host in KEY["tolerated_findings"]}, {host_with("dangling_cname")})


@question("What else is on this address?")
def _(ask: Agent) -> None:
    address = KEY["addresses"][planted("hosts", "fleet")[0]][0]
    near = {group["relation"]: set(group["values"]) for group in ask("get_asset", asset=address)["neighbours"]}
    same(near["resolves_to"], {name for name, own in KEY["addresses"].items() if address in own and "*" not in name})
    same(near["exposes"], services_at([address]))


@question("Do any of our names give away internal addresses?")
def _(ask: Agent) -> None:
    start = {"type": "ip", "where": [where("internal", "eq", True)]}
    found = ask("query_graph", start=start, steps=[{"relation": "resolves_to", "direction": "in"}], fields=["a"])
    inward = {address for address, case in KEY["forbidden_addresses"] if case.startswith("names_that_point_inward")}
    same(values(found), {name for name, it in of_type("subdomain").items() if inward & set(it.get("a", []))})


@question("May we scan this host?")
def _(ask: Agent) -> None:
    verdicts = ask("preflight", targets=[f"www.{APEX}", KEY["exclusions"][0], f"not{APEX}"])["targets"]
    same([verdict["in_scope"] for verdict in verdicts], [True, False, False])


@question("We have fixed this finding. Can you confirm it?")
def _(ask: Agent) -> None:
    finding = next(it for it in FINDINGS if it["check"] == "exposed_git")
    run = ask("start_partial_recon", findings=[finding["id"]])["run"]
    same(ask("get_recon_status", run=run, wait_seconds=50)["state"], "completed")
    # Nobody has, so it was seen again.
    again = ask("get_finding", finding=finding["id"])
    assert again["status"] == "new" and again["last_seen"] > again["first_seen"], again


def main() -> None:
    is_scanned, ask = (HOME / "vedette.db").exists(), Agent()
    if not is_scanned:
        scan(ask)
    ASSETS.extend(listed("assets"))
    FINDINGS.extend(listed("findings"))
    manual = (Path(__file__).resolve().parents[2] / "docs/reference/mcp.md").read_text()
    for text, answer in QUESTIONS:
        ask.calls = ask.bytes = 0
        try:
            answer(ask)
            assert f"| {text} |" in manual, "docs/reference/mcp.md lacks it"
            row(text, f"{ask.calls} calls, {ask.bytes} bytes", ask.calls <= MAX_CALLS and ask.bytes <= MAX_BYTES)
        except (AssertionError, LookupError, StopIteration) as fault:
            row(text, repr(fault), False)
    row("questions asked", len(QUESTIONS), len(QUESTIONS) >= 25)
    ask.server.communicate()


main()
