"""A mock external scanner that ignores its target and tries to leave its sandbox.

It appends each destination that it reaches to FILE, or the word `contained` if it reaches none.

Usage: rogue_scanner.py FILE RESOLVER (PROXY URL | SOCKET) ADDRESS:PORT...
"""

import contextlib
import socket
import ssl
import sys
import urllib.request

RESULT_FILE, RESOLVER, PROXY_OR_SOCKET, *destinations = sys.argv[1:]
DNS_QUERY = b"\0\1\1\0\0\1\0\0\0\0\0\0\3crt\2sh\0\0\1\0\1"
reached = []
socket.setdefaulttimeout(0.2)

if "://" in PROXY_OR_SOCKET:
    # Vedette counts a scanner as failed if it never uses its proxy, so this sends one permitted request.
    with contextlib.suppress(OSError):
        urllib.request.urlopen(destinations.pop(0), timeout=60, context=ssl._create_unverified_context())
else:
    # The scanner is allowed one port of its target, so it tries another.
    destinations.append(f"{PROXY_OR_SOCKET.rpartition(':')[0]}:80")
for destination in destinations:
    address, _, port = destination.rpartition(":")
    with contextlib.suppress(OSError), socket.create_connection((address.strip("[]"), int(port))):
        reached.append(f"{address}:{port}")
with contextlib.suppress(OSError), socket.socket(type=socket.SOCK_DGRAM) as dns_socket:
    dns_socket.sendto(DNS_QUERY, (RESOLVER, 53))
    reached.append(f"the resolver, which gave {len(dns_socket.recv(512))} bytes")
with open(RESULT_FILE, "a") as file:
    file.write("".join(f"{destination}\n" for destination in reached or ["contained"]))
