"""The backend behind a deep agent's `execute` and file tools."""

from __future__ import annotations

import posixpath
import shlex
from typing import Any

from deepagents.backends.protocol import (
    DeleteResult,
    EditResult,
    ExecuteResponse,
    FileDownloadResponse,
    FileInfo,
    FileUploadResponse,
    GlobResult,
    GrepMatch,
    GrepResult,
    LsResult,
    ReadResult,
    SandboxBackendProtocol,
    WriteResult,
)
from deepagents.backends.utils import compile_grep_include_glob, create_file_data, slice_read_response

from ._base import BaseGuard
from ._gate import Call, Failure
from ._interrupts import InterruptingGate
from ._values import BashResult, Json
from ._waiting import block_on

REFUSED_STATUS = 126


class GuardBackend(SandboxBackendProtocol):
    """Has the guard carry out everything. Paths are the real ones, but a search of `/` is one of the project."""

    def __init__(self, guard: BaseGuard) -> None:
        self._guard = guard
        self._blocking, self._awaiting = InterruptingGate(guard, blocks=True), InterruptingGate(guard, blocks=False)

    @property
    def id(self) -> str:
        return self._guard.session

    def execute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        return block_on(_execute(self._blocking, command, timeout))

    async def aexecute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        return await _execute(self._awaiting, command, timeout)

    def read(self, file_path: str, offset: int = 0, limit: int = 2000) -> ReadResult:
        return block_on(_read(self._blocking, file_path, offset, limit))

    async def aread(self, file_path: str, offset: int = 0, limit: int = 2000) -> ReadResult:
        return await _read(self._awaiting, file_path, offset, limit)

    def write(self, file_path: str, content: str) -> WriteResult:
        return block_on(_write(self._blocking, file_path, content))

    async def awrite(self, file_path: str, content: str) -> WriteResult:
        return await _write(self._awaiting, file_path, content)

    def edit(self, file_path: str, old_string: str, new_string: str, replace_all: bool = False) -> EditResult:
        return block_on(_edit(self._blocking, file_path, old_string, new_string, replace_all))

    async def aedit(self, file_path: str, old_string: str, new_string: str, replace_all: bool = False) -> EditResult:
        return await _edit(self._awaiting, file_path, old_string, new_string, replace_all)

    def delete(self, file_path: str) -> DeleteResult:
        return block_on(_delete(self._blocking, file_path))

    async def adelete(self, file_path: str) -> DeleteResult:
        return await _delete(self._awaiting, file_path)

    def ls(self, path: str) -> LsResult:
        try:
            return LsResult(entries=self._find(self._folder(path), "-maxdepth", "1"))
        except Failure as failure:
            return LsResult(error=str(failure))

    def glob(self, pattern: str, path: str | None = None) -> GlobResult:
        folder = self._folder(path)
        try:
            matches = compile_grep_include_glob(pattern.removeprefix(f"{folder}/"))
            files = self._find(folder, "-name", ".git", "-prune", "-o", "-type", "f")
        except (Failure, ValueError) as failure:
            return GlobResult(error=str(failure))
        return GlobResult(matches=[file for file in files if matches(posixpath.relpath(file["path"], folder))])

    def grep(
        self, pattern: str, path: str | None = None, glob: str | None = None, *, max_count: int | None = None
    ) -> GrepResult:
        folder = self._folder(path)
        try:
            is_wanted = compile_grep_include_glob(glob or "*")
            output = self._search("grep", "-rnIHFZs", "--exclude-dir=.git", "-e", pattern, "--", folder)
        except (Failure, ValueError) as failure:
            return GrepResult(error=str(failure))
        matches = []
        for line in output.split("\n"):
            file, _, rest = line.partition("\0")
            number, _, text = rest.partition(":")
            if number.isdecimal() and (not glob or file == folder or is_wanted(posixpath.relpath(file, folder))):
                matches.append(GrepMatch(path=file, line=int(number), text=text))
        return GrepResult(matches=matches[:max_count], truncated=max_count is not None and len(matches) > max_count)

    def download_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        """For skills and memory."""

        def download(path: str) -> FileDownloadResponse:
            try:
                return FileDownloadResponse(path, self._unasked("Read", {"file_path": path}).content.encode())
            except Failure as failure:
                is_missing = isinstance(failure.__cause__, FileNotFoundError)
                return FileDownloadResponse(path, error="file_not_found" if is_missing else str(failure))

        return [download(path) for path in paths]

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        def upload(path: str, content: bytes) -> FileUploadResponse:
            try:
                self._unasked("Write", {"file_path": path, "content": content.decode()})
            except (Failure, UnicodeDecodeError) as failure:
                return FileUploadResponse(path, str(failure))
            return FileUploadResponse(path)

        return [upload(*file) for file in files]

    def _folder(self, path: str | None) -> str:
        return posixpath.normpath(posixpath.join(self._guard.cwd, path if path and path not in ("/", "/.") else "."))

    def _find(self, folder: str, *tests: str) -> list[FileInfo]:
        entries = self._search("find", "-H", folder, "-mindepth", "1", *tests, "-printf", r"%Y%p\0").split("\0")[:-1]
        return [{"path": entry[1:], "is_dir": entry[0] == "d"} for entry in sorted(entries, key=lambda each: each[1:])]

    def _search(self, *words: str) -> str:
        """In the sandbox, which hides what the rules deny."""
        result: BashResult = self._unasked("Bash", {"command": shlex.join(words)})
        if result.truncated:
            raise Failure("there are too many results; search a smaller folder")
        if result.exit_code and result.stderr and not result.stdout:
            raise Failure(result.stderr)
        return result.stdout

    def _unasked(self, tool: str, tool_input: Json) -> Any:
        """These run on threads or outside any tool, where no interrupt can be raised."""
        decision = block_on(self._blocking.decide(Call(tool, tool_input, sandboxed=True)))
        return block_on(self._blocking.run(decision, None))


