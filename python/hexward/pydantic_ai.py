"""Guards a Pydantic AI agent.

agent = Agent(model, capabilities=[Guarded(guard, sandbox_tools=True)], output_type=[str, DeferredToolRequests])
"""

from __future__ import annotations

import sys
from dataclasses import dataclass, replace
from typing import Any

from pydantic_ai import ApprovalRequired, CallDeferred, ModelRetry, RunContext, Tool, ToolFailed, ToolReturn
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.messages import ModelResponse, ToolReturnPart, is_multi_modal_content
from pydantic_ai.models import ModelRequestContext
from pydantic_ai.toolsets import (
    AbstractToolset,
    FunctionToolset,
    PrefixedToolset,
    RenamedToolset,
    ToolsetTool,
    WrapperToolset,
)

from ._base import BaseGuard
from ._gate import SANDBOX_TOOLS, Call, Failure, Gate, Held, SandboxTool
from ._values import Decision, Json

__all__ = ["Guarded"]

SHOWN = "hexward_shown"


class Guarded(AbstractCapability[Any]):
    """A capability that guards every tool which the agent runs.

    With `sandbox_tools`, it also gives the agent `bash`, `read_file`, `write_file` and `edit_file`.
    """

    def __init__(self, guard: BaseGuard, *, sandbox_tools: bool = False) -> None:
        self._calls = _Calls(Gate(guard))
        self._tools = _SandboxToolset(self._calls) if sandbox_tools else None

    @classmethod
    def get_serialization_name(cls) -> None:
        return None

    def get_ordering(self) -> CapabilityOrdering:
        # So that it judges the arguments that the tool gets, and others see only redacted output.
        return CapabilityOrdering(position="innermost")

    def get_toolset(self) -> AbstractToolset[Any] | None:
        return self._tools

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        return _GuardedToolset(toolset, self._calls)

    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        for part in request_context.messages[-1].parts:
            if isinstance(part, ToolReturnPart) and part.outcome == "denied":
                await self._calls.record_no(part.tool_call_id)
        return request_context


class _Calls:
    def __init__(self, gate: Gate) -> None:
        self.gate, self._held = gate, Held()

    async def settle(self, ctx: RunContext[Any], call: Call) -> tuple[Decision, bool | None]:
        """The decision and the person's answer. Raises `ApprovalRequired` until there is a yes to just this."""
        call_id = ctx.tool_call_id or ""
        held = self._held.take(call_id, call) if ctx.tool_call_approved else None
        decision = held or await self.gate.decide(call)
        if not self.gate.needs_person(decision):
            return decision, None
        response = next(each for each in reversed(ctx.messages) if isinstance(each, ModelResponse))
        shown = (response.metadata or {}).get(SHOWN, {})
        # A chat page's copy of the history may have no metadata.
        if ctx.tool_call_approved and shown.get(call_id, held and held.fingerprint) == decision.fingerprint:
            return decision, True
        # The history carries this to whichever process resumes the run.
        response.metadata = {**(response.metadata or {}), SHOWN: {**shown, call_id: decision.fingerprint}}
        self._held.put(call_id, call, decision)
        raise ApprovalRequired({"prompt": decision.prompt})

    async def record_no(self, call_id: str) -> None:
        for held_id, decision in self._held.asks():
            if held_id == call_id:
                self._held.drop(decision)
                await self.gate.record_no(decision)


class _SandboxToolset(FunctionToolset[Any]):
    def __init__(self, calls: _Calls) -> None:
        def build(tool: SandboxTool) -> Tool[Any]:
            async def run(ctx: RunContext[Any], /, **arguments: Any) -> str:
                try:
                    return await calls.gate.run_tool(*await calls.settle(ctx, tool.call(arguments)), arguments)
                except Failure as failure:
                    raise ToolFailed(str(failure)) from failure

            return Tool.from_schema(run, tool.name, tool.description, tool.schema, takes_ctx=True)

        super().__init__([build(tool) for tool in SANDBOX_TOOLS], id="hexward")


@dataclass
class _GuardedToolset(WrapperToolset[Any]):
    calls: _Calls

    async def call_tool(self, name: str, tool_args: Json, ctx: RunContext[Any], tool: ToolsetTool[Any]) -> Any:
        source, own_name = _source_of(tool.toolset, name)
        if isinstance(source, _SandboxToolset):
            return await self.wrapped.call_tool(name, tool_args, ctx, tool)
        mcp = sys.modules.get("pydantic_ai.mcp")
        if mcp and isinstance(source, mcp.MCPToolset):
            call = Call(f"mcp__{source.id or 'unnamed'}__{own_name}", tool_args)
        else:
            call = Call(name, tool_args, is_own=True)
        try:
            permit = await self.calls.gate.authorize(*await self.calls.settle(ctx, call))
            arguments = tool.args_validator.validate_python(permit.tool_input) if permit.rewritten else tool_args
            try:
                output = await self.wrapped.call_tool(name, arguments, ctx, tool)
            except (ApprovalRequired, CallDeferred):
                raise
            except (ModelRetry, ToolFailed) as error:
                raise type(error)(await self.calls.gate.finish_error(permit, error.message)) from None
            except Exception as error:
                # It ends the run, unless a capability hands its text to the model.
                if (seen := await self.calls.gate.redacted(permit, error)) is not error:
                    raise seen from None
                raise
            return await self._finish(permit, output)
        except Failure as failure:
            raise ToolFailed(str(failure)) from failure

    async def _finish(self, permit: Decision, output: Any) -> Any:
        whole = output if isinstance(output, ToolReturn) else ToolReturn(output)
        parts = [*_listed(whole.return_value), *_listed(whole.content or [])]
        media = [part for part in parts if is_multi_modal_content(part)]
        told = _without_media(whole.return_value)
        told = [told, _without_media(whole.content)] if whole.content else told
        result = await self.calls.gate.finish(permit, told)
        if result.output is not told:
            return replace(whole, return_value=result.output, content=[*media, *result.context] or None)
        return replace(whole, content=[*_listed(whole.content or []), *result.context]) if result.context else output


def _source_of(toolset: AbstractToolset[Any], name: str) -> tuple[AbstractToolset[Any], str]:
    """The toolset that defines a tool, and the tool's name there."""
    while isinstance(toolset, WrapperToolset):
        if isinstance(toolset, PrefixedToolset):
            name = name.removeprefix(f"{toolset.prefix}_")
        elif isinstance(toolset, RenamedToolset):
            name = toolset.name_map.get(name, name)
        toolset = toolset.wrapped
    return toolset, name


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, (list, tuple)) else [value]


def _without_media(value: Any) -> Any:
    if isinstance(value, (list, tuple)):
        return [part for part in value if not is_multi_modal_content(part)]
    return None if is_multi_modal_content(value) else value
