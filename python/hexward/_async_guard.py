"""The guard for asyncio."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Callable, cast

from ._base import BaseGuard
from ._hooks import HookFunction, HookHandle
from ._session import change_call, new_call
from ._values import (
    Answer,
    BashResult,
    Change,
    Decision,
    EventOutcome,
    FileResult,
    Json,
    OnOutput,
    StrPath,
    ToolResult,
    Undone,
)
from ._waiting import AsyncInbox

if TYPE_CHECKING:
    from typing_extensions import Self

    from ._guard import Guard


class AsyncGuard(BaseGuard):
    """A `Guard` for asyncio. It opens with `async with`, or with `await AsyncGuard(...).open()`.

    A call that may not run raises `Refused`. Cancelling a task kills the command that it awaits.
    """

    _inbox = AsyncInbox

    async def open(self) -> Self:
        """Reads the settings and begins the session."""
        await self._steps.open()
        return self

    async def __aenter__(self) -> Self:
        return await self.open()

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    @property
    def blocking(self) -> Guard:
        """The same guard, for code that may block."""
        from ._guard import Guard

        return self._view(Guard)

    async def close(self, *, end_session: bool | None = None) -> None:
        """Cancels the calls under way, and ends the session unless it was joined."""
        await self._steps.close(end_session)

    async def bash(
        self,
        command: str,
        *,
        cwd: StrPath | None = None,
        timeout: float | None = None,
        on_output: OnOutput | None = None,
    ) -> BashResult:
        """Runs a shell command in the sandbox. `on_output(stream, text)` gets its output, redacted, as it comes."""
        call = new_call("Bash", {"command": command}, cwd)
        return cast(BashResult, await self._steps.run(call, None, timeout, on_output))

    async def read(self, path: StrPath) -> str:
        """Reads a text file. Secrets in it are redacted."""
        return cast(str, (await self._steps.run(new_call("Read", {"file_path": path}))).content)

    async def write(self, path: StrPath, content: str) -> FileResult:
        """Creates or replaces a file, and makes the folders above it."""
        call = change_call("Write", path, content=content)
        return cast(FileResult, await self._steps.run(call))

    async def edit(self, path: StrPath, old: str, new: str) -> FileResult:
        """Replaces `old`, which must stand in the file exactly once, with `new`."""
        call = change_call("Edit", path, old_string=old, new_string=new)
        return cast(FileResult, await self._steps.run(call))

    async def call(self, tool: str, tool_input: Mapping[str, Any], function: Callable[[Json], Any]) -> ToolResult:
        """Guards one call of your own tool. If it is allowed, `function` gets the input that was judged."""
        return await self._steps.call(tool, tool_input, function)

    async def check(
        self,
        tool: str,
        tool_input: Mapping[str, Any],
        *,
        cwd: StrPath | None = None,
        sandboxed: bool = True,
        own: bool = False,
    ) -> Decision:
        """Says how a call would be decided. It runs the `PreToolUse` hooks, and nothing else."""
        return await self._steps.check(new_call(tool, tool_input, cwd, sandboxed, own))

    async def decide(
        self,
        tool: str,
        tool_input: Mapping[str, Any],
        *,
        cwd: StrPath | None = None,
        sandboxed: bool = True,
        own: bool = False,
    ) -> Decision:
        """Decides and records a call, and asks nobody. Pass the decision to `run` or `authorize`, once.

        Say `sandboxed=False` if you will run a shell command or a file tool yourself. Say `own=True` for a tool that
        you wrote and named, so that it is not taken for a host's tool of that name.
        """
        return await self._steps.decide(new_call(tool, tool_input, cwd, sandboxed, own))

    async def run(
        self,
        decision: Decision,
        *,
        approved: Answer = None,
        timeout: float | None = None,
        on_output: OnOutput | None = None,
    ) -> BashResult | FileResult:
        """Carries out exactly the Bash, Read, Write or Edit call that was decided.

        `approved` is a person's answer, if you have got one. Without it, an ask goes to the guard's `ask`.
        """
        return cast("BashResult | FileResult", await self._steps.run(decision, approved, timeout, on_output))

    async def authorize(self, decision: Decision, *, approved: Answer = None) -> Decision:
        """As `run`, for a call that you carry out yourself. Use the `tool_input` of the result, and then `finish`."""
        return await self._steps.authorize(decision, approved)

    async def finish(self, decision: Decision, output: object) -> ToolResult:
        """Passes the output of an authorized call through the hooks and redaction, and records it."""
        return await self._steps.finish(decision, output)

    async def add_hook(
        self,
        event: str,
        function: HookFunction,
        *,
        matcher: str | None = None,
        priority: int | None = None,
        veto: bool = True,
        timeout: float | None = None,
        name: str | None = None,
    ) -> HookHandle:
        """Subscribes a function to an event. It gets the event's payload, and returns a `Reply` or None.

        Its deny is final, and so is its failure. With `veto=False`, it counts as an ordinary hook in the settings.
        """
        options = {"matcher": matcher, "priority": priority, "veto": veto, "timeout_seconds": timeout}
        return await self._steps.add_hook(event, function, name, **options)

    async def remove_hook(self, handle: HookHandle) -> bool:
        """Takes a hook out of force, and says whether it was in force."""
        return await self._steps.remove_hook(handle)

    async def raise_event(self, event: str, payload: Mapping[str, Any] | None = None) -> EventOutcome:
        """Runs the hooks of a step of your agent that is no tool call, such as `UserPromptSubmit`."""
        return await self._steps.raise_event(event, payload)

    async def changes(self) -> list[Change]:
        """The calls of this session that have changed files, newest first."""
        return await self._steps.changes()

    async def undo(
        self, call: Change | str | None = None, *, whole_session: bool = False, paths: StrPath | Iterable[StrPath] = ()
    ) -> Undone:
        """Takes back a call, the whole session, or else the project's latest call. Later edits are left alone."""
        return await self._steps.undo(call, whole_session, paths)

    async def reload(self) -> None:
        """Reads the settings again. On an error, nothing changes."""
        await self._steps.reload()
