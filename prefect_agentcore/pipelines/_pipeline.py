"""`@pipeline`: a declaration becomes a plain Prefect flow."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, cast

from prefect_agentcore._common import DeclarationError
from prefect_agentcore._locations import Store
from prefect_agentcore.pipelines._declare import (
    Definition,
    OfState,
    PipelineFlow,
    Results,
    Step,
    file_version,
    option_faults,
    ordered_steps,
    pipeline_code,
    seed_extractors,
    unknown_option,
)
from prefect_agentcore.pipelines._prefect import FLOW_OPTIONS, FlowDecorator, make_flow, task_option_faults
from prefect_agentcore.results import Extractors, Summarizer
from prefect_agentcore.runs import Publish


def pipeline(
    *,
    steps: Iterable[Step],
    store: Store = None,
    results: Results | Store | OfState = None,
    artifacts: Store = None,
    scope: Mapping[str, str | None] | OfState | None = None,
    seeds: Mapping[str, Extractors] | None = None,
    summarize: Summarizer | None = None,
    workdir: str | Path | OfState | None = None,
    track_files: bool = False,
    deps: Callable[[], Any] | None = None,
    max_seconds: float | None = None,
    max_tokens: int | None = None,
    max_cost: float | None = None,
    publish: Publish | None = None,
    **flow_options: Any,
) -> FlowDecorator:
    """Make a Prefect flow that runs `steps`, and gives a `Run`.

    The function's parameters are the flow's, and the dict that it returns is the initial state.

    Args:
        steps: Every step. Independent ones run at once.
        store: Where run records go, and the ledger and artifacts unless they are sent elsewhere:
            a store block, its slug, a folder or a URL.
        results: A `ResultsLedger`, a store, the slug of either, or False to switch the ledger off.
        artifacts: The store behind `ctx.artifacts`.
        scope: `{"tenant": ..., "principal": ...}`. It walls off artifacts and reused steps.
        seeds: Extractors by name, for facts that every step is told from the start.
        summarize: Answers a `SummaryRequest`, for the steps whose entry asks for a summary.
        workdir: What globs and facts' paths are relative to. By default, the current folder.
        track_files: Make the work folder part of the run, so that a resume or a rerun starts each step on the
            right files, and parallel steps get a copy each. It needs git 2.38.
        deps: Makes `ctx.deps`, once in each process. What it makes is never stored.
        max_seconds: After this long no step is started, and the run can be resumed.
        max_tokens: Once the run has used this many, resumes included, it stops.
        max_cost: The same, in US dollars.
        publish: How much goes to the Prefect UI: `full`, `summary` (no state values or conversations) or
            `none`. By default `full`, and on Prefect Cloud `summary`.
        **flow_options: Prefect's flow options, such as `name`, `retries` and `task_runner`.

    `results`, `scope` and `workdir` may be functions of the initial state.

    Raises:
        DeclarationError: Lists everything that is wrong with the declaration.
    """

    def decorate(function: Callable[..., Any], /) -> PipelineFlow:
        faults: list[str] = []
        seeded = seed_extractors(seeds, faults)
        definition = Definition(
            function=function,
            code=pipeline_code(function, seeded),
            steps=ordered_steps(steps, faults),
            default_version=file_version(function),
            store=store,
            results=results,
            artifacts=artifacts,
            scope=scope,
            seeds=seeded,
            summarize=summarize,
            workdir=workdir,
            track_files=track_files,
            deps=deps,
            max_seconds=max_seconds,
            max_tokens=max_tokens,
            max_cost=max_cost,
            publish=publish,
        )
        faults += task_option_faults(definition)
        known = FLOW_OPTIONS | (inspect.signature(pipeline).parameters.keys() - {"flow_options"})
        faults += [unknown_option(option, known) for option in flow_options if option not in known]
        faults += option_faults(definition)
        if faults:
            raise DeclarationError(flow_options.get("name") or function.__name__, faults)
        return make_flow(definition, flow_options)

    return cast(FlowDecorator, decorate)
