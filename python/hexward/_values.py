"""What a guard takes and gives."""

from __future__ import annotations

import dataclasses
import json
import os
from collections.abc import Awaitable, Mapping
from dataclasses import dataclass, field
from typing import Any, Callable, Literal, TypeVar, Union

Json = dict[str, Any]
StrPath = Union[str, "os.PathLike[str]"]
Action = Literal["allow", "ask", "deny"]
Mode = Literal["default", "accept_edits", "plan", "dont_ask", "bypass_permissions", "accept_all"]
Answer = Union[bool, Literal["always"], None]
"""A person's yes or no. "always" also saves the decision's suggested rules. None means that nobody answered."""
Asker = Callable[["Decision"], Union[Answer, Awaitable[Answer]]]
OnOutput = Callable[[Literal["stdout", "stderr"], str], object]

T = TypeVar("T")


@dataclass(frozen=True)
class ChainStep:
    """What one of the seven levels said."""

    level: int
    action: Action | None = None
    matched_rule: str | None = None
    source: str | None = None
    reason: str = ""


@dataclass(frozen=True)
class Decision:
    """The policy's answer to one call, with its reasoning."""

    action: Action
    level: int
    reason: str
    """What was decided by which rule, and what to do next. It may quote the agent."""
    tool_name: str
    tool_input: Json
    """The input that may run, which a hook may have rewritten."""
    matched_rule: str | None = None
    source: str | None = None
    """The settings file that holds the rule."""
    mode: Mode = "default"
    chain: list[ChainStep] = field(default_factory=list, repr=False)
    suggested_rules: list[str] = field(default_factory=list)
    """The allow rules that the answer "always" saves."""
    rewritten: bool = False
    prompt: str | None = field(default=None, repr=False)
    """For a person: the call, the reason and what a yes grants. It is safe to print. Set if `needs_approval`."""
    fingerprint: str | None = field(default=None, repr=False)
    """The same for two asks only if a yes to them means the same. Set if `needs_approval`."""
    context: list[str] = field(default_factory=list, repr=False)
    """What hooks want the model to know."""
    halt: str | None = field(default=None, repr=False)
    """Why the agent should stop altogether, if a hook said so."""
    _origin: Json = field(default_factory=dict, repr=False, compare=False)

    @property
    def needs_approval(self) -> bool:
        """Whether this program has to get a person's answer. A service asks its own approvers instead."""
        return self.prompt is not None


@dataclass(frozen=True)
class BashResult:
    """What a command gave, after the hooks and redaction."""

    exit_code: int
    """As a shell gives it, and 124 at the time limit."""
    stdout: str
    stderr: str
    """With the sandbox's explanations."""
    truncated: bool = False
    """Whether a stream was cut at 8 MB."""
    context: list[str] = field(default_factory=list)
    halt: str | None = None

    @property
    def text(self) -> str:
        """All of it, for a model."""
        cut = "The output was cut at 8 MB." if self.truncated else ""
        status = f"Exit code {self.exit_code}" if self.exit_code else ""
        return _lines(self.stdout, self.stderr, cut, status, *self.context)


@dataclass(frozen=True)
class FileResult:
    """What Read, Write or Edit gave."""

    content: str | None = None
    """Of a file that was read, with secrets redacted."""
    notice: str | None = None
    """If a write has destroyed work that git cannot bring back, a line that says so."""
    context: list[str] = field(default_factory=list)
    halt: str | None = None

    @property
    def text(self) -> str:
        """All of it, for a model."""
        return _lines("Done." if self.content is None else self.content, self.notice or "", *self.context)


@dataclass(frozen=True)
class ToolResult:
    """What one of your own tools gave, after the hooks and redaction."""

    output: Any
    """The tool's own value if nothing changed it, and else plain JSON data."""
    context: list[str] = field(default_factory=list)
    halt: str | None = None


@dataclass(frozen=True)
class EventOutcome:
    """What the hooks made of an event."""

    payload: Json
    """As the last hook left it."""
    refusal: str | None = None
    context: list[str] = field(default_factory=list)
    halt: str | None = None


@dataclass(frozen=True)
class ChangedFile:
    """A path that a call changed."""

    path: str
    change: str
    """Such as "created", "modified" or "deleted"."""


@dataclass(frozen=True)
class Change:
    """A call that changed files."""

    call: str
    """The id that `undo` takes."""
    command: str
    ended_at: str
    """In RFC 3339."""
    interrupted: bool
    undoes: list[str]
    """If it is an undo, the calls that it took back."""
    files: list[ChangedFile]
    more_files: int
    """How many a service has left out of `files`."""


@dataclass(frozen=True)
class Conflict:
    """A path that an undo left as it is."""

    path: str
    reason: str


@dataclass(frozen=True)
class Undone:
    """What an undo did."""

    call: str | None
    """Its own id, by which it can be taken back. None if it changed nothing."""
    done: int
    """How many paths it changed."""
    conflicts: list[Conflict]


def parse(kind: type[T], fields: Mapping[str, Any], **nested: type) -> T:
    """One of the classes above, from JSON that may have more fields. `nested` names the classes in its lists."""
    known = {name: fields[name] for name in kind.__annotations__ if name in fields}
    for name, inner in nested.items():
        known[name] = [parse(inner, item) for item in known.get(name, ())]
    return kind(**known)


def parse_decision(fields: Mapping[str, Any], origin: Json | None = None) -> Decision:
    return parse(Decision, {**fields, "_origin": origin or {}}, chain=ChainStep)


def plain(value: object) -> Any:
    """A copy that JSON can hold. An object of no known shape becomes its text."""
    if value is None or isinstance(value, (bool, int, str)):
        return value
    if isinstance(value, float):
        return value if value - value == 0 else str(value)
    if isinstance(value, Mapping):
        return {key if isinstance(key, str) else str(key): plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple, set, frozenset)):
        return [plain(item) for item in value]
    if isinstance(value, (bytes, bytearray)):
        return value.decode(errors="replace")
    if isinstance(value, os.PathLike):
        return plain(os.fspath(value))
    if not isinstance(value, type):
        if dataclasses.is_dataclass(value):
            return {each.name: plain(getattr(value, each.name)) for each in dataclasses.fields(value)}
        # Pydantic's models, which most agent frameworks use.
        if callable(dump := getattr(value, "model_dump", None)):
            return plain(dump())
    return str(value)


def as_text(output: object) -> str:
    return output if isinstance(output, str) else json.dumps(plain(output), ensure_ascii=False)


def _lines(*parts: str) -> str:
    *first, last = [part for part in parts if part] or [""]
    return "".join(part if part.endswith("\n") else part + "\n" for part in first) + last
