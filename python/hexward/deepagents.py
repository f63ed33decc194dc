"""Guards a deep agent, with its subagents.

agent = create_deep_agent(guard, model, tools=[lookup])
"""

from __future__ import annotations

from typing import Any

import deepagents
from deepagents.backends import CompositeBackend, StateBackend
from deepagents.backends.protocol import BackendProtocol
from deepagents.middleware import FilesystemMiddleware
from deepagents.middleware.subagents import GENERAL_PURPOSE_SUBAGENT
from langchain.agents.middleware import ToolCallRequest
from langchain_core.language_models import BaseChatModel
from langgraph.graph.state import CompiledStateGraph

from ._base import BaseGuard
from ._deep_backend import GuardBackend
from ._errors import Unsupported
from ._gate import Call
from ._values import Json
from .langchain import GuardMiddleware

__all__ = ["GuardBackend", "create_deep_agent"]

ARTIFACTS = "/.deepagents"
FILE_TOOLS = "deepagents.middleware.filesystem"
# By module and name, since an author's tool may have the same name.
HOST_NAMES = {
    ("deepagents.middleware.subagents", "task"): "Agent",
    ("deepagents.middleware.summarization", "compact_conversation"): "update_plan",
    ("langchain.agents.middleware.todo", "write_todos"): "TodoWrite",
}


def create_deep_agent(
    guard: BaseGuard,
    model: str | BaseChatModel,
    *,
    routes: dict[str, BackendProtocol] | None = None,
    **options: Any,
) -> CompiledStateGraph[Any, Any, Any, Any]:
    """As deepagents' own function, but the guard is the backend, and guards the tools of every subagent too.

    `routes` puts other backends under paths, as in `CompositeBackend`. The guard does not see those.
    """
    if "backend" in options:
        raise Unsupported("the guard is the backend; give others as `routes`")
    # Long results and old turns are set aside in the graph's state, and not in the project.
    routes = {f"{ARTIFACTS}/": StateBackend(), **(routes or {})}
    backend = CompositeBackend(GuardBackend(guard), routes, artifacts_root=ARTIFACTS)
    subagents = list(options.pop("subagents", None) or ())
    if all(each["name"] != GENERAL_PURPOSE_SUBAGENT["name"] for each in subagents):
        # The one that deepagents would add takes no new middleware.
        skills = {"skills": options["skills"]} if options.get("skills") else {}
        inherited = [each for each in options.get("middleware") or () if isinstance(each, FilesystemMiddleware)]
        subagents.insert(0, {**GENERAL_PURPOSE_SUBAGENT, **skills, "middleware": inherited})
    subagents = [each if "runnable" in each or "graph_id" in each else _guarded(guard, each) for each in subagents]
    return deepagents.create_deep_agent(model, backend=backend, subagents=subagents, **_guarded(guard, options))


def _guarded(guard: BaseGuard, agent: Json) -> Json:
    middleware = list(agent.get("middleware") or ())
    for each in middleware:
        if isinstance(each, FilesystemMiddleware):
            backend = each.backend.default if isinstance(each.backend, CompositeBackend) else each.backend
            if not isinstance(backend, (GuardBackend, StateBackend)):
                raise Unsupported("this FilesystemMiddleware would run unguarded; give it `GuardBackend(guard)`")
    folder = f"The project is in {guard.cwd}. Commands start there, and the file tools take real, absolute paths."
    prompt = agent.get("system_prompt")
    if prompt is None or isinstance(prompt, str):
        agent = {**agent, "system_prompt": f"{prompt}\n\n{folder}" if prompt else folder}
    return {**agent, "middleware": [*middleware, _DeepGuardMiddleware(guard)]}


class _DeepGuardMiddleware(GuardMiddleware):
    def _call_of(self, request: ToolCallRequest) -> Call | None:
        module = getattr(getattr(request.tool, "func", None), "__module__", "")
        if module == FILE_TOOLS:
            return None
        if name := HOST_NAMES.get((module, request.tool_call["name"])):
            return Call(name, request.tool_call["args"])
        return super()._call_of(request)
