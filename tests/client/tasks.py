"""The tasks extension for the official client, which has the hooks for one and does not bring it."""

import asyncio
from typing import Any, Literal

from mcp.client.extension import ClaimContext, ClientExtension, ResultClaim
from mcp.types import CallToolResult, RequestParams, Result

from mcp import Method


class Created(Result):
    result_type: Literal["task"]
    task_id: str
    poll_interval_ms: int


class Named(RequestParams):
    task_id: str


class Polled(Result):
    status: str
    result: dict[str, Any] | None = None


class Tasks(ClientExtension):
    identifier = "io.modelcontextprotocol/tasks"

    def __init__(self) -> None:
        self.followed: list[str] = []

    def claims(self) -> list[ResultClaim[Created]]:
        return [ResultClaim(result_type="task", model=Created, resolve=self._follow)]

    async def _follow(self, task: Created, context: ClaimContext) -> CallToolResult:
        self.followed.append(task.task_id)
        get = Method("tasks/get", Named, Polled, name_param="taskId")
        while (polled := await context.session.request(get, Named(task_id=task.task_id))).status == "working":
            await asyncio.sleep(task.poll_interval_ms / 1000)
        return CallToolResult.model_validate(polled.result)
