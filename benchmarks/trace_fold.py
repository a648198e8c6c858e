"""What questions to a commit log cost, in multiples of `json.loads` of the same log.

    python benchmarks/trace_fold.py [--commits 100000] [--rounds 3] [LARGE.json SMALL.json]

Each question gets a new `CommitLog`, so it pays for its own index. Times are CPU seconds, the best of the
rounds. The second log has a tenth of the commits, to show how the cost grows. Files, when given, must have
the fields that `generate` writes.
"""

import argparse
import gc
import json
import random
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from prefect_agentcore.trace import CommitLog, CommitRangeIndex

Workload = dict[str, Any]

MAX_GROWTH = 15
KEYS = [f"k{number:02}" for number in range(50)]


def generate(commits: int) -> str:
    """An agent's log: a third each of appended messages, small sets and nested merges, one to a commit."""
    pick = random.Random(0)
    bundles = [_bundle(number, pick) for number in range(commits)]
    starts = sorted(pick.choices(range(commits), k=commits // 10))
    ends = [start + pick.randrange(30 if n % 50 else 1000) for n, start in enumerate(starts)]
    points = pick.choices(range(commits), k=10_000)
    workload = {
        "commitLog": bundles,
        "initialState": {},
        "reads": {bundle["runtimeStageId"]: bundle["trace"][0]["readKeys"] for bundle in bundles},
        "valueQueries": [
            [at, pick.choice(KEYS) if n % 10 else "history"] for n, at in enumerate(points[:1000])
        ],
        "forwardQueries": [[pick.choice(KEYS), before] for before in points[:100]],
        "ranges": [[f"r{n}", start, ends[n] if (n + 1) % 1000 else None] for n, start in enumerate(starts)],
        "rangeQueries": [[at, at + pick.randrange(50)][: 1 + n % 2] for n, at in enumerate(points)],
    }
    return json.dumps(workload, separators=(",", ":"))


def _bundle(number: int, pick: random.Random) -> dict[str, Any]:
    fields = {f"f{pick.randrange(8)}": number}
    verb, key, payload = pick.choice(
        [
            ("append", "history", [{"role": "user", "text": f"message {number}"}]),
            ("set", pick.choice(KEYS[:25]), {"n": number, "ok": True}),
            (
                "merge",
                pick.choice(KEYS[25:]),
                {"n": number, "fields": fields, "tags": [f"t{pick.randrange(16)}"]},
            ),
        ]
    )
    read_keys = pick.sample(KEYS, 2) + (["history"] if verb == "append" else [])
    return {
        "idx": number,
        "stage": verb,
        "stageId": verb,
        "runtimeStageId": f"{verb}#{number}",
        "trace": [{"path": key, "verb": verb, "readKeys": read_keys}],
        "overwrite": {} if verb == "merge" else {key: payload},
        "updates": {key: payload} if verb == "merge" else {},
        "redactedPaths": [],
    }


def new_log(workload: Workload) -> CommitLog:
    return CommitLog(workload["commitLog"], workload["initialState"], workload["reads"])


def full_fold(workload: Workload) -> None:
    new_log(workload).state_at()


def value_queries(workload: Workload) -> None:
    log = new_log(workload)
    for at, key in workload["valueQueries"]:
        log.value_at(key, at)


def provenance(workload: Workload) -> None:
    new_log(workload).provenance("history")


def forward_slices(workload: Workload) -> None:
    log = new_log(workload)
    for key, before in workload["forwardQueries"]:
        log.slice_forward(key, before)


def range_queries(workload: Workload) -> None:
    index: CommitRangeIndex[str] = CommitRangeIndex()
    for label, start, end in workload["ranges"]:
        token = index.open(label, start)
        if end is not None:
            index.close(token, end)
    for query in workload["rangeQueries"]:
        index.enclosing(*query) if len(query) == 1 else index.overlapping(*query)


TARGETS = {full_fold: 1, value_queries: 2, provenance: 1, forward_slices: 1.5, range_queries: 0.25}


def cpu_seconds(work: Callable[[], object]) -> float:
    gc.collect()
    start = time.process_time()
    result = work()
    elapsed = time.process_time() - start
    del result  # Freeing the parsed log is no part of parsing it.
    return elapsed


def measure(text: str) -> list[float]:
    """The time of parsing, then that of each question."""
    parsing = cpu_seconds(partial(json.loads, text))
    workload = json.loads(text)
    return [parsing, *(cpu_seconds(partial(question, workload)) for question in TARGETS)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--commits", type=int, default=100_000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if len(options.files) not in (0, 2):
        parser.error("give a large log and a small one, or neither")
    texts = [path.read_text(encoding="utf-8") for path in options.files]
    texts = texts or [generate(options.commits), generate(options.commits // 10)]
    rounds = [[measure(text) for text in texts] for _ in range(options.rounds)]
    large, small = ([min(times) for times in zip(*side, strict=True)] for side in zip(*rounds, strict=True))

    print(f"json.loads: {large[0]:.2f} s for {len(texts[0]) / 1e6:.0f} MB")
    print(f"{'':16}{'seconds':>8}{'multiple':>10}{'target':>8}{'growth':>8}{'target':>8}")
    for (question, target), seconds, tenth in zip(TARGETS.items(), large[1:], small[1:], strict=True):
        multiple, growth = seconds / large[0], seconds / tenth
        missed = "  missed" if multiple > target or growth > MAX_GROWTH else ""
        print(
            f"{question.__name__:16}{seconds:8.2f}{multiple:10.2f}{target:8}{growth:8.1f}{MAX_GROWTH:8}{missed}"
        )


if __name__ == "__main__":
    main()
