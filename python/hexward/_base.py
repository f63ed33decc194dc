"""What `Guard` and `AsyncGuard` have in common: all that does not wait."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import Any, Callable, ClassVar, TypeVar, cast, overload

from ._session import Options, Session, Steps, path_list
from ._tools import guarded
from ._values import Asker, Mode, StrPath
from ._waiting import Inbox

F = TypeVar("F", bound=Callable[..., Any])
G = TypeVar("G", bound="BaseGuard")


class BaseGuard:
    _inbox: ClassVar[type[Inbox]]

    def __init__(
        self,
        cwd: StrPath | None = None,
        *,
        mode: Mode | None = None,
        ask: Asker | None = None,
        session: str | None = None,
        settings: StrPath | Iterable[StrPath] = (),
        backend: str | None = None,
        agent: str | None = None,
        program: StrPath | None = None,
        url: str | None = None,
        token: str | None = None,
    ) -> None:
        """
        Args:
            cwd: The folder in which the session starts, which decides the project and its settings.
            mode: By default, the settings' `permissions.defaultMode`.
            ask: Puts a decision to a person, and returns True, False or "always". Without it, an ask is a refusal.
            session: Joins or resumes a session. By default, a new one begins.
            settings: Files to read as well as the usual ones.
            backend: The sandbox's back end.
            agent: The agent's name, for the audit log.
            program: The `hexward` to start. By default, the one of this package, or else the one on `PATH`.
            url: A `hexward serve` to use instead. Then `cwd` is a folder of the tenant's.
            token: For that service.
        """
        files = path_list(settings)
        self._session = Session(Options(cwd, mode, session, files, backend, agent, ask, program, url, token))
        self._created()

    def _created(self) -> None:
        """Where a guard that may block opens."""

    @property
    def _steps(self) -> Steps:
        return Steps(self._session, self._inbox)

    def _view(self, kind: type[G]) -> G:
        view = kind.__new__(kind)
        view._session = self._session
        return view

    @property
    def session(self) -> str:
        """The session's id, which names its audit log."""
        return cast(str, self._session.facts()["session"])

    @property
    def cwd(self) -> str:
        """The folder in which calls start."""
        return cast(str, self._session.facts()["cwd"])

    @property
    def context(self) -> list[str]:
        """What the `SessionStart` hooks want the model to know."""
        return list(self._session.facts()["context"])

    @property
    def is_remote(self) -> bool:
        """Whether a service decides and runs the calls."""
        return self._session.options.url is not None

    def cancel(self) -> None:
        """Ends the calls under way, from any thread. Their commands are killed, and they raise `Cancelled`."""
        self._session.cancel()

    @overload
    def tool(self, name: F, /) -> F: ...

    @overload
    def tool(self, name: str | None = None, /, *, ignore: Collection[str] = ()) -> Callable[[F], F]: ...

    def tool(self, name: Any = None, /, *, ignore: Collection[str] = ()) -> Any:
        """A decorator that guards one of your own tools, be it `def` or `async def`.

        Rules know the tool by `name`, or else by the function's. Its arguments are its input, less those in `ignore`.
        It runs in your process, outside the sandbox. What it returns or raises passes the hooks and redaction.
        """
        if callable(name):
            return self.tool(ignore=ignore)(name)
        return lambda function: guarded(self._session, function, name or function.__name__, ignore)
