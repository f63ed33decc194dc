"""How a caller waits for its answer: by blocking its thread, or on an event loop.

The steps of a call are written once, as coroutines. With a `BlockingInbox` they never suspend, so `block_on` runs
them without an event loop.
"""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import inspect
import queue
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Coroutine
from dataclasses import dataclass
from typing import Any, Callable, Literal, Protocol, TypeVar, Union

from ._values import Json

T = TypeVar("T")


@dataclass
class Piece:
    """Some output of a command, which waits until `taken` is called."""

    stream: Literal["stdout", "stderr"]
    text: str
    taken: Callable[[], object]


@dataclass
class Ending:
    """A request's result, or its error with `code` and `error`."""

    result: Any = None
    fault: Json | None = None

    @classmethod
    def failure(cls, code: str, error: str) -> Ending:
        return cls(fault={"code": code, "error": error})


Message = Union[Piece, Ending]


class Inbox(ABC):
    """What comes of one request."""

    loop: asyncio.AbstractEventLoop | None = None

    def __init__(self) -> None:
        self.context = contextvars.copy_context()

    @abstractmethod
    def post(self, message: Message) -> None:
        """From any thread."""

    @abstractmethod
    async def receive(self, timeout: float | None = None) -> Message | None: ...

    @staticmethod
    @abstractmethod
    async def resolve(value: Any) -> Any:
        """What a callback returned, awaited if need be."""


class BlockingInbox(Inbox):
    def __init__(self) -> None:
        super().__init__()
        self._queue: queue.SimpleQueue[Message] = queue.SimpleQueue()

    def post(self, message: Message) -> None:
        self._queue.put(message)

    async def receive(self, timeout: float | None = None) -> Message | None:
        try:
            return self._queue.get(timeout=timeout)
        except queue.Empty:
            return None

    @staticmethod
    async def resolve(value: Any) -> Any:
        return wait_for(value, None)


class AsyncInbox(Inbox):
    loop: asyncio.AbstractEventLoop

    def __init__(self) -> None:
        super().__init__()
        self.loop = asyncio.get_running_loop()
        self._queue: asyncio.Queue[Message] = asyncio.Queue()

    def post(self, message: Message) -> None:
        # Nobody waits on a loop that has closed.
        with contextlib.suppress(RuntimeError):
            self.loop.call_soon_threadsafe(self._queue.put_nowait, message)

    async def receive(self, timeout: float | None = None) -> Message | None:
        try:
            return await asyncio.wait_for(self._queue.get(), timeout)
        except asyncio.TimeoutError:
            return None

    @staticmethod
    async def resolve(value: Any) -> Any:
        return await value if inspect.isawaitable(value) else value


class Transport(Protocol):
    """The child or the service. Both take the methods of the guard's protocol."""

    def start(self, method: str, params: Json, inbox: Inbox) -> Callable[[], None]:
        """Sends a request without blocking, and returns what cancels it. An `Ending` always follows."""

    def release(self) -> None:
        """Gives up what it holds, without blocking."""


def block_on(steps: Coroutine[Any, Any, T]) -> T:
    try:
        steps.send(None)
    except StopIteration as end:
        result: T = end.value
        return result
    raise RuntimeError("a blocking call of hexward's was suspended; please report this")


def wait_for(value: Any, loop: asyncio.AbstractEventLoop | None) -> Any:
    """Blocks until an awaitable is done: on another thread's `loop` if that runs, or else on a new one."""
    if not inspect.isawaitable(value):
        return value
    if loop and loop.is_running():
        return asyncio.run_coroutine_threadsafe(_awaiting(value), loop).result()
    return asyncio.run(_awaiting(value))


async def _awaiting(value: Awaitable[T]) -> T:
    return await value
