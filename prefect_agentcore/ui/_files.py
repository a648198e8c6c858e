"""The part of a step's card that shows what it did to the work folder."""

from collections.abc import Iterator

from prefect_agentcore.files import FileChange
from prefect_agentcore.ui._excerpts import Excerpts
from prefect_agentcore.ui._markdown import capped_table, code_block, fold

_MAX_PATH_CHARS = 200
_MAX_PATCH_CHARS = 5000


def files_markdown(files: FileChange | None, excerpts: Excerpts, *, with_content: bool) -> Iterator[str]:
    if not (files and files.count):
        return
    rows = [(excerpts.exact(file.path, _MAX_PATH_CHARS), file.change, file.lines) for file in files.listed]
    excerpts.has_cut |= files.count > len(rows)
    yield "### Changed files"
    yield capped_table(["File", "Change", "Lines"], rows, files.count)
    if with_content:
        yield fold("The changes", code_block(excerpts.text(files.excerpt, _MAX_PATCH_CHARS), "diff"))
