"""Wrapping a function as a guarded tool."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Collection
from typing import Any, Callable

from ._session import Session, Steps
from ._values import Json, plain
from ._waiting import AsyncInbox, BlockingInbox, block_on


def guarded(session: Session, function: Callable[..., Any], name: str, ignore: Collection[str]) -> Callable[..., Any]:
    if inspect.isasyncgenfunction(function):
        raise TypeError("what an asynchronous generator yields cannot be redacted; return a list")
    signature, unjudged = inspect.signature(function), {"self", "cls", *ignore}
    keywords = next((each.name for each in signature.parameters.values() if each.kind is each.VAR_KEYWORD), None)

    def prepare(args: tuple[Any, ...], kwargs: Json) -> tuple[Json, Callable[[Json], Any]]:
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        given = dict(bound.arguments)
        given |= given.pop(keywords) if keywords else {}
        unseen = {key: given.pop(key) for key in unjudged & given.keys()}

        def invoke(judged: Json) -> Any:
            # The caller's own object stays, unless a hook or the caller has changed it since.
            values = {
                key: given[key] if key in given and plain(given[key]) == value else value
                for key, value in judged.items()
            }
            values |= unseen
            named = {key: values.pop(key) for key in signature.parameters if key in values and key != keywords}
            bound.arguments.clear()
            bound.arguments.update(named)
            bound.apply_defaults()
            return function(*bound.args, **bound.kwargs, **values)

        return given, invoke

    @functools.wraps(function)
    def blocking(*args: Any, **kwargs: Any) -> Any:
        return block_on(Steps(session, BlockingInbox).call(name, *prepare(args, kwargs))).output

    @functools.wraps(function)
    async def asynchronous(*args: Any, **kwargs: Any) -> Any:
        return (await Steps(session, AsyncInbox).call(name, *prepare(args, kwargs))).output

    return asynchronous if inspect.iscoroutinefunction(function) else blocking
