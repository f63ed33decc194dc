"""The guard's methods, as requests to a `hexward serve`."""

from __future__ import annotations

import contextlib
import http.client
import json
import math
import posixpath
import socket
import threading
from collections.abc import Iterator
from typing import Any, Callable
from urllib.parse import quote, urlencode, urlsplit

from ._errors import HexwardError
from ._hooks import log
from ._values import Json
from ._waiting import Ending, Inbox, Piece

CONNECT_SECONDS = 10
MOST_KEPT = 8 << 20
FILE_FIELDS = {"Read": (), "Write": ("content",), "Edit": ("old_string", "new_string")}


class _Fault(Exception):
    def __init__(self, code: str, error: str, **more: Any) -> None:
        self.fields = {"code": code, "error": error, **more}


class Service:
    """Each request has a thread and a connection of its own, since hanging up is what withdraws an ask."""

    def __init__(self, url: str, token: str) -> None:
        self.address = urlsplit(url)
        if self.address.scheme not in ("http", "https") or not self.address.hostname or self.address.username:
            raise HexwardError("`url` must look like https://HOST:PORT", "bad_request")
        if not (token.isascii() and token.isprintable() and token):
            raise HexwardError(
                "a service needs a `token`, on one line; `hexward tenant token` issues one", "bad_request"
            )
        self.headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        self.scope: Json = {}
        self.was_joined = False
        self.under_way: set[_Request] = set()

    def start(self, method: str, params: Json, inbox: Inbox) -> Callable[[], None]:
        if method == "close":
            self.release()
        request = _Request(self, inbox)
        self.under_way.add(request)
        threading.Thread(target=request.carry_out, args=(method, params), name="hexward-request", daemon=True).start()
        return request.cancel

    def release(self) -> None:
        for request in self.under_way.copy():
            request.hang_up()


