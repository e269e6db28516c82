"""Scans the lab's hosts that lead out of scope, with the real external scanners on. `.ci/lab-scanners` runs it.

Usage: scanners.py BINARY SCRATCH
"""

import json
import os
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import Any

from witness import APEX, KEY, RESOLVER, Wire, row

BINARY, HOME = sys.argv[1], Path(sys.argv[2])
SCANNERS = ["nmap", "masscan", "ffuf", "chromium", "httpx", "tlsx"]
CASES = {"third_parties", "links_that_change_state", "hosted_by_a_provider", "name_in_excluded_range", "excluded_name"}
CEILING = 200


def vedette(*arguments: str) -> bytes:
    return subprocess.check_output([BINARY, *arguments], env={**os.environ, "VEDETTE_HOME": str(HOME)})


def listed(command: str) -> list[dict[str, Any]]:
    return [json.loads(line) for line in vedette(command, "lab", "--json").splitlines()]


def keep_wire_busy() -> None:
    """masscan waits for a packet before it ends."""
    while True:
        socket.gethostbyname(APEX)
        time.sleep(0.25)


def tell_masscan_the_way() -> None:
    """The lab has no default route from which it could learn its interface and its router."""
    socket.gethostbyname(APEX)
    route = json.loads(subprocess.check_output(["ip", "-j", "route", "get", RESOLVER]))[0]
    router = json.loads(subprocess.check_output(["ip", "-j", "neighbour", "show", route["gateway"]]))[0]["lladdr"]
    subprocess.run(["ethtool", "-K", route["dev"], "gro", "off"], check=True, capture_output=True)
    way = f'arguments = ["--adapter", "{route["dev"]}", "--router-mac", "{router}", "--rate"'
    shipped = (Path(__file__).resolve().parents[2] / "tools/masscan.toml").read_text()
    (HOME / "tools").mkdir()
    (HOME / "tools/masscan.toml").write_text(shipped.replace('arguments = ["--rate"', way))
    threading.Thread(target=keep_wire_busy, daemon=True).start()


def main() -> None:
    hosts = sorted({host for host, case in KEY["hosts"] if case in CASES})
    vedette("project", "create", "lab")
    (HOME / "paths").write_text("\n".join(["logout", "account/delete", "account", "index.html", *map(str, range(40))]))
    vedette("wordlist", "add", "few", str(HOME / "paths"))
    settings = [f"max_rate={CEILING}", f"scanners={','.join(SCANNERS)}", "path_list=few", "ports=1-100,443"]
    vedette("project", "set", "lab", *settings)
    vedette("scope", "exclude", "lab", *KEY["exclusions"], "port:101-442", "port:444-65535")
    tell_masscan_the_way()

    wire, since = Wire(HOME), time.time()
    vedette("scan", *hosts, "--exact", "--project", "lab", "--yes")
    wire.judge(since, time.time(), CEILING, least=0.02)

    files, assets = listed("files"), listed("assets")
    jobs = json.loads(vedette("call", "get_recon_status", '{"project": "lab"}'))["stages"]
    failed = sum(job["failed"] for job in jobs if job["stage"] == "scanners")
    # A host that only redirects out of the scope has no picture, under either scheme.
    leaving = {
        asset["value"].split("/")[2] for asset in assets if APEX not in asset["attributes"].get("redirects_to", APEX)
    }
    row("runs of scanners that failed", failed, failed <= 2 * len(leaving))
    for name in SCANNERS:
        left = sum(file["source"] == name for file in files)
        found = sum(name in asset["sources"] for asset in assets)
        row(f"{name}: files, and assets that it found", (left, found), left > 0 and (found > 0 or name == "chromium"))


main()
