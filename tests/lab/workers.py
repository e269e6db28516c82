"""Checks that a server with two workers finds what a single process finds. `.ci/lab-workers` runs it in the lab.

During the second scan it also measures the shared rate limit, and kills one worker to see the other take over.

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

from lab_support import ANSWER_KEY, APEX, PacketCapture, print_result, write_lab_report

BINARY, SCRATCH = sys.argv[1], Path(sys.argv[2])
SERVICES = Path(__file__).resolve().parents[2] / ".ci" / "services"
# One worker alone could exceed this rate, so the test shows that the two share the limit.
RATE_LIMIT = 150
MEASURED_SECONDS = 8
TIMEOUT_SECONDS = 1200


def wait_for(description: str, condition: Callable[[], Any], seconds: float = TIMEOUT_SECONDS) -> Any:
    deadline = time.monotonic() + seconds
    while not (answer := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"timed out waiting until {description}")
        time.sleep(0.2)
    return answer


class BackgroundProcess:
    """A long-running Vedette command whose log goes to a file."""

    def __init__(self, name: str, environment: dict[str, str], *arguments: str) -> None:
        self._log = SCRATCH / f"{name}.log"
        with self._log.open("w") as log:
            self.child = subprocess.Popen([BINARY, *arguments], env=environment, stdin=subprocess.DEVNULL, stderr=log)

    def log(self) -> str:
        return self._log.read_text()

    def groups(self) -> set[str]:
        """Returns the scope groups whose jobs this worker is running, according to its log."""
        last = {group: verb for verb, group in re.findall(r'(took|left) a job .*group="(.*?)"', self.log())}
        return {group for group, verb in last.items() if verb == "took"}


class Server:
    """Runs `vedette serve` with the lab's scope as the project `lab`, and calls its tools over MCP."""

    def __init__(self, name: str, **variables: str) -> None:
        self.environment = {
            **os.environ,
            "VEDETTE_HOME": str(SCRATCH / name),
            "VEDETTE_LOG": "vedette=info",
            **variables,
        }
        self.cli("project", "create", "lab")
        self.cli("scope", "add", "lab", *ANSWER_KEY["scope"])
        self.cli("scope", "exclude", "lab", *ANSWER_KEY["exclusions"])
        token = self.cli("token", "create", "--scope", "recon:read,recon:scan").strip()
        self.process = BackgroundProcess(name, self.environment, "serve", "--listen", "127.0.0.1:0")
        address = wait_for("the server listens", lambda: re.search(r"http://127\.0\.0\.1:\d+", self.process.log()), 60)
        self._url = f"{address[0]}/mcp"
        self._headers = {
            "Authorization": f"Bearer {token}",
            "Content-Type": "application/json",
            "Accept": "application/json, text/event-stream",
        }
        initialize_params = {
            "protocolVersion": "2025-06-18",
            "capabilities": {},
            "clientInfo": {"name": "lab", "version": "1"},
        }
        self._post({"id": 1, "method": "initialize", "params": initialize_params})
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

    def wait_for_run(self, name: str) -> dict[str, Any]:
        wait_for("the run ends", lambda: self.status()["ended_at"])
        status = self.status()
        print_result(name, f"{status['state']} in {status['seconds']} s", status["state"] == "completed")
        return status

    def list_json(self, command: str) -> list[dict[str, Any]]:
        return [json.loads(line) for line in self.cli(command, "lab", "--json").splitlines()]

    def _post(self, message: dict[str, object]) -> str:
        request = urllib.request.Request(self._url, json.dumps({"jsonrpc": "2.0", **message}).encode(), self._headers)
        with urllib.request.urlopen(request, timeout=120) as response:
            if session := response.headers["Mcp-Session-Id"]:
                self._headers["Mcp-Session-Id"] = session
            return response.read().decode()


def tasks_done(status: dict[str, Any]) -> int:
    return sum(job["done"] for job in status["stages"])


