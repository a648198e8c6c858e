"""Who wrote each line of a file."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from prefect_agentcore.files._changes import Mark
from prefect_agentcore.files._repository import Repository
from prefect_agentcore.files._timeline import Layer

_LINE = re.compile(rb"^([0-9a-f]{40}) \d+ \d+.*\n(?:[^\t].*\n)*\t(.*)\n", re.MULTILINE)


@dataclass(frozen=True)
class Writer:
    """Where a line comes from. For a step, `tool` and `call` are as in a `Mark`."""

    source: Literal["start", "outside", "step"]
    step: str | None = None
    tool: str | None = None
    call: int | None = None


def blame(
    repository: Repository, start: str, layers: Sequence[Layer], path: str
) -> list[tuple[Writer, bytes]]:
    """The lines of a file in the last layer. The fold is laid out as commits, which git then blames."""
    writers: dict[str, Writer] = {}

    def commit(tree: str, parents: Sequence[str], writer: Writer) -> str:
        made = repository.commit(tree, parents, str(len(writers)))
        writers[made] = writer
        return made

    head, tree = commit(start, [], Writer("start")), start
    for layer in layers:
        if layer.step is None:
            head = commit(layer.tree, [head], Writer("outside"))
        else:
            files, by_step = layer.step.files, Writer("step", layer.step.label)
            is_merged = files.before != tree
            tip = commit(files.before, [], by_step) if is_merged else head
            for mark in (*files.marks, Mark(tree=files.after)):
                tip = commit(
                    mark.tree, [tip], Writer("step", by_step.step, mark.tool or None, mark.call or None)
                )
            head = commit(layer.tree, [head, tip], by_step) if is_merged else tip
        tree = layer.tree
    answer = repository.run("blame", "--porcelain", head, "--", path)
    return [(writers[match[1].decode()], match[2]) for match in _LINE.finditer(answer)]
