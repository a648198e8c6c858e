"""A flow's parameters in the run record. A secret is kept only as the name of its block."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from pydantic_core import PydanticSerializationError, to_jsonable_python

from prefect_agentcore._common import RunRefusedError, Secrets, digest, holds_secret
from prefect_agentcore._locations import load_block, slug_of
from prefect_agentcore.pipelines._declare import PipelineFlow, parameter_types, with_models_read
from prefect_agentcore.pipelines._state import ValueType
from prefect_agentcore.runs import Parameter


def stored_parameters(
    parameters: Mapping[str, Any], flow: PipelineFlow | None = None
) -> dict[str, Parameter]:
    """With `flow`, a model that would not come back from its JSON is withheld, so a resume asks for it."""
    secrets = Secrets.within(parameters)
    types = parameter_types(flow.fn) if flow and flow.should_validate_parameters else {}
    return {name: _stored(value, secrets, types.get(name)) for name, value in sorted(parameters.items())}


def _stored(value: object, secrets: Secrets, value_type: ValueType | None) -> Parameter:
    if isinstance(value, Iterator):  # Looking would use it up.
        return Parameter(kind="withheld")
    if slug := slug_of(value):
        return Parameter(kind="block", value=slug)
    if not holds_secret(value):
        try:
            plain = to_jsonable_python(
                sorted(value, key=repr) if isinstance(value, set | frozenset) else value
            )
            is_secret = secrets.occur_in_json(json.dumps(plain, allow_nan=False))
            if not is_secret and _comes_back(value, plain, value_type):
                return Parameter(kind="value", value=plain)
        except (PydanticSerializationError, ValueError):
            pass
    # Enough to notice that its other parts have changed.
    with suppress(PydanticSerializationError, ValueError):
        shown = to_jsonable_python(value, fallback=lambda part: type(part).__name__, bytes_mode="hex")
        return Parameter(kind="withheld", value=digest(secrets.mask_json(shown)))
    return Parameter(kind="withheld")


def _comes_back(value: object, plain: Any, value_type: ValueType | None) -> bool:
    if value_type and value_type.changes_keys and isinstance(plain, dict | list):
        return value_type.reads_back(value, plain, by_alias=True)
    return True


def restored_parameters(
    flow: PipelineFlow, stored: Mapping[str, Parameter], given: Mapping[str, Any]
) -> dict[str, Any]:
    """The parameters of an earlier turn, with `given` in place of some."""
    needed = {name: parameter for name, parameter in stored.items() if name not in given}
    if withheld := [name for name, parameter in needed.items() if parameter.kind == "withheld"]:
        raise RunRefusedError(
            f"The run's record does not hold {', '.join(map(repr, withheld))}: secrets, and values that "
            "JSON would change, are never stored. "
            f"Pass --param {withheld[0]}=VALUE, or parameters= in Python."
        )
    values = {name: load_block(p.value) if p.kind == "block" else p.value for name, p in needed.items()}
    if flow.should_validate_parameters:
        values = with_models_read(flow.fn, values, by_alias=True)
    return {**values, **given}
