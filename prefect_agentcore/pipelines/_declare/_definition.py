"""A whole pipeline as declared, checked and put in order."""

from __future__ import annotations

import graphlib
import inspect
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from prefect_agentcore._common import InvalidInputError
from prefect_agentcore._locations import Store
from prefect_agentcore.blocks import ResultsLedger
from prefect_agentcore.pipelines._declare._flow import PipelineFlow
from prefect_agentcore.pipelines._declare._steps import NestedStep, Step, TaskStep
from prefect_agentcore.results import Extractor, Summarizer
from prefect_agentcore.runs import Publish

OfState = Callable[[Mapping[str, Any]], Any]
Results = ResultsLedger | str | bool | None

DEFINITION_ATTRIBUTE = "_agentcore_definition"


@dataclass(frozen=True, kw_only=True, eq=False)
class Definition:
    """All that `@pipeline` was given, but Prefect's own options."""

    function: Callable[..., Any]
    code: str
    steps: tuple[Step, ...]
    """By wave, then as declared."""
    default_version: str | None = None
    """What the flow's version is when the user gave none."""
    store: Store = None
    results: Results | Store | OfState = None
    artifacts: Store = None
    scope: Mapping[str, str | None] | OfState | None = None
    seeds: Mapping[str, tuple[Extractor, ...]] = field(default_factory=dict)
    summarize: Summarizer | None = None
    workdir: str | Path | OfState | None = None
    track_files: bool = False
    deps: Callable[[], Any] | None = None
    max_seconds: float | None = None
    max_tokens: int | None = None
    max_cost: float | None = None
    publish: Publish | None = None

    def walk(self, path: str = "") -> Iterator[tuple[str, Definition]]:
        """This pipeline and those nested in it, each with what its steps' paths start with."""
        yield path, self
        for step in self.steps:
            if isinstance(step, NestedStep):
                yield from definition_of(step.flow).walk(f"{path}{step.name}/")

    def pipeline_names(self, own: str) -> dict[str, str]:
        """For each pipeline of `walk`, the name of its flow."""
        steps = ((path, step) for path, pipeline in self.walk() for step in pipeline.steps)
        nested = {
            f"{path}{step.name}/": step.flow.name for path, step in steps if isinstance(step, NestedStep)
        }
        return {"": own, **nested}

    def task_steps(self) -> dict[str, TaskStep]:
        """By path, those of nested pipelines too."""
        steps = ((path, step) for path, pipeline in self.walk() for step in pipeline.steps)
        return {path + step.name: step for path, step in steps if isinstance(step, TaskStep)}

    def ancestors(self, name: str) -> set[str]:
        found = {name}
        for step in reversed(self.steps):
            if step.name in found:
                found.update(step.after)
        return found - {name}

    def tracks_files(self) -> bool:
        """A run has one work folder, so a nested pipeline that asks for it has the whole run tracked."""
        return any(pipeline.track_files for _, pipeline in self.walk())

    def parallel_paths(self) -> set[str]:
        """Those of the steps that can run beside another step."""
        paths: set[str] = set()
        crowded: set[str] = set()  # The nested pipelines that run beside something, or once for each item.
        for path, pipeline in self.walk():
            ancestors: dict[str, set[str]] = {}
            for step in pipeline.steps:
                ancestors[step.name] = set(step.after).union(*(ancestors[name] for name in step.after))
            descendants = Counter(name for names in ancestors.values() for name in names)
            for name in ancestors:
                is_in_line = len(ancestors[name]) + descendants[name] == len(ancestors) - 1
                if not is_in_line or path in crowded:
                    paths.add(path + name)
            crowded.update(
                f"{path}{step.name}/" for step in pipeline.steps if step.for_each or path + step.name in paths
            )
        return paths

    def inherited(self, option: str) -> dict[str, Any]:
        """For each pipeline of `walk`, its own `option`, or else that of the one around it."""
        values: dict[str, Any] = {}
        for path, pipeline in self.walk():
            values[path] = getattr(pipeline, option) or values.get(re.sub("[^/]+/$", "", path))
        return values

    def watch_lists(self) -> frozenset[tuple[str, ...]]:
        return frozenset(step.watch for step in self.task_steps().values() if step.watch)

    def recipes(self) -> dict[str, tuple[Extractor, ...]]:
        """The extractors of every step and seed."""
        recipes = {path: step.extractors for path, step in self.task_steps().items() if step.extractors}
        for path, pipeline in self.walk():
            recipes |= {seed_recipe(path, name): extractors for name, extractors in pipeline.seeds.items()}
        return recipes


def seed_recipe(path: str, name: str) -> str:
    return f"{path}(seed){name}"


def is_pipeline(flow: object) -> bool:
    # The definition hangs on the function, because `with_options()` makes a new flow from that alone.
    definition = getattr(getattr(flow, "fn", None), DEFINITION_ATTRIBUTE, None)
    return isinstance(definition, Definition) and isinstance(flow, PipelineFlow)


def definition_of(flow: Any) -> Definition:
    if not is_pipeline(flow):
        raise InvalidInputError(f"{getattr(flow, '__name__', flow)!r} is not a flow made by @pipeline.")
    definition: Definition = getattr(flow.fn, DEFINITION_ATTRIBUTE)
    return definition


def explicit_version(flow: PipelineFlow) -> str | None:
    return None if flow.version == definition_of(flow).default_version else flow.version


def ordered_steps(declared: object, faults: list[str]) -> tuple[Step, ...]:
    """The steps by wave and declaration. Whatever is wrong with them is added to `faults`."""
    listed = list(declared) if isinstance(declared, Iterable) else [declared]
    steps = [step for step in listed if isinstance(step, Step)]
    for other in listed:
        if not isinstance(other, Step):
            faults.append(f"{getattr(other, '__name__', other)!r} is not a step. Use @step, or nested().")
    if not listed:
        faults.append("It has no steps.")
    counts = Counter(step.name for step in steps)
    faults += [f"{count} steps are named {name!r}." for name, count in counts.items() if count > 1]
    for step in steps:
        faults += [f"Step {step.name!r}: {fault}" for fault in _faults_of(step, counts)]
    waves = _waves(steps, faults)
    return tuple(sorted(steps, key=lambda step: waves.get(step.name, 0)))


def _faults_of(step: Step, names: Mapping[str, int]) -> Iterator[str]:
    yield from step.faults
    for name in step.after:
        if name == step.name:
            yield "it comes after itself."
        elif name not in names:
            yield f"it comes after {name!r}, which is missing from steps."
    if isinstance(step, NestedStep):
        try:
            child = definition_of(step.flow)
            if not callable(step.inputs):
                item = [] if step.for_each is None else [step.item]
                inspect.signature(child.function).bind(**dict.fromkeys([*step.inputs, *item]))
        except InvalidInputError as error:
            yield str(error)
        except TypeError as error:
            given = "inputs" if step.for_each is None else f"inputs and item={step.item!r}"
            yield f"{given} do not fit the pipeline's parameters: {error}."


def _waves(steps: Sequence[Step], faults: list[str]) -> dict[str, int]:
    graph = {step.name: [name for name in step.after if name != step.name] for step in steps}
    waves: dict[str, int] = {}
    try:
        for name in graphlib.TopologicalSorter(graph).static_order():
            waves[name] = 1 + max((waves[parent] for parent in graph.get(name, ())), default=0)
    except graphlib.CycleError as cycle:
        faults.append(f"These steps wait for each other: {' -> '.join(cycle.args[1])}.")
    return waves
