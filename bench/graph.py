"""Generates a synthetic project of any size, in the format of `vedette export`, for the read benchmark.

The output is deterministic, and a larger project contains every asset of a smaller one. Each host adds about ten
assets: its name, two sites, paths, and its share of addresses, services and certificates. Every second host has a
finding. Version 2 differs from version 1 on ten hosts.
"""

import hashlib
import json
import random
from collections import Counter
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

APEX = "acme.test"
# The store uses this as the last version of a row that is still current.
NO_END_VERSION = 2_147_483_647
TIMESTAMP = "2026-01-05T09:00:00Z"
CHANGED_HOSTS = range(10, 20)
SYLLABLES = [first + second for first in "bdfgklmnprstvz" for second in "aeiou"]
PATHS = ["/login", "/about", "/api/v1/users", "/static/app.js", "/robots.txt", "/search", "/docs/", "/health", "/admin"]
SERVERS = [("nginx", "1.26.2")] * 60 + [("Apache", "2.4.62")] * 25 + [("Caddy", "2.8.4")] * 14 + [("Tomcat", "9.0.31")]
CHECKS = [("missing_security_headers", "low", 2.5)] * 30 + [("tls_legacy_protocol", "medium", 5.0)] * 8
CHECKS += [("exposed_git", "high", 7.5), ("exposed_env", "critical", 9.0)]


class Key(NamedTuple):
    type: str
    value: str

    @property
    def id(self) -> int:
        return int.from_bytes(hashlib.blake2b(self.value.encode(), digest_size=7).digest(), "big")


class Asset(NamedTuple):
    key: Key
    host: str
    parent: Key
    relation: str
    attributes: dict[str, Any]
    # These are the attributes in version 2, for an asset that changed.
    changed_attributes: dict[str, Any] | None = None


@cache
def name(number: int) -> str:
    label = "".join(random.Random(number).choices(SYLLABLES, k=5))
    return f"{label}.{('eu', 'us', 'dev', 'shop')[number % 4]}.{APEX}"


def address(number: int) -> str:
    return f"198.18.{number // 1024 % 256}.{number // 4 % 256}"


def title(number: int) -> str:
    return f"Welcome to {name(number).split('.')[0].title()}"


def assets_of(number: int) -> Iterator[Asset]:
    """Yields the assets of one host. Four hosts share an address, so only the first of them yields it."""
    rng = random.Random(f"site {number}")
    host, ip = name(number), address(number)
    server, version = rng.choice(SERVERS)
    subdomain = Key("subdomain", host)
    yield Asset(subdomain, host, Key("domain", APEX), "contains", {"a": [ip], "resolves": True})
    if number % 4 == 0:
        yield Asset(Key("ip", ip), ip, subdomain, "resolves_to", {"ptr": [host]})
    for scheme, port in (("http", 80), ("https", 443)):
        service, site = Key("service", f"{ip}:{port}/tcp"), Key("url", f"{scheme}://{host}")
        if number % 4 == 0:
            yield Asset(service, ip, Key("ip", ip), "exposes", {"port": port, "product": server, "protocol": scheme})
        page: dict[str, object] = {
            "headers": {"content-type": "text/html", "server": server},
            "technologies": [server],
            "versions": {server: version},
        }
        if scheme == "https":
            page |= {"status_code": 200, "title": title(number)}
        else:
            page |= {"status_code": 301, "redirects_to": f"https://{host}/"}
        changed_page = page | {"status_code": 503} if number in CHANGED_HOSTS else None
        yield Asset(site, host, service, "serves", page, changed_page)
    for path in ["/", *rng.sample(PATHS, 4)]:
        yield Asset(
            Key("path", site.value + path),
            host,
            site,
            "has_path",
            {"content_type": "text/html", "method": "GET", "status": 200},
        )
    if number % 4 != 0:
        root = Key("path", f"{site.value}/")
        yield Asset(
            Key("parameter", f"{root.value}?lang"), host, root, "has_parameter", {"in": "query", "name": "lang"}
        )
    digest = hashlib.sha256(host.encode()).hexdigest()
    if number % 2 == 0:
        details = {
            "issuer": "CN=Acme Root",
            "key_bits": 256,
            "names": [host],
            "not_after": "2031-01-01T00:00:00Z",
            "self_signed": False,
        }
        yield Asset(Key("certificate", digest), "", site, "has_certificate", details | {"subject": f"CN={host}"})
    else:
        check, severity, _ = rng.choice(CHECKS)
        details = {
            "asset": site._asdict(),
            "check": check,
            "evidence": {"url": site.value},
            "host": host,
            "instance": "",
        }
        yield Asset(
            Key("finding", f"fnd_{digest[:16]}"),
            host,
            site,
            "has_vulnerability",
            details | {"severity": severity, "title": check},
        )


