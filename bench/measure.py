"""Helpers that the benchmarks share: the table of results, a timer, and a client for `vedette mcp`."""

import json
import statistics
import subprocess
import time
from collections.abc import Callable
from typing import Any

TABLE_HEADER = "| Work | Vedette | Beside | Ratio | Target | Met |\n|---|---|---|---|---|---|"
INITIALIZE_PARAMS = {
    "protocolVersion": "2025-06-18",
    "capabilities": {},
    "clientInfo": {"name": "bench", "version": "1"},
}


def print_row(work: str, measured: str, baseline: str, ratio: str, target: str, is_met: bool) -> None:
    print(f"| {work} | {measured} | {baseline} | {ratio} | {target} | {'yes' if is_met else 'no'} |", flush=True)


def median_milliseconds(work: Callable[[], object], runs: int) -> float:
    def once() -> float:
        started = time.perf_counter()
        work()
        return 1000 * (time.perf_counter() - started)

    return statistics.median(once() for _ in range(runs))


class McpClient:
    """Starts `vedette mcp`, and calls it over stdio."""

    def __init__(self, binary: str, environment: dict[str, str]) -> None:
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self.child = subprocess.Popen([binary, "mcp"], env=environment, **pipes)
        self.request("initialize", INITIALIZE_PARAMS)
        print('{"jsonrpc": "2.0", "method": "notifications/initialized"}', file=self.child.stdin, flush=True)

    def request(self, method: str, params: object) -> Any:
        message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        print(json.dumps(message), file=self.child.stdin, flush=True)
        assert self.child.stdout
        # Notifications have no id, and are skipped.
        answer = {}
        while "id" not in answer:
            answer = json.loads(self.child.stdout.readline())
        assert not answer["result"].get("isError"), answer
        return answer["result"]

    def call(self, tool: str, **arguments: object) -> Any:
        return self.request("tools/call", {"name": tool, "arguments": arguments})["structuredContent"]
