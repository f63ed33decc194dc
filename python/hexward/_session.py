"""The steps of each call, for `Guard` and `AsyncGuard` alike."""

from __future__ import annotations

import contextlib
import json
import math
import os
import time
import uuid
import weakref
from collections.abc import AsyncIterable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Callable

from ._child import Child
from ._errors import Cancelled, HexwardError, Refused, Unavailable, Unsupported, error_from
from ._hooks import HookFunction, HookHandle, Hooks
from ._program import find_program
from ._raised import Raised
from ._service import Service
from ._values import (
    Answer,
    Asker,
    BashResult,
    Change,
    ChangedFile,
    Conflict,
    Decision,
    EventOutcome,
    FileResult,
    Json,
    Mode,
    OnOutput,
    StrPath,
    ToolResult,
    Undone,
    parse,
    parse_decision,
    plain,
)
from ._waiting import Ending, Inbox, Piece, Transport

BUILT_IN_TOOLS = ("Bash", "Read", "Write", "Edit")
KILL_SECONDS = 5
NO_CALL = {"tool_name": "", "tool_input": {}}
NOT_REMOTE = {
    "ask": "its own approvers answer its asks",
    "approved": "its own approvers answer its asks",
    "add_hook": "its admin adds hooks, with POST /v1/hooks",
    "reload": "it reads its settings by itself",
    "settings": "its operator chooses the settings",
    "backend": "its operator chooses the back end",
    "agent": "its records name the token's user",
    "program": "no program is started here",
}


@dataclass(frozen=True)
class Options:
    cwd: StrPath | None
    mode: Mode | None
    session: str | None
    settings: list[StrPath]
    backend: str | None
    agent: str | None
    ask: Asker | None
    program: StrPath | None
    url: str | None
    token: str | None


class Session:
    """What the blocking and the asynchronous view of one guard share."""

    def __init__(self, options: Options) -> None:
        self.options = options
        self.name = uuid.uuid4().hex
        self.owner = os.getpid()
        self.hooks = Hooks()
        self.transport: Transport | None = None
        self.opened: Json | None = None
        self.is_closed = False
        self.cancellations = 0
        self.under_way: set[Callable[[], None]] = set()
        if options.token is not None and options.url is None:
            raise HexwardError("a `token` is for a service; give its `url` too", "bad_request")
        for name in ("ask", "settings", "backend", "agent", "program"):
            if getattr(options, name):
                self.require_local(name)

    def require_local(self, name: str) -> None:
        if self.options.url is not None:
            raise Unsupported(f"`{name}` does not work with a service: {NOT_REMOTE[name]}")

    def facts(self) -> Json:
        if self.opened is None:
            raise HexwardError("the guard is not open yet; use `async with`, or await its `open()`", "closed")
        return self.opened

    def cancel(self) -> None:
        self.cancellations += 1
        for cancel in self.under_way.copy():
            cancel()


