"""Scans the lab twice, by one process and by a server with two workers, and compares. `.ci/lab-workers` runs it.

Usage: workers.py BINARY SCRATCH
"""

import json
import os
import re
import subprocess
import sys
import time
import urllib.request
from collections.abc import Callable
from pathlib import Path
from typing import Any

from witness import APEX, KEY, Wire, hand_in, row

BINARY, SCRATCH = sys.argv[1], Path(sys.argv[2])
SERVICES = Path(__file__).resolve().parents[2] / ".ci" / "services"
# Either worker alone could pass it.
CEILING = 150
MEASURED_SECONDS = 8
PATIENCE = 1200


def wait_for(what: str, holds: Callable[[], Any], seconds: float = PATIENCE) -> Any:
    deadline = time.monotonic() + seconds
    while not (answer := holds()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"it never came true that {what}")
        time.sleep(0.2)
    return answer


class Process:
    """A command of Vedette's that stays up, with its log."""

    def __init__(self, name: str, environment: dict[str, str], *arguments: str) -> None:
        self._log = SCRATCH / f"{name}.log"
        with self._log.open("w") as log:
            self.child = subprocess.Popen([BINARY, *arguments], env=environment, stdin=subprocess.DEVNULL, stderr=log)

    def log(self) -> str:
        return self._log.read_text()

    def groups(self) -> set[str]:
        """The scope groups that it holds, if it is a worker."""
        last = {group: verb for verb, group in re.findall(r'(took|left) a job .*group="(.*?)"', self.log())}
        return {group for group, verb in last.items() if verb == "took"}


class Server:
    """`vedette serve`, with the lab's scope as the project `lab`."""

    def __init__(self, name: str, **variables: str) -> None:
        self.environment = {
            **os.environ,
            "VEDETTE_HOME": str(SCRATCH / name),
            "VEDETTE_LOG": "vedette=info",
            **variables,
        }
        self.cli("project", "create", "lab")
        self.cli("scope", "add", "lab", *KEY["scope"])
        self.cli("scope", "exclude", "lab", *KEY["exclusions"])
        token = self.cli("token", "create", "--scope", "recon:read,recon:scan").strip()
        self.process = Process(name, self.environment, "serve", "--listen", "127.0.0.1:0")
        self._url = (
            wait_for("it listens", lambda: re.search(r"http://127\.0\.0\.1:\d+", self.process.log()), 60)[0] + "/mcp"
        )
        self._headers = {
            "Authorization": f"Bearer {token}",
            "Content-Type": "application/json",
            "Accept": "application/json, text/event-stream",
        }
        hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "lab", "version": "1"}}
        self._post({"id": 1, "method": "initialize", "params": hello})
        self._post({"method": "notifications/initialized"})

    def cli(self, *arguments: str) -> str:
        return subprocess.check_output([BINARY, *arguments], env=self.environment, text=True)

    def call(self, tool: str, **arguments: object) -> dict[str, Any]:
        parameters = {"name": tool, "arguments": {"project": "lab", **arguments}}
        answer = self._post({"id": 2, "method": "tools/call", "params": parameters})
        result = json.loads(re.findall(r"^(?:data: *)?(\{.*)$", answer, re.M)[-1])["result"]
        if result["isError"]:
            raise RuntimeError(result["content"][0]["text"])
        return result["structuredContent"]

    def status(self) -> dict[str, Any]:
        return self.call("get_recon_status", wait_seconds=1)

    def end_of_run(self, name: str) -> dict[str, Any]:
        status = wait_for("the run ends", lambda: (status := self.status())["ended_at"] and status)
        row(name, f"{status['state']} in {status['seconds']} s", status["state"] == "completed")
        return status

    def listed(self, command: str) -> list[dict[str, Any]]:
        return [json.loads(line) for line in self.cli(command, "lab", "--json").splitlines()]

    def _post(self, message: dict[str, object]) -> str:
        request = urllib.request.Request(self._url, json.dumps({"jsonrpc": "2.0", **message}).encode(), self._headers)
        with urllib.request.urlopen(request, timeout=120) as response:
            if session := response.headers["Mcp-Session-Id"]:
                self._headers["Mcp-Session-Id"] = session
            return response.read().decode()


