"""Declaring steps. Faults are kept, not raised, so that `@pipeline` can list them all at once."""

from __future__ import annotations

import difflib
import inspect
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Concatenate, Literal, TypedDict, Unpack, overload

from prefect_agentcore._sources import Closure, adopt_package_of
from prefect_agentcore.pipelines._declare._fingerprints import fingerprint
from prefect_agentcore.pipelines._declare._flow import PipelineFlow
from prefect_agentcore.pipelines._step import BodyParameters, StepContext
from prefect_agentcore.results import (
    EntryOptions,
    Extractor,
    Extractors,
    as_extractors,
    check_globs,
    step_names,
)

Body = Callable[Concatenate[StepContext, ...], Any]
Condition = Callable[[Mapping[str, Any]], object]
Wiring = Sequence[str] | Mapping[str, str] | Callable[[Mapping[str, Any]], Mapping[str, Any]]

_NAME = re.compile(r"[^\s/\[\]#()](?:[^\x00-\x1f/\[\]#()]{0,198}[^\s/\[\]#()])?")
_CACHE_OPTIONS = re.compile("cache_.*|refresh_cache|persist_result|result_.*")


class _GraphOptions(TypedDict, total=False):
    after: Step | str | Iterable[Step | str]
    name: str | None
    optional: bool
    when: Condition | None
    skip_when: Condition | None
    until: Condition | None
    max_rounds: int | None
    if_exhausted: Literal["fail", "continue"]
    for_each: str | None
    key: Callable[[Any], object] | None
    concurrency: int | None
    max_failures: float | None


class _TaskOptions(TypedDict, total=False):
    description: str | None
    tags: Iterable[str] | None
    version: str | None
    task_run_name: Any
    retries: int | None
    retry_delay_seconds: float | list[float] | Callable[[int], list[float]] | None
    retry_jitter_factor: float | None
    retry_condition_fn: Callable[..., Any] | None
    timeout_seconds: float | None
    log_prints: bool | None
    on_running: list[Callable[..., Any]] | None
    on_completion: list[Callable[..., Any]] | None
    on_failure: list[Callable[..., Any]] | None
    on_commit: list[Callable[..., Any]] | None
    on_rollback: list[Callable[..., Any]] | None
    asset_deps: list[Any] | None
    viz_return_value: Any


class _StepOptions(_GraphOptions, _TaskOptions, total=False):
    extract: Extractors
    entry: EntryOptions | None
    idempotent: bool
    watch: str | Sequence[str]
    reuse: bool
    rate_limit: str | None


@dataclass(eq=False, kw_only=True, repr=False)
class Step:
    """A declared step. List it in `@pipeline(steps=...)`, and in other steps' `after`.

    Attributes:
        name: Its name.
    """

    name: str
    after: tuple[str, ...] = ()
    optional: bool = False
    when: Condition | None = None
    skip_when: Condition | None = None
    until: Condition | None = None
    max_rounds: int = 0
    if_exhausted: Literal["fail", "continue"] = "fail"
    for_each: str | None = None
    key: Callable[[Any], object] | None = None
    concurrency: int | None = None
    max_failures: int | float | None = None
    code: str = ""
    faults: list[str] = field(default_factory=list)

    def __repr__(self) -> str:
        return f"<Step {self.name!r}>"


@dataclass(eq=False, kw_only=True, repr=False)
class TaskStep(Step):
    """A step with a body."""

    body: Body
    parameters: BodyParameters = field(default_factory=BodyParameters)
    closure: Closure = field(default_factory=Closure)
    format1_code: str = ""
    """Its fingerprint with the project's paths as they are spelled."""
    task_options: dict[str, Any] = field(default_factory=dict)
    """Prefect's own options."""
    extractors: tuple[Extractor, ...] = ()
    extractors_code: str = ""
    entry: EntryOptions = field(default_factory=EntryOptions)
    idempotent: bool = True
    watch: tuple[str, ...] = ()
    reuse: bool = False
    rate_limit: str | None = None

    @property
    def is_async(self) -> bool:
        return inspect.iscoroutinefunction(self.body) or inspect.iscoroutinefunction(type(self.body).__call__)

    @property
    def is_group(self) -> bool:
        """Whether it has an execution for each item or round."""
        return bool(self.for_each or self.until)


@dataclass(eq=False, kw_only=True, repr=False)
class NestedStep(Step):
    """A step that runs another pipeline."""

    flow: PipelineFlow
    inputs: Wiring = ()
    outputs: Wiring = ()
    appends: Wiring = ()
    item: str = "item"
    """With `for_each`, the parameter that is given the item."""


