"""Hooks that are Python functions."""

from __future__ import annotations

import itertools
import logging
import threading
from collections.abc import Awaitable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Callable, Union

from ._values import Action, Json, plain
from ._waiting import Inbox, wait_for

log = logging.getLogger("hexward")


@dataclass(frozen=True)
class Reply:
    """A hook's answer. A hook with nothing to say returns None."""

    action: Action | None = None
    reason: str | None = None
    rewrite: Any = None
    """Replaces what the event is about: the tool's input or output, or the prompt."""
    context: str | None = None
    """Something to tell the model."""

    @classmethod
    def allow(cls) -> Reply:
        """Approves a tool call, unless a rule denies it or asks."""
        return cls("allow")

    @classmethod
    def ask(cls, reason: str) -> Reply:
        """Wants a person to approve a tool call."""
        return cls("ask", reason)

    @classmethod
    def deny(cls, reason: str) -> Reply:
        """Refuses."""
        return cls("deny", reason)


HookFunction = Callable[[Json], Union[Reply, None, Awaitable[Union[Reply, None]]]]


@dataclass(frozen=True)
class HookHandle:
    """Names a hook, for `remove_hook`."""

    _number: int


@dataclass
class _Invocation:
    number: int
    is_running: bool = True


_numbers = itertools.count()
_invocations: ContextVar[tuple[_Invocation, ...]] = ContextVar("hexward_hook_invocations", default=())


class Hooks:
    """The functions behind one guard's hooks."""

    def __init__(self) -> None:
        self._functions: dict[int, tuple[HookFunction, Inbox]] = {}

    def add(self, function: HookFunction, home: Inbox) -> int:
        """`home` stands in for the caller when an event belongs to no call."""
        number = next(_numbers)
        self._functions[number] = function, home
        return number

    def remove(self, number: int) -> None:
        self._functions.pop(number, None)

    def invoke(self, number: int, payload: Json, caller: Inbox | None, reply: Callable[[Json], None]) -> None:
        """Runs it on a thread of its own, so that it can use the guard, and one that hangs holds up nothing."""
        found = self._functions.get(number)
        if not found:
            return reply({"result": {}})
        function, inbox = found[0], caller or found[1]

        def run() -> None:
            try:
                reply({"result": _consult(number, function, payload, inbox)})
            except BaseException as error:  # Whatever it is, the call is waiting for an answer.
                log.exception("A hook failed")
                reply({"error": f"it raised {error!r}"})

        try:
            threading.Thread(target=inbox.context.copy().run, args=(run,), name="hexward-hook", daemon=True).start()
        except RuntimeError as error:
            reply({"error": f"it could not start: {error}"})


def _consult(number: int, function: HookFunction, payload: Json, inbox: Inbox) -> Any:
    around = _invocations.get()
    # A hook that heard of its own calls would never end.
    if any(outer.number == number and outer.is_running for outer in around):
        return {}
    invocation = _Invocation(number)
    _invocations.set((*around, invocation))
    try:
        said = wait_for(function(payload), inbox.loop)
    finally:
        invocation.is_running = False
    if not (said is None or isinstance(said, Reply)):
        raise TypeError(f"a hook returns a Reply or None, not {type(said).__name__}")
    return plain(said or {})
