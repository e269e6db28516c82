"""The parts of the benchmark that run in the lab. Each prints its figures as one line of JSON, behind `figures `.

Usage: inside.py scan BINARY [SETTING…] | engines EXAMPLE
"""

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
from pathlib import Path
from typing import Any

LAB = Path(os.environ["LAB_DIR"])
KEY = json.loads((LAB / "key.json").read_text())


def children_cpu() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def scan(binary: str, settings: list[str], home: Path) -> dict[str, float]:
    """With `twice` among the settings it scans again, and gives how the store grew."""
    environment = os.environ | {"VEDETTE_HOME": str(home), "VEDETTE_START_INTERVAL": "0"}

    def vedette(*arguments: str) -> str:
        return subprocess.check_output([binary, *arguments], env=environment, text=True)

    def once() -> tuple[float, int, int]:
        began = time.monotonic()
        command = [binary, "scan", os.environ["LAB_APEX"], "--project", "lab", "--yes"]
        _, status, used = os.wait4(subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL).pid, 0)
        assert status == 0
        seconds = time.monotonic() - began
        with sqlite3.connect(home / "vedette.db") as store:
            return seconds, used.ru_maxrss >> 10, store.execute("PRAGMA page_count").fetchone()[0]

    vedette("project", "create", "lab")
    vedette("project", "set", "lab", *(setting for setting in settings if setting != "twice"))
    vedette("scope", "add", "lab", *KEY["scope"])
    vedette("scope", "exclude", "lab", *KEY["exclusions"])
    seconds, megabytes, pages = once()
    assets, findings = ([json.loads(line) for line in vedette(it, "lab", "--json").splitlines()] for it in ("assets", "findings"))

    def values(*types: str) -> list[str]:
        return [asset["value"] for asset in assets if asset["type"] in types]

    report = {
        "hosts": values("domain", "subdomain"),
        "services": values("service"),
        "urls": {asset["value"]: asset["attributes"].get("title") for asset in assets if asset["type"] == "url"},
        "paths": values("path"),
        "findings": [[found["check"], found["host"], found["severity"]] for found in findings],
    }
    (LAB / "report.json").write_text(json.dumps(report))
    growth = {"growth": once()[2] / pages - 1} if "twice" in settings else {}
    return {"seconds": seconds, "megabytes": megabytes, **growth}


def engines(example: str) -> dict[str, Any]:
    """The same work as `peers/engines`: the median rate of three runs, the CPU of a run, and the worst recall."""
    sites = [url for url, case in KEY["urls"] if case == "fleet"]
    services = [service for service, case in KEY["services"] if case == "fleet"]
    addresses = sorted({service.split(":")[0] for service in services})
    listing = subprocess.run(["nmap", "-v", "--top-ports", "1000", "-oG", "-"], capture_output=True, text=True).stdout
    ports = re.findall(r"TCP\(\d+;([^)]+)", listing)[0]

    def names() -> list[str]:
        stem = secrets.token_hex(4)
        return [f"{stem}{number}.{os.environ['LAB_APEX']}" for number in range(100_000)]

    def measure(engine: str, tried: int, expected: int) -> dict[str, float]:
        runs = []
        for _ in range(3):
            text = "\n".join({"dns": names, "https": lambda: sites}.get(engine, lambda: addresses)())
            began, cpu = time.monotonic(), children_cpu()
            right = int(subprocess.check_output([example, engine, ports], input=text, text=True))
            runs.append((tried / (time.monotonic() - began), children_cpu() - cpu, right / expected))
        rates, cpus, recalls = zip(*runs)
        return {"rate": statistics.median(rates), "cpu": statistics.median(cpus), "recall": min(recalls)}

    probes = len(addresses) * 1000
    work = {"dns": (100_000, 100_000), "https": (len(sites), len(sites)), "connect": (probes, len(services)), "syn": (probes, len(services))}
    return {engine: measure(engine, *sizes) for engine, sizes in work.items()}


with tempfile.TemporaryDirectory() as folder:
    figures = scan(sys.argv[2], sys.argv[3:], Path(folder)) if sys.argv[1] == "scan" else engines(sys.argv[2])
print("figures", json.dumps(figures), flush=True)
