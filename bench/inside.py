"""The parts of the benchmark that run in the lab. Each prints its figures as one line of JSON, behind `figures `.

Usage: inside.py scan BINARY [--twice] [--files N] [SETTING…] | engines EXAMPLE ENGINE…
"""

import argparse
import asyncio
import json
import os
import re
import resource
import secrets
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests/lab"))
from witness import APEX, KEY, LAB, RESOLVER, hand_in

Figures = dict[str, float]
NAMES = 100_000


def own_cpu() -> float:
    """Of this process and its children that have ended."""
    return sum(os.times()[:4])


def nginx_cpu() -> float:
    """Of the workers of the lab's web servers."""
    masters = [pid.read_text().strip() for pid in LAB.glob("*/nginx.pid")]
    workers = [child for pid in masters for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]
    ticks = (Path(f"/proc/{pid}/stat").read_text().split()[13:15] for pid in workers)
    return sum(int(user) + int(system) for user, system in ticks) / os.sysconf("SC_CLK_TCK")


def scan(binary: str, settings: list[str], twice: bool, files: int | None, home: Path) -> Figures:
    environment = os.environ | {"VEDETTE_HOME": str(home), "VEDETTE_START_INTERVAL": "0"}

    def vedette(*arguments: str) -> str:
        return subprocess.check_output([binary, *arguments], env=environment, text=True)

    def limit_files() -> None:
        if files:
            resource.setrlimit(resource.RLIMIT_NOFILE, (files, files))

    def once() -> Figures:
        began, served = time.monotonic(), nginx_cpu()
        command = [binary, "scan", APEX, "--project", "lab", "--yes"]
        _, status, used = os.wait4(
            subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL, preexec_fn=limit_files).pid, 0
        )
        assert status == 0
        spent = {
            "seconds": time.monotonic() - began,
            "cpu": used.ru_utime + used.ru_stime,
            "nginx": nginx_cpu() - served,
        }
        with sqlite3.connect(home / "vedette.db") as store:
            return spent | {
                "megabytes": used.ru_maxrss >> 10,
                "pages": store.execute("PRAGMA page_count").fetchone()[0],
            }

    vedette("project", "create", "lab")
    if settings:
        vedette("project", "set", "lab", *settings)
    vedette("scope", "add", "lab", *KEY["scope"])
    vedette("scope", "exclude", "lab", *KEY["exclusions"])
    first = once()
    # Before the report is read: a child's peak memory is never less than its parent's was.
    growth = {"growth": once()["pages"] / first["pages"] - 1} if twice else {}
    hand_in(
        *([json.loads(line) for line in vedette(it, "lab", "--json").splitlines()] for it in ("assets", "findings"))
    )
    return first | growth


def measure(prepare: Callable[[], list[str]], work: Callable[[list[str]], int], tried: int, expected: int) -> Figures:
    """The medians of three runs, and the worst recall. `work` gives how many things answered as they should."""
    runs = []
    for _ in range(3):
        lines = prepare()
        began, cpu, served = time.monotonic(), own_cpu(), nginx_cpu()
        right = work(lines)
        seconds = time.monotonic() - began
        runs.append((tried / seconds, own_cpu() - cpu, (nginx_cpu() - served) / seconds, right / expected))
    rate, cpu, busy, _ = map(statistics.median, zip(*runs, strict=False))
    return {"rate": rate, "cpu": cpu, "nginx_busy": busy, "recall": min(run[3] for run in runs)}


def new_names() -> list[str]:
    stem = secrets.token_hex(4)
    return [f"{stem}{number}.{APEX}" for number in range(NAMES)]


async def blast(names: list[str]) -> int:
    """blastdns at its best setting, for the CPU that `peers/engines` does not give."""
    import blastdns

    client = blastdns.Client([f"{RESOLVER}:53"], blastdns.ClientConfig(threads_per_resolver=100))
    return len(names) - len([name async for name, _ in client.resolve_batch_full(names, "A", skip_empty=True)])


def engine(example: str, name: str) -> Figures:
    """The same work as `peers/engines`."""
    sites = [url for url, case in KEY["urls"] if case == "fleet"]
    services = [service for service, case in KEY["services"] if case == "fleet"]
    addresses = sorted({service.split(":")[0] for service in services})
    listing = subprocess.run(["nmap", "-v", "--top-ports", "1000", "-oG", "-"], capture_output=True, text=True).stdout
    ports = re.findall(r"TCP\(\d+;([^)]+)", listing)[0]

    def ours(lines: list[str]) -> int:
        return int(subprocess.check_output([example, name, ports], input="\n".join(lines), text=True))

    match name:
        case "blastdns":
            return measure(new_names, lambda names: asyncio.run(blast(names)), NAMES, NAMES)
        case "dns":
            return measure(new_names, ours, NAMES, NAMES)
        case "https":
            return measure(sites.copy, ours, len(sites), len(sites))
        case _:
            return measure(addresses.copy, ours, len(addresses) * 1000, len(services))


parser = argparse.ArgumentParser(usage=__doc__)
parser.add_argument("part", choices=["scan", "engines"])
parser.add_argument("program")
parser.add_argument("rest", nargs="*")
parser.add_argument("--twice", action="store_true")
parser.add_argument("--files", type=int)
given = parser.parse_intermixed_args()
with tempfile.TemporaryDirectory() as folder:
    if given.part == "scan":
        print(
            "figures", json.dumps(scan(given.program, given.rest, given.twice, given.files, Path(folder))), flush=True
        )
    else:
        print("figures", json.dumps({name: engine(given.program, name) for name in given.rest}), flush=True)
