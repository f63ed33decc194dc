"""The guard for code that may block."""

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
from ._waiting import BlockingInbox, block_on

if TYPE_CHECKING:
    from typing_extensions import Self

    from ._async_guard import AsyncGuard


class Guard(BaseGuard):
    """Decides, sandboxes and records the tool calls of one session. Threads can share it.

    A call that may not run raises `Refused`. `KeyboardInterrupt` kills the command that it interrupts.
    """

    _inbox = BlockingInbox

    def _created(self) -> None:
        block_on(self._steps.open())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def aio(self) -> AsyncGuard:
        """The same guard, for asyncio."""
        from ._async_guard import AsyncGuard

        return self._view(AsyncGuard)

    def close(self, *, end_session: bool | None = None) -> None:
        """Cancels the calls under way, and ends the session unless it was joined."""
        block_on(self._steps.close(end_session))

    def bash(
        self,
        command: str,
        *,
        cwd: StrPath | None = None,
        timeout: float | None = None,
        on_output: OnOutput | None = None,
    ) -> BashResult:
        """Runs a shell command in the sandbox. `on_output(stream, text)` gets its output, redacted, as it comes."""
        call = new_call("Bash", {"command": command}, cwd)
        return cast(BashResult, block_on(self._steps.run(call, None, timeout, on_output)))

    def read(self, path: StrPath) -> str:
        """Reads a text file. Secrets in it are redacted."""
        return cast(str, block_on(self._steps.run(new_call("Read", {"file_path": path}))).content)

    def write(self, path: StrPath, content: str) -> FileResult:
        """Creates or replaces a file, and makes the folders above it."""
        call = change_call("Write", path, content=content)
        return cast(FileResult, block_on(self._steps.run(call)))

    def edit(self, path: StrPath, old: str, new: str) -> FileResult:
        """Replaces `old`, which must stand in the file exactly once, with `new`."""
        call = change_call("Edit", path, old_string=old, new_string=new)
        return cast(FileResult, block_on(self._steps.run(call)))

    def call(self, tool: str, tool_input: Mapping[str, Any], function: Callable[[Json], Any]) -> ToolResult:
        """Guards one call of your own tool. If it is allowed, `function` gets the input that was judged."""
        return block_on(self._steps.call(tool, tool_input, function))

    def check(
        self,
        tool: str,
        tool_input: Mapping[str, Any],
        *,
        cwd: StrPath | None = None,
        sandboxed: bool = True,
        own: bool = False,
    ) -> Decision:
        """Says how a call would be decided. It runs the `PreToolUse` hooks, and nothing else."""
        return block_on(self._steps.check(new_call(tool, tool_input, cwd, sandboxed, own)))

    def decide(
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
        return block_on(self._steps.decide(new_call(tool, tool_input, cwd, sandboxed, own)))

    def run(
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
        return cast("BashResult | FileResult", block_on(self._steps.run(decision, approved, timeout, on_output)))

    def authorize(self, decision: Decision, *, approved: Answer = None) -> Decision:
        """As `run`, for a call that you carry out yourself. Use the `tool_input` of the result, and then `finish`."""
        return block_on(self._steps.authorize(decision, approved))

    def finish(self, decision: Decision, output: object) -> ToolResult:
        """Passes the output of an authorized call through the hooks and redaction, and records it."""
        return block_on(self._steps.finish(decision, output))

    def add_hook(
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
        return block_on(self._steps.add_hook(event, function, name, **options))

    def remove_hook(self, handle: HookHandle) -> bool:
        """Takes a hook out of force, and says whether it was in force."""
        return block_on(self._steps.remove_hook(handle))

    def raise_event(self, event: str, payload: Mapping[str, Any] | None = None) -> EventOutcome:
        """Runs the hooks of a step of your agent that is no tool call, such as `UserPromptSubmit`."""
        return block_on(self._steps.raise_event(event, payload))

    def changes(self) -> list[Change]:
        """The calls of this session that have changed files, newest first."""
        return block_on(self._steps.changes())

    def undo(
        self, call: Change | str | None = None, *, whole_session: bool = False, paths: StrPath | Iterable[StrPath] = ()
    ) -> Undone:
        """Takes back a call, the whole session, or else the project's latest call. Later edits are left alone."""
        return block_on(self._steps.undo(call, whole_session, paths))

    def reload(self) -> None:
        """Reads the settings again. On an error, nothing changes."""
        block_on(self._steps.reload())