def all_assets(size: int) -> list[Asset]:
    """Returns at least `size` assets, not counting findings, in the order in which a scan publishes them."""
    apex = Key("domain", APEX)
    assets = {apex: Asset(apex, APEX, apex, "", {"resolves": True, "seed": True})}
    number = 0
    while len(assets) - number // 2 < size:
        assets.update((asset.key, asset) for asset in assets_of(number))
        number += 1
    return sorted(assets.values(), key=lambda asset: asset.key)


def rows(size: int) -> Iterator[dict[str, Any]]:
    """Yields the records of the export: the project, its run and versions, and then assets, edges and findings."""
    assets = all_assets(size)
    scope = [
        {"entry": entry, "state": "approved", "requested_by": "bench", "decided_by": "bench"}
        for entry in (APEX, f"*.{APEX}")
    ]
    rules = {"version": 1, "mode": "denylist", "apply_to_scans": True, "kinds": {}, "exemptions": []}
    yield {
        "vedette_project": 1,
        "name": "bench",
        "version": 2,
        "preset": "standard",
        "settings": {},
        "scope": scope,
        "mute_rules": rules,
        "schedules": [],
    }
    run = {
        "id": "run",
        "project_id": "",
        "state": "completed",
        "wanted": "run",
        "mode": "new",
        "priority": 10,
        "started_by": "bench",
    }
    yield {
        "run": run
        | {
            "tuning": {},
            "cuts": [],
            "created_at": TIMESTAMP,
            "ended_at": TIMESTAMP,
            "version": 2,
            "jobs": {},
            "spent_ms": 0,
            "vantage_moved": False,
        }
    }
    counts = Counter(asset.key.type for asset in assets if asset.key.type != "finding")
    for number in (1, 2):
        yield {
            "version": {
                "version": number,
                "created_at": TIMESTAMP,
                "run": "run",
                "pinned": False,
                "counts": counts,
                "unconfirmed": 0,
                "stale": 0,
            }
        }
    for number in range(0, counts["subdomain"], 100):
        yield {
            "gap": {
                "run": "run",
                "gap": {
                    "stage": "checks",
                    "kind": "could_not_tell",
                    "subject": name(number),
                    "reason": "an answer broke off",
                },
            }
        }
    timestamps = {"first_seen": TIMESTAMP, "last_seen": TIMESTAMP}
    for key, host, parent, _, attributes, changed_attributes in assets:
        origin = {"source": "scope"} if parent == key else {"source": "crawl", "parent": parent._asdict()}
        history = {
            "sources": [origin["source"]],
            "origin": origin,
            "last_run": "run",
            "vantages": ["bench"],
            "missed": 0,
        }
        yield {"asset": {"id": key.id, "key": key._asdict(), "host": host, **history, **timestamps}}
        states = (
            [(1, 2, attributes), (2, NO_END_VERSION, changed_attributes)]
            if changed_attributes
            else [(1, NO_END_VERSION, attributes)]
        )
        for since, until, state_attributes in states:
            yield {
                "state": {
                    "asset": key.id,
                    "since": since,
                    "until": until,
                    "status": "confirmed",
                    "attributes": state_attributes,
                }
            }
    base_scores = {check: base for check, _, base in CHECKS}
    for key, _, parent, relation, attributes, _ in assets:
        edges = {(parent, relation, key)} if relation else set()
        edges |= {(key, "resolves_to", Key("ip", ip)) for ip in attributes.get("a", [])}
        for start, relation, end in edges:
            yield {"edge": {"from": start.id, "relation": relation, "to": end.id, "since": 1, "until": NO_END_VERSION}}
        if key.type == "finding":
            base = base_scores[attributes["check"]]
            risk = {
                "score": base + 1,
                "base": base,
                "basis": "severity",
                "exposure": 1,
                "criticality": 0,
                "adjustment": 0,
            }
            status = ("new", "new", "new", "confirmed", "false_positive")[int(key.value[-4:], 16) % 5]
            triage = {
                "status": status,
                "judged": status != "new",
                "mute": "not_muted",
                "criticality": "normal",
                "tags": [],
            }
            yield {
                "finding": {
                    "asset_id": key.id,
                    "id": key.value,
                    "finding": attributes,
                    "risk": risk,
                    "addresses": [],
                    **triage,
                    **timestamps,
                }
            }
    yield {"end": {}}


def lines(size: int) -> Iterator[str]:
    return (json.dumps(row) + "\n" for row in rows(size))