class _Request:
    def __init__(self, service: Service, inbox: Inbox) -> None:
        self._service, self._inbox = service, inbox
        self._socket: socket.socket | None = None
        self._run: str | None = None
        self._is_cancelled = False
        self._piece_taken = threading.Event()

    def carry_out(self, method: str, params: Json) -> None:
        try:
            ending = Ending(getattr(self, f"_{method}_method")(**params))
        except _Fault as fault:
            ending = Ending(fault=fault.fields)
        except Exception as error:  # noqa: BLE001 - whatever it is, the caller is waiting for an ending
            where = self._service.address.netloc
            ending = Ending.failure("unavailable", f"no answer from hexward at {where} ({error!r}); check the service")
        self._service.under_way.discard(self)
        self._inbox.post(Ending.failure("cancelled", "the call was cancelled") if self._is_cancelled else ending)

    def cancel(self) -> None:
        """A command is killed by its id, so that the end of its answer shows that it has ended."""
        self._is_cancelled = True
        self._piece_taken.set()
        if self._run:
            threading.Thread(target=self._kill, args=(self._run,), name="hexward-request", daemon=True).start()
        else:
            self.hang_up()

    def hang_up(self) -> None:
        self._is_cancelled = True
        self._piece_taken.set()
        if self._socket:
            with contextlib.suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)

    def _kill(self, run: str) -> None:
        try:
            _Request(self._service, self._inbox)._fetch("DELETE", f"/v1/runs/{quote(run, safe='')}")
        except (_Fault, OSError, ValueError, http.client.HTTPException):
            self.hang_up()

    def _open_method(self, cwd: str | None, mode: str | None, session: str | None) -> Json:
        if session:
            opened = self._fetch("GET", f"/v1/sessions/{quote(session, safe='')}")
        else:
            opened = self._fetch("POST", "/v1/sessions", {"worktree": cwd, "mode": mode})
        cwd = posixpath.normpath(posixpath.join(opened["worktree"], cwd or "."))
        self._service.scope = {"session": opened["id"], "cwd": cwd, "mode": mode if session else None}
        self._service.was_joined = bool(session)
        return {**self._service.scope, "context": []}

    def _close_method(self, end_session: bool | None) -> None:
        if not self._service.was_joined if end_session is None else end_session:
            self._fetch("DELETE", f"/v1/sessions/{quote(self._service.scope['session'], safe='')}")

    def _check_method(self, call: Json, asks: bool = False) -> Json:
        return {**_named(call), **self._post("/v1/check", _named(call), call)}

    _decide_method = _check_method

    def _authorize_method(self, subject: Json) -> Json:
        call = subject["call"]
        said = self._post("/v1/authorize", _named(call), call)
        decision = {**_named(call), **said["decision"], "tool_input": said["tool_input"]}
        if not said["allowed"]:
            raise _Fault("refused", said["refusal"], decision=decision)
        return {**decision, "rewritten": said["tool_input"] != call["tool_input"]}

    def _finish_method(self, call: Json, output: Any) -> Json:
        said = self._post("/v1/results", {**_named(call), "output": output}, call)
        return {**said, "changed": said["output"] != output}

    def _raise_event_method(self, event: str, payload: Json) -> Json:
        return self._post("/v1/events", {"event": event, "payload": payload})

    def _changes_method(self) -> Json:
        return self._fetch(
            "GET", "/v1/changes?" + urlencode({"session": self._service.scope["session"], "limit": 1000})
        )

    def _undo_method(self, **selection: Any) -> Json:
        return self._post("/v1/undo", selection)

    def _run_method(self, subject: Json, stream: bool, timeout_seconds: float | None) -> Json:
        call = subject["call"]
        tool, given = call["tool_name"], call["tool_input"]
        if tool in FILE_FIELDS:
            fields = {name: given.get(name) for name in ("file_path", *FILE_FIELDS[tool])}
            return self._post(f"/v1/files/{tool.lower()}", fields, call)
        limit = None if timeout_seconds is None else math.ceil(timeout_seconds)
        body = {"command": given.get("command"), "stream": True, "timeout_seconds": limit, **self._scope(call)}
        with self._send("POST", "/v1/run", body) as response:
            return self._follow(response, stream)

    def _follow(self, response: http.client.HTTPResponse, is_streamed: bool) -> Json:
        kept: dict[str, list[str]] = {"stdout": [], "stderr": []}
        sizes = dict.fromkeys(kept, 0)
        for event in map(json.loads, response):
            kind = event.pop("event")
            if kind == "started":
                self._run = event["id"]
            elif kind in kept:
                kept[kind] += [event["data"]] if sizes[kind] <= MOST_KEPT else []
                sizes[kind] += len(event["data"])
                if is_streamed and self._run:
                    self._pass_on(Piece(kind, event["data"], self._piece_taken.set))
            elif kind == "error":
                raise _Fault(**event)
            elif kind == "exit":
                texts = {name: "".join(pieces)[:MOST_KEPT] for name, pieces in kept.items()}
                if not event["ran"]:
                    why = texts["stderr"].removeprefix("hexward: ").rstrip()
                    raise _Fault("refused", why, decision=event["decision"])
                return {**_warned(event), **texts, "truncated": event["truncated"] or max(sizes.values()) > MOST_KEPT}
        raise ConnectionError("the answer broke off while the command ran")

    def _pass_on(self, piece: Piece) -> None:
        self._piece_taken.clear()
        if not self._is_cancelled:
            self._inbox.post(piece)
            self._piece_taken.wait()

    def _scope(self, call: Json | None) -> Json:
        scope = self._service.scope
        return {**scope, "cwd": posixpath.join(scope["cwd"], call["cwd"])} if call and call["cwd"] else scope

    def _post(self, path: str, body: Json, call: Json | None = None) -> Json:
        return self._fetch("POST", path, {**body, **self._scope(call)})

    def _fetch(self, method: str, path: str, body: Json | None = None) -> Json:
        with self._send(method, path, body) as response:
            return _warned(json.load(response))

    @contextlib.contextmanager
    def _send(self, method: str, path: str, body: Json | None) -> Iterator[http.client.HTTPResponse]:
        """The response, if its status is 200."""
        address = self._service.address
        kind = http.client.HTTPSConnection if address.scheme == "https" else http.client.HTTPConnection
        with contextlib.closing(kind(address.netloc, timeout=CONNECT_SECONDS)) as connection:
            connection.connect()
            self._socket = connection.sock
            _wait_while_alive(connection.sock)
            if self._is_cancelled:
                raise ConnectionAbortedError
            # An output may be null. Any other null stands for the service's default.
            fields = body and {name: value for name, value in body.items() if value is not None or name == "output"}
            content = None if fields is None else json.dumps(fields).encode()
            connection.request(method, address.path.rstrip("/") + path, content, self._service.headers)
            with connection.getresponse() as response:
                if response.status != 200:
                    raise _fault_in(response)
                yield response


def _wait_while_alive(connected: socket.socket) -> None:
    """A person or a command may take any time, so only the kernel's probes tell that the service has gone."""
    connected.settimeout(None)
    connected.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in (("TCP_KEEPIDLE", 30), ("TCP_KEEPINTVL", 10), ("TCP_KEEPCNT", 3)):
        if hasattr(socket, name):
            connected.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)


def _fault_in(response: http.client.HTTPResponse) -> _Fault:
    try:
        return _Fault(**json.load(response))
    except (ValueError, TypeError):
        return _Fault("unavailable", f"the answer, with status {response.status}, is not hexward's; check `url`")


def _named(call: Json) -> Json:
    return {"tool_name": call["tool_name"], "tool_input": call["tool_input"], "own": call["own"]}


def _warned(answer: Json) -> Json:
    if answer.get("warning"):
        log.warning("%s", answer["warning"])
    return answer
