"""The benchmarks that run inside the lab. Each prints the word `figures` and a line of JSON, which bench/run reads.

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
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests/lab"))
from lab_support import ANSWER_KEY, APEX, LAB, RESOLVER, write_lab_report

Measurements = dict[str, float]
DNS_QUERY_COUNT = 100_000


def own_cpu_seconds() -> float:
    """Returns the CPU time of this process and of its children that have exited."""
    return sum(os.times()[:4])


def nginx_cpu_seconds() -> float:
    """Returns the CPU time of the lab's nginx workers, which compete with the scan for the same cores."""
    masters = [pid.read_text().strip() for pid in LAB.glob("*/nginx.pid")]
    workers = [child for pid in masters for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]
    ticks = (Path(f"/proc/{pid}/stat").read_text().split()[13:15] for pid in workers)
    return sum(int(user) + int(system) for user, system in ticks) / os.sysconf("SC_CLK_TCK")


def scan(binary: str, settings: list[str], twice: bool, files: int | None, home: Path) -> Measurements:
    environment = os.environ | {"VEDETTE_HOME": str(home), "VEDETTE_START_INTERVAL": "0"}

    def vedette(*arguments: str) -> str:
        return subprocess.check_output([binary, *arguments], env=environment, text=True)

    def list_json(command: str) -> list[dict[str, Any]]:
        return [json.loads(line) for line in vedette(command, "lab", "--json").splitlines()]

    def limit_files() -> None:
        if files:
            resource.setrlimit(resource.RLIMIT_NOFILE, (files, files))

    def once() -> Measurements:
        started, nginx_cpu_before = time.monotonic(), nginx_cpu_seconds()
        command = [binary, "scan", APEX, "--project", "lab", "--yes"]
        process = subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL, preexec_fn=limit_files)
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0
        measured = {
            "seconds": time.monotonic() - started,
            "cpu": usage.ru_utime + usage.ru_stime,
            "nginx": nginx_cpu_seconds() - nginx_cpu_before,
            "megabytes": usage.ru_maxrss >> 10,
        }
        with sqlite3.connect(home / "vedette.db") as store:
            measured["pages"] = store.execute("PRAGMA page_count").fetchone()[0]
        return measured

    vedette("project", "create", "lab")
    if settings:
        vedette("project", "set", "lab", *settings)
    vedette("scope", "add", "lab", *ANSWER_KEY["scope"])
    vedette("scope", "exclude", "lab", *ANSWER_KEY["exclusions"])
    first = once()
    # The rescan runs before the results are loaded, because a child inherits its parent's peak memory figure.
    growth = {"growth": once()["pages"] / first["pages"] - 1} if twice else {}
    write_lab_report(list_json("assets"), list_json("findings"))
    return first | growth


def measure(
    prepare: Callable[[], list[str]], work: Callable[[list[str]], int], attempts: int, expected: int
) -> Measurements:
    """Returns the medians of three runs and the worst recall. `work` returns its number of correct results."""
    runs = []
    for _ in range(3):
        lines = prepare()
        started, cpu, nginx_cpu_before = time.monotonic(), own_cpu_seconds(), nginx_cpu_seconds()
        correct = work(lines)
        seconds = time.monotonic() - started
        runs.append(
            (
                attempts / seconds,
                own_cpu_seconds() - cpu,
                (nginx_cpu_seconds() - nginx_cpu_before) / seconds,
                correct / expected,
            )
        )
    rate, cpu, busy, _ = map(statistics.median, zip(*runs, strict=False))
    return {"rate": rate, "cpu": cpu, "nginx_busy": busy, "recall": min(run[3] for run in runs)}


def uncached_names() -> list[str]:
    stem = secrets.token_hex(4)
    return [f"{stem}{number}.{APEX}" for number in range(DNS_QUERY_COUNT)]


async def resolve_with_blastdns(names: list[str]) -> int:
    """Runs blastdns at its fastest setting. It runs here because `peers/engines` does not report CPU time."""
    import blastdns  # type: ignore[import-not-found]

    client = blastdns.Client([f"{RESOLVER}:53"], blastdns.ClientConfig(threads_per_resolver=100))
    return len(names) - len([name async for name, _ in client.resolve_batch_full(names, "A", skip_empty=True)])


def measure_engine(example: str, name: str) -> Measurements:
    """Gives one engine the same workload that `peers/engines` gives the other tools."""
    sites = [url for url, case in ANSWER_KEY["urls"] if case == "fleet"]
    services = [service for service, case in ANSWER_KEY["services"] if case == "fleet"]
    addresses = sorted({service.split(":")[0] for service in services})
    listing = subprocess.run(["nmap", "-v", "--top-ports", "1000", "-oG", "-"], capture_output=True, text=True).stdout
    ports = re.findall(r"TCP\(\d+;([^)]+)", listing)[0]

    def run_vedette_engine(lines: list[str]) -> int:
        return int(subprocess.check_output([example, name, ports], input="\n".join(lines), text=True))

    match name:
        case "blastdns":
            return measure(
                uncached_names,
                lambda names: asyncio.run(resolve_with_blastdns(names)),
                DNS_QUERY_COUNT,
                DNS_QUERY_COUNT,
            )
        case "dns":
            return measure(uncached_names, run_vedette_engine, DNS_QUERY_COUNT, DNS_QUERY_COUNT)
        case "https":
            return measure(sites.copy, run_vedette_engine, len(sites), len(sites))
        case _:
            return measure(addresses.copy, run_vedette_engine, len(addresses) * 1000, len(services))


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("part", choices=["scan", "engines"])
    parser.add_argument("program")
    parser.add_argument("rest", nargs="*")
    parser.add_argument("--twice", action="store_true")
    parser.add_argument("--files", type=int)
    options = parser.parse_intermixed_args()
    if options.part == "scan":
        with tempfile.TemporaryDirectory() as folder:
            results = json.dumps(scan(options.program, options.rest, options.twice, options.files, Path(folder)))
    else:
        results = json.dumps({name: measure_engine(options.program, name) for name in options.rest})
    print("figures", results, flush=True)


if __name__ == "__main__":
    main()
