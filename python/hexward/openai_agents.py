"""Guards an agent of the OpenAI Agents SDK.

guarded = Guarded(guard)
agent = guarded.protect(Agent(name="coder", tools=[*guarded.sandbox_tools(), lookup]))
"""

from __future__ import annotations

import copy
import inspect
import json
from collections.abc import Awaitable, Sequence
from typing import Any, Callable, TypeVar

from agents import (
    Agent,
    ApplyPatchTool,
    ComputerTool,
    CustomTool,
    FunctionTool,
    Handoff,
    LocalShellTool,
    RunContextWrapper,
    ShellActionRequest,
    ShellCallOutcome,
    ShellCommandOutput,
    ShellCommandRequest,
    ShellResult,
    ShellTool,
    Tool,
    ToolApprovalItem,
    ToolOutputText,
)
from agents.tool_context import ToolContext

from ._base import BaseGuard
from ._errors import Halted, Unsupported
from ._gate import SANDBOX_TOOLS, Call, Failure, Gate, Held, SandboxTool
from ._values import BashResult, Decision, Json, as_text

__all__ = ["Guarded"]

A = TypeVar("A", bound=Agent[Any])
SHOWN = "hexward_shown"
MARK = "_hexward"
REFUSED_STATUS = 126
TIMEOUT_STATUS = 124