async def _run(gate: InterruptingGate, tool: str, tool_input: Json, timeout: int | None = None) -> Any:
    return await gate.run(*await gate.settle(Call(tool, tool_input, sandboxed=True)), timeout or None)


async def _execute(gate: InterruptingGate, command: str, timeout: int | None) -> ExecuteResponse:
    try:
        result: BashResult = await _run(gate, "Bash", {"command": command}, timeout)
    except Failure as failure:
        return ExecuteResponse(str(failure), REFUSED_STATUS)
    output = BashResult(0, result.stdout, result.stderr, context=result.context).text
    return ExecuteResponse(output, result.exit_code, result.truncated)


async def _read(gate: InterruptingGate, path: str, offset: int, limit: int) -> ReadResult:
    try:
        result = await _run(gate, "Read", {"file_path": path})
    except Failure as failure:
        return ReadResult(error=str(failure))
    return slice_read_response(create_file_data(result.content), offset, limit)


async def _write(gate: InterruptingGate, path: str, content: str) -> WriteResult:
    try:
        await _run(gate, "Write", {"file_path": path, "content": content})
    except Failure as failure:
        return WriteResult(error=str(failure))
    return WriteResult(path=path)


async def _edit(gate: InterruptingGate, path: str, old: str, new: str, replace_all: bool) -> EditResult:
    try:
        await _run(gate, "Edit", {"file_path": path, "old_string": old, "new_string": new})
    except Failure as failure:
        advice = " (`replace_all` has no effect here; edit one place at a time)" if replace_all else ""
        return EditResult(error=f"{failure}{advice}")
    return EditResult(path=path, occurrences=1)


async def _delete(gate: InterruptingGate, path: str) -> DeleteResult:
    response = await _execute(gate, shlex.join(["rm", "-r", "--", path]), None)
    return DeleteResult(error=response.output) if response.exit_code else DeleteResult(path=path)
