"""Asking a person through LangGraph's interrupts."""

from __future__ import annotations

from typing import Any

from langchain.agents.middleware.human_in_the_loop import HITLRequest
from langgraph.config import get_config
from langgraph.func import task
from langgraph.types import interrupt

from ._base import BaseGuard
from ._gate import Call, Failure, Gate
from ._values import Decision, Json
from ._waiting import AsyncInbox, BlockingInbox


class InterruptingGate(Gate):
    """For the tools of a graph, which LangGraph runs again from their start when a person has answered."""

    def __init__(self, guard: BaseGuard, *, blocks: bool) -> None:
        super().__init__(guard, BlockingInbox if blocks else AsyncInbox)
        self._blocks = blocks

    async def settle(self, call: Call) -> tuple[Decision, bool | None]:
        """The decision and the person's answer. Interrupts the graph to get that."""
        decision = await self.decide(call)
        ask = _ask_about(decision) if self.needs_person(decision) else None
        config = _task_config()
        if not config.get("__pregel_checkpointer") or not (ask or _has_answer(config)):
            return decision, None
        shown, is_new = await self._first(ask)
        if not shown:
            return decision, None
        answer = _answer_in(interrupt(shown["request"]))
        if answer.get("type") != "approve":
            await self.record_no(decision)
            reason = f": {answer['message']}" if answer.get("message") else ""
            raise Failure(f"not approved: a person refused this call{reason}")
        # A question that is answered before it was put has got the answer to another.
        if ask and (is_new or shown["fingerprint"] != decision.fingerprint):
            raise Failure("not approved: the call has come to mean something else while it waited; make it again")
        return decision, True if ask else None

    async def _first(self, ask: Json | None) -> tuple[Json | None, bool]:
        """What the tool's first run asked, which the checkpoint keeps, and whether this is that run."""
        runs = []

        @task
        def hexward_ask() -> Json:
            runs.append(True)
            return {"ask": ask}

        kept = hexward_ask().result() if self._blocks else await hexward_ask()
        return kept["ask"], bool(runs)


def _ask_about(decision: Decision) -> Json:
    """In the shape of `HumanInTheLoopMiddleware`, which approval pages know."""
    request = HITLRequest(
        action_requests=[
            {"name": decision.tool_name, "args": decision.tool_input, "description": decision.prompt or ""}
        ],
        review_configs=[{"action_name": decision.tool_name, "allowed_decisions": ["approve", "reject"]}],
    )
    return {"request": request, "fingerprint": decision.fingerprint}


def _answer_in(resumed: Any) -> Json:
    try:
        [answer] = resumed["decisions"]
        return dict(answer)
    except (KeyError, TypeError, ValueError):
        return {"message": 'the answer was not of the form {"decisions": [{"type": "approve"}]}'}


def _task_config() -> Json:
    try:
        return get_config()["configurable"]
    except RuntimeError:
        return {}


def _has_answer(config: Json) -> bool:
    """A no must hold even if a rule has allowed the call since."""
    scratchpad = config["__pregel_scratchpad"]
    return bool(scratchpad.resume) or scratchpad.get_null_resume(False) is not None
