"""A served home with three projects: `acme` is scanned, `fleet` is imported, and `blank` holds nothing."""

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
import sites

FLEET = int(os.environ.get("VEDETTE_FLEET", "1000"))
ZONES = ["eu"] * 8 + ["us"] * 5 + ["apac"] * 3 + ["dev.eu"] * 2 + ["corp", "lab"]
STEMS = ["web", "api", "web", "cache", "edge", "web", "mail"]
STACKS = [["Nginx:1.22.1"], ["Nginx:1.26.2", "React"], ["Apache HTTP Server", "PHP"], ["Envoy"], ["Nginx:1.26.2"]]
NETWORKS = ["10.20", "10.20", "10.21", "10.20", "10.48", "10.21", "10.64"]


@dataclass
class World:
    binary: str
    home: Path
    web: int = 0
    url: str = ""

    def cli(self, *arguments: str) -> str:
        env = {"VEDETTE_HOME": str(self.home), "PATH": os.environ["PATH"]}
        done = subprocess.run([self.binary, *arguments], env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def call(self, tool: str, project: str = "acme", **arguments: Any) -> Any:
        return json.loads(self.cli("call", tool, json.dumps({"project": project, **arguments})))

    def add_user(self, name: str, role: str) -> str:
        """Gives the password."""
        password = self.cli("user", "create", name, *["--admin"] * (role == "admin"))
        if role != "admin":
            self.cli("org", "add-member", name, "--role", role)
        return password

    def finding(self, check: str, host: str) -> Any:
        listed = self.call("list_findings", check=check, host=host, include_muted=True)["items"]
        return self.call("get_finding", finding=listed[0]["id"])

    def load(self, project: str, records: list[dict[str, Any]]) -> None:
        file = self.home / "records.jsonl"
        file.write_text("\n".join(map(json.dumps, records)))
        self.cli("import", project, str(file))

    def scan(self, project: str = "acme") -> None:
        self.cli("scan", "acme.test", "--project", project, "--yes")

    def photograph(self, *hosts: str) -> None:
        self.cli("project", "set", "acme", "scanners=chromium")
        run = self.call("start_partial_recon", stage="scanners", targets=hosts)
        while run["state"] in ("queued", "running"):
            run = self.call("get_recon_status", run=run["run"], wait_seconds=30)
        assert run["state"] == "completed", run
        self.cli("project", "set", "acme", "scanners=")

    def import_fleet(self, size: int) -> None:
        """Nothing is ever sent to these: the project is not scanned."""
        self.cli("project", "create", "fleet")
        self.cli("scope", "add", "fleet", "fleet.example", "*.fleet.example")
        records: list[dict[str, Any]] = []
        for n in range(size):
            host = f"{STEMS[n % 7]}{n}.{ZONES[n % 20]}.fleet.example"
            ip = f"{NETWORKS[n // 3 % 7]}.{n // 600}.{n // 3 % 200 + 1}"
            records.append({"url": f"https://{host}", "host_ip": ip, "status_code": 200, "tech": STACKS[n // 2 % 5]})
            for every, port in ((9, 80), (23, 22), (61, 8443), (301, 5432)):
                records += [{"host": host, "ip": ip, "port": port}] * (n % every == 0)
            for every, name, severity in ((97, "Outdated TLS", "low"), (401, "Open metrics page", "medium")):
                records += [hit(f"https://{host}", name, severity)] * (n % every == 0)
        self.load("fleet", records)


def hit(url: str, name: str, severity: str) -> dict[str, Any]:
    info = {"name": name, "severity": severity, "remediation": f"Mend {name}"}
    return {"template-id": re.sub(r"\W+", "-", name).strip("-").lower(), "matched-at": url, "info": info}


@contextlib.contextmanager
def serving(binary: str, home: Path) -> Iterator[World]:
    resolver, web = sites.start()
    world = World(binary, home, web)
    (home / "vedette.toml").write_text(
        "start_interval = 0\n[server]\ncalls_per_minute = 100000\nsign_in_minutes = 600\n"
        f"[defaults]\nresolvers = ['127.0.0.1:{resolver}']\nreachable_nets = ['127.0.0.1/32']\nports = '{web}'\n"
        "stages_off = ['sources', 'permute', 'archives']\nmax_words = 300\nrequest_timeout = 120\n"
    )
    for project in ("acme", "blank"):
        world.cli("project", "create", project)
    world.cli("scope", "exclude", "acme", f"port:1-{web - 1}", f"port:{web + 1}-65535")
    command, env = [binary, "serve", "--listen", "127.0.0.1:0"], {"VEDETTE_HOME": str(home), "PATH": os.environ["PATH"]}
    with subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True) as server:
        try:
            world.url = re.search(r"http://[\d.:]+", server.stderr.readline())[0]
            threading.Thread(target=server.stderr.read, daemon=True).start()
            yield world
        finally:
            sites.Sites.answering.set()
            server.terminate()


def scan_twice(world: World) -> None:
    """Between the runs `status` goes, `staging` comes with a leak, and `shop` mends one."""
    steady = ["www", "shop", "api", "dev", "admin", "blog"]
    sites.publish([*steady, "status"], {"dev": estate.GIT, "shop": estate.GIT})
    world.scan()
    sites.publish([*steady, "staging"], {"dev": estate.GIT, "staging": sites.ENV})
    world.scan()
    world.load("acme", [hit(f"http://blog.acme.test:{world.web}", sites.HOSTILE, "critical")])