class Guarded:
    """Puts agents behind one guard."""

    def __init__(self, guard: BaseGuard) -> None:
        self._gate, self._held = Gate(guard), Held()
        self._halt: Halted | None = None

    def protect(self, agent: A) -> A:
        """Guards the agent's function tools and local MCP servers, in place.

        That includes tools added later, the agent's clones, and the agents that it hands off to or uses as tools.
        """
        if getattr(agent, MARK, self) is not self:
            raise Unsupported(f"the agent {agent.name!r} has another guard; build an agent for each guard")
        if not hasattr(agent, MARK):
            for tool in agent.tools:
                _require_guardable(tool)
            agent.__class__ = self._guarded_class(type(agent))
            self._protect_others(agent)
        return agent

    def sandbox_tools(self) -> list[Tool]:
        """`bash`, `read_file`, `write_file` and `edit_file`, which the guard carries out."""
        return [self._sandbox_tool(tool) for tool in SANDBOX_TOOLS]

    def shell_tool(self) -> ShellTool:
        """OpenAI's own shell tool, with its commands in the sandbox."""

        def calls(action: ShellActionRequest) -> list[Call]:
            return [Call("Bash", {"command": command}, sandboxed=True) for command in action.commands]

        async def needs_approval(context: RunContextWrapper[Any], action: ShellActionRequest, call_id: str) -> bool:
            return bool(await self._needs_approval(context, call_id, lambda: calls(action)))

        async def execute(request: ShellCommandRequest) -> ShellResult:
            action, outputs = request.data.action, list[ShellCommandOutput]()
            timeout = action.timeout_ms / 1000 if action.timeout_ms else None
            refusal = None
            for call in calls(action):
                try:
                    if refusal:
                        raise Failure("not run, since an earlier command was refused")
                    settled = await self._settle(request.ctx_wrapper, request.data.call_id, call)
                    outputs.append(_shell_output(await self._gate.run(*settled, timeout)))
                except Failure as failure:
                    refusal = BashResult(REFUSED_STATUS, "", str(failure))
                    outputs.append(_shell_output(refusal))
                except Halted as halt:
                    # The SDK hands whatever an executor raises to the model, so the next turn raises it.
                    self._halt = halt
                    raise
            return ShellResult(outputs)

        setattr(execute, MARK, self)
        return ShellTool(executor=execute, needs_approval=needs_approval)

    def prompt(self, interruption: ToolApprovalItem) -> str | None:
        """What to show the person: the call, the reason and what a yes grants. None if hexward did not ask."""
        prompts = [each.prompt or "" for call_id, each in self._held.asks() if call_id == interruption.call_id]
        return "\n".join(prompts) or None

    def _guarded_class(self, kind: type[A]) -> type[A]:
        """A class, since `clone` keeps that. The runner gets its tools from this method on every turn."""

        async def get_all_tools(agent: A, run_context: RunContextWrapper[Any]) -> list[Tool]:
            if halt := self._halt:
                self._halt = None
                raise halt
            await self._record_refusals(run_context)
            self._protect_others(agent)
            return [self._guard_tool(tool) for tool in await kind.get_all_tools(agent, run_context)]

        return type(kind.__name__, (kind,), {MARK: self, "get_all_tools": get_all_tools, "__module__": kind.__module__})

    def _protect_others(self, agent: Agent[Any]) -> None:
        others: list[object] = [tool._agent_instance for tool in agent.tools if isinstance(tool, FunctionTool)]
        for target in agent.handoffs:
            if not isinstance(target, Handoff):
                others.append(target)
            elif target._agent_ref:
                others.append(target._agent_ref())
            else:
                self._protect_target(target)
        for other in others:
            if isinstance(other, Agent) and not hasattr(other, MARK):
                self.protect(other)

    def _protect_target(self, handoff: Handoff[Any, Any]) -> None:
        """Of a handoff that names its agent only when it is taken."""
        choose = handoff.on_invoke_handoff

        async def choose_guarded(context: RunContextWrapper[Any], arguments: str) -> Any:
            agent = await choose(context, arguments)
            return agent if hasattr(agent, MARK) else self.protect(agent)

        if not hasattr(choose, MARK):
            setattr(choose_guarded, MARK, self)
            handoff.on_invoke_handoff = choose_guarded

    def _sandbox_tool(self, tool: SandboxTool) -> FunctionTool:
        async def needs_approval(context: RunContextWrapper[Any], arguments: Json, call_id: str) -> bool:
            return bool(await self._needs_approval(context, call_id, lambda: [tool.call(arguments)]))

        async def invoke(context: ToolContext[Any], text: str) -> str:
            try:
                arguments = _parsed(text)
                settled = await self._settle(context, context.tool_call_id, tool.call(arguments))
                return await self._gate.run_tool(*settled, arguments)
            except Failure as failure:
                return str(failure)

        setattr(invoke, MARK, self)
        return FunctionTool(
            tool.name, tool.description, tool.schema, invoke, strict_json_schema=False, needs_approval=needs_approval
        )

    def _guard_tool(self, tool: Tool) -> Tool:
        _require_guardable(tool)
        if not isinstance(tool, FunctionTool) or hasattr(tool.on_invoke_tool, MARK) or tool._agent_instance:
            return tool

        def call(arguments: Json) -> Call:
            if binding := tool._mcp_tool_binding:
                return Call(f"mcp__{binding[0]}__{binding[1]}", arguments)
            return Call(tool.qualified_name.replace(".", "__"), arguments, is_own=True)

        async def needs_approval(context: RunContextWrapper[Any], arguments: Json, call_id: str) -> bool:
            needs = await self._needs_approval(context, call_id, lambda: [call(arguments)])
            if needs is not False:
                return bool(needs)
            own = tool.needs_approval
            answer = own(context, arguments, call_id) if callable(own) else own
            return bool(await answer if inspect.isawaitable(answer) else answer)

        async def invoke(context: ToolContext[Any], text: str) -> Any:
            try:
                settled = await self._settle(context, context.tool_call_id, call(_parsed(text)))
                permit = await self._gate.authorize(*settled)
                judged = json.dumps(permit.tool_input) if permit.rewritten else text
                return await self._finish(permit, tool.on_invoke_tool(context, judged))
            except Failure as failure:
                return str(failure)

        setattr(invoke, MARK, self)
        guarded = copy.copy(tool)
        guarded.needs_approval, guarded.on_invoke_tool = needs_approval, invoke
        # A refusal is text, and redacted output may fit the type no longer.
        guarded.output_json_schema = guarded._output_type_adapter = None
        return guarded

    async def _finish(self, permit: Decision, running: Awaitable[Any]) -> Any:
        try:
            output = await running
        except Exception as error:
            if (seen := await self._gate.redacted(permit, error)) is not error:
                raise seen from None
            raise
        result = await self._gate.finish(permit, output)
        if not result.context:
            return result.output
        parts = result.output if isinstance(result.output, list) else [result.output]
        if parts and all(_is_content(part) for part in parts):
            return [*parts, *(ToolOutputText(text=line) for line in result.context)]
        return "\n".join([as_text(result.output), *result.context])

    async def _needs_approval(
        self, context: RunContextWrapper[Any], call_id: str, calls: Callable[[], Sequence[Call]]
    ) -> bool | None:
        """None for a call that will be refused, about which nobody need be asked."""
        try:
            decided = [(call, await self._gate.decide(call)) for call in calls()]
        except Failure:
            return None
        for call, decision in decided:
            self._held.put(call_id, call, decision)
        asks = [decision for _, decision in decided if self._gate.needs_person(decision)]
        for decision in asks:
            _note_shown(context, call_id, decision)
        return True if asks else None if any(decision.action == "deny" for _, decision in decided) else False

    async def _settle(self, context: RunContextWrapper[Any], call_id: str, call: Call) -> tuple[Decision, bool | None]:
        """The SDK runs a call that was noted as shown only after a yes. Other asks get here by `always_approve`."""
        decision = self._held.take(call_id, call) or await self._gate.decide(call)
        was_shown = context.is_tool_approved(SHOWN, _note_id(call_id, decision)) is False
        return decision, was_shown or None

    async def _record_refusals(self, context: RunContextWrapper[Any]) -> None:
        refused = {call_id for record in context._approvals.values() for call_id in record.rejected}
        for call_id, decision in self._held.asks():
            if {call_id, _note_id(call_id, decision)} <= refused:
                self._held.drop(decision)
                await self._gate.record_no(decision)


