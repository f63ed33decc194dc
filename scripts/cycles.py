#!/usr/bin/env python3
"""Fails if the top-level modules of any crate use each other in a circle, and names the uses that close it.

The compiler keeps crates in order. This does the same one level down.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
NOT_CODE = re.compile(r'//[^\n]*|r(#+)".*?"\1|\'\\?"\'|"(?:\\.|[^"\\])*"', flags=re.DOTALL)

# For each module, the modules that it uses, each with one place where it does.
Graph = dict[str, dict[str, str]]


def expanded(tree: str) -> Iterator[str]:
    """The paths of a `use` tree."""
    prefix, brace, rest = tree.strip().partition("{")
    if not brace:
        yield prefix
        return
    depth, start = 0, 0
    for position, character in enumerate(rest):
        depth += (character == "{") - (character == "}")
        if depth < 0 or (depth == 0 and character == ","):
            yield from (prefix + path for path in expanded(rest[start:position]) if path)
            start = position + 1


def code_of(file: Path) -> str:
    """Without comments, strings and the tests at its end."""
    return NOT_CODE.sub("", re.split(r"#\[cfg\(test\)\]\nmod \w+ \{", file.read_text())[0])


def paths_in(code: str) -> Iterator[list[str]]:
    """Each path that the code imports or spells out from its own crate."""
    trees = re.findall(r"\buse ([^;]+);", code)
    spelled = re.findall(r"\b(?:crate|super)(?:::\w+)+", re.sub(r"\buse [^;]+;", "", code))
    for path in [path for tree in trees for path in expanded(tree)] + spelled:
        yield path.split(" as ")[0].strip().split("::")


def graph_of(source: Path) -> Graph:
    """What the root of the crate exports counts as a name of the module that defines it."""
    files = [file for file in source.rglob("*.rs") if file.stem != "tests" and "bin" not in file.parts]
    place = {file: [part for part in file.relative_to(source).with_suffix("").parts if part != "mod"] for file in files}
    roots = [file for file in files if place[file] in (["lib"], ["main"])]
    modules = {place[file][0] for file in files if file not in roots}
    home = {module: module for module in modules}
    for path in (path for root in roots for path in paths_in(code_of(root))):
        inner = [name for name in path if name not in ("crate", "self")]
        home.setdefault(inner[-1], inner[0])
    graph: Graph = {module: {} for module in modules}
    for file in sorted(set(files) - set(roots)):
        for path in paths_in(code_of(file)):
            from_root = path[0] == "crate" or path.count("super") == len(place[file])
            name = next((name for name in path if name not in ("crate", "super")), "")
            used = home.get(name) if from_root else None
            if used in modules and used != place[file][0]:
                graph[place[file][0]].setdefault(used, f"{name} in {file.relative_to(ROOT)}")
    return graph


def reachable(graph: Graph, start: str) -> set[str]:
    """The modules that `start` uses, directly or not."""
    seen: set[str] = set()
    waiting = list(graph[start])
    while waiting:
        if (module := waiting.pop()) not in seen:
            seen.add(module)
            waiting += graph[module]
    return seen


def main() -> int:
    faults = []
    for source in sorted(ROOT.glob("crates/*/src")):
        graph = graph_of(source)
        for module, uses in sorted(graph.items()):
            faults += [f"{module} -> {used}: {where}" for used, where in uses.items() if module in reachable(graph, used)]
    if faults:
        print("These uses lie on a cycle:", *faults, sep="\n  ", file=sys.stderr)
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
