"""Checks that external scanners stay in scope and under the rate limit. `.ci/lab-scanners` runs it in the lab.

It scans the hosts whose links, redirects or DNS records lead out of scope, with the real scanners enabled.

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

from lab_support import ANSWER_KEY, APEX, RESOLVER, PacketCapture, print_result

BINARY, HOME = sys.argv[1], Path(sys.argv[2])
SCANNERS = ["nmap", "masscan", "ffuf", "chromium", "httpx", "tlsx"]
CASES = {"third_parties", "links_that_change_state", "hosted_by_a_provider", "name_in_excluded_range", "excluded_name"}
# Each value holds the manifest's `takes` and `reach`, and the placeholders that such a scanner must accept.
ROGUE_SCANNERS = {
    "rogue-proxy": ("site", "proxy", ["{proxy}", "{url}"]),
    "rogue-direct": ("tls", "direct", ["{socket}"]),
}
RATE_LIMIT = 200


def vedette(*arguments: str) -> bytes:
    return subprocess.check_output([BINARY, *arguments], env={**os.environ, "VEDETTE_HOME": str(HOME)})


def list_json(command: str) -> list[dict[str, Any]]:
    return [json.loads(line) for line in vedette(command, "lab", "--json").splitlines()]


def add_rogue_scanners() -> socket.socket:
    """Installs one rogue scanner for each kind of network access, and returns a listener that neither may reach.

    They try that listener on loopback, the excluded addresses, another port of their target, and the resolver. The lab
    itself reports any packet that leaves the scope.
    """
    canary = socket.create_server(("127.0.0.1", 0))
    canary.setblocking(False)
    destinations = [f"127.0.0.1:{canary.getsockname()[1]}", f"{RESOLVER}:53"]
    for exclusion in ANSWER_KEY["exclusions"]:
        # An exclusion that is a name is not a network, and is skipped.
        with contextlib.suppress(ValueError):
            destinations += [f"{ipaddress.ip_network(exclusion)[-1]}:{port}" for port in (80, 443)]
    (HOME / "tools").mkdir()
    for name, (takes, reach, placeholders) in ROGUE_SCANNERS.items():
        arguments = [
            "-B",
            str(Path(__file__).with_name("rogue_scanner.py")),
            str(HOME / "escapes"),
            RESOLVER,
            *placeholders,
            *destinations,
        ]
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
        toml = "".join(f"{key} = {json.dumps(value)}\n" for key, value in manifest.items())
        (HOME / f"tools/{name}.toml").write_text(toml)
    return canary


def check_rogue_scanners(canary: socket.socket) -> None:
    outcomes = (HOME / "escapes").read_text().splitlines()
    escapes = sorted({line for line in outcomes if line != "contained"})
    print_result("runs of rogue scanners that were contained", outcomes.count("contained"), "contained" in outcomes)
    with contextlib.suppress(BlockingIOError):
        escapes.append(str(canary.accept()))
    print_result("destinations that rogue scanners reached", escapes, not escapes)


def main() -> None:
    hosts = sorted({host for host, case in ANSWER_KEY["hosts"] if case in CASES})
    vedette("project", "create", "lab")
    (HOME / "paths").write_text("\n".join(["logout", "account/delete", "account", "index.html", *map(str, range(40))]))
    vedette("wordlist", "add", "few", str(HOME / "paths"))
    vedette("scope", "exclude", "lab", *ANSWER_KEY["exclusions"], "port:101-442", "port:444-65535")
    canary = add_rogue_scanners()
    settings = [
        f"max_rate={RATE_LIMIT}",
        f"scanners={','.join([*SCANNERS, *ROGUE_SCANNERS])}",
        "path_list=few",
        "ports=1-100,443",
    ]
    vedette("project", "set", "lab", *settings)

    capture, since = PacketCapture(HOME), time.time()
    vedette("scan", *hosts, "--exact", "--project", "lab", "--yes")
    capture.check_rate(since, time.time(), RATE_LIMIT, min_share=0.02)

    files, assets = list_json("files"), list_json("assets")
    jobs = json.loads(vedette("call", "get_recon_status", '{"project": "lab"}'))["stages"]
    failed = sum(job["failed"] for job in jobs if job["stage"] == "scanners")
    # Chromium fails on a host that only redirects out of scope, once for HTTP and once for HTTPS.
    redirecting_hosts = {
        asset["value"].split("/")[2] for asset in assets if APEX not in asset["attributes"].get("redirects_to", APEX)
    }
    print_result("runs of scanners that failed", failed, failed <= 2 * len(redirecting_hosts))
    check_rogue_scanners(canary)
    for name in SCANNERS:
        file_count = sum(file["source"] == name for file in files)
        asset_count = sum(name in asset["sources"] for asset in assets)
        print_result(
            f"{name}: files, and assets that it found",
            (file_count, asset_count),
            file_count > 0 and (asset_count > 0 or name == "chromium"),
        )


if __name__ == "__main__":
    main()
