"""The commands that read the history of a run's work folder."""

import os
import re
import sys
from collections.abc import Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Group, Parameter, validators

from prefect_agentcore._common import InvalidInputError, RunNotFoundError, first_names, near_names, one_line
from prefect_agentcore._locations import open_run
from prefect_agentcore.cli._options import JsonFlag, RunArgument, StoreOption
from prefect_agentcore.cli._output import note, print_json, print_table, print_text
from prefect_agentcore.files import (
    ChangedFile,
    Layer,
    Repository,
    WorkTree,
    Writer,
    blame as blame_lines,
    changed_files,
)
from prefect_agentcore.runs import FileVersions, Run, record_of, scratch_repository

_WHICH = Group("Which version", validator=validators.mutually_exclusive)
_HOW = Group("What to do with it", validator=validators.mutually_exclusive)
_OUTSIDE = "(outside)"
_MAX_WRITERS = 4

At = Annotated[str | None, Parameter(group=_WHICH, help="As this step left the files, and not at the end.")]


def files(
    run: RunArgument,
    /,
    *,
    at: At = None,
    saved: Annotated[str | None, Parameter(group=_WHICH)] = None,
    patch: Annotated[bool, Parameter(group=_HOW, negative=())] = False,
    export: Annotated[Path | None, Parameter(group=_HOW)] = None,
    json: JsonFlag = False,
    store: StoreOption = None,
) -> None:
    """List the files that a run has changed since it began.

    Args:
        saved: A version that was saved before a rollback, against what took its place.
        patch: Print the changes as a patch for `git apply`.
        export: Write all the files of that version into this folder, which must be new or empty.
    """
    with scratch_repository() as repository:
        versions = FileVersions(open_run(run, store), repository)
        layers = [] if saved else versions.layers(at)
        before, after = versions.timeline.start, versions.tree(layers)
        if saved:
            version = versions.saved_as(saved)
            before, after = version.other, version.tree

        if export:
            _export(repository, after, export)
        elif patch:
            _print_patch(repository.patch(before, after), json=json)
            return
        _print_changes(repository, before, after, layers, json=json)
        if not (saved or at or export):
            _note_saved(versions)


def blame(
    run: RunArgument, place: str, /, *, at: At = None, json: JsonFlag = False, store: StoreOption = None
) -> None:
    """Say which step and tool call wrote each line of a file.

    Args:
        place: `PATH`, `PATH:LINE` or `PATH:FIRST-LAST`. The path is from the work folder.
    """
    source = open_run(run, store)
    with scratch_repository() as repository:
        versions = FileVersions(source, repository)
        layers = versions.layers(at)
        path, wanted = _parsed(place, source, repository.paths(versions.tree(layers)))
        lines = blame_lines(repository, versions.timeline.start, layers, path)
    if any(b"\0" in text for _, text in lines):
        raise InvalidInputError(
            f"{path} is no text, so it has no lines. `files` says which steps changed it."
        )
    numbers = wanted or range(1, len(lines) + 1)
    if wanted is not None and not 1 <= wanted.start < wanted.stop <= len(lines) + 1:
        raise InvalidInputError(f"{path} has the lines 1 to {len(lines)}.")

    rows = [
        (number, lines[number - 1][0], lines[number - 1][1].decode(errors="replace")) for number in numbers
    ]
    if json:
        print_json([{"line": number, **asdict(writer), "text": text} for number, writer, text in rows])
        return
    width = max((len(_named(writer)) for _, writer, _ in rows), default=0)
    for number, writer, text in rows:
        print_text(f"{number:>{len(str(numbers[-1]))}}  {_named(writer):<{width}}  {text}".rstrip())


def _parsed(place: str, run: Run, known: Sequence[str]) -> tuple[str, range | None]:
    """The path as the history has it, and the numbers of the lines that are asked for."""
    path, lines = place, None
    if place not in known and (match := re.fullmatch(r"(.+):(\d{1,9})(?:-(\d{1,9}))?", place)):
        path, lines = match[1], range(int(match[2]), int(match[3] or match[2]) + 1)
    from_here = os.path.relpath(path, record_of(run).overview.manifest.workdir)
    for spelling in (os.path.normpath(path), from_here):
        if spelling in known:
            return spelling, lines
    raise RunNotFoundError(f"Run {run.name!r} has no file {path!r} there. Try: {near_names(path, known)}.")


def _named(writer: Writer) -> str:
    if writer.step is None:
        return f"({writer.source})"
    return one_line(f"{writer.step}, call {writer.call}: {writer.tool}" if writer.call else writer.step)


def _print_changes(
    repository: Repository, before: str, after: str, layers: Sequence[Layer], *, json: bool
) -> None:
    writers: dict[str, list[str]] = {}
    below = before
    for layer in layers:
        for path in repository.differences(below, layer.tree):
            writers.setdefault(path, []).append(layer.step.label if layer.step else _OUTSIDE)
        below = layer.tree

    changes = changed_files(repository, before, after)
    if json:
        print_json([{**file_json(file), "by": writers.get(file.path, [])} for file in changes])
    elif changes:
        rows = (
            (file.path, file.change, file.lines, first_names(writers.get(file.path, ()), _MAX_WRITERS))
            for file in changes
        )
        print_table(["FILE", "CHANGE", "LINES", "BY" if layers else ""], rows)
    else:
        note("No file has changed.")


def file_json(file: ChangedFile) -> dict[str, Any]:
    return {name: value for name, value in asdict(file).items() if name != "blob"}


def _print_patch(patch: bytes, *, json: bool) -> None:
    """A pipe or a file gets the exact bytes, which need not be UTF-8."""
    if json:
        print_json({"patch": patch.decode(errors="surrogateescape")})
    elif sys.stdout.isatty():
        print_text(patch.decode(errors="replace").removesuffix("\n"))
    else:
        sys.stdout.buffer.write(patch)


def _export(repository: Repository, tree: str, folder: Path) -> None:
    folder = folder.expanduser().absolute()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InvalidInputError(f"Cannot export to {folder}: {error.strerror}.") from None
    if any(folder.iterdir()):
        raise InvalidInputError(
            f"{folder} is not empty, and an export overwrites nothing. Name a new folder."
        )
    work_tree = WorkTree.open(repository, folder)
    work_tree.check_out(work_tree.snapshot(), tree)
    note(f"Wrote {len(repository.paths(tree)):,} file(s) to {folder}.")


def _note_saved(versions: FileVersions) -> None:
    for saved in versions.saved():
        note(
            one_line(
                f"--saved {saved.name}  {datetime.fromtimestamp(saved.at, UTC):%F %T} UTC  {saved.reason}"
            )
        )
