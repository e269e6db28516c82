"""The official Python client maps an estate: over stdio and over HTTP, on the current protocol and the earlier one.

Usage: whole_job.py BINARY
"""

import asyncio
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import estate
import httpx2
from mcp.client.streamable_http import streamable_http_client
from mcp.types import ElicitResult
from tasks import Tasks

from mcp import Client, StdioServerParameters

BINARY = str(Path(sys.argv[1]).resolve())
SCOPES = "recon:read,recon:scan,recon:partial,project:create,project:rescope"


def cli(*arguments: str) -> str:
    return subprocess.run([BINARY, *arguments], check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


async def whole_job(server: Any, mode: str, project: str, is_asked: bool) -> None:
    questions: list[str] = []
    steps: list[float] = []

    async def approve(_: object, form: Any) -> ElicitResult:
        questions.append(form.message)
        return ElicitResult(action="accept", content={"approve": True})

    async def progress(done: float, *_: object) -> None:
        steps.append(done)

    async with Client(server, mode=mode, elicitation_callback=approve) as client:

        async def call(tool: str, **arguments: Any) -> dict[str, Any]:
            result = await client.call_tool(tool, arguments, progress_callback=progress)
            assert not result.is_error, result.content
            assert json.loads(result.content[0].text) == result.structured_content
            return result.structured_content

        async def refusal(tool: str, **arguments: Any) -> str:
            result = await client.call_tool(tool, arguments)
            assert result.is_error, result.content
            return result.content[0].text.partition(":")[0]

        assert (client.protocol_version >= "2026-07-28") == (mode == "auto"), client.protocol_version
        tools = {tool.name for tool in (await client.list_tools()).tools}
        assert "start_recon" in tools and "manage_version" not in tools

        scope = ["HTTPS://Acme.test/", " acme.test. ", "*.acme.test"]
        made = await call("create_project", name=project, scope=scope, exclude=["pay.acme.test"], max_rate=400)
        assert len(questions) == is_asked and made["pending"] == (0 if is_asked else 3), made
        if not is_asked:
            assert await refusal("start_recon", project=project) == "out_of_scope"
            subprocess.run(made["approve_command"], shell=True, check=True, stdout=subprocess.DEVNULL)

        assert (await call("preflight", project=project))["can_start"]
        assert await refusal("start_recon", project=project, mode="overwrite") == "forbidden"
        status = await call("start_recon", project=project)
        while status["state"] == "running":
            status = await call("get_recon_status", project=project, wait_seconds=30)
        assert status["state"] == "completed" and steps and steps == sorted(steps), (status, steps)
        assert await refusal("start_recon", project=project) == "rate_limited"

        names = await call("list_assets", project=project, type="subdomain")
        assert [name["value"] for name in names["items"]] == ["dev.acme.test", "www.acme.test"], names
        worst = (await call("graph_summary", project=project))["top_risks"][0]
        assert (worst["check"], worst["host"]) == ("exposed_git", "dev.acme.test"), worst
        assert (await call("get_finding", project=project, finding=worst["id"]))["remedy"]
        assert (await call("get_asset", project=project, asset="dev.acme.test"))["evidence"][0]["found_by"] == "scope"
        walk = {"start": {"value": "dev.acme.test"}, "steps": [{"relation": "resolves_to"}, {"relation": "exposes"}]}
        assert (await call("query_graph", project=project, **walk))["total"] == 1
    print(f"ok {project}")


async def as_a_task(server: Any, project: str) -> None:
    tasks = Tasks()
    async with Client(server, extensions=[tasks]) as client:
        status = (
            await client.call_tool("start_partial_recon", {"project": project, "stage": "sites"})
        ).structured_content
        assert tasks.followed == [status["run"]] and status["state"] == "completed", status
    print(f"ok a task on {project}")


async def over_http(url: str, mode: str, is_admin: bool) -> None:
    token = cli("token", "create", "--scope", SCOPES, *["--admin"] * is_admin)
    async with httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"}, timeout=60, trust_env=False) as http:
        project = f"http-{mode}-{'admin' if is_admin else 'plain'}"
        await whole_job(streamable_http_client(url, http_client=http), mode, project, is_asked=is_admin)
        if mode == "auto" and is_admin:
            await as_a_task(streamable_http_client(url, http_client=http), project)
        for header in ({"Origin": "https://elsewhere.test"}, {"Host": "elsewhere.test"}):
            refusal = await http.post(url, headers=header, json={})
            assert (refusal.status_code, refusal.headers.get("connection")) == (403, "close"), header
        cli("token", "revoke", token)
        assert (await http.post(url, json={})).status_code == 401


async def main(home: str) -> None:
    resolver, web = estate.start()
    os.environ.update(VEDETTE_HOME=home, PATH=f"{Path(BINARY).parent}{os.pathsep}{os.environ['PATH']}")
    Path(home, "vedette.toml").write_text(
        f"[defaults]\nresolvers = ['127.0.0.1:{resolver}']\nreachable_nets = ['127.0.0.1/32']\nports = '{web}'\n"
        "stages_off = ['sources', 'permute']\nmax_words = 200\n"
    )
    cli("org", "exclude", f"port:1-{web - 1}", f"port:{web + 1}-65535")
    for mode in ("auto", "legacy"):
        stdio = StdioServerParameters(command=BINARY, args=["mcp"], env={"VEDETTE_HOME": home})
        await whole_job(stdio, mode, f"stdio-{mode}", is_asked=True)
    await as_a_task(stdio, "stdio-auto")
    with subprocess.Popen([BINARY, "serve", "--listen", "127.0.0.1:0"], stderr=subprocess.PIPE, text=True) as server:
        try:
            url = re.search(r"http://\S+/mcp", server.stderr.readline())[0]
            for mode in ("auto", "legacy"):
                for is_admin in (False, True):
                    await over_http(url, mode, is_admin)
        finally:
            server.terminate()
    assert server.returncode == 0
    assert "pay.acme.test" not in estate.Sites.hosts_asked


with tempfile.TemporaryDirectory() as folder:
    asyncio.run(main(folder))
