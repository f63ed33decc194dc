"""What the framework adapters share: a call's way from its decision, past a person, to what the model is told."""

from __future__ import annotations

import contextlib
import json
import threading
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from ._base import BaseGuard
from ._errors import Cancelled, FileError, Halted, HexwardError, Refused
from ._raised import Raised
from ._session import Steps, new_call
from ._values import BashResult, Decision, FileResult, Json, ToolResult, as_text, plain
from ._waiting import AsyncInbox, Inbox

MOST_HELD = 1024
READ_LINES = 2000


class Failure(Exception):
    """A call gave no result. The message is for the model."""


@dataclass(frozen=True)
class SandboxTool:
    """One of the tools that the guard carries out itself."""

    name: str
    rule_name: str
    description: str
    texts: tuple[str, ...]
    """Its required parameters."""
    numbers: tuple[str, ...] = ()
    """Its optional ones, which only narrow what it does."""

    @property
    def schema(self) -> Json:
        fields: Json = {name: {"type": "string"} for name in self.texts}
        fields |= {name: {"type": "integer", "minimum": 1} for name in self.numbers}
        return {"type": "object", "properties": fields, "required": list(self.texts), "additionalProperties": False}

    def call(self, arguments: Mapping[str, Any]) -> Call:
        for name in self.texts:
            if not isinstance(arguments.get(name), str):
                raise Failure(f"`{name}` must be a string")
        for name, value in arguments.items():
            if name in self.numbers and value is not None and (type(value) is not int or value < 1):
                raise Failure(f"`{name}` must be a whole number above 0")
            if name not in self.texts + self.numbers:
                raise Failure(f"this tool has no parameter `{name}`")
        return Call(self.rule_name, {name: arguments[name] for name in self.texts}, sandboxed=True)


SANDBOX_TOOLS = (
    SandboxTool(
        "bash",
        "Bash",
        "Runs a bash command in a sandbox. Each command starts in the project's folder. `timeout` is in milliseconds.",
        ("command",),
        ("timeout",),
    ),
    SandboxTool(
        "read_file",
        "Read",
        f"Reads a text file: `limit` lines ({READ_LINES} by default) from line `offset` (1 by default).",
        ("file_path",),
        ("offset", "limit"),
    ),
    SandboxTool("write_file", "Write", "Creates or replaces a text file.", ("file_path", "content")),
    SandboxTool(
        "edit_file",
        "Edit",
        "Replaces `old_string`, which must stand in the file exactly once, with `new_string`.",
        ("file_path", "old_string", "new_string"),
    ),
)


@dataclass(frozen=True)
class Call:
    """A call, by the name that rules know."""

    tool: str
    input: Mapping[str, Any]
    sandboxed: bool = False
    is_own: bool = False
    """Whether its author chose the name, which then says nothing about what it does."""
    cwd: str | None = None

    @property
    def key(self) -> str:
        return json.dumps([self.tool, plain(self.input), self.sandboxed], sort_keys=True)


