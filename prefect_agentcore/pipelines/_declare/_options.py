"""Checking a pipeline's own options. Faults are collected, so that all can be listed at once."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, get_args

from prefect_agentcore._common import InvalidInputError, digest_text
from prefect_agentcore.pipelines._declare._definition import Definition
from prefect_agentcore.pipelines._declare._fingerprints import fingerprint
from prefect_agentcore.results import Extractor, as_extractors
from prefect_agentcore.runs import Publish


def pipeline_code(function: Callable[..., Any], seeds: Mapping[str, tuple[Extractor, ...]]) -> str:
    """The fingerprint of all that makes the initial state and its facts."""
    seed_code = tuple((name, each.extract, each.scope) for name in seeds for each in seeds[name])
    return fingerprint(function, seed_code)


def file_version(function: Callable[..., Any]) -> str:
    """Like Prefect's default, which would otherwise be a hash of this file and not the user's."""
    with suppress(OSError, TypeError):
        return digest_text(Path(inspect.getfile(function)).read_text(errors="replace"))
    return "unversioned"


def seed_extractors(seeds: object, faults: list[str]) -> dict[str, tuple[Extractor, ...]]:
    if seeds is not None and not (
        isinstance(seeds, Mapping) and all(isinstance(name, str) for name in seeds)
    ):
        faults.append("seeds must be a dict of extractors by name.")
        return {}
    extractors = {}
    for name, declared in sorted((seeds or {}).items()):
        try:
            extractors[name] = as_extractors(declared)
        except InvalidInputError as error:
            faults.append(f"Seed {name!r}: {error}")
    return extractors


def option_faults(definition: Definition) -> Iterator[str]:
    for option in ("deps", "summarize"):
        value = getattr(definition, option)
        if value is not None and not callable(value):
            yield f"{option} must be a function."
    for option in ("max_seconds", "max_tokens", "max_cost"):
        if fault := cap_fault(option, getattr(definition, option)):
            yield fault
    if not isinstance(definition.track_files, bool):
        yield f"track_files must be True or False, not {definition.track_files!r}."
    if definition.publish not in (None, *get_args(Publish)):
        yield f'publish must be "full", "summary" or "none", not {definition.publish!r}.'
    if not callable(definition.scope):
        try:
            checked_scope(definition.scope)
        except InvalidInputError as error:
            yield str(error)


def cap_fault(option: str, cap: object) -> str | None:
    if cap is None or (isinstance(cap, int | float) and cap > 0):
        return None
    return f"{option} must be a positive number, not {cap!r}."


def checked_scope(scope: object) -> tuple[str | None, str | None]:
    """The tenant and the principal."""
    fields = {} if scope is None else scope
    if not (
        isinstance(fields, Mapping)
        and fields.keys() <= {"tenant", "principal"}
        and all(isinstance(value, str | None) for value in fields.values())
    ):
        raise InvalidInputError('scope must be a dict with a string under "tenant", "principal" or both.')
    return fields.get("tenant") or None, fields.get("principal") or None
