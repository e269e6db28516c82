"""acme.test on loopback: a resolver and a web server."""

import contextlib
import socketserver
import struct
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

NAMES = {"acme.test", "www.acme.test", "dev.acme.test", "pay.acme.test"}
GIT = {"/.git/HEAD": b"ref: refs/heads/main\n", "/.git/config": b"[core]\n\trepositoryformatversion = 0\n"}


class Resolver(socketserver.BaseRequestHandler):
    def handle(self) -> None:
        query, socket = self.request
        labels, at = [], 12
        while size := query[at]:
            labels.append(query[at + 1 : at + 1 + size].decode())
            at += size + 1
        known = ".".join(labels).lower() in NAMES
        answers = known and query[at + 1 : at + 3] == b"\0\1"
        head = query[:2] + struct.pack(">5H", 0x8180 if known else 0x8183, 1, answers, 0, 0)
        record = struct.pack(">3HIH4B", 0xC00C, 1, 1, 60, 4, 127, 0, 0, 1) if answers else b""
        socket.sendto(head + query[12 : at + 5] + record, self.client_address)


class Sites(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    hosts_asked: set[str] = set()

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):
            super().handle()

    def do_GET(self) -> None:
        host = self.headers["Host"].split(":")[0]
        self.hosts_asked.add(host)
        pages = {"/": f"<title>{host}</title>".encode()} | (GIT if host == "dev.acme.test" else {})
        body = pages.get(self.path, b"No such page")
        self.send_response(200 if self.path in pages else 404)
        self.send_header("Content-Type", "text/html" if self.path == "/" else "text/plain")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass


def start() -> tuple[int, int]:
    """Gives the ports of the resolver and of the web server."""
    servers = socketserver.UDPServer(("127.0.0.1", 0), Resolver), ThreadingHTTPServer(("127.0.0.1", 0), Sites)
    for server in servers:
        threading.Thread(target=server.serve_forever, daemon=True).start()
    return servers[0].server_address[1], servers[1].server_address[1]
