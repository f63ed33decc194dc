"""Why a call did not run. Every message says what to do next."""

from __future__ import annotations

from typing import Any

from ._values import Decision, Json, parse_decision


class HexwardError(Exception):
    """hexward could not do what was asked. `code` is one word for programs, such as "settings"."""

    def __init__(self, message: str, code: str = "failed") -> None:
        super().__init__(message)
        self.code = code


class Refused(HexwardError):
    """The policy denied the call, or it asked and nobody said yes. The message is fit for the model."""

    def __init__(self, message: str, decision: Decision, code: str = "refused") -> None:
        super().__init__(message, code)
        self.decision = decision

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self), self.decision, self.code)


class Unavailable(Refused):
    """hexward's program has died, or the service cannot be reached. A call that was under way may have run."""


class Cancelled(HexwardError):
    """`cancel` or `close` ended the call."""

    def __init__(self, message: str = "the call was cancelled", code: str = "cancelled") -> None:
        super().__init__(message, code)


class Halted(HexwardError):
    """A hook said that the agent should stop. An adapter raises this to end the framework's run."""

    def __init__(self, message: str, code: str = "halted") -> None:
        super().__init__(message, code)


class Unsupported(HexwardError):
    """That cannot work through a service, or an adapter cannot guard it."""

    def __init__(self, message: str, code: str = "unsupported") -> None:
        super().__init__(message, code)


class FileError(HexwardError, OSError):
    """A permitted Read, Write or Edit failed. If the file is missing, this is also a `FileNotFoundError`."""


class _FileMissing(FileError, FileNotFoundError):
    pass


def error_from(fault: Json, method: str, call: Json) -> HexwardError:
    """The exception for an error of the child's or the service's."""
    code, message = fault["code"], fault["error"]
    if code == "refused":
        return Refused(message, parse_decision({**call, **fault["decision"]}))
    if code == "unavailable":
        reason = f"refused: {message}"
        decision = Decision("deny", 0, reason, call["tool_name"], call["tool_input"], "built-in:unavailable")
        return Unavailable(reason, decision, code)
    if code == "not_found" and method == "run":
        return _FileMissing(message, code)
    kinds = {"cancelled": Cancelled, "unsupported": Unsupported, "file_failed": FileError}
    error: HexwardError = kinds.get(code, HexwardError)(message, code)
    return error
