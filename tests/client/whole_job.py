"""An end-to-end test with the official Python MCP client, from a new project to its findings.

It runs over stdio and over HTTP, with the current protocol version and with the previous one.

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
from tasks import TasksExtension

from mcp import Client, StdioServerParameters

BINARY = str(Path(sys.argv[1]).resolve())
SCOPES = "recon:read,recon:scan,recon:partial,project:create,project:rescope"


def cli(*arguments: str) -> str:
    return subprocess.run([BINARY, *arguments], check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


async def scan_and_read_results(server: Any, mode: str, project: str, expects_elicitation: bool) -> None:
    """Creates a project, gets its scope approved, scans it and reads the results, as an agent would."""
    elicitations: list[str] = []
    progress_values: list[float] = []

    async def approve(_: object, form: Any) -> ElicitResult:
        elicitations.append(form.message)
        return ElicitResult(action="accept", content={"approve": True})

    async def progress(done: float, *_: object) -> None:
        progress_values.append(done)

    async with Client(server, mode=mode, elicitation_callback=approve) as client:

        async def call(tool: str, **arguments: Any) -> dict[str, Any]:
            result = await client.call_tool(tool, arguments, progress_callback=progress)
            assert not result.is_error, result.content
            assert json.loads(result.content[0].text) == result.structured_content
            return result.structured_content

        async def error_code(tool: str, **arguments: Any) -> str:
            result = await client.call_tool(tool, arguments)
            assert result.is_error, result.content
            return result.content[0].text.partition(":")[0]

        assert (client.protocol_version >= "2026-07-28") == (mode == "auto"), client.protocol_version
        tools = {tool.name for tool in (await client.list_tools()).tools}
        assert "start_recon" in tools and "manage_version" not in tools

        scope = ["HTTPS://Acme.test/", " acme.test. ", "*.acme.test"]
        created = await call("create_project", name=project, scope=scope, exclude=["pay.acme.test"], max_rate=400)
        assert len(elicitations) == expects_elicitation and created["pending"] == (0 if expects_elicitation else 3), (
            created
        )
        if not expects_elicitation:
            assert await error_code("start_recon", project=project) == "out_of_scope"
            subprocess.run(created["approve_command"], shell=True, check=True, stdout=subprocess.DEVNULL)

        assert (await call("preflight", project=project))["can_start"]
        assert await error_code("start_recon", project=project, mode="overwrite") == "forbidden"
        status = await call("start_recon", project=project)
        while status["state"] == "running":
            status = await call("get_recon_status", project=project, wait_seconds=30)
        assert status["state"] == "completed", status
        assert progress_values and progress_values == sorted(progress_values), progress_values
        assert await error_code("start_recon", project=project) == "rate_limited"

        names = await call("list_assets", project=project, type="subdomain")
        assert [name["value"] for name in names["items"]] == ["dev.acme.test", "www.acme.test"], names
        worst = (await call("graph_summary", project=project))["top_risks"][0]
        assert (worst["check"], worst["host"]) == ("exposed_git", "dev.acme.test"), worst
        assert (await call("get_finding", project=project, finding=worst["id"]))["remedy"]
        assert (await call("get_asset", project=project, asset="dev.acme.test"))["evidence"][0]["found_by"] == "scope"
        traversal = {
            "start": {"value": "dev.acme.test"},
            "steps": [{"relation": "resolves_to"}, {"relation": "exposes"}],
        }
        assert (await call("query_graph", project=project, **traversal))["total"] == 1
    print(f"ok {project}")


async def run_as_task(server: Any, project: str) -> None:
    tasks = TasksExtension()
    async with Client(server, extensions=[tasks]) as client:
        result = await client.call_tool("start_partial_recon", {"project": project, "stage": "sites"})
        status = result.structured_content
        assert tasks.polled_task_ids == [status["run"]] and status["state"] == "completed", status
    print(f"ok a task on {project}")


async def check_http_transport(url: str, mode: str, is_admin: bool) -> None:
    """Runs the scan over HTTP, and checks that a foreign origin, a foreign host and a revoked token are refused."""
    admin_flag = ["--admin"] if is_admin else []
    token = cli("token", "create", "--scope", SCOPES, *admin_flag)
    async with httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"}, timeout=60, trust_env=False) as http:
        project = f"http-{mode}-{'admin' if is_admin else 'plain'}"
        await scan_and_read_results(
            streamable_http_client(url, http_client=http), mode, project, expects_elicitation=is_admin
        )
        if mode == "auto" and is_admin:
            await run_as_task(streamable_http_client(url, http_client=http), project)
        for header in ({"Origin": "https://elsewhere.test"}, {"Host": "elsewhere.test"}):
            response = await http.post(url, headers=header, json={})
            assert (response.status_code, response.headers.get("connection")) == (403, "close"), header
        cli("token", "revoke", token)
        assert (await http.post(url, json={})).status_code == 401


async def main(home: str) -> None:
    dns_port, http_port = estate.start()
    os.environ.update(VEDETTE_HOME=home, PATH=f"{Path(BINARY).parent}{os.pathsep}{os.environ['PATH']}")
    Path(home, "vedette.toml").write_text(
        f"[defaults]\nresolvers = ['127.0.0.1:{dns_port}']\nreachable_nets = ['127.0.0.1/32']\nports = '{http_port}'\n"
        "stages_off = ['sources', 'permute']\nmax_words = 200\n"
    )
    cli("org", "exclude", f"port:1-{http_port - 1}", f"port:{http_port + 1}-65535")
    for mode in ("auto", "legacy"):
        stdio = StdioServerParameters(command=BINARY, args=["mcp"], env={"VEDETTE_HOME": home})
        await scan_and_read_results(stdio, mode, f"stdio-{mode}", expects_elicitation=True)
    await run_as_task(stdio, "stdio-auto")
    with subprocess.Popen([BINARY, "serve", "--listen", "127.0.0.1:0"], stderr=subprocess.PIPE, text=True) as server:
        try:
            url = re.search(r"http://\S+/mcp", server.stderr.readline())[0]
            for mode in ("auto", "legacy"):
                for is_admin in (False, True):
                    await check_http_transport(url, mode, is_admin)
        finally:
            server.terminate()
    assert server.returncode == 0
    assert "pay.acme.test" not in estate.SiteHandler.requested_hosts


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(main(folder))
