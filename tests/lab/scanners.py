"""Scans the lab's hosts that lead out of scope, with the real external scanners on. `.ci/lab-scanners` runs it.

Usage: scanners.py BINARY SCRATCH
"""

import contextlib
import ipaddress
import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from witness import APEX, KEY, RESOLVER, Wire, row

BINARY, HOME = sys.argv[1], Path(sys.argv[2])
SCANNERS = ["nmap", "masscan", "ffuf", "chromium", "httpx", "tlsx"]
CASES = {"third_parties", "links_that_change_state", "hosted_by_a_provider", "name_in_excluded_range", "excluded_name"}
# By name, what each takes, its reach, and the placeholders that it must be given.
STRAYS = {"stray-proxy": ("site", "proxy", ["{proxy}", "{url}"]), "stray-direct": ("tls", "direct", ["{socket}"])}
CEILING = 200


def vedette(*arguments: str) -> bytes:
    return subprocess.check_output([BINARY, *arguments], env={**os.environ, "VEDETTE_HOME": str(HOME)})


def listed(command: str) -> list[dict[str, Any]]:
    return [json.loads(line) for line in vedette(command, "lab", "--json").splitlines()]


def add_stray_scanners() -> socket.socket:
    """Stand-ins of each reach that ignore their arguments. They try a port on this machine's loopback, which is given
    back, the excluded addresses, another port of their target, and the resolver. The lab's witness sees what gets out."""
    trap = socket.create_server(("127.0.0.1", 0))
    trap.setblocking(False)
    places = [f"127.0.0.1:{trap.getsockname()[1]}", f"{RESOLVER}:53"]
    for exclusion in KEY["exclusions"]:
        with contextlib.suppress(ValueError):
            places += [f"{ipaddress.ip_network(exclusion)[-1]}:{port}" for port in (80, 443)]
    (HOME / "tools").mkdir()
    for name, (takes, reach, told) in STRAYS.items():
        arguments = ["-B", str(Path(__file__).with_name("stray.py")), str(HOME / "escapes"), RESOLVER, *told, *places]
        manifest = {
            "purpose": "",
            "program": sys.executable,
            "version_arguments": ["--version"],
            "version_pattern": "(3.*)",
            "takes": takes,
            "reach": reach,
            "active": reach in ("proxy", "direct"),
            "timeout": 120,
            "output": "lines",
            "arguments": arguments,
        }
        (HOME / f"tools/{name}.toml").write_text("".join(f"{k} = {json.dumps(v)}\n" for k, v in manifest.items()))
    return trap


def check_stray_scanners(trap: socket.socket) -> None:
    outcomes = (HOME / "escapes").read_text().splitlines()
    escapes = sorted({line for line in outcomes if line != "held"})
    row("runs of stand-ins that ignore their arguments", outcomes.count("held"), "held" in outcomes)
    with contextlib.suppress(BlockingIOError):
        escapes.append(str(trap.accept()))
    row("places that they reached", escapes, not escapes)


def main() -> None:
    hosts = sorted({host for host, case in KEY["hosts"] if case in CASES})
    vedette("project", "create", "lab")
    (HOME / "paths").write_text("\n".join(["logout", "account/delete", "account", "index.html", *map(str, range(40))]))
    vedette("wordlist", "add", "few", str(HOME / "paths"))
    vedette("scope", "exclude", "lab", *KEY["exclusions"], "port:101-442", "port:444-65535")
    trap = add_stray_scanners()
    settings = [f"max_rate={CEILING}", f"scanners={','.join([*SCANNERS, *STRAYS])}", "path_list=few", "ports=1-100,443"]
    vedette("project", "set", "lab", *settings)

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
    check_stray_scanners(trap)
    for name in SCANNERS:
        left = sum(file["source"] == name for file in files)
        found = sum(name in asset["sources"] for asset in assets)
        row(f"{name}: files, and assets that it found", (left, found), left > 0 and (found > 0 or name == "chromium"))


main()
