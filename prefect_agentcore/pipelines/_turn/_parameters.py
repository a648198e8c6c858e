"""A flow's parameters in the run record. A secret is kept only as the name of its block."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from pydantic_core import PydanticSerializationError, to_jsonable_python

from prefect_agentcore._common import RunRefusedError, Secrets, digest, holds_secret
from prefect_agentcore._locations import load_block, slug_of
from prefect_agentcore.runs import Parameter


def stored_parameters(parameters: Mapping[str, Any]) -> dict[str, Parameter]:
    secrets = Secrets.within(parameters)
    return {name: _stored(value, secrets) for name, value in sorted(parameters.items())}


def _stored(value: object, secrets: Secrets) -> Parameter:
    if isinstance(value, Iterator):  # Looking would use it up.
        return Parameter(kind="withheld")
    if slug := slug_of(value):
        return Parameter(kind="block", value=slug)
    if not holds_secret(value):
        try:
            plain = to_jsonable_python(
                sorted(value, key=repr) if isinstance(value, set | frozenset) else value
            )
            if not secrets.occur_in_json(json.dumps(plain, allow_nan=False)):
                return Parameter(kind="value", value=plain)
        except (PydanticSerializationError, ValueError):
            pass
    # Enough to notice that its other parts have changed.
    with suppress(PydanticSerializationError, ValueError):
        shown = to_jsonable_python(value, fallback=lambda part: type(part).__name__, bytes_mode="hex")
        return Parameter(kind="withheld", value=digest(secrets.mask_json(shown)))
    return Parameter(kind="withheld")


def restored_parameters(stored: Mapping[str, Parameter], given: Mapping[str, Any]) -> dict[str, Any]:
    """The parameters of an earlier turn, with `given` in place of some."""
    needed = {name: parameter for name, parameter in stored.items() if name not in given}
    if withheld := [name for name, parameter in needed.items() if parameter.kind == "withheld"]:
        raise RunRefusedError(
            f"The run's record does not hold {', '.join(map(repr, withheld))}: secrets, and values that are "
            f"not JSON, are never stored. Pass --param {withheld[0]}=VALUE, or parameters= in Python."
        )
    values = {name: load_block(p.value) if p.kind == "block" else p.value for name, p in needed.items()}
    return {**values, **given}
