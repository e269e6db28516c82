"""Implements the MCP tasks extension for the official Python client, which has hooks for it but does not ship it."""

import asyncio
from typing import Any, Literal

from mcp.client.extension import ClaimContext, ClientExtension, ResultClaim
from mcp.types import CallToolResult, RequestParams, Result

from mcp import Method


class CreateTaskResult(Result):
    result_type: Literal["task"]
    task_id: str
    poll_interval_ms: int


class GetTaskParams(RequestParams):
    task_id: str


class GetTaskResult(Result):
    status: str
    result: dict[str, Any] | None = None


class TasksExtension(ClientExtension):
    """Polls each task that a tool call creates, so that the caller sees only the final result."""

    identifier = "io.modelcontextprotocol/tasks"

    def __init__(self) -> None:
        self.polled_task_ids: list[str] = []

    def claims(self) -> list[ResultClaim[CreateTaskResult]]:
        return [ResultClaim(result_type="task", model=CreateTaskResult, resolve=self._poll_until_done)]

    async def _poll_until_done(self, task: CreateTaskResult, context: ClaimContext) -> CallToolResult:
        self.polled_task_ids.append(task.task_id)
        get_task = Method("tasks/get", GetTaskParams, GetTaskResult, name_param="taskId")
        while True:
            reply = await context.session.request(get_task, GetTaskParams(task_id=task.task_id))
            if reply.status != "working":
                return CallToolResult.model_validate(reply.result)
            await asyncio.sleep(task.poll_interval_ms / 1000)