class Steps:
    """A session, with one way to wait."""

    def __init__(self, session: Session, inbox: type[Inbox]) -> None:
        self._session, self._inbox = session, inbox

    async def open(self) -> None:
        session, options = self._session, self._session.options
        if session.transport:
            self._open_transport()
            return
        params = plain({"cwd": options.cwd, "mode": options.mode, "session": options.session})
        transport: Transport
        if options.url is not None:
            transport = Service(options.url, options.token or "")
        else:
            params |= plain({"settings": options.settings, "backend": options.backend, "agent": options.agent})
            transport = Child(plain(options.program) or find_program(params["cwd"] or os.curdir), session.hooks)
        session.transport = transport
        weakref.finalize(session, transport.release).atexit = False
        try:
            session.opened = await self._exchange(transport, "open", params)
        except BaseException:
            session.is_closed = True
            transport.release()
            raise

    async def close(self, end_session: bool | None = None) -> None:
        session = self._session
        # The session belongs to the process that opened it, and not to a fork that leaves the same `with`.
        if session.is_closed or not session.transport or os.getpid() != session.owner:
            return
        session.is_closed = True
        session.cancellations += 1
        try:
            # What has died needs no closing, and the error would hide the one that the caller is handling.
            with contextlib.suppress(Unavailable):
                await self._exchange(session.transport, "close", {"end_session": end_session})
        finally:
            session.transport.release()

    async def check(self, call: Json) -> Decision:
        return parse_decision(await self._request("check", {"call": call}, call))

    async def decide(self, call: Json) -> Decision:
        fields = await self._request("decide", {"call": call, "asks": True}, call)
        return parse_decision(fields, {"guard": self._session.name, "call": call, "ticket": fields.get("ticket")})

    def defer(self, call: Json) -> Decision:
        """Stands for a service's decision, which `run` or `authorize` will get."""
        origin = {"guard": self._session.name, "call": call}
        return Decision(
            "ask", 6, "The service has yet to decide.", call["tool_name"], call["tool_input"], _origin=origin
        )

    async def run(
        self,
        what: Json | Decision,
        approved: Answer = None,
        timeout: float | None = None,
        on_output: OnOutput | None = None,
    ) -> Any:
        call = self._call_of(what)
        if call["tool_name"] not in BUILT_IN_TOOLS or call["own"]:
            advice = f"run {call['tool_name']!r} yourself, between `authorize` and `finish`"
            raise HexwardError(f"the guard runs Bash, Read, Write and Edit; {advice}", "bad_request")
        params: Json = {"stream": on_output is not None, "timeout_seconds": _seconds(timeout)}
        params["subject"] = await self._subject(what, approved, "run")
        fields = await self._request("run", params, call, on_output)
        return parse(BashResult, fields) if call["tool_name"] == "Bash" else parse(FileResult, fields)

    async def authorize(self, what: Json | Decision, approved: Answer = None) -> Decision:
        call = self._call_of(what)
        fields = await self._request("authorize", {"subject": await self._subject(what, approved, "authorize")}, call)
        return parse_decision(fields, {"call": call})

    async def finish(self, decision: Decision, output: object) -> ToolResult:
        if isinstance(output, AsyncIterable):
            raise TypeError("what an asynchronous iterator gives cannot be redacted; return a list")
        output = _exhausted(output)
        cwd = decision._origin.get("call", {}).get("cwd")
        call = new_call(decision.tool_name, decision.tool_input, cwd)
        # Text from files and sockets may hold lone surrogates, which are no JSON.
        sent = json.loads(json.dumps(plain(output), ensure_ascii=False).encode(errors="replace"))
        fields = await self._request("finish", {"call": call, "output": sent}, call)
        seen = fields["output"] if fields["changed"] else output
        return ToolResult(seen, decision.context + fields["context"], decision.halt or fields["halt"])

    async def call(self, tool: str, tool_input: Mapping[str, Any], function: Callable[[Json], Any]) -> ToolResult:
        call = new_call(tool, tool_input, own=True)
        permit = await self.authorize(call)
        try:
            output = await self._inbox.resolve(function(permit.tool_input if permit.rewritten else call["tool_input"]))
            output = _exhausted(output)
        except Exception as error:  # noqa: BLE001 - raised below, where it is not the context of what takes its place
            raised = Raised(error)
        else:
            return await self.finish(permit, output)
        raise raised.redacted((await self.finish(permit, raised.output)).output)

    async def add_hook(self, event: str, function: HookFunction, name: str | None, **options: object) -> HookHandle:
        self._session.require_local("add_hook")
        number = self._session.hooks.add(function, self._inbox())
        name = name or getattr(function, "__name__", "function")
        await self._request("add_hook", {"hook": number, "event": event, "name": name, **options})
        return HookHandle(number)

    async def remove_hook(self, handle: HookHandle) -> bool:
        self._session.require_local("add_hook")
        was_in_force: bool = await self._request("remove_hook", {"hook": handle._number})
        self._session.hooks.remove(handle._number)
        return was_in_force

    async def raise_event(self, event: str, payload: Mapping[str, Any] | None) -> EventOutcome:
        return parse(
            EventOutcome, await self._request("raise_event", {"event": event, "payload": plain(payload or {})})
        )

    async def reload(self) -> None:
        self._session.require_local("reload")
        await self._request("reload", {})

    async def changes(self) -> list[Change]:
        return [parse(Change, change, files=ChangedFile) for change in (await self._request("changes", {}))["changes"]]

    async def undo(self, call: Change | str | None, whole_session: bool, paths: StrPath | Iterable[StrPath]) -> Undone:
        params = {
            "call": call.call if isinstance(call, Change) else call,
            "whole_session": self._session.facts()["session"] if whole_session else None,
            "paths": plain(path_list(paths)),
        }
        return parse(Undone, await self._request("undo", params), conflicts=Conflict)

    def _call_of(self, what: Json | Decision) -> Json:
        if not isinstance(what, Decision):
            return what
        if what._origin.get("guard") != self._session.name:
            raise HexwardError("only a decision from this guard's `decide` can be carried out", "bad_request")
        call: Json = what._origin["call"]
        return call

    async def _subject(self, what: Json | Decision, approved: Answer, method: str) -> Json:
        """Names the call for the child or the service, with a person's answer if it needs one."""
        session, ask = self._session, self._session.options.ask
        cancellations, answer = session.cancellations, _spelled(approved)
        if not isinstance(what, Decision):
            if not ask:
                return {"call": what}
            what = await self.decide(what)
        if session.options.url is not None:
            if approved is False:
                raise Refused("not approved: a person refused this call", what)
            if approved:
                session.require_local("approved")
            return {"call": what._origin["call"]}
        ticket = what._origin["ticket"]
        if ask and approved is None and what.needs_approval and cancellations == session.cancellations:
            try:
                answer = _spelled(await self._inbox.resolve(ask(what)))
            except Exception as error:
                # Records that the ask went unanswered.
                with contextlib.suppress(HexwardError):
                    await self._request(method, {"subject": {"decided": {"ticket": ticket}}})
                why = f"the callback that asks a person raised {type(error).__name__}"
                raise Refused(f"not approved: {why}, so nobody was asked", what) from error
        if cancellations != session.cancellations:
            raise Cancelled
        return {"decided": {"ticket": ticket, "answer": answer}}

    async def _request(self, method: str, params: Json, call: Json = NO_CALL, on_output: OnOutput | None = None) -> Any:
        return await self._exchange(self._open_transport(), method, params, call, on_output)

    async def _exchange(
        self,
        transport: Transport,
        method: str,
        params: Json,
        call: Json = NO_CALL,
        on_output: OnOutput | None = None,
    ) -> Any:
        inbox = self._inbox()
        cancel = transport.start(method, params, inbox)
        try:
            if method in ("run", "authorize", "undo"):
                self._session.under_way.add(cancel)
            while not isinstance(message := await inbox.receive(), Ending):
                if message and on_output:
                    await inbox.resolve(on_output(message.stream, message.text))
                    message.taken()
        except BaseException as error:
            cancel()
            if method == "run" and not isinstance(error, GeneratorExit):
                await _wait_for_end(inbox)
            raise
        finally:
            self._session.under_way.discard(cancel)
        if message.fault:
            raise error_from(message.fault, method, call)
        return message.result

    def _open_transport(self) -> Transport:
        self._session.facts()
        if self._session.is_closed or not self._session.transport:
            raise HexwardError("the guard is closed; open a new one", "closed")
        return self._session.transport


