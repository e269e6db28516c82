#!/usr/bin/env -S python3 -B
"""Compares read latency on a graph of 1,000,000 assets with that on a graph of 1,000.

It measures SQLite and PostgreSQL, both idle and during a scan. The scans target mock servers that it starts on
loopback, and .ci/services/postgres provides a private PostgreSQL.
"""

import argparse
import contextlib
import multiprocessing
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from measure import TABLE_HEADER, McpClient, median_milliseconds, print_row

import graph

ROOT = Path(__file__).resolve().parents[1]
POSTGRES = ROOT / ".ci/services/postgres"
SMALL, LARGE = 1000, 1_000_000
ROUNDS = 15


def where(field: str, op: str, value: object) -> dict[str, Any]:
    return {"type": "url", "where": [{"field": field, "op": op, "value": value}]}


CALLS: dict[str, tuple[str, dict[str, Any]]] = {
    "`graph_summary`": ("graph_summary", {}),
    "Assets of a type": ("list_assets", {"type": "url"}),
    "Assets on a host": ("list_assets", {"host": graph.name(7)}),
    "`search`, one host": ("list_assets", {"search": graph.name(7).split(".")[0]}),
    "`search`, every second host": ("list_assets", {"search": "/login"}),
    "`where`, one site": ("list_assets", where("title", "eq", graph.title(7))),
    "`where`, one site in a hundred": ("list_assets", where("versions.tomcat", "lt", "10")),
    "`where`, most sites": ("list_assets", where("headers.server", "eq", "nginx")),
    "Open findings": ("list_findings", {}),
    "Findings of a severity": ("list_findings", {"severity": "medium"}),
    "Findings of a check": ("list_findings", {"check": "missing_security_headers"}),
    "Findings on a host": ("list_findings", {"host": graph.name(7)}),
    "`get_asset`": ("get_asset", {"asset": graph.name(7)}),
    "A difference of 20 sites": ("compare_versions", {}),
}


def environment(home: Path, database: str = "") -> dict[str, str]:
    return os.environ | {"VEDETTE_HOME": str(home), "VEDETTE_DATABASE_URL": database, "VEDETTE_START_INTERVAL": "0"}


def create_graphs(binary: str, home: Path, assets: int) -> None:
    """Imports the small and the large project into a home, unless an earlier run has done so."""
    if (home / f"made-{assets}").exists():
        return
    for project, size in (("small", SMALL), ("large", assets)):
        subprocess.run(
            [binary, "project", "create", project], env=environment(home), check=True, stdout=subprocess.DEVNULL
        )
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "text": True}
        with subprocess.Popen([binary, "import", project, "-"], env=environment(home), **pipes) as importing:
            assert importing.stdin
            importing.stdin.writelines(graph.lines(size))
        assert importing.returncode == 0
    (home / f"made-{assets}").touch()


def serve_mock_target(ports: Connection, hosts: int) -> None:
    sys.path.append(str(ROOT / "tests/client"))
    import estate

    estate.NAMES.update(map(graph.name, range(hosts)))
    ports.send(estate.start())
    ports.recv()


@contextlib.contextmanager
def mock_target(hosts: int) -> Iterator[tuple[int, int]]:
    """Runs the mock servers in another process, so that they do not delay the process that takes the timings."""
    parent_end, child_end = multiprocessing.Pipe()
    process = multiprocessing.Process(target=serve_mock_target, args=(child_end, hosts), daemon=True)
    process.start()
    try:
        yield parent_end.recv()
    finally:
        process.kill()


@contextlib.contextmanager
def postgres_copy(binary: str, home: Path) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as folder:
        url = subprocess.check_output([POSTGRES, "start", folder], text=True).strip()
        try:
            subprocess.run(
                [binary, "move-to-postgres"], env=environment(home, url), check=True, stdout=subprocess.DEVNULL
            )
            yield url
        finally:
            subprocess.run([POSTGRES, "stop", folder], check=True)


def compare(mcp: McpClient, assets: int, conditions: str) -> None:
    """Times each call on both graphs. The graphs alternate, so that both see the same background load."""
    for work, (tool, arguments) in CALLS.items():

        def once(project: str, tool: str = tool, arguments: dict[str, Any] = arguments) -> float:
            return median_milliseconds(lambda: mcp.call(tool, project=project, **arguments), 1)

        assert mcp.call(tool, project="large", **arguments).get("total") != 0, work
        timings = [(once("small"), once("large")) for _ in range(ROUNDS)]
        small = statistics.median(timing[0] for timing in timings)
        large = statistics.median(timing[1] for timing in timings)
        figures = f"{assets:,}: {large:,.1f} ms", f"{SMALL:,}: {small:,.1f} ms", f"{large / small:,.1f} ×"
        print_row(f"{work}, {conditions}", *figures, "3 ×", large <= 3 * small)


def tasks_done(mcp: McpClient) -> int:
    """Returns how many tasks the scan of the large graph has finished. Both scans must still be running."""
    statuses = [mcp.call("get_recon_status", project=project) for project in ("small", "large")]
    if any(status["state"] != "running" for status in statuses):
        sys.exit(f"a scan ended too soon, so these figures do not count: {[status['state'] for status in statuses]}")
    return sum(job["done"] for job in statuses[1]["stages"])


def measure(binary: str, home: Path, database: str, assets: int) -> None:
    name = "PostgreSQL" if database else "SQLite"
    with mock_target(assets // 9) as (dns_port, http_port):
        (home / "vedette.toml").write_text(
            f"[defaults]\nresolvers = ['127.0.0.1:{dns_port}']\nreachable_nets = ['127.0.0.1/32']\n"
            f"ports = '{http_port}'\nstages_off = ['sources']\n"
        )
        # The exclusions keep the scans off every other local port. The rate limit makes the small graph's scan last
        # until the timings are done.
        for command in (
            ["org", "exclude", f"port:1-{http_port - 1}", f"port:{http_port + 1}-65535"],
            ["project", "set", "small", "max_rate=10"],
        ):
            subprocess.run([binary, *command], env=environment(home, database), check=True, stdout=subprocess.DEVNULL)
        mcp = McpClient(binary, environment(home, database))
        try:
            compare(mcp, assets, name)
            for project in ("small", "large"):
                mcp.call("start_recon", project=project)
            while (before := tasks_done(mcp)) < 100:
                time.sleep(1)
            compare(mcp, assets, f"{name}, during a scan")
            print(f"meanwhile the large graph's scan did {tasks_done(mcp) - before:,} tasks", file=sys.stderr)
        finally:
            mcp.child.kill()
            mcp.child.wait()


def run(binary: str, keep: Path | None = None, assets: int = LARGE) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        template, home = keep or Path(scratch, "made"), Path(scratch, "home")
        create_graphs(binary, template, assets)
        shutil.copytree(template, home)
        if subprocess.run([POSTGRES, "installed"]).returncode == 0:
            with postgres_copy(binary, home) as url:
                measure(binary, home, url, assets)
        else:
            print(f"PostgreSQL is left out: run `{POSTGRES} install`", file=sys.stderr)
        measure(binary, home, "", assets)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", help="the `vedette` to measure")
    parser.add_argument(
        "--keep", type=Path, metavar="FOLDER", help="keeps the graphs there, or uses those that it holds"
    )
    parser.add_argument("--assets", type=int, default=LARGE, help="the size of the large graph")
    options = parser.parse_args()
    print(TABLE_HEADER, flush=True)
    run(options.binary, options.keep, options.assets)
