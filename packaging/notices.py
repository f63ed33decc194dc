"""The licences of the crates that are compiled into the programs, which must go with every copy."""

import json
from collections import defaultdict
from pathlib import Path

from programs import TARGET, printed_by

NAMES = ("LICENSE", "LICENCE", "COPYING", "NOTICE", "UNLICENSE")


def third_party() -> str:
    listing = ["--locked", "--all-features", "--package=hexward-cli", "--edges=normal,no-proc-macro", "--prefix=none"]
    used = {tuple(line.split()[:2]) for line in printed_by("cargo", "tree", *listing).splitlines()}
    metadata = printed_by("cargo", "metadata", "--locked", "--format-version=1", f"--filter-platform={TARGET}")
    crates_by_text: dict[str, list[str]] = defaultdict(list)
    for crate in json.loads(metadata)["packages"]:
        if crate["source"] and (crate["name"], f"v{crate['version']}") in used:
            files = sorted(Path(crate["manifest_path"]).parent.iterdir())
            texts = [file.read_text("utf-8", "replace") for file in files if is_licence(file)]
            for text in texts or [f"Licensed under {crate['license']}."]:
                crates_by_text[text.strip()].append(f"{crate['name']} {crate['version']}")
    return "".join(f"==== {', '.join(crates)}\n\n{text}\n\n" for text, crates in crates_by_text.items())


def is_licence(file: Path) -> bool:
    return file.is_file() and file.name.upper().startswith(NAMES)
