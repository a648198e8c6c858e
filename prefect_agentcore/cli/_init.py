"""The command that starts a project."""

import os
import shlex
from pathlib import Path

from prefect_agentcore._common import InvalidInputError
from prefect_agentcore.cli._options import JsonFlag
from prefect_agentcore.cli._output import note, print_json, print_text

_TEMPLATE = Path(__file__).with_name("_template")
# Under its own name, this one would apply to our repository and our wheel.
_RENAMED = {"gitignore": ".gitignore"}


def init(folder: Path, /, *, json: JsonFlag = False) -> None:
    """Write a small project: a pipeline with an agent and an approval, its tests, and a schedule.

    Args:
        folder: Where to write it. If any of the files is there already, nothing is written.
    """
    sources = sorted(path for path in _TEMPLATE.rglob("*") if path.is_file() and path.suffix != ".pyc")
    names = (source.relative_to(_TEMPLATE).as_posix() for source in sources)
    targets = [folder.expanduser() / _RENAMED.get(name, name) for name in names]
    if taken := [str(target) for target in targets if os.path.lexists(target)]:
        raise InvalidInputError(
            f"Nothing was written, as it would replace {', '.join(taken)}. Name a new folder."
        )
    try:
        for target in targets:
            target.parent.mkdir(parents=True, exist_ok=True)
        for source, target in zip(sources, targets, strict=True):
            with target.open("xb") as file:
                file.write(source.read_bytes())
    except OSError as error:
        raise InvalidInputError(f"Cannot write {error.filename}: {error.strerror}.") from None

    if json:
        print_json([str(target) for target in targets])
    else:
        print_text("\n".join(map(str, targets)))
    note(
        f"\nNext:\n    cd {shlex.quote(str(folder))}\n    pip install -r requirements.txt\n    pytest\n"
        "    prefect-agentcore run pipeline.py:support"
    )
