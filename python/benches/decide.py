"""Prints the median milliseconds of `check` and `decide`, for `cargo bench --bench packages`."""

import asyncio
import json
import statistics
import sys
import time
from collections.abc import Awaitable
from typing import Callable

from hexward import Decision, Guard

TOOL_INPUT, CALLS = {"command": sys.argv[1]}, int(sys.argv[2])


def blocking(method: Callable[..., Decision]) -> float:
    seconds = []
    for _ in range(CALLS):
        began = time.perf_counter()
        method("Bash", TOOL_INPUT)
        seconds.append(time.perf_counter() - began)
    return statistics.median(seconds) * 1e3


async def awaited(method: Callable[..., Awaitable[Decision]]) -> float:
    seconds = []
    for _ in range(CALLS):
        began = time.perf_counter()
        await method("Bash", TOOL_INPUT)
        seconds.append(time.perf_counter() - began)
    return statistics.median(seconds) * 1e3


with Guard() as guard:
    print(json.dumps(["Python", blocking(guard.check), blocking(guard.decide)]))
    print(
        json.dumps(["Python, asyncio", asyncio.run(awaited(guard.aio.check)), asyncio.run(awaited(guard.aio.decide))])
    )
