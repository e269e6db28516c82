"""A running Vedette server with three projects: `acme` is scanned, `fleet` is imported, and `blank` is empty."""

import contextlib
import json
import os
import re
import subprocess
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import estate
import mock_sites

FLEET_SIZE = int(os.environ.get("VEDETTE_FLEET", "1000"))
ZONES = ["eu"] * 8 + ["us"] * 5 + ["apac"] * 3 + ["dev.eu"] * 2 + ["corp", "lab"]
HOST_PREFIXES = ["web", "api", "web", "cache", "edge", "web", "mail"]
STACKS = [["Nginx:1.22.1"], ["Nginx:1.26.2", "React"], ["Apache HTTP Server", "PHP"], ["Envoy"], ["Nginx:1.26.2"]]
NETWORKS = ["10.20", "10.20", "10.21", "10.20", "10.48", "10.21", "10.64"]


@dataclass
class Instance:
    binary: str
    home: Path
    http_port: int = 0
    url: str = ""

    def cli(self, *arguments: str) -> str:
        env = {"VEDETTE_HOME": str(self.home), "PATH": os.environ["PATH"]}
        process = subprocess.run([self.binary, *arguments], env=env, capture_output=True, text=True)
        assert process.returncode == 0, process.stderr
        return process.stdout.strip()

    def call(self, tool: str, project: str = "acme", **arguments: Any) -> Any:
        return json.loads(self.cli("call", tool, json.dumps({"project": project, **arguments})))

    def add_user(self, name: str, role: str) -> str:
        """Creates a user, and returns their password."""
        if role == "admin":
            return self.cli("user", "create", name, "--admin")
        password = self.cli("user", "create", name)
        self.cli("org", "add-member", name, "--role", role)
        return password

    def finding(self, check: str, host: str) -> Any:
        listed = self.call("list_findings", check=check, host=host, include_muted=True)["items"]
        return self.call("get_finding", finding=listed[0]["id"])

    def import_records(self, project: str, records: list[dict[str, Any]]) -> None:
        file = self.home / "records.jsonl"
        file.write_text("\n".join(map(json.dumps, records)))
        self.cli("import", project, str(file))

    def scan(self, project: str = "acme") -> None:
        self.cli("scan", "acme.test", "--project", project, "--yes")

    def take_screenshots(self, *hosts: str) -> None:
        self.cli("project", "set", "acme", "scanners=chromium")
        run = self.call("start_partial_recon", stage="scanners", targets=hosts)
        while run["state"] in ("queued", "running"):
            run = self.call("get_recon_status", run=run["run"], wait_seconds=30)
        assert run["state"] == "completed", run
        self.cli("project", "set", "acme", "scanners=")

    def import_fleet(self, size: int) -> None:
        """Imports a large project. It is never scanned, so nothing is sent to these addresses."""
        self.cli("project", "create", "fleet")
        self.cli("scope", "add", "fleet", "fleet.example", "*.fleet.example")
        records: list[dict[str, Any]] = []
        for index in range(size):
            host = f"{HOST_PREFIXES[index % 7]}{index}.{ZONES[index % 20]}.fleet.example"
            ip = f"{NETWORKS[index // 3 % 7]}.{index // 600}.{index // 3 % 200 + 1}"
            records.append(
                {"url": f"https://{host}", "host_ip": ip, "status_code": 200, "tech": STACKS[index // 2 % 5]}
            )
            for every, port in ((9, 80), (23, 22), (61, 8443), (301, 5432)):
                if index % every == 0:
                    records.append({"host": host, "ip": ip, "port": port})
            for every, name, severity in ((97, "Outdated TLS", "low"), (401, "Open metrics page", "medium")):
                if index % every == 0:
                    records.append(nuclei_result(f"https://{host}", name, severity))
        self.import_records("fleet", records)


def nuclei_result(url: str, name: str, severity: str) -> dict[str, Any]:
    info = {"name": name, "severity": severity, "remediation": f"Fix {name}"}
    return {"template-id": re.sub(r"\W+", "-", name).strip("-").lower(), "matched-at": url, "info": info}


@contextlib.contextmanager
def running_instance(binary: str, home: Path) -> Iterator[Instance]:
    dns_port, http_port = mock_sites.start()
    instance = Instance(binary, home, http_port)
    (home / "vedette.toml").write_text(
        "start_interval = 0\n[server]\ncalls_per_minute = 100000\nsign_in_minutes = 600\n"
        f"[defaults]\nresolvers = ['127.0.0.1:{dns_port}']\nreachable_nets = ['127.0.0.1/32']\nports = '{http_port}'\n"
        "stages_off = ['sources', 'permute', 'archives']\nmax_words = 300\nrequest_timeout = 120\n"
    )
    for project in ("acme", "blank"):
        instance.cli("project", "create", project)
    instance.cli("scope", "exclude", "acme", f"port:1-{http_port - 1}", f"port:{http_port + 1}-65535")
    command, env = [binary, "serve", "--listen", "127.0.0.1:0"], {"VEDETTE_HOME": str(home), "PATH": os.environ["PATH"]}
    with subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True) as server:
        try:
            instance.url = re.search(r"http://[\d.:]+", server.stderr.readline())[0]
            threading.Thread(target=server.stderr.read, daemon=True).start()
            yield instance
        finally:
            mock_sites.SiteHandler.unblocked.set()
            server.terminate()


def scan_twice(instance: Instance) -> None:
    """Between the two scans, `status` disappears, `staging` appears with an exposed .env, and `shop` is fixed."""
    unchanged = ["www", "shop", "api", "dev", "admin", "blog"]
    mock_sites.set_subdomains([*unchanged, "status"], {"dev": estate.GIT_FILES, "shop": estate.GIT_FILES})
    instance.scan()
    mock_sites.set_subdomains([*unchanged, "staging"], {"dev": estate.GIT_FILES, "staging": mock_sites.ENV_FILES})
    instance.scan()
    instance.import_records(
        "acme", [nuclei_result(f"http://blog.acme.test:{instance.http_port}", mock_sites.XSS_PAYLOAD, "critical")]
    )