def new_call(
    tool: str, tool_input: Mapping[str, Any], cwd: StrPath | None = None, sandboxed: bool = True, own: bool = False
) -> Json:
    if not isinstance(tool_input, Mapping):
        raise TypeError('a tool\'s input is a mapping, such as {"command": "ls"}')
    return {"tool_name": tool, "tool_input": plain(tool_input), "cwd": plain(cwd), "sandboxed": sandboxed, "own": own}


def change_call(tool: str, path: StrPath, **texts: str) -> Json:
    """Bytes would be written with those that are no UTF-8 replaced."""
    if not all(isinstance(text, str) for text in texts.values()):
        raise TypeError("the file tools take text; pass a `str`")
    return new_call(tool, {"file_path": path, **texts})


def path_list(paths: StrPath | Iterable[StrPath]) -> list[StrPath]:
    return [paths] if isinstance(paths, (str, os.PathLike)) else list(paths)


def _seconds(timeout: float | None) -> float | None:
    if timeout is not None and (math.isnan(timeout) or timeout < 0):
        raise HexwardError("a time limit is a number of seconds, from 0 up", "bad_request")
    return None if timeout == math.inf else timeout


def _exhausted(output: object) -> object:
    """What an iterator gave later would pass by the hooks and redaction."""
    return list(output) if isinstance(output, Iterator) else output


def _spelled(answer: object) -> str | None:
    """Nothing else counts, since the "n" that a person typed is true too."""
    if answer is None:
        return None
    if isinstance(answer, bool):
        return "once" if answer else "no"
    if answer == "always":
        return "always"
    raise TypeError(f'an answer is True, False, "always" or None, not {answer!r}')


async def _wait_for_end(inbox: Inbox) -> None:
    """So that a cancelled command changes nothing after its caller has gone on."""
    deadline = time.monotonic() + KILL_SECONDS
    while isinstance(await inbox.receive(max(0, deadline - time.monotonic())), Piece):
        pass
