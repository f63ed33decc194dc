"""What an author's tool raises, on its way through the hooks and redaction."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from types import MemberDescriptorType
from typing import Any, Callable

from ._values import Json, as_text, plain


class Raised:
    """An exception, with its causes and whatever other exceptions it holds."""

    def __init__(self, error: Exception) -> None:
        self._error = error
        self._related = list(_related(error, set()))
        details = [
            {"texts": _texts(each), "fields": {name: _safely(plain, value) for name, value in _fields(each).items()}}
            for each in self._related
        ]
        self.output: Json = {"error": _safely(str, error), "details": details}
        """All that they could show to a model."""

    def redacted(self, seen: Any) -> Exception:
        """The exception, changed to agree with what has become of `output`, or else a stand-in of its class."""
        if seen is self.output:
            return self._error
        message = as_text(seen.get("error", seen) if isinstance(seen, dict) else seen)
        try:
            for index, error in enumerate(self._related):
                _change(error, self.output["details"][index]["fields"], seen["details"][index]["fields"])
            texts = [each["texts"] for each in seen["details"]]
        except (AttributeError, LookupError, TypeError, ValueError):
            return _stand_in(self._error, message, {})
        if _safely(str, self._error) == message and [_texts(each) for each in self._related] == texts:
            return self._error
        return _stand_in(self._error, message, _fields(self._error))


def _related(value: object, known: set[int]) -> Iterator[BaseException]:
    if id(value) in known or not isinstance(value, (BaseException, list, tuple)):
        return
    known.add(id(value))
    if isinstance(value, BaseException):
        yield value
    held = [value.__cause__, value.__context__, *_fields(value).values()] if isinstance(value, BaseException) else value
    for each in held:
        yield from _related(each, known)


def _fields(error: BaseException) -> Json:
    """With the slots, such as an `OSError`'s `filename`."""
    members = [each for kind in type(error).__mro__ for each in vars(kind).items()]
    slots = [name for name, member in members if isinstance(member, MemberDescriptorType) and name[:2] != "__"]
    return {**{name: getattr(error, name, None) for name in slots}, **vars(error), "args": error.args}


def _texts(error: BaseException) -> list[str]:
    return [_safely(str, error), _safely(repr, error)]


def _safely(show: Callable[[Any], Any], value: object) -> Any:
    try:
        return show(value)
    except Exception:  # noqa: BLE001 - what cannot be shown here cannot be shown to a model
        return None


def _change(error: BaseException, before: Json, after: Json) -> None:
    for name, value in _fields(error).items():
        if (changed := _merged(value, before[name], after[name])) is not value:
            setattr(error, name, changed)


def _merged(value: Any, before: Any, after: Any) -> Any:
    """The author's own object stays wherever nothing in it has changed. An exception is changed in its turn."""
    if before == after or isinstance(value, BaseException):
        return value
    if type(value) in (list, tuple) and isinstance(after, list) and len(after) == len(value):
        items = list(map(_merged, value, before, after))
        return value if all(new is old for new, old in zip(items, value)) else type(value)(items)
    return after.encode() if isinstance(value, bytes) and isinstance(after, str) else after


def _stand_in(error: Exception, message: str, fields: Json) -> Exception:
    """For one whose text does not follow from its fields. A class that cannot be derived from yields to its base."""
    name = type(error).__name__
    members = {"__module__": type(error).__module__, "__str__": lambda _: message}
    members["__repr__"] = lambda _: f"{name}({message!r})"
    made = Exception(message)
    for base in filter(lambda kind: issubclass(kind, Exception), type(error).__mro__):
        with contextlib.suppress(Exception):
            kind: Any = type(name, (base,), members)
            made = kind.__new__(kind)
            break
    for field, value in {**fields, "args": (message,)}.items():
        with contextlib.suppress(AttributeError, TypeError):
            setattr(made, field, value)
    return made.with_traceback(error.__traceback__)
