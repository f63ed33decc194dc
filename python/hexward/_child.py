"""The long-lived `hexward guard`, and the lines of JSON that go to and from it."""

from __future__ import annotations

import contextlib
import itertools
import json
import os
import queue
import select
import subprocess
import threading
from collections.abc import Iterator
from typing import IO, Callable, cast

from ._errors import HexwardError
from ._hooks import Hooks, log
from ._values import Json
from ._waiting import Ending, Inbox, Piece

PROTOCOL = 1


class Child:
    """One thread writes and one reads, so that no caller blocks on a pipe, or is interrupted in the middle of a line.

    A request that the pipe takes in one step goes past the writer, which saves waking it.
    """

    def __init__(self, program: str, hooks: Hooks) -> None:
        try:
            # In a session of its own, Ctrl-C reaches only this program, which then cancels the call.
            self._process = subprocess.Popen(
                [program, "guard", "--protocol", str(PROTOCOL)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                bufsize=0,
                start_new_session=True,
            )
        except OSError as error:
            raise HexwardError(
                f"cannot start {program}: {error.strerror}; install hexward again", "no_program"
            ) from None
        self._input = cast("IO[bytes]", self._process.stdin)
        os.set_blocking(self._input.fileno(), False)
        self._owner = os.getpid()
        self._hooks = hooks
        self._ids = itertools.count()
        self._outbox: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._queued = self._written = 0
        self._lock = threading.RLock()
        self._under_way: dict[int, Inbox] = {}
        self._closing: int | None = None
        self._closed: Ending | None = None
        self._lost: Ending | None = None
        threading.Thread(target=self._write, name="hexward-writer", daemon=True).start()
        threading.Thread(target=self._read, name="hexward-reader", daemon=True).start()

    def start(self, method: str, params: Json, inbox: Inbox) -> Callable[[], None]:
        if os.getpid() != self._owner:
            raise HexwardError("a guard does not survive a fork; open one in this process", "closed")
        number = next(self._ids)
        line = _encode({"id": number, "method": method, "params": params})
        with self._lock:
            if self._lost:
                inbox.post(self._lost)
            else:
                self._under_way[number] = inbox
                self._closing = number if method == "close" else self._closing
                if not self._write_at_once(line):
                    self._queue(line)
        return lambda: self._send({"cancel": number})

    def release(self) -> None:
        # The end of its input would do, unless a fork of this process holds the pipe too.
        self._send({"id": next(self._ids), "method": "close", "params": {}})
        self._queue(None)

    def _send(self, message: Json) -> None:
        self._queue(_encode(message))

    def _queue(self, line: bytes | None) -> None:
        # A fork has no writer, and may have been made while the lock was held.
        if os.getpid() == self._owner:
            with self._lock:
                self._queued += 1
                self._outbox.put(line)

    def _write_at_once(self, line: bytes) -> bool:
        """With the lock held. The pipe takes so short a line whole, or not at all."""
        if len(line) > select.PIPE_BUF or self._queued != self._written:
            return False
        try:
            return bool(self._input.write(line))
        except OSError:
            return False

    def _write(self) -> None:
        room = select.poll()
        room.register(self._input, select.POLLOUT)
        # The reader reports that the child has gone.
        with self._input as pipe, contextlib.suppress(OSError):
            for line in iter(self._outbox.get, None):
                rest = memoryview(line)
                while rest:
                    room.poll()
                    rest = rest[pipe.write(rest) or 0 :]
                self._written += 1

    def _read(self) -> None:
        why = None
        with cast("IO[bytes]", self._process.stdout) as pipe:
            try:
                for line in _lines(pipe):
                    self._take(json.loads(line))
            except (OSError, ValueError, LookupError, TypeError, RecursionError) as error:
                why = f"is not understood ({error!r})"
                self._process.kill()
        self._queue(None)
        status = self._process.wait()
        why = why or (f"was ended by signal {-status}" if status < 0 else f"has ended with status {status}")
        with self._lock:
            self._lost = Ending.failure("unavailable", f"hexward's program {why}; open a new guard")
            for number, inbox in self._under_way.items():
                inbox.post(self._closed if self._closed and number == self._closing else self._lost)
            self._under_way.clear()

    def _take(self, message: Json) -> None:
        if "notice" in message:
            return log.warning("%s", message["notice"])
        number = message["id"]
        inbox = self._under_way.get(number)
        if "callback" in message:
            return self._call_back(message, inbox)
        ending = Ending(message.get("result"), message.get("error"))
        if number == self._closing:
            # `close` returns once the process has gone.
            self._closed = ending
        elif inbox:
            del self._under_way[number]
            inbox.post(ending)

    def _call_back(self, message: Json, inbox: Inbox | None) -> None:
        def reply(fields: Json) -> None:
            self._send({"callback": message["callback"], **fields})

        if "hook" in message:
            self._hooks.invoke(message["hook"], message["payload"], inbox, reply)
        elif inbox:
            inbox.post(Piece(message["stream"], message["text"], lambda: reply({"result": {}})))


def _encode(message: Json) -> bytes:
    return json.dumps(message, separators=(",", ":"), allow_nan=False).encode() + b"\n"


def _lines(pipe: IO[bytes]) -> Iterator[bytes]:
    """A buffered reader would hold a lock while it waits, which a fork of this process could never take."""
    begun: list[bytes] = []
    while piece := pipe.read(1 << 16):
        *ends, rest = piece.split(b"\n")
        for end in ends:
            yield b"".join((*begun, end))
            begun.clear()
        begun.append(rest)
