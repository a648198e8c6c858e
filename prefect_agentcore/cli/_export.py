"""The command that turns a run into a file for a test."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from prefect_agentcore._common import InvalidInputError
from prefect_agentcore._exports import export_of
from prefect_agentcore._locations import open_run
from prefect_agentcore.cli._options import JsonFlag, RunArgument, StoreOption
from prefect_agentcore.cli._output import note, print_json


def export(
    run: RunArgument,
    file: Path,
    /,
    *,
    force: Annotated[bool, Parameter(negative=())] = False,
    json: JsonFlag = False,
    store: StoreOption = None,
) -> None:
    """Write a run's calls and answers to one file, which `prefect_agentcore.testing.replay` plays back.

    Args:
        file: Where to write it, as in `tests/recorded/run.json`.
        force: Replace the file if it is there.
    """
    source = open_run(run, store)
    text = export_of(source, note)
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("w" if force else "x", encoding="utf-8", newline="\n") as opened:
            opened.write(text)
    except OSError as error:
        advice = " --force replaces it." if file.is_file() and not force else ""
        raise InvalidInputError(f"Cannot write {file}: {error.strerror}.{advice}") from None
    if json:
        print_json({"run": source.id, "file": str(file), "bytes": len(text)})
    note(f"Wrote {file}. It holds the run's prompts, answers and tool results: read it before you share it.")
