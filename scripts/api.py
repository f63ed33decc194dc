#!/usr/bin/env python3
"""Checks that the library still has all that docs/api.txt promises, by reading its rustdoc pages.

With --unpromised it prints what else is public. To promise such a line to users, copy it into the list.
"""

import html
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
LISTING = ROOT / "docs/api.txt"

# The foreign names that the interface may use: the standard library's, and serde's.
FOREIGN = """
    AsRef Box Clone Copy Cow Debug Default Deserialize Display Drop Duration Eq Error File Fn FnMut FnOnce From
    FromStr Hash Into IntoIterator Item Iterator NonZero NonZeroU64 Option Ord OsString OwnedFd PartialEq PartialOrd Path PathBuf
    Result Self Send Serialize String Sync SystemTime TryFrom Value Vec
"""
UNPROMISED_TRAITS = re.compile(r"\b(Freeze|StructuralPartialEq|Unpin|UnsafeUnpin|(Ref)?UnwindSafe)\b|!")


def plain(markup: str) -> str:
    """A declaration on one line."""
    text = " ".join(html.unescape(re.sub(r"<[^>]+>", "", markup)).replace("\u24d8", "").split())
    return text.replace("( ", "(").replace(", )", ")").replace(", }", " }")


def parts(page: str) -> Iterator[str]:
    """The fields, variants, methods and traits of one item."""
    page = page.partition('<h2 id="blanket-implementations"')[0]
    own, *traits = re.split(r'<h2 id="(?:trait|synthetic)-implementations"', page)
    for variant, field in re.findall(r'<span id="(?:structfield|variant\.(\w+)\.field)\..*?<code>(.*?)</code>', own):
        yield f"{variant}.{plain(field)}".removeprefix(".")
    for member in map(plain, re.findall(r'class="code-header">(.*?)</h[34]>', own, flags=re.DOTALL)):
        if not member.startswith("impl"):
            yield member.removeprefix("pub ").removeprefix("#[non_exhaustive]")
    for header in map(plain, re.findall(r'<h3 class="code-header">(.*?)</h3>', "".join(traits), flags=re.DOTALL)):
        if not UNPROMISED_TRAITS.search(header):
            yield header.partition("where ")[0]


def interface(pages: Path) -> list[str]:
    """Every promise, each led by its item's path."""
    lines = []
    for link in sorted(re.findall(r'<li><a href="([^"#]+\.html)">', (pages / "all.html").read_text())):
        page = (pages / link).read_text()
        *modules, file = link.split("/")
        kind, name, _ = file.split(".")
        path = "::".join([*modules, name])
        declaration = plain(re.findall(r'<pre class="rust item-decl">(.*?)</pre>', page, flags=re.DOTALL)[0])
        if kind in ("struct", "enum"):
            declaration = f"{kind}, non-exhaustive" if "#[non_exhaustive]" in declaration else kind
        lines += [f"{path}: {line}" for line in [declaration, *parts(page)]]
    return lines


def leaks(lines: list[str]) -> list[str]:
    """The lines that use a type which is neither promised nor known to be stable."""
    known = set(FOREIGN.split()) | {line.split(": ")[0].split("::")[-1] for line in lines}
    # Without its first letter, a variant's own name is not taken for a type.
    used = [(line, re.findall(r"\b[A-Z]\w*[a-z]\w*", line.split(": ", 1)[1][1:])) for line in lines]
    return [line for line, names in used if not known.issuperset(names)]


def main() -> int:
    subprocess.run(["cargo", "doc", "--quiet", "--workspace", "--lib", "--no-deps"], cwd=ROOT, check=True)
    now = interface(ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "doc/hexward")
    promised = LISTING.read_text().splitlines()
    if sys.argv[1:] == ["--unpromised"]:
        print(*(line for line in now if line not in promised), sep="\n")
    faults = {
        "These promises are broken; restore them": [line for line in promised if line not in now],
        "These use a type that is not promised; promise it too": leaks(promised),
    }
    for heading, lines in faults.items():
        if lines:
            print(f"{heading}:", *lines, sep="\n  ", file=sys.stderr)
    return int(any(faults.values()))


if __name__ == "__main__":
    sys.exit(main())
