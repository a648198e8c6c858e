"""What `track_files` costs on a real source tree: the Python files of the installed packages.

python -m benchmarks.tracked_files

Times are wall time, since git does the work in other processes.
"""

import itertools
import shutil
import subprocess
import sysconfig
import time
from pathlib import Path
from typing import Any

from benchmarks.measuring import best_seconds, folder_bytes, report
from benchmarks.pipeline_runs import chain
from benchmarks.prefect_server import prefect_server

FILES = 5000
ITEMS, CONCURRENCY = 200, 8
EDIT = "\n\ndef added() -> int:\n    return 1\n"


def source_tree(folder: Path, copies: int) -> list[Path]:
    """Each copy's files differ from the others', or git would store them once."""
    packages = Path(sysconfig.get_path("purelib"))
    sources = (path for path in sorted(packages.rglob("*.py")) if path.stat().st_size < 100_000)
    written = []
    for source in itertools.islice(sources, FILES):
        for copy in range(copies):
            path = folder / str(copy) / source.relative_to(packages)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(source.read_bytes() + f"# Copy {copy}\n".encode())
            written.append(path.relative_to(folder))
    print(f"\n{len(written):,} files, {folder_bytes(folder) / 1e6:.0f} MB")
    time.sleep(1)  # Git reads a file again for as long as it is no older than the index.
    return written


def snapshots(folder: Path, scratch: Path) -> None:
    from prefect_agentcore.files import Repository, WorkTree

    def git(*arguments: str) -> None:
        identity = ["-c", "user.name=benchmark", "-c", "user.email=", "-c", "gc.auto=0"]
        subprocess.run(["git", *identity, *arguments], cwd=folder, check=True, capture_output=True)

    git("init")
    git("add", "--all")
    git("commit", "--message", "Start")
    work_tree = WorkTree.open(Repository.create(scratch / "ours.git"), folder)
    work_tree.snapshot()
    ours, theirs = best_seconds(work_tree.snapshot, lambda: git("status"), rounds=9, clock=time.perf_counter)
    report("An unchanged snapshot against `git status`", ours * 1000, theirs * 1000, 3)


def stored_bytes(folder: Path, paths: list[Path], scratch: Path) -> None:
    def history(steps: int, edits: int) -> int:
        """The bytes of all that the run stores of its files, apart from the first pack."""

        def body(number: int) -> Any:
            def edit(ctx: Any) -> None:
                if number < edits:
                    with open(ctx.workdir / paths[number * 37], "a") as file:
                        file.write(EDIT)

            return edit

        store, started = scratch / f"store-{steps}-{edits}", time.perf_counter()
        run = chain([*map(body, range(steps))], store=store, workdir=folder, track_files=True)()
        files = store / ".agentcore" / "runs" / run.id / "files"
        first = min(files.glob("packs/*.pack")).stat().st_size
        added, seconds = folder_bytes(files) - first, time.perf_counter() - started
        print(
            f"  {steps} steps, {edits} edits: {first / 1e6:.1f} MB + {added / 1e3:.1f} kB, in {seconds:.1f} s"
        )
        return int(added)

    few, more_steps, more_edits = history(10, 10), history(100, 10), history(100, 100)
    report("Bytes added by ten times the steps", more_steps / 1e3, few / 1e3, 1.1, "kB")
    report("Bytes added by ten times the edits", more_edits / 1e3, few / 1e3, None, "kB")


def fan_out(folder: Path, scratch: Path) -> None:
    from prefect_agentcore import pipeline, step

    def write(ctx: Any) -> int:
        (ctx.workdir / f"item_{ctx.item}.py").write_text(EDIT)
        home = ctx.workdir.parents[2]
        return len([*home.glob(f"steps/*/{folder.name}"), *home.glob("spare/*")])

    each = step(write, for_each="items", concurrency=CONCURRENCY)
    options: dict[str, Any] = {"store": scratch / "store", "workdir": folder, "track_files": True}
    started = time.perf_counter()
    run = pipeline(steps=[each], name="fan-out", **options)(lambda: {"items": list(range(ITEMS))})()
    print(f"  A fan-out of {ITEMS} took {time.perf_counter() - started:.0f} s")
    report("Its folders at once against its concurrency", max(run.state["write"]), CONCURRENCY, 1, "folders")


def main() -> None:
    with prefect_server() as scratch:
        for copies in (1, 10):
            own = scratch / f"times-{copies}"
            paths = source_tree(own / "repo", copies)
            snapshots(own / "repo", own)
            stored_bytes(own / "repo", paths, own)
            fan_out(own / "repo", own)
            shutil.rmtree(own)


if __name__ == "__main__":
    main()