class Gate:
    """A guard whose every failure is a `Failure`. Only `Halted` and `Cancelled` end the run."""

    def __init__(self, guard: BaseGuard, inbox: type[Inbox] = AsyncInbox) -> None:
        self._steps = Steps(guard._session, inbox)
        self._has_ask = guard._session.options.ask is not None
        self._is_remote = guard.is_remote

    def needs_person(self, decision: Decision) -> bool:
        """Whether the framework has to ask. A guard with an `ask` callback does that itself."""
        return decision.needs_approval and not self._has_ask

    async def decide(self, call: Call) -> Decision:
        """A service decides when the call is carried out, and asks by itself, so it is not consulted here."""
        sent = new_call(call.tool, call.input, call.cwd, call.sandboxed, call.is_own)
        with _for_model():
            return self._steps.defer(sent) if self._is_remote else await self._steps.decide(sent)

    async def run(self, decision: Decision, approved: bool | None, timeout: float | None = None) -> Any:
        with _for_model():
            result: BashResult | FileResult = await self._steps.run(decision, self._answer(decision, approved), timeout)
        _stop_if(result.halt)
        return result

    async def run_tool(self, decision: Decision, approved: bool | None, arguments: Mapping[str, Any]) -> str:
        """Carries out a call of one of `SANDBOX_TOOLS`."""
        timeout = arguments.get("timeout")
        result = await self.run(decision, approved, timeout and timeout / 1000)
        if decision.tool_name == "Read":
            result = FileResult(_page(result.content, arguments), context=result.context)
        return str(result.text)

    async def authorize(self, decision: Decision, approved: bool | None) -> Decision:
        with _for_model():
            permit = await self._steps.authorize(decision, self._answer(decision, approved))
        _stop_if(permit.halt)
        return permit

    async def finish(self, permit: Decision, output: object) -> ToolResult:
        with _for_model("the tool ran, but its output is withheld"):
            result = await self._steps.finish(permit, output)
        _stop_if(result.halt)
        return result

    async def redacted(self, permit: Decision, error: Exception) -> Exception:
        """Records what a tool raised, and returns what to raise in its place."""
        raised = Raised(error)
        return raised.redacted((await self.finish(permit, raised.output)).output)

    async def finish_error(self, permit: Decision, message: str) -> str:
        """The same for an error that is only text."""
        output = (await self.finish(permit, {"error": message})).output
        return as_text(output.get("error", output) if isinstance(output, dict) else output)

    async def record_no(self, decision: Decision) -> None:
        """For a framework that tells the model of a person's no by itself."""
        with contextlib.suppress(HexwardError):
            await self._steps.authorize(decision, False)

    @staticmethod
    def _answer(decision: Decision, approved: bool | None) -> bool | None:
        # A service takes no yes, and a call that needs none should not be recorded with one.
        return None if approved and not decision.needs_approval else approved


class Held:
    """Decisions between a framework's two steps, by the id of their call. Each is given out once."""

    def __init__(self) -> None:
        self._decisions: dict[tuple[str, str], Decision] = {}
        self._lock = threading.Lock()

    def put(self, call_id: str, call: Call, decision: Decision) -> None:
        with self._lock:
            self._decisions[call_id, call.key] = decision
            if len(self._decisions) > MOST_HELD:
                del self._decisions[next(iter(self._decisions))]

    def take(self, call_id: str, call: Call) -> Decision | None:
        with self._lock:
            return self._decisions.pop((call_id, call.key), None)

    def take_any(self, call: Call) -> Decision | None:
        """The latest for an equal call."""
        key = call.key
        with self._lock:
            found = next((each for each in reversed(self._decisions) if each[1] == key), None)
            return self._decisions.pop(found) if found else None

    def asks(self) -> list[tuple[str, Decision]]:
        with self._lock:
            return [(call_id, each) for (call_id, _), each in self._decisions.items() if each.needs_approval]

    def drop(self, decision: Decision) -> None:
        with self._lock:
            self._decisions = {key: each for key, each in self._decisions.items() if each is not decision}


def _page(content: str, arguments: Mapping[str, Any]) -> str:
    lines = content.removesuffix("\n").split("\n")
    start = (arguments.get("offset") or 1) - 1
    end = start + (arguments.get("limit") or READ_LINES)
    if start == 0 and end >= len(lines):
        return content
    return "\n".join([*lines[start:end], f"[The file has {len(lines)} lines.]"])


def _stop_if(halt: str | None) -> None:
    if halt is not None:
        raise Halted(halt)


@contextlib.contextmanager
def _for_model(lead: str = "refused") -> Iterator[None]:
    try:
        yield
    except Cancelled:
        raise
    except Refused as refusal:
        _stop_if(refusal.decision.halt)
        raise Failure(str(refusal) if lead == "refused" else f"{lead}: {refusal}") from refusal
    except FileError as error:
        raise Failure(str(error)) from error
    except HexwardError as error:
        raise Failure(f"{lead}: {error}") from error