def tasks_done(status: dict[str, Any]) -> int:
    return sum(job["done"] for job in status["stages"])


def facts(server: Server) -> set[str]:
    """All that it found, but for the addresses that the lab hands out in turn, and what lies behind them."""
    volatile = set(KEY["volatile_addresses"])

    def is_steady(text: str) -> bool:
        return volatile.isdisjoint(re.findall(r"[\w.-]+", text))

    said = {
        f"{asset['type']} {asset['value']} {[asset['attributes'].get(name) for name in ('title', 'product', 'status')]}"
        for asset in server.listed("assets")
        if asset["type"] != "ip" and is_steady(str(asset["attributes"].get("names")))
    }
    said |= {f"{found['severity']} {found['check']} {found['asset']}" for found in server.listed("findings")}
    return {fact for fact in said if is_steady(fact)}


def start_service(name: str) -> str:
    return subprocess.check_output([SERVICES / name, "start", SCRATCH / name], text=True).strip()


def measure_ceiling(server: Server, workers: list[Process]) -> None:
    """Starts the run under the ceiling, and lifts that once the workers have been seen to share it."""
    server.cli("project", "set", "lab", f"max_rate={CEILING}")
    wire, since = Wire(SCRATCH), time.time()
    server.call("start_recon")
    while True:
        wait_for("both groups are taken", lambda: sum(len(worker.groups()) for worker in workers) >= 2, 120)
        if all(worker.groups() for worker in workers):
            break
        # One has both, so they are dealt again.
        server.call("pause_recon")
        wait_for("the workers rest", lambda: not any(worker.groups() for worker in workers), 60)
        server.call("resume_recon")
    wait_for("sites are asked", lambda: any(job["stage"] == "crawl" for job in server.status()["stages"]), 300)
    time.sleep(MEASURED_SECONDS)
    until = time.time()
    row("workers at work under the ceiling", busy := sum(bool(worker.groups()) for worker in workers), busy == 2)
    # nginx writes its log five times a second.
    time.sleep(0.5)
    wire.judge(since, until, CEILING, least=0.5)
    server.cli("project", "set", "lab", "max_rate=")


def main() -> None:
    alone = Server("alone")
    alone.call("start_recon")
    tasks = tasks_done(alone.end_of_run("one process"))
    expected = facts(alone)
    alone.process.child.terminate()

    server = Server("server", VEDETTE_DATABASE_URL=start_service("postgres"), VEDETTE_REDIS_URL=start_service("redis"))
    homes = {name: server.environment | {"VEDETTE_HOME": str(SCRATCH / name)} for name in ("first", "second")}
    workers = [Process(name, environment, "worker") for name, environment in homes.items()]
    wait_for("the workers are up", lambda: all("takes up to" in worker.log() for worker in workers), 60)
    measure_ceiling(server, workers)

    wait_for("half is done", lambda: tasks_done(server.call("get_recon_status")) * 2 >= tasks)
    survivor, victim = sorted(workers, key=lambda worker: APEX in worker.groups())
    victim.child.kill()
    killed, status = time.monotonic(), server.call("get_recon_status")
    row(
        "tasks done at the kill",
        f"{tasks_done(status)} of {tasks}",
        status["state"] == "running" and APEX in victim.groups(),
    )
    wait_for("the job is taken over", lambda: APEX in survivor.groups(), 120)
    row("seconds to take the job over", seconds := round(time.monotonic() - killed, 1), seconds <= 15)

    server.end_of_run("a server and two workers")
    found = facts(server)
    row("assets and findings alike", f"{len(found & expected)}/{len(found | expected)}", found == expected)
    for fact in sorted(found ^ expected)[:20]:
        print(f"       only {'the workers' if fact in found else 'the one process'} found {fact}")
    for group in server.call("get_recon_status")["coverage"]["gaps"] if found != expected else []:
        print(f"       gap {group}")
    hand_in(server.listed("assets"), server.listed("findings"))


main()
