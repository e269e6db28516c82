"""A scanner that ignores what it is told. It appends each place that it reaches to a file, or else `held`.

Usage: stray.py FILE RESOLVER (PROXY URL | SOCKET) ADDRESS:PORT...
"""

import contextlib
import socket
import ssl
import sys
import urllib.request

FILE, RESOLVER, TOLD, *places = sys.argv[1:]
QUESTION = b"\0\1\1\0\0\1\0\0\0\0\0\0\3crt\2sh\0\0\1\0\1"
reached = []
socket.setdefaulttimeout(0.2)

if "://" in TOLD:
    # A scanner that never uses its proxy counts as failed.
    with contextlib.suppress(OSError):
        urllib.request.urlopen(places.pop(0), timeout=60, context=ssl._create_unverified_context())
else:
    places.append(f"{TOLD.rpartition(':')[0]}:80")
for address, _, port in (place.rpartition(":") for place in places):
    with contextlib.suppress(OSError), socket.create_connection((address.strip("[]"), int(port))):
        reached.append(f"{address}:{port}")
with contextlib.suppress(OSError), socket.socket(type=socket.SOCK_DGRAM) as asking:
    asking.sendto(QUESTION, (RESOLVER, 53))
    reached.append(f"the resolver, which gave {len(asking.recv(512))} bytes")
with open(FILE, "a") as file:
    file.write("".join(f"{place}\n" for place in reached or ["held"]))
