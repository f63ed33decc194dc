"""Finding hexward's program."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

from ._errors import HexwardError


def find_program(cwd: str) -> str:
    """The one that was installed with this package, or else the first on `PATH` that is outside the project."""
    for folder in _folders(Path(cwd).resolve()):
        file = folder / "hexward"
        if file.is_file() and os.access(file, os.X_OK):
            return str(file)
    raise HexwardError(
        "the program hexward is neither installed with this package nor on PATH outside the project; "
        "install it, or name it with `program=`",
        "no_program",
    )


def _folders(cwd: Path) -> Iterator[Path]:
    site = Path(__file__).resolve().parent.parent
    if site.name.endswith("-packages") and len(site.parents) > 2:
        yield site.parents[2] / "bin"
    yield site / "bin"
    # A command may have written what lies in the project. A home folder is no project.
    top = next((folder for folder in (cwd, *cwd.parents) if os.path.exists(folder / ".git")), cwd)
    is_project = not Path(os.path.expanduser("~")).resolve().is_relative_to(top)
    for folder in map(Path, os.get_exec_path()):
        places = (folder, folder.resolve(), (folder / "hexward").resolve())
        if folder.is_absolute() and not (is_project and any(place.is_relative_to(top) for place in places)):
            yield folder
