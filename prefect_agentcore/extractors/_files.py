"""The fact that a file exists."""

from prefect_agentcore.extractors._per_file import FileType, Reading
from prefect_agentcore.results import Extractor, Fact


def files(*globs: str) -> Extractor:
    """Extract one `file` fact for each file, without opening it.

    Args:
        *globs: The files to list, relative to the work folder. By default, all of them.
    """
    return FileType("files", "**", ("",), _read).extractor_for(globs)


def _read(reading: Reading, path: str) -> list[Fact]:
    return [Fact(kind="file", name=path, path=path)]
