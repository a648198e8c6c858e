"""One agent for each job. A step gives it the model, and the searcher the library's folder too."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from pydantic_ai import Agent, ModelRetry, RunContext

from prefect_agentcore.pydantic_ai import StepSupport
from research._types import Finding, Plan

_MAX_MATCHES = 30
_PASSAGE_LINES = 60


def _prompt(name: str) -> str:
    return (Path(__file__).parent / "prompts" / f"{name}.md").read_text(encoding="utf-8")


planner = Agent(instructions=_prompt("plan"), output_type=Plan, capabilities=[StepSupport()])
searcher = Agent(instructions=_prompt("search"), deps_type=Path, capabilities=[StepSupport()], retries=3)
condenser = Agent(instructions=_prompt("condense"), output_type=list[Finding], capabilities=[StepSupport()])
reviewer = Agent(instructions=_prompt("review"), output_type=list[str], capabilities=[StepSupport()])
writer = Agent(instructions=_prompt("report"), capabilities=[StepSupport()])


@searcher.tool
def search(ctx: RunContext[Path], words: str) -> list[str]:
    """Find the lines of the library that have all these words, as FILE:LINE: TEXT."""

    def matches() -> Iterator[str]:
        for name, path in _documents(ctx.deps).items():
            for number, line in enumerate(_lines(path), 1):
                if all(word in line.lower() for word in words.lower().split()):
                    yield f"{name}:{number}: {line}"

    return list(islice(matches(), _MAX_MATCHES))


@searcher.tool
def read(ctx: RunContext[Path], file: str, line: int = 1) -> str:
    """Read a passage of a document, from this line on."""
    path = _documents(ctx.deps).get(file)
    if path is None:
        raise ModelRetry(f"The library has no {file}. Use a name that search gave.")
    return "\n".join(_lines(path)[max(line - 1, 0) :][:_PASSAGE_LINES])


def _documents(library: Path) -> dict[str, Path]:
    paths = sorted(path for suffix in ("md", "txt", "rst") for path in library.rglob(f"*.{suffix}"))
    return {path.relative_to(library).as_posix(): path for path in paths}


def _lines(path: Path) -> list[str]:
    return path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
