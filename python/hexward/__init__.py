"""The permission and security layer for AI agents.

    from hexward import Guard, Refused

    with Guard(cwd="my-project") as guard:
        print(guard.bash("pytest -q").stdout)  # raises Refused, with the decision

hexward's own program decides, sandboxes and records each call. This package only talks to it.
"""

from ._async_guard import AsyncGuard
from ._errors import Cancelled, FileError, Halted, HexwardError, Refused, Unavailable, Unsupported
from ._guard import Guard
from ._hooks import HookFunction, HookHandle, Reply
from ._values import (
    Answer,
    Asker,
    BashResult,
    ChainStep,
    Change,
    ChangedFile,
    Conflict,
    Decision,
    EventOutcome,
    FileResult,
    Mode,
    OnOutput,
    ToolResult,
    Undone,
)

__all__ = [
    "Answer",
    "Asker",
    "AsyncGuard",
    "BashResult",
    "Cancelled",
    "ChainStep",
    "Change",
    "ChangedFile",
    "Conflict",
    "Decision",
    "EventOutcome",
    "FileError",
    "FileResult",
    "Guard",
    "Halted",
    "HexwardError",
    "HookFunction",
    "HookHandle",
    "Mode",
    "OnOutput",
    "Refused",
    "Reply",
    "ToolResult",
    "Unavailable",
    "Undone",
    "Unsupported",
]
