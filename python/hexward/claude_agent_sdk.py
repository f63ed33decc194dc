"""Guards an agent of the Claude Agent SDK.

async for message in query(prompt=prompt, options=protect(guard, ClaudeAgentOptions())):
"""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any, cast

from claude_agent_sdk import (
    AgentDefinition,
    ClaudeAgentOptions,
    HookCallback,
    HookMatcher,
    PermissionResultAllow,
    SdkMcpTool,
    ToolPermissionContext,
    create_sdk_mcp_server,
)

from ._base import BaseGuard
from ._errors import Halted, HexwardError, Unsupported
from ._gate import SANDBOX_TOOLS, Call, Failure, Gate, Held, SandboxTool
from ._values import Decision, Json

__all__ = ["protect"]

SERVER = "hexward"
REPLACEMENTS = {tool.rule_name: f"mcp__{SERVER}__{tool.rule_name}" for tool in SANDBOX_TOOLS}
REPLACED = {REPLACEMENTS[tool.rule_name]: tool for tool in SANDBOX_TOOLS}
SEARCHES = ("Grep", "Glob")
SHELLS = ("Bash", "Monitor", "PowerShell")
DIALOGUES = ("AskUserQuestion", "EnterPlanMode", "ExitPlanMode")
TOOL_EVENTS = ("PreToolUse", "PostToolUse", "PostToolUseFailure")
DAY = 24 * 60 * 60


def protect(guard: BaseGuard, options: ClaudeAgentOptions | None = None) -> ClaudeAgentOptions:
    """A copy of the options under which the guard decides every call, and asks go to their `can_use_tool`.

    The client would run Bash, Read, Write and Edit outside the sandbox, so the guard's own tools take their place.
    """
    options = options or ClaudeAgentOptions()
    if not isinstance(options.mcp_servers, dict) or SERVER in options.mcp_servers:
        raise Unsupported(f"`mcp_servers` must be a dict, with no server named {SERVER!r}")
    session = _Session(guard, options)
    withheld = _renamed(options.disallowed_tools)
    offered = [
        tool
        for tool in SANDBOX_TOOLS
        if REPLACEMENTS[tool.rule_name] not in withheld
        and (not isinstance(options.tools, list) or tool.rule_name in options.tools)
    ]
    server = create_sdk_mcp_server(SERVER, tools=[session.sandbox_tool(tool) for tool in offered])
    hooks = {
        event: [_for_replacements(each) if event in TOOL_EVENTS else each for each in matchers]
        for event, matchers in (options.hooks or {}).items()
    }
    own: dict[Any, Any] = {
        "PreToolUse": session.before,
        "PostToolUse": session.after,
        "PostToolUseFailure": session.after,
        "PostToolBatch": session.stop_if_halted,
    }
    for event, hook in own.items():
        hooks.setdefault(event, []).append(HookMatcher(hooks=[hook], timeout=DAY, on_failure="block"))
    # A search by the client would read files that the sandbox hides.
    removed = [*REPLACEMENTS, *SHELLS[1:], *SEARCHES]
    return replace(
        options,
        cwd=options.cwd or (None if guard.is_remote else guard.cwd),
        mcp_servers={**options.mcp_servers, SERVER: cast(Any, {**server, "alwaysLoad": True})},
        disallowed_tools=[*options.disallowed_tools, *removed],
        agents=options.agents and {name: _with_replacements(agent) for name, agent in options.agents.items()},
        hooks=hooks,
    )