@overload  # A type checker infers the parameter of a lambda only from this one.
def step(body: Callable[[StepContext], Any], /, **options: Unpack[_StepOptions]) -> Step: ...
@overload
def step(body: Body, /, **options: Unpack[_StepOptions]) -> Step: ...  # type: ignore[overload-cannot-match]
@overload
def step(**options: Unpack[_StepOptions]) -> Callable[[Body], Step]: ...
def step(body: Body | None = None, /, **options: Unpack[_StepOptions]) -> Step | Callable[[Body], Step]:
    """Make a function of a `StepContext` a step, which runs as a Prefect task. Use it bare or with options.

    A dict that it returns is written to the state. Each further parameter without a default is given the
    state key of its name, validated against its annotation. With `for_each`, `item` is given the item.

    Args:
        after: The steps that must finish first, or their names.
        name: By default, the function's.
        extract: Extractors that read the step's facts from files when it ends.
        entry: How later steps see those facts.
        optional: If it fails, after its retries, the run goes on.
        when: A function of the state that chooses a branch. If it is false, the step is not taken, and
            neither is one whose parents were all not taken.
        skip_when: A function of the state that says the work is already there. Later steps still run.
        idempotent: False for a step that must never run twice, such as one that sends an email.
        for_each: The state key of a list. The step runs once for each item, which is `ctx.item`.
        key: A function that names an item. By default a string or number names itself.
        concurrency: How many items run at once. By default, 32.
        max_failures: How many items may fail, as a count or as a share such as 0.05. Past that no more
            start, and the step fails.
        until: A function of the state. The step repeats until it is true.
        max_rounds: How many rounds `until` may take.
        if_exhausted: After that many the step fails, or with `continue` the run goes on with what there is.
        watch: Globs of files that it depends on without opening them itself, as when a subprocess reads
            them. One that starts with `!` also leaves out files that it does open.
        reuse: Take its result from an earlier run if its code, its reads and its files are unchanged.
        rate_limit: The name of a Prefect global limit, on which each live model call waits.
        **options: Prefect's task options, such as `retries`, `timeout_seconds`, `tags` and hooks.
    """
    if body is None:
        return lambda body: step(body, **options)
    declared = TaskStep(name=getattr(body, "__name__", type(body).__name__), body=body)
    _declare_graph(declared, options, known=_StepOptions.__annotations__)
    _declare_work(declared, options)
    declared.task_options = {
        name: value for name, value in options.items() if name in _TaskOptions.__annotations__
    }
    if not declared.idempotent:
        declared.task_options["retries"] = 0  # Not the default from Prefect's settings.
    adopt_package_of(body)
    declared.closure = Closure(body, declared.skip_when)
    declared.closure.objects += declared.parameters.classes()
    declared.closure.note_callers()
    work = body, declared.skip_when, options.get("version"), *declared.parameters.outline()
    declared.code, declared.format1_code = fingerprint(*work, home=declared.closure.home), fingerprint(*work)
    return declared


def nested(
    pipeline: PipelineFlow,
    /,
    *,
    inputs: Wiring = (),
    outputs: Wiring = (),
    appends: Wiring = (),
    item: str | None = None,
    **options: Unpack[_GraphOptions],
) -> Step:
    """A step that runs another pipeline as a subflow, with a state of its own and the same ledger.

    Args:
        pipeline: A flow made by `@pipeline`.
        inputs: Its parameters: state keys of the same names, `{parameter: state key}`, or a
            function of the state that gives the arguments.
        outputs: What to copy back: its state keys, `{our key: its key}`, or a function of its
            final state that gives our values. With `for_each` they go in a list under the step's name.
        appends: Its lists to add to ours, named as for `outputs`. Parallel steps may add to the same list.
        item: With `for_each`, the parameter that is given the item. By default, the one called `item`.
        **options: `after`, `name`, `optional`, `when`, `skip_when`, and those of loops and fan-outs,
            as for `step`.
    """
    name = getattr(pipeline, "__name__", "nested")
    declared = NestedStep(
        name=name, flow=pipeline, inputs=inputs, outputs=outputs, appends=appends, item=item or "item"
    )
    _declare_graph(declared, options, known=_GraphOptions.__annotations__)
    for option, wiring in (("inputs", inputs), ("outputs", outputs), ("appends", appends)):
        if isinstance(wiring, str) or not (callable(wiring) or isinstance(wiring, Sequence | Mapping)):
            declared.faults.append(f"{option} must be a list of keys, a dict or a function.")
    if item is not None and declared.for_each is None:
        declared.faults.append("item needs for_each.")
    if declared.for_each is None and (both := _named_keys(outputs) & _named_keys(appends)):
        declared.faults.append(f"{min(both)!r} cannot be in both outputs and appends.")
    if declared.for_each is not None and declared.name in _named_keys(appends):
        declared.faults.append(f"{declared.name!r} takes the items' outputs, so it cannot be in appends.")
    if declared.for_each is not None and declared.item in _named_keys(inputs):
        declared.faults.append(
            f"the parameter {declared.item!r} is given the item, so it cannot be in inputs."
        )
    declared.code = fingerprint(declared.skip_when)
    return declared


def unknown_option(option: str, known: Iterable[str]) -> str:
    near = difflib.get_close_matches(option, list(known), n=1)
    return f"{option!r} is not an option." + (f" Did you mean {near[0]!r}?" if near else "")


def _named_keys(wiring: Wiring) -> set[str]:
    """On the receiving side. Those of a function are not known."""
    return (
        {key for key in wiring if isinstance(key, str)}
        if isinstance(wiring, list | tuple | Mapping)
        else set()
    )


