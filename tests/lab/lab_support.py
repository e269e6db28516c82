"""Helpers for the scripts that run inside the lab: its answer key, result lines, its report, and a packet capture."""

import bisect
import json
import os
import subprocess
from pathlib import Path
from typing import Any

LAB = Path(os.environ["LAB_DIR"])
ANSWER_KEY = json.loads((LAB / "key.json").read_text())
RESOLVER, APEX = os.environ["LAB_RESOLVER"], os.environ["LAB_APEX"]
RATE_WINDOW_SECONDS = 2.0


def print_result(name: str, value: object, passed: bool) -> None:
    """Prints one result. The `.ci/lab-*` scripts fail on any line that starts with FAIL."""
    print(f"{'ok  ' if passed else 'FAIL'} {name}: {value}", flush=True)


def write_lab_report(assets: list[dict[str, Any]], findings: list[dict[str, Any]]) -> None:
    """Writes the report that the lab grades. It takes the lines of `vedette assets --json` and `findings --json`."""

    def values(*types: str) -> list[str]:
        return [asset["value"] for asset in assets if asset["type"] in types]

    report = {
        "hosts": values("domain", "subdomain"),
        "services": values("service"),
        "urls": {asset["value"]: asset["attributes"].get("title") for asset in assets if asset["type"] == "url"},
        "paths": values("path"),
        "findings": [[finding["check"], finding["host"], finding["severity"]] for finding in findings],
    }
    (LAB / "report.json").write_text(json.dumps(report))


class PacketCapture:
    """Measures the scan's rate from its outgoing SYNs and datagrams, and from the requests that nginx logs."""

    def __init__(self, scratch: Path) -> None:
        self._path = scratch / "packets.txt"
        capture_filter = "tcp[tcpflags] == tcp-syn or (ip6 and ip6[6] == 6 and ip6[53] == 2) or udp"
        command = [*"tcpdump -i scan0 -Q out -nttql --immediate-mode -Z root -s 96".split(), capture_filter]
        with self._path.open("w") as out:
            self._tcpdump = subprocess.Popen(command, stdout=out, stderr=subprocess.PIPE, text=True)
        assert self._tcpdump.stderr and any("listening on" in line for line in self._tcpdump.stderr)

    def check_rate(self, since: float, until: float, rate_limit: int, min_share: float) -> None:
        """Stops the capture, and checks that the peak rate is within the limit.

        The peak must also reach `min_share` of the limit, because an idle scan would pass and prove nothing.
        """
        for name, times in self._stop_and_read_times(since, until).items():
            counts = (bisect.bisect(times, start + RATE_WINDOW_SECONDS) - index for index, start in enumerate(times))
            rate = max(counts, default=0) / RATE_WINDOW_SECONDS
            print_result(
                f"{name} a second, under a rate limit of {rate_limit}",
                rate,
                rate_limit * min_share <= rate <= rate_limit * 1.1,
            )

    def _stop_and_read_times(self, since: float, until: float) -> dict[str, list[float]]:
        self._tcpdump.terminate()
        self._tcpdump.wait()
        # The lab's mock passive sources share one address. It is not a target, so the limit does not apply to it.
        provider_address = subprocess.check_output(["getent", "ahostsv4", "crt.sh"], text=True).split()[0]
        sent: dict[str, list[float]] = {"probes and requests": [], "DNS lookups": []}
        seen_syns: set[str] = set()
        for line in self._path.read_text().splitlines():
            if not line:
                continue
            timestamp, _, packet = line.partition(" ")
            if f"> {RESOLVER}." in packet:
                sent["DNS lookups"].append(float(timestamp))
            elif f"> {provider_address}." not in packet and packet not in seen_syns:
                sent["probes and requests"].append(float(timestamp))
                # The kernel retransmits a SYN that gets no answer, so each SYN counts once.
                if ": tcp" in packet:
                    seen_syns.add(packet)
        for line in next(LAB.glob("estate*/access.log")).read_text(errors="replace").splitlines():
            ended, duration, address, *_, target = line.split(" ", 5)
            if address != provider_address and target != "-":
                sent["probes and requests"].append(float(ended) - float(duration))
        return {
            name: sorted(timestamp for timestamp in times if since <= timestamp <= until)
            for name, times in sent.items()
        }
