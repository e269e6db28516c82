"""The websites of a fictional company, which the browser tests scan on loopback. It extends tests/client/estate.py."""

import html
import socketserver
import threading
from http.server import ThreadingHTTPServer

import estate

XSS_PAYLOAD = '<img src=x onerror="document.title=1"></td><script>document.title=1</script>'
TITLES = {
    "": "Acme",
    "www": "Acme: tools for makers",
    "shop": "Acme Shop",
    "api": "Acme API",
    "dev": "Development build",
    "admin": "Staff sign-in",
    "docs": "Acme Documentation",
    "blog": XSS_PAYLOAD,
    "status": "All systems are working",
    "staging": "Staging",
    "files": "Index of /",
    "portal": "Partner portal",
}
SERVERS = ["nginx/1.22.1", "Apache/2.4.57", "nginx/1.26.2", "Caddy"]
LOGIN = "<form method=post action=/session><input name=user> <input type=password name=password></form>"
BODIES = {"admin": LOGIN, "portal": LOGIN, "files": '<pre><a href="../">../</a>\n<a href="q3.txt">q3.txt</a></pre>'}
ENV_FILES = {"/.env": b"APP_ENV=production\nDB_HOST=db.internal\nDB_PASSWORD=made-up-for-a-test\n"}


class SiteHandler(estate.SiteHandler):
    # This maps a subdomain's label to the sensitive files that its site exposes, by path.
    exposed_files: dict[str, dict[str, bytes]] = {}
    # Requests block until this event is set. A test clears it to keep a run in progress.
    unblocked = threading.Event()

    def do_GET(self) -> None:
        self.unblocked.wait()
        label = self.headers["Host"].partition("acme.test")[0].rstrip(".")
        body = front_page(label) if self.path == "/" else self.exposed_files.get(label, {}).get(self.path)
        self.send_response_only(200 if body else 404)
        body = body or b"No such page"
        self.send_header("Server", SERVERS[len(label) % len(SERVERS)])
        self.send_header("Content-Type", "text/html" if self.path == "/" else "text/plain")
        self.send_header("Content-Length", str(len(body)))
        if label == "api" and self.headers["Origin"]:
            self.send_header("Access-Control-Allow-Origin", self.headers["Origin"])
            self.send_header("Access-Control-Allow-Credentials", "true")
        self.end_headers()
        self.wfile.write(body)


def front_page(label: str) -> bytes:
    title, hue = html.escape(TITLES.get(label, label)), sum(label.encode()) * 37 % 360
    return (
        f"<title>{title}</title><body style='margin:0;font:32px sans-serif'>"
        f"<h1 style='margin:0;padding:140px 80px;color:white;background:hsl({hue} 45% 38%)'>{title}</h1>"
        f"<div style='padding:60px 80px'>{BODIES.get(label, 'Made by Acme.')}</div>"
    ).encode()


def set_subdomains(labels: list[str], exposed_files: dict[str, dict[str, bytes]]) -> None:
    """Sets which subdomains exist and what they expose, so that the next scan sees a change."""
    estate.NAMES.clear()
    estate.NAMES.update({"acme.test", *(f"{label}.acme.test" for label in labels)})
    SiteHandler.exposed_files = exposed_files


def start() -> tuple[int, int]:
    """Starts both servers in background threads, and returns the DNS port and the HTTP port."""
    SiteHandler.unblocked.set()
    ThreadingHTTPServer.request_queue_size = 128
    servers = (
        socketserver.UDPServer(("127.0.0.1", 0), estate.DnsHandler),
        ThreadingHTTPServer(("127.0.0.1", 0), SiteHandler),
    )
    for server in servers:
        threading.Thread(target=server.serve_forever, daemon=True).start()
    return servers[0].server_address[1], servers[1].server_address[1]
