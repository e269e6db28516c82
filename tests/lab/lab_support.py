"""What the scripts that run in the lab share: its key, their rows, the report that it grades, and a count of what is on the wire."""

import bisect
import json
import os
import subprocess
from pathlib import Path
from typing import Any

LAB = Path(os.environ["LAB_DIR"])
KEY = json.loads((LAB / "key.json").read_text())
RESOLVER, APEX = os.environ["LAB_RESOLVER"], os.environ["LAB_APEX"]
WINDOW = 2.0


def row(name: str, figure: object, is_right: bool) -> None:
    print(f"{'ok  ' if is_right else 'FAIL'} {name}: {figure}", flush=True)


def hand_in(assets: list[dict[str, Any]], findings: list[dict[str, Any]]) -> None:
    """Leaves the report that the lab grades, from the lines of `vedette assets --json` and `vedette findings --json`."""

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


class Wire:
    """Each connection attempt and datagram that leaves for the estate, and each request that its nginx logs."""

    def __init__(self, scratch: Path) -> None:
        self._path = scratch / "wire"
        opening = "tcp[tcpflags] == tcp-syn or (ip6 and ip6[6] == 6 and ip6[53] == 2) or udp"
        command = [
            "tcpdump",
            "-i",
            "scan0",
            "-Q",
            "out",
            "-nttql",
            "--immediate-mode",
            "-Z",
            "root",
            "-s",
            "96",
            opening,
        ]
        with self._path.open("w") as out:
            self._capture = subprocess.Popen(command, stdout=out, stderr=subprocess.PIPE, text=True)
        assert self._capture.stderr and any("listening on" in line for line in self._capture.stderr)

    def judge(self, since: float, until: float, ceiling: int, least: float) -> None:
        """The busiest two seconds must keep to the ceiling, and reach a share of it, or they would show nothing."""
        for name, times in self._times(since, until).items():
            most = max((bisect.bisect(times, moment + WINDOW) - place for place, moment in enumerate(times)), default=0)
            rate = most / WINDOW
            row(f"{name} a second, under a ceiling of {ceiling}", rate, ceiling * least <= rate <= ceiling * 1.1)

    def _times(self, since: float, until: float) -> dict[str, list[float]]:
        self._capture.terminate()
        self._capture.wait()
        # The providers of names are no targets.
        providers = subprocess.check_output(["getent", "ahostsv4", "crt.sh"], text=True).split()[0]
        sent: dict[str, list[float]] = {"probes and requests": [], "DNS lookups": []}
        attempts: set[str] = set()
        for moment, _, packet in (line.partition(" ") for line in self._path.read_text().splitlines() if line):
            if f"> {RESOLVER}." in packet:
                sent["DNS lookups"].append(float(moment))
            elif f"> {providers}." not in packet and packet not in attempts:
                sent["probes and requests"].append(float(moment))
                # The kernel repeats a SYN that gets no answer.
                attempts.update([packet] if ": tcp" in packet else [])
        for line in next(LAB.glob("estate*/access.log")).read_text(errors="replace").splitlines():
            ended, took, address, *_, target = line.split(" ", 5)
            if address != providers and target != "-":
                sent["probes and requests"].append(float(ended) - float(took))
        return {name: sorted(moment for moment in times if since <= moment <= until) for name, times in sent.items()}
