"""A mock scan target: a DNS server and a web server for acme.test, both on loopback."""

import contextlib
import socketserver
import struct
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

NAMES = {"acme.test", "www.acme.test", "dev.acme.test", "pay.acme.test"}
# These two files make the check `exposed_git` report a site.
GIT_FILES = {"/.git/HEAD": b"ref: refs/heads/main\n", "/.git/config": b"[core]\n\trepositoryformatversion = 0\n"}

FLAGS_NOERROR, FLAGS_NXDOMAIN = 0x8180, 0x8183
# The fields are a pointer to the question's name, type A, class IN, the TTL, the data's length and the address.
LOOPBACK_RECORD = struct.pack(">3HIH4B", 0xC00C, 1, 1, 60, 4, 127, 0, 0, 1)


class DnsHandler(socketserver.BaseRequestHandler):
    """Resolves each name in NAMES to 127.0.0.1, and answers NXDOMAIN for any other."""

    def handle(self) -> None:
        query, socket = self.request
        # The question starts after the 12-byte header, with a length byte before each label.
        labels, offset = [], 12
        while length := query[offset]:
            labels.append(query[offset + 1 : offset + 1 + length].decode())
            offset += length + 1
        question = query[12 : offset + 5]
        name_exists = ".".join(labels).lower() in NAMES
        is_type_a = query[offset + 1 : offset + 3] == b"\0\1"

        flags = FLAGS_NOERROR if name_exists else FLAGS_NXDOMAIN
        answers = [LOOPBACK_RECORD] if name_exists and is_type_a else []
        header = query[:2] + struct.pack(">5H", flags, 1, len(answers), 0, 0)
        socket.sendto(header + question + b"".join(answers), self.client_address)


class SiteHandler(BaseHTTPRequestHandler):
    """Serves a front page for every host, and a Git repository on dev.acme.test."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    requested_hosts: set[str] = set()

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):
            super().handle()

    def do_GET(self) -> None:
        host = self.headers["Host"].split(":")[0]
        self.requested_hosts.add(host)
        pages = {"/": f"<title>{host}</title>".encode()}
        if host == "dev.acme.test":
            pages.update(GIT_FILES)
        body = pages.get(self.path, b"No such page")
        self.send_response(200 if self.path in pages else 404)
        self.send_header("Content-Type", "text/html" if self.path == "/" else "text/plain")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass


def start() -> tuple[int, int]:
    """Starts both servers in background threads, and returns the DNS port and the HTTP port."""
    servers = socketserver.UDPServer(("127.0.0.1", 0), DnsHandler), ThreadingHTTPServer(("127.0.0.1", 0), SiteHandler)
    for server in servers:
        threading.Thread(target=server.serve_forever, daemon=True).start()
    return servers[0].server_address[1], servers[1].server_address[1]
