"""Guards a LangChain agent.

agent = create_agent(model, tools=[*sandbox_tools(guard), lookup], middleware=[GuardMiddleware(guard)])
"""

from __future__ import annotations

import dataclasses
from collections.abc import Awaitable
from typing import Any, Callable, Union

from langchain.agents.middleware import AgentMiddleware, ToolCallRequest
from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool, StructuredTool, ToolException
from langgraph.errors import GraphBubbleUp
from langgraph.types import Command

from ._base import BaseGuard
from ._gate import SANDBOX_TOOLS, Call, Failure, SandboxTool
from ._interrupts import InterruptingGate
from ._values import Decision, Json, as_text
from ._waiting import block_on

__all__ = ["GuardMiddleware", "sandbox_tools"]

Outcome = Union[ToolMessage, Command[Any]]


def sandbox_tools(guard: BaseGuard) -> list[BaseTool]:
    """`bash`, `read_file`, `write_file` and `edit_file`, which the guard carries out."""
    blocking, awaiting = InterruptingGate(guard, blocks=True), InterruptingGate(guard, blocks=False)

    def build(tool: SandboxTool) -> BaseTool:
        async def steps(gate: InterruptingGate, arguments: Json) -> str:
            try:
                return await gate.run_tool(*await gate.settle(tool.call(arguments)), arguments)
            except Failure as failure:
                raise ToolException(str(failure)) from failure

        def run(**arguments: Any) -> str:
            return block_on(steps(blocking, arguments))

        async def arun(**arguments: Any) -> str:
            return await steps(awaiting, arguments)

        return _SandboxTool(
            name=tool.name,
            description=tool.description,
            args_schema=tool.schema,
            func=run,
            coroutine=arun,
            handle_tool_error=True,
        )

    return [build(tool) for tool in SANDBOX_TOOLS]


class _SandboxTool(StructuredTool):
    """A tool that guards itself."""


class GuardMiddleware(AgentMiddleware[Any, Any]):
    """Guards every tool of the agent. Put it last, so that it judges the arguments that a tool really gets."""

    def __init__(self, guard: BaseGuard) -> None:
        self._blocking, self._awaiting = InterruptingGate(guard, blocks=True), InterruptingGate(guard, blocks=False)

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Outcome]) -> Outcome:
        async def handle(judged: ToolCallRequest) -> Outcome:
            return handler(judged)

        return block_on(self._guard(self._blocking, request, handle))

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Outcome]]
    ) -> Outcome:
        return await self._guard(self._awaiting, request, handler)

    def _call_of(self, request: ToolCallRequest) -> Call | None:
        """None for a tool that guards itself."""
        if isinstance(request.tool, _SandboxTool):
            return None
        return Call(request.tool_call["name"], request.tool_call["args"], is_own=True)

    async def _guard(
        self, gate: InterruptingGate, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Outcome]]
    ) -> Outcome:
        asked, call = request.tool_call, self._call_of(request)
        if not call:
            return await handler(request)
        try:
            permit = await gate.authorize(*await gate.settle(call))
            if permit.rewritten:
                request = request.override(tool_call={**asked, "args": permit.tool_input})
            try:
                outcome = await handler(request)
            except GraphBubbleUp:
                raise
            except Exception as error:
                # It ends the run, unless another middleware hands its text to the model.
                if (seen := await gate.redacted(permit, error)) is not error:
                    raise seen from None
                raise
            finished: Outcome = await _finish(gate, permit, outcome)
            return finished
        except Failure as failure:
            return ToolMessage(str(failure), name=asked["name"], tool_call_id=asked["id"], status="error")


async def _finish(gate: InterruptingGate, permit: Decision, outcome: Any) -> Any:
    """Passes each message for the model through the guard, wherever in the outcome it is."""
    if isinstance(outcome, list):
        return [await _finish(gate, permit, each) for each in outcome]
    if isinstance(outcome, Command):
        if not isinstance(outcome.update, dict) or "messages" not in outcome.update:
            await gate.finish(permit, None)
            return outcome
        messages = await _finish(gate, permit, outcome.update["messages"])
        return dataclasses.replace(outcome, update={**outcome.update, "messages": messages})
    if isinstance(outcome, dict) and outcome.get("role", outcome.get("type")) == "tool":
        return {**outcome, "content": await _finish_content(gate, permit, outcome.get("content"))}
    if isinstance(outcome, ToolMessage) and outcome.tool_call_id:
        return outcome.model_copy(update={"content": await _finish_content(gate, permit, outcome.content)})
    return outcome


async def _finish_content(gate: InterruptingGate, permit: Decision, content: object) -> object:
    result = await gate.finish(permit, content)
    if isinstance(content, list) and isinstance(result.output, list):
        return [*result.output, *({"type": "text", "text": line} for line in result.context)]
    return "\n".join([as_text(result.output), *result.context])
