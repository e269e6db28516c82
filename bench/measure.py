"""What the parts of the benchmark share: the rows of its table, a clock, and a client of `vedette mcp`."""

import json
import statistics
import subprocess
import time
from collections.abc import Callable
from typing import Any

HEAD = "| Work | Vedette | Beside | Ratio | Target | Met |\n|---|---|---|---|---|---|"
HELLO = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "bench", "version": "1"}}


def row(work: str, ours: str, theirs: str, ratio: str, target: str, is_met: bool) -> None:
    print(f"| {work} | {ours} | {theirs} | {ratio} | {target} | {'yes' if is_met else 'no'} |", flush=True)


def milliseconds(work: Callable[[], object], runs: int) -> float:
    def once() -> float:
        began = time.perf_counter()
        work()
        return 1000 * (time.perf_counter() - began)

    return statistics.median(once() for _ in range(runs))


class Mcp:
    def __init__(self, binary: str, environment: dict[str, str]) -> None:
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self.child = subprocess.Popen([binary, "mcp"], env=environment, **pipes)
        self.ask("initialize", HELLO)
        print('{"jsonrpc": "2.0", "method": "notifications/initialized"}', file=self.child.stdin, flush=True)

    def ask(self, method: str, params: object) -> Any:
        print(
            json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}),
            file=self.child.stdin,
            flush=True,
        )
        assert self.child.stdout
        while "id" not in (answer := json.loads(self.child.stdout.readline())):
            pass
        assert not answer["result"].get("isError"), answer
        return answer["result"]

    def call(self, tool: str, **arguments: object) -> Any:
        return self.ask("tools/call", {"name": tool, "arguments": arguments})["structuredContent"]
