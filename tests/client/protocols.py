"""The official MCP conformance suite and schemathesis, against servers on loopback. `.ci/protocols` runs it.

Schemathesis can start no scan. With a token it meets every route, and no token can approve scope. Signed in, it meets
only the routes that take a password, in another home where nothing waits for approval.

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
# The others call tools, prompts or resources that the suite defines and a server would have to copy.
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
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@dataclass
class Server:
    home: Path
    port: int = 0

    def cli(self, *arguments: str) -> str:
        command, env = [BINARY, *arguments], {"VEDETTE_HOME": str(self.home)}
        return subprocess.run(command, env=env, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()

    def api(self, path: str, token: str = "", body: object = None) -> Any:
        data = None if body is None else json.dumps(body).encode()
        url = f"http://127.0.0.1:{self.port}/api/v1/{path}"
        with DIRECT.open(urllib.request.Request(url, data, {"Authorization": f"Bearer {token}"})) as response:
            return json.load(response)


@contextlib.contextmanager
def serving(resolver: int) -> Iterator[Server]:
    with tempfile.TemporaryDirectory() as folder:
        server = Server(Path(folder))
        log: list[str] = []
        (server.home / "vedette.toml").write_text(
            "[server]\ncalls_per_minute = 1000000\nsign_in_minutes = 600\n"
            f"[defaults]\nresolvers = ['127.0.0.1:{resolver}']\nstages_off = ['sources', 'archives']\n"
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


class Relay(socketserver.StreamRequestHandler):
    """Adds a token to each request, since the suite cannot send one. It changes nothing else."""

    port: int
    token: str

    def handle(self) -> None:
        with socket.create_connection(("127.0.0.1", self.port)) as upstream, contextlib.suppress(OSError):
            threading.Thread(target=self.answer, args=[upstream], daemon=True).start()
            while head := self.rfile.readline():
                head += f"Authorization: Bearer {self.token}\r\n".encode()
                while (line := self.rfile.readline()).strip():
                    head += line
                length = re.search(rb"(?im)^content-length: *(\d+)", head)
                upstream.sendall(head + b"\r\n" + self.rfile.read(int(length[1]) if length else 0))
            upstream.shutdown(socket.SHUT_RDWR)

    def answer(self, upstream: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while data := upstream.recv(65536):
                self.request.sendall(data)
            self.request.shutdown(socket.SHUT_RDWR)


def run(command: list[str], folder: Path) -> str:
    """Gives what the command printed, which a failure shows."""
    env = {"PATH": os.environ["PATH"], "HOME": str(folder)}
    done = subprocess.run(command, cwd=folder, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert done.returncode == 0, done.stdout
    return done.stdout


def conformance(resolver: int) -> None:
    with serving(resolver) as server, socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as relay:
        Relay.port, Relay.token = server.port, server.cli("token", "create", "--scope", SCOPES)
        relay.daemon_threads = True
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{relay.server_address[1]}/mcp"
        for scenario in SCENARIOS:
            printed = run(["conformance", "server", "--url", url, "--scenario", scenario], server.home)
            verdict = re.search(r"Passed: ([1-9]\d*)/\1, 0 failed, 0 warnings", printed)
            assert verdict, printed
            print(f"{scenario}: {verdict[0]}")
        relay.shutdown()


def fuzz(server: Server, token: str, *selection: str) -> None:
    # Without real names, nearly every call would end at `not_found`.
    (server.home / "schemathesis.toml").write_text(
        '[parameters]\n"path.org" = "default"\n"path.project" = "acme"\n"path.user" = "hana"\n'
    )
    document = f"http://127.0.0.1:{server.port}/api/v1/openapi.json"
    options = f"--checks {CHECKS} --phases coverage,fuzzing --max-examples {EXAMPLES} --seed 1 --no-color"
    options += " --suppress-health-check all --warnings off --generation-database none --request-timeout 120"
    printed = run(
        ["st", "run", document, "-H", f"Authorization: Bearer {token}", *options.split(), *selection], server.home
    )
    print(*re.findall(r"Tested: \d+|\d+ generated.*", printed), sep=", ")
    assert server.api("organizations/default/scans", token)["total"] == 0
    scope = server.api("organizations/default/projects/acme?limit=200", token)["items"]
    assert all(entry["state"] != "approved" or entry["type"] == "exclusion" for entry in scope), scope


def with_a_token(resolver: int) -> None:
    with serving(resolver) as server:
        fuzz(server, server.cli("token", "create", "--admin", "--scope", SCOPES))


def signed_in(resolver: int) -> None:
    with serving(resolver) as server:
        server.cli("user", "create", "hana", "--subject", "hana")
        credentials = {"user": "ada", "password": server.cli("user", "create", "ada", "--admin")}
        operations = [it for path in server.api("openapi.json")["paths"].values() for it in path.values()]
        names = [it["operationId"] for it in operations if "signed in with a password" in it.get("description", "")]
        names.remove("sign_out")
        token = server.api("auth/login", body=credentials)["access_token"]
        fuzz(server, token, *(f"--include-operation-id={name}" for name in names))


own_resolver, _ = estate.start()
with ThreadPoolExecutor(2) as pool:
    for job in [pool.submit(check, own_resolver) for check in (with_a_token, conformance, signed_in)]:
        job.result()
assert not estate.Sites.hosts_asked