class _Session:
    def __init__(self, guard: BaseGuard, options: ClaudeAgentOptions) -> None:
        self._gate, self._is_remote, self._can_use_tool = Gate(guard), guard.is_remote, options.can_use_tool
        # A tool of an MCP server is not told its call's id, so equal calls queue up.
        self._cleared = Held()
        self._permits: dict[str, Decision] = {}
        self._halt: str | None = None

    def sandbox_tool(self, tool: SandboxTool) -> SdkMcpTool[Any]:
        async def run(arguments: Json) -> Json:
            try:
                call = tool.call(arguments)
                cleared = self._cleared.take_any(call)
                decision = cleared or await self._gate.decide(call)
                approved = True if cleared and self._can_use_tool and self._gate.needs_person(decision) else None
                return {"content": [{"type": "text", "text": await self._gate.run_tool(decision, approved, arguments)}]}
            except (Failure, Halted) as failure:
                return {"content": [{"type": "text", "text": self._noting(failure)}], "is_error": True}

        return SdkMcpTool(tool.rule_name, tool.description, tool.schema, run)

    async def before(self, event: Json, *_: object) -> Json:
        try:
            return _reply(event, **await self._clear(event))
        except (Failure, Halted) as failure:
            return _reply(event, permissionDecision="deny", permissionDecisionReason=self._noting(failure))

    async def after(self, event: Json, *_: object) -> Json:
        permit = self._permits.pop(event["tool_use_id"], None)
        try:
            return await self._finish(event, permit) if permit else {}
        except (Failure, HexwardError) as failure:
            # Only the end of the run keeps the output from the model.
            self._halt = str(failure)
            return {}

    async def stop_if_halted(self, *_: object) -> Json:
        """The last step before the model hears of a turn's calls, and the only one that follows them all."""
        halt, self._halt = self._halt, None
        return {} if halt is None else {"continue_": False, "stopReason": halt}

    def _noting(self, failure: Exception) -> str:
        if isinstance(failure, Halted):
            self._halt = str(failure)
        return str(failure)

    async def _clear(self, event: Json) -> Json:
        """Decides the call and gets the person's answer. Raises unless it may run."""
        name = event["tool_name"]
        if name in SHELLS:
            raise Failure(f"refused: {name} would run outside the sandbox; use {REPLACEMENTS['Bash']}")
        arguments, decision, approved = await self._settle(event, event["tool_input"])
        if name not in REPLACED:
            permit = self._permits[event["tool_use_id"]] = await self._gate.authorize(decision, approved)
            arguments = permit.tool_input if permit.rewritten else arguments
        elif decision.action == "deny" or (self._gate.needs_person(decision) and not approved):
            await self._gate.authorize(decision, None)
        else:
            self._cleared.put(event["tool_use_id"], self._call(event, arguments), decision)
        fields = {} if arguments is event["tool_input"] else {"updatedInput": arguments}
        is_clients_turn = name in DIALOGUES or (event.get("permission_mode") == "plan" and decision.tool_name != "Read")
        return fields if is_clients_turn else {**fields, "permissionDecision": "allow"}

    async def _settle(self, event: Json, arguments: Json) -> tuple[Json, Decision, bool | None]:
        decision = await self._gate.decide(self._call(event, arguments))
        if not (self._gate.needs_person(decision) and self._can_use_tool) or event.get("permission_mode") == "dontAsk":
            return arguments, decision, None
        edited = await self._ask(event, decision)
        if edited is None or edited == decision.tool_input:
            return arguments, decision, True
        if arguments is not event["tool_input"]:
            raise Failure("not approved: the call was edited twice; make it again")
        # A person who edits the call has not seen what the edited one would be granted.
        return await self._settle(event, edited)

    def _call(self, event: Json, arguments: Json) -> Call:
        if tool := REPLACED.get(event["tool_name"]):
            return tool.call(arguments)
        return Call(event["tool_name"], arguments, cwd=None if self._is_remote else event["cwd"])

    async def _ask(self, event: Json, decision: Decision) -> Json | None:
        """Asked from here, since the client's modes and rules could answer in the person's place."""
        assert self._can_use_tool
        context = ToolPermissionContext(
            tool_use_id=event["tool_use_id"],
            agent_id=event.get("agent_id"),
            title=decision.prompt,
            decision_reason=decision.prompt,
        )
        try:
            answer = await self._can_use_tool(decision.tool_name, dict(decision.tool_input), context)
        except Exception as error:
            raise Failure(f"not approved: `can_use_tool` raised {type(error).__name__}") from error
        if isinstance(answer, PermissionResultAllow):
            return answer.updated_input
        await self._gate.record_no(decision)
        message = f"not approved: {getattr(answer, 'message', '') or 'a person refused this call'}"
        raise Halted(message) if getattr(answer, "interrupt", False) else Failure(message)

    async def _finish(self, event: Json, permit: Decision) -> Json:
        if "error" in event:
            if await self._gate.finish_error(permit, event["error"]) != event["error"]:
                raise Failure(f"the error of {permit.tool_name} needs redacting, and the client lets no hook change it")
            return {}
        result = await self._gate.finish(permit, event["tool_response"])
        fields = {} if result.output is event["tool_response"] else {"updatedToolOutput": result.output}
        return _reply(event, **fields, **({"additionalContext": "\n".join(result.context)} if result.context else {}))


def _reply(event: Json, **fields: object) -> Json:
    return {"hookSpecificOutput": {"hookEventName": event["hook_event_name"], **fields}}


def _renamed(rules: list[str]) -> list[str]:
    for rule in rules:
        if rule not in REPLACEMENTS and rule.partition("(")[0] in REPLACEMENTS:
            raise Unsupported(f"the client cannot apply {rule!r} to the guard's tools; put it in hexward's settings")
    return [REPLACEMENTS.get(rule, rule) for rule in rules]


def _with_replacements(agent: AgentDefinition) -> AgentDefinition:
    tools, disallowed = agent.tools, agent.disallowedTools
    return replace(agent, tools=tools and _renamed(tools), disallowedTools=disallowed and _renamed(disallowed))


def _for_replacements(matcher: HookMatcher) -> HookMatcher:
    """The author's hook for Bash goes on to hear of every command, under that name."""

    def renaming(hook: HookCallback) -> HookCallback:
        async def renamed(event: Any, *rest: Any) -> Any:
            if tool := REPLACED.get(event["tool_name"]):
                event = event | {"tool_name": tool.rule_name}
            return await hook(event, *rest)

        return renamed

    pattern = matcher.matcher
    if pattern and pattern != "*":
        names = re.split(r"\s*[|,]\s*", pattern) if re.fullmatch(r"[\w|, -]+", pattern) else None
        matched = [name for name in REPLACEMENTS if (name in names if names else re.search(pattern, name))]
        pattern = "|".join([*(names or [pattern]), *(REPLACEMENTS[name] for name in matched)])
    return replace(matcher, matcher=pattern, hooks=[renaming(hook) for hook in matcher.hooks])
