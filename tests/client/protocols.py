"""Runs the official MCP conformance suite and Schemathesis against servers on loopback. `.ci/protocols` calls it.

The fuzzer must never start a scan, so it runs twice. With an API token it calls every route, and a token cannot
approve scope. With a password it calls only the routes that require one, in another home that has no pending scope.

Usage: protocols.py BINARY
"""

import contextlib
import json
import os
import re
import socket
import socketserver
import subprocess
import sys
import tempfile
import threading
import urllib.request
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import estate

BINARY = sys.argv[1]
# The suite's other scenarios call tools, prompts and resources that only its own example server has.
SCENARIOS = (
    "server-initialize ping logging-set-level completion-complete tools-list resources-list prompts-list "
    "server-sse-multiple-streams dns-rebinding-protection"
).split()
SCOPES = (
    "recon:read,project:create,project:rescope,recon:scan,recon:partial,recon:schedule,recon:overwrite,"
    "recon:settings,recon:import,triage:write,triage:mute,graph:cypher"
)
CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
EXAMPLES = os.environ.get("VEDETTE_FUZZ_EXAMPLES", "10")
NO_PROXY_OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@dataclass
class Server:
    """A running `vedette serve`, with its home folder."""

    home: Path
    port: int = 0

    def cli(self, *arguments: str) -> str:
        command, env = [BINARY, *arguments], {"VEDETTE_HOME": str(self.home)}
        return subprocess.run(command, env=env, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()

    def api(self, path: str, token: str = "", body: object = None) -> Any:
        data = None if body is None else json.dumps(body).encode()
        url = f"http://127.0.0.1:{self.port}/api/v1/{path}"
        with NO_PROXY_OPENER.open(urllib.request.Request(url, data, {"Authorization": f"Bearer {token}"})) as response:
            return json.load(response)


@contextlib.contextmanager
def running_server(dns_port: int) -> Iterator[Server]:
    """Starts a server in a new home in which every port is excluded, and checks that it exits cleanly."""
    with tempfile.TemporaryDirectory() as folder:
        server = Server(Path(folder))
        log: list[str] = []
        (server.home / "vedette.toml").write_text(
            "[server]\ncalls_per_minute = 1000000\nsign_in_minutes = 600\n"
            f"[defaults]\nresolvers = ['127.0.0.1:{dns_port}']\nstages_off = ['sources', 'archives']\n"
        )
        server.cli("org", "exclude", "port:1-65535")
        server.cli("project", "create", "acme")
        command = [BINARY, "serve", "--listen", "127.0.0.1:0"]
        with subprocess.Popen(command, env={"VEDETTE_HOME": folder}, stderr=subprocess.PIPE, text=True) as process:
            try:
                server.port = int(re.search(r":(\d+)/mcp", process.stderr.readline())[1])
                threading.Thread(target=lambda: log.extend(process.stderr), daemon=True).start()
                yield server
            finally:
                process.terminate()
        assert process.returncode == 0, "".join(log)


class AuthProxy(socketserver.StreamRequestHandler):
    """Adds a bearer token to each request and changes nothing else. The conformance suite cannot send a token."""

    port: int
    token: str

    def handle(self) -> None:
        with socket.create_connection(("127.0.0.1", self.port)) as upstream, contextlib.suppress(OSError):
            threading.Thread(target=self.forward_responses, args=[upstream], daemon=True).start()
            while head := self.rfile.readline():
                head += f"Authorization: Bearer {self.token}\r\n".encode()
                while (line := self.rfile.readline()).strip():
                    head += line
                length = re.search(rb"(?im)^content-length: *(\d+)", head)
                upstream.sendall(head + b"\r\n" + self.rfile.read(int(length[1]) if length else 0))
            upstream.shutdown(socket.SHUT_RDWR)

    def forward_responses(self, upstream: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while data := upstream.recv(65536):
                self.request.sendall(data)
            self.request.shutdown(socket.SHUT_RDWR)


def run(command: list[str], folder: Path) -> str:
    """Runs a command that must succeed, and returns its output."""
    env = {"PATH": os.environ["PATH"], "HOME": str(folder)}
    process = subprocess.run(command, cwd=folder, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert process.returncode == 0, process.stdout
    return process.stdout


def run_conformance_suite(dns_port: int) -> None:
    with running_server(dns_port) as server, socketserver.ThreadingTCPServer(("127.0.0.1", 0), AuthProxy) as proxy:
        AuthProxy.port, AuthProxy.token = server.port, server.cli("token", "create", "--scope", SCOPES)
        proxy.daemon_threads = True
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{proxy.server_address[1]}/mcp"
        for scenario in SCENARIOS:
            output = run(["conformance", "server", "--url", url, "--scenario", scenario], server.home)
            verdict = re.search(r"Passed: ([1-9]\d*)/\1, 0 failed, 0 warnings", output)
            assert verdict, output
            print(f"{scenario}: {verdict[0]}")
        proxy.shutdown()


def fuzz(server: Server, token: str, *selection: str) -> None:
    """Runs Schemathesis on the selected operations, and checks that it started no scan and approved no scope."""
    # The path parameters are fixed to names that exist. Otherwise nearly every call would end at `not_found`.
    (server.home / "schemathesis.toml").write_text(
        '[parameters]\n"path.org" = "default"\n"path.project" = "acme"\n"path.user" = "hana"\n'
    )
    document = f"http://127.0.0.1:{server.port}/api/v1/openapi.json"
    options = f"--checks {CHECKS} --phases coverage,fuzzing --max-examples {EXAMPLES} --seed 1 --no-color"
    options += " --suppress-health-check all --warnings off --generation-database none --request-timeout 120"
    output = run(
        ["st", "run", document, "-H", f"Authorization: Bearer {token}", *options.split(), *selection], server.home
    )
    print(*re.findall(r"Tested: \d+|\d+ generated.*", output), sep=", ")
    assert server.api("organizations/default/scans", token)["total"] == 0
    scope = server.api("organizations/default/projects/acme?limit=200", token)["items"]
    assert all(entry["state"] != "approved" or entry["type"] == "exclusion" for entry in scope), scope


def fuzz_with_token(dns_port: int) -> None:
    with running_server(dns_port) as server:
        fuzz(server, server.cli("token", "create", "--admin", "--scope", SCOPES))


def fuzz_with_password(dns_port: int) -> None:
    with running_server(dns_port) as server:
        server.cli("user", "create", "hana", "--subject", "hana")
        credentials = {"user": "ada", "password": server.cli("user", "create", "ada", "--admin")}
        names = [
            operation["operationId"]
            for path in server.api("openapi.json")["paths"].values()
            for operation in path.values()
            if "signed in with a password" in operation.get("description", "")
        ]
        # Signing out would end the session that the other calls use.
        names.remove("sign_out")
        token = server.api("auth/login", body=credentials)["access_token"]
        fuzz(server, token, *(f"--include-operation-id={name}" for name in names))


def main() -> None:
    dns_port, _ = estate.start()
    # The longest job is first, so that the other two run beside it, one after the other.
    with ThreadPoolExecutor(2) as pool:
        jobs = [pool.submit(check, dns_port) for check in (fuzz_with_token, run_conformance_suite, fuzz_with_password)]
        for job in jobs:
            job.result()
    assert not estate.SiteHandler.requested_hosts


if __name__ == "__main__":
    main()