def comparable_results(server: Server) -> set[str]:
    """Returns the assets and findings as text. It omits those on addresses that the lab's DNS rotates between scans."""
    volatile = set(ANSWER_KEY["volatile_addresses"])

    def is_stable(text: str) -> bool:
        return volatile.isdisjoint(re.findall(r"[\w.-]+", text))

    results = {
        f"{asset['type']} {asset['value']} {[asset['attributes'].get(name) for name in ('title', 'product', 'status')]}"
        for asset in server.list_json("assets")
        if asset["type"] != "ip" and is_stable(str(asset["attributes"].get("names")))
    }
    results |= {f"{found['severity']} {found['check']} {found['asset']}" for found in server.list_json("findings")}
    return {result for result in results if is_stable(result)}


def start_service(name: str) -> str:
    return subprocess.check_output([SERVICES / name, "start", SCRATCH / name], text=True).strip()


def check_shared_rate_limit(server: Server, workers: list[BackgroundProcess]) -> None:
    """Starts the run with a rate limit, checks that the two workers share it, and then removes the limit."""
    server.cli("project", "set", "lab", f"max_rate={RATE_LIMIT}")
    capture, since = PacketCapture(SCRATCH), time.time()
    server.call("start_recon")
    while True:
        wait_for("both groups are taken", lambda: sum(len(worker.groups()) for worker in workers) >= 2, 120)
        if all(worker.groups() for worker in workers):
            break
        # One worker took both groups. Pausing and resuming the run assigns them again.
        server.call("pause_recon")
        wait_for("the workers are idle", lambda: not any(worker.groups() for worker in workers), 60)
        server.call("resume_recon")
    wait_for("the crawl starts", lambda: any(job["stage"] == "crawl" for job in server.status()["stages"]), 300)
    time.sleep(MEASURED_SECONDS)
    until = time.time()
    busy = sum(bool(worker.groups()) for worker in workers)
    print_result("busy workers under the rate limit", busy, busy == 2)
    # nginx flushes its log five times a second, so the last requests need a moment to appear.
    time.sleep(0.5)
    capture.check_rate(since, until, RATE_LIMIT, min_share=0.5)
    server.cli("project", "set", "lab", "max_rate=")


def main() -> None:
    single_process = Server("alone")
    single_process.call("start_recon")

    # The distributed installation is set up while that scan runs. It sends nothing until its own run starts.
    server = Server("server", VEDETTE_DATABASE_URL=start_service("postgres"), VEDETTE_REDIS_URL=start_service("redis"))
    homes = {name: server.environment | {"VEDETTE_HOME": str(SCRATCH / name)} for name in ("first", "second")}
    workers = [BackgroundProcess(name, environment, "worker") for name, environment in homes.items()]
    wait_for("the workers are up", lambda: all("takes up to" in worker.log() for worker in workers), 60)

    tasks = tasks_done(single_process.wait_for_run("one process"))
    expected = comparable_results(single_process)
    single_process.process.child.terminate()

    check_shared_rate_limit(server, workers)

    wait_for("half of the tasks are done", lambda: tasks_done(server.call("get_recon_status")) * 2 >= tasks)
    # The worker that runs the main domain is killed, because that job has the most work left.
    survivor, victim = sorted(workers, key=lambda worker: APEX in worker.groups())
    victim.child.kill()
    killed, status = time.monotonic(), server.call("get_recon_status")
    print_result(
        "tasks done at the kill",
        f"{tasks_done(status)} of {tasks}",
        status["state"] == "running" and APEX in victim.groups(),
    )
    wait_for("the job is taken over", lambda: APEX in survivor.groups(), 120)
    seconds = round(time.monotonic() - killed, 1)
    print_result("seconds to take the job over", seconds, seconds <= 15)

    server.wait_for_run("a server and two workers")
    found = comparable_results(server)
    print_result("matching assets and findings", f"{len(found & expected)}/{len(found | expected)}", found == expected)
    for result in sorted(found ^ expected)[:20]:
        print(f"       only {'the workers' if result in found else 'the one process'} found {result}")
    if found != expected:
        for gap in server.call("get_recon_status")["coverage"]["gaps"]:
            print(f"       gap {gap}")
    write_lab_report(server.list_json("assets"), server.list_json("findings"))


if __name__ == "__main__":
    main()