def _note_shown(context: RunContextWrapper[Any], call_id: str, decision: Decision) -> None:
    """A `RunState` has no room for notes, but keeps refusals. One of a tool that does not exist grants nothing."""
    note = {"type": "shell_call", "call_id": _note_id(call_id, decision), "action": {"commands": []}}
    context.reject_tool(ToolApprovalItem(agent=None, raw_item=note, tool_name=SHOWN))  # type: ignore[arg-type]


def _note_id(call_id: str, decision: Decision) -> str:
    return f"{call_id}:{decision.fingerprint}"


def _require_guardable(tool: Tool) -> None:
    is_foreign_shell = isinstance(tool, ShellTool) and tool.executor and not hasattr(tool.executor, MARK)
    if is_foreign_shell or isinstance(tool, (ApplyPatchTool, ComputerTool, CustomTool, LocalShellTool)):
        advice = "use `shell_tool()`, `sandbox_tools()` or a function tool in its place"
        raise Unsupported(f"this {type(tool).__name__} would run unguarded; {advice}")


def _parsed(text: str) -> Json:
    try:
        arguments = json.loads(text or "{}")
    except ValueError:
        arguments = None
    if not isinstance(arguments, dict):
        raise Failure("the arguments must be a JSON object")
    return arguments


def _is_content(part: object) -> bool:
    kind = part.get("type") if isinstance(part, dict) else getattr(part, "type", None)
    return kind in ("text", "image", "file")


def _shell_output(result: BashResult) -> ShellCommandOutput:
    remarks = BashResult(0, "", result.stderr, result.truncated, result.context).text
    outcome = ShellCallOutcome("timeout" if result.exit_code == TIMEOUT_STATUS else "exit", result.exit_code)
    return ShellCommandOutput(result.stdout, remarks, outcome)
