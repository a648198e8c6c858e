"""What it costs to know a step's inputs: its code across a project, the files it opens and those it watches.

python -m benchmarks.inputs

Times are CPU time.
"""

import subprocess
import sys
import time
from pathlib import Path
from typing import Any
from unittest import mock

from benchmarks.measuring import best_seconds, folder_bytes, report
from benchmarks.pipeline_runs import chain
from benchmarks.prefect_server import prefect_server

MODULES, FUNCTIONS = 200, 20
OPENED, READERS = 1000, 10
WATCHED, ITEMS, TURNS = 20_000, 20, 20

FUNCTION = '''
def part_{n}(text: str, limit: int = {n}) -> list[str]:
    """The long words."""
    words = [word.strip(".,") for word in text.split()]
    if len(words) > limit:
        return sorted(word for word in words if len(word) > 3)
    return [PROMPT, *words]
'''
IMPORTING = """
import time
import prefect.flows, prefect.tasks
{before}
started = time.process_time()
import modules
imported = time.process_time()
{after}
print(imported - started, time.process_time() - imported, started)
"""
DECLARING = """
from prefect_agentcore._sources import CodeReader
assert len(CodeReader().code_of(step(modules.use_all).closure).digests) > 200
"""


def write_files(folder: Path, count: int, text: str) -> list[Path]:
    paths = [folder / f"part_{number // 100}" / f"file_{number}.py" for number in range(count)]
    for number, path in enumerate(paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"# {number}\n{text}")
    return paths


def large_project(folder: Path) -> None:
    """One step uses a function of each module, so every module is parsed."""
    folder.mkdir()
    for number in range(MODULES):
        functions = "".join(FUNCTION.format(n=n) for n in range(FUNCTIONS))
        (folder / f"module_{number}.py").write_text(f"PROMPT = 'Prompt {number}.'\n{functions}")
    imports = "".join(f"import module_{number}\n" for number in range(MODULES))
    calls = "".join(f"    module_{number}.part_0('a b')\n" for number in range(MODULES))
    (folder / "modules.py").write_text(f"{imports}\ndef use_all(ctx):\n{calls}")

    def times(before: str, after: str) -> list[float]:
        (folder / "main.py").write_text(IMPORTING.format(before=before, after=after))
        runs = [subprocess.check_output([sys.executable, "main.py"], cwd=folder) for _ in range(5)]
        return [min(column) for column in zip(*(map(float, run.split()) for run in runs), strict=True)]

    project, _, prefect = times("", "")
    heard, fingerprints, _ = times("from prefect_agentcore import step", DECLARING)
    added = heard - project + fingerprints
    report(
        f"Fingerprinting {MODULES} modules against importing them and Prefect",
        added,
        project + prefect,
        0.2,
        "s",
    )


def opening_files(folder: Path) -> None:
    from prefect_agentcore._sources import _audit
    from prefect_agentcore.results import _file_digests

    paths = write_files(folder, OPENED, "x = 1\n" * 300)
    time.sleep(0.1)  # The digest of a file that has only just been written is not remembered.

    def read(ctx: Any) -> None:
        assert sum(len(path.read_text()) for path in paths)

    def read_anew(ctx: Any) -> None:
        _file_digests._remembered.clear()
        read(ctx)

    def untracked() -> None:
        with mock.patch.dict(_audit._HANDLERS, clear=True):
            again()

    again, first = (chain([body] * READERS, workdir=folder) for body in (read, read_anew))
    plain, cold, warm = (
        seconds / READERS * 1e3 for seconds in best_seconds(untracked, first, again, rounds=5)
    )
    report(f"A step that opens {OPENED:,} files against untracked", cold, plain, 1.25)
    report("The same, once the process has read them before", warm, plain, 1.25)


def watching_files(folder: Path, store: Path) -> None:
    from pydantic_ai import Agent, ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel

    from prefect_agentcore import pipeline, step
    from prefect_agentcore.pydantic_ai import StepSupport

    write_files(folder, WATCHED, "x = 1\n")
    seconds: dict[str, float] = {}

    async def model(messages: list[Any], info: Any) -> ModelResponse:
        return ModelResponse([ToolCallPart("look", {})] if len(messages) < 2 * TURNS else [TextPart("ok")])

    async def look() -> int:
        return 1

    async def talk(ctx: Any) -> None:
        started = time.process_time()
        await Agent(FunctionModel(model), tools=[look], capabilities=[StepSupport()]).run("Go.")
        seconds["call"] = (time.process_time() - started) / (TURNS + 1)

    def run(watch: list[str], store: Path) -> tuple[float, float]:
        review = step(lambda ctx: 1, name="review", for_each="items", watch=watch)
        flow = pipeline(steps=[review, step(talk, after=review, watch=watch)], workdir=folder, store=store)
        (whole,) = best_seconds(flow(lambda: {"items": list(range(ITEMS))}), rounds=1)
        return whole, seconds["call"]

    rounds = [(run([], store / "plain"), run(["**/*.py"], store / str(number))) for number in range(3)]
    (plain, plain_call), (watched, call) = (
        map(min, zip(*side, strict=True)) for side in zip(*rounds, strict=True)
    )
    report(f"A model call with {WATCHED:,} watched files against none", call * 1e3, plain_call * 1e3, 2)
    report(
        f"Stored for {ITEMS} items and the agent, against 3 MB", folder_bytes(store / "0") / 1e6, 3, 1, "MB"
    )
    print(f"Watching adds {(watched - plain) / (ITEMS + 1) * 1e3:.0f} ms to each item or step.")


def main() -> None:
    with prefect_server() as scratch:
        large_project(scratch / "project")
        opening_files(scratch / "opened")
        watching_files(scratch / "watched", scratch / "stores")


if __name__ == "__main__":
    main()