def _declare_graph(declared: Step, options: _GraphOptions, known: Iterable[str]) -> None:
    faults = declared.faults
    for option in options:
        if option not in known:
            cached = _CACHE_OPTIONS.fullmatch(option)
            reason = f"{option} does not apply: the run record replaces Prefect's cache. See reuse=."
            faults.append(reason if cached else unknown_option(option, known))
    if options.get("name") is not None:
        declared.name = str(options["name"])
    if not _NAME.fullmatch(declared.name) or declared.name == "<lambda>":
        faults.append("it needs a name= of 1 to 200 characters, without any of / [ ] ( ) #.")
    with _noting_faults(declared):
        declared.after = step_names(options.get("after", ()), "after")
    declared.optional = bool(options.get("optional"))
    declared.when, declared.skip_when = options.get("when"), options.get("skip_when")
    for option in ("when", "skip_when", "until", "key"):
        if options.get(option) is not None and not callable(options.get(option)):
            faults.append(f"{option} must be a function.")
    for option, least in (("max_rounds", 1), ("concurrency", 1), ("retries", 0)):
        if (number := options.get(option)) is not None and (type(number) is not int or number < least):
            faults.append(f"{option} must be a whole number, at least {least}, not {number!r}.")
    _declare_loop(declared, options)
    _declare_fan_out(declared, options)


def _declare_loop(declared: Step, options: _GraphOptions) -> None:
    declared.until, declared.max_rounds = options.get("until"), options.get("max_rounds") or 0
    declared.if_exhausted = options.get("if_exhausted", "fail")
    if (declared.until is None) != (options.get("max_rounds") is None):
        declared.faults.append("until and max_rounds go together, so that every loop ends.")
    if declared.if_exhausted not in ("fail", "continue"):
        declared.faults.append(f'if_exhausted must be "fail" or "continue", not {declared.if_exhausted!r}.')
    elif declared.until is None and declared.if_exhausted == "continue":
        declared.faults.append("if_exhausted needs until.")


def _declare_work(declared: TaskStep, options: _StepOptions) -> None:
    faults = declared.faults
    if _takes_context(declared.body):
        declared.parameters = BodyParameters.of(declared.body, faults, has_item=bool(options.get("for_each")))
    else:
        faults.append("its body must be a function that takes one argument, the context, before any others.")
    with _noting_faults(declared):
        declared.extractors = as_extractors(options.get("extract", ()))
        declared.extractors_code = fingerprint(*((e.name, e.extract, e.scope) for e in declared.extractors))
    with _noting_faults(declared):
        watch = options.get("watch", ())
        declared.watch = (watch,) if isinstance(watch, str) else tuple(watch)
        check_globs(declared.watch)
    declared.entry = options.get("entry") or EntryOptions()
    if not isinstance(declared.entry, EntryOptions):
        faults.append("entry must be an EntryOptions.")
    timeout = options.get("timeout_seconds")
    if timeout is not None and not (isinstance(timeout, int | float) and timeout > 0):
        faults.append(f"timeout_seconds must be a positive number, not {timeout!r}.")
    declared.rate_limit = options.get("rate_limit")
    if declared.rate_limit is not None and not (isinstance(declared.rate_limit, str) and declared.rate_limit):
        faults.append(f"rate_limit must be the name of a Prefect global limit, not {declared.rate_limit!r}.")
    declared.idempotent, declared.reuse = bool(options.get("idempotent", True)), bool(options.get("reuse"))
    for option in ("retries", "reuse"):
        if options.get(option) and not declared.idempotent:
            faults.append(f"it is not idempotent, so it cannot have {option}.")


def _declare_fan_out(declared: Step, options: _GraphOptions) -> None:
    declared.for_each = options.get("for_each")
    declared.key, declared.concurrency = options.get("key"), options.get("concurrency")
    declared.max_failures = limit = options.get("max_failures")
    is_count, is_share = type(limit) is int and limit >= 0, isinstance(limit, float) and 0 <= limit < 1
    if limit is not None and not (is_count or is_share):
        declared.faults.append(
            f"max_failures must be a count, or a share below 1 such as 0.05, not {limit!r}."
        )
    if limit is not None and declared.optional:
        declared.faults.append("optional excuses every item, so it cannot have max_failures too.")
    if declared.for_each is None:
        needing = ("key", "concurrency", "max_failures")
        declared.faults += [
            f"{option} needs for_each." for option in needing if options.get(option) is not None
        ]
    elif not isinstance(declared.for_each, str):
        declared.faults.append("for_each must be the state key of a list.")
    elif declared.until is not None:
        declared.faults.append("it cannot have both for_each and until. Repeat a nested pipeline instead.")


def _takes_context(body: Body) -> bool:
    if not callable(body) or inspect.isgeneratorfunction(body) or inspect.isasyncgenfunction(body):
        return False
    try:
        inspect.signature(body).bind_partial(None)
    except TypeError:
        return False
    except ValueError:  # A built-in without a signature.
        pass
    return True


@contextmanager
def _noting_faults(declared: Step) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError) as error:
        declared.faults.append(str(error))
