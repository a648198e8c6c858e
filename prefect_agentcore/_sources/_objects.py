"""What only the running program can say of an object: the code that it holds, and the model it is set to."""

from __future__ import annotations

import functools
import re
import sys
from collections import deque
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from types import FunctionType, MethodType, ModuleType
from typing import Any

from prefect_agentcore._sources._origins import is_project_code
from prefect_agentcore._sources._texts import namespace_of

_NAMES_A_MODEL = re.compile(r"(?:^|_)model(?:_?name|_?id)?$", re.IGNORECASE)
_MAX_DEPTH = 3
_MAX_OBJECTS = 500
"""More than this is data, and no registry of functions or agents."""


@dataclass
class Findings:
    """What lies within one object.

    Attributes:
        code: The project's functions and classes.
        modules: The files of the project's modules.
        models: The models that are set, by what a person would call the setting.
        is_overridden: Whether an agent among them is under `override(model=...)`.
    """

    code: list[FunctionType | type] = field(default_factory=list)
    modules: list[str] = field(default_factory=list)
    models: list[tuple[str, str]] = field(default_factory=list)
    is_overridden: bool = False


def look_into(name: str, value: object) -> Findings:
    """It runs none of the project's code, and goes into no library's object beyond its own attributes."""
    found = Findings()
    if _NAMES_A_MODEL.search(name) and (model := _model_id(value)):
        found.models.append((f"the value of {name}", model))
    pending = deque([(name, value, 0)])
    for _ in range(_MAX_OBJECTS):
        if not pending:
            break
        label, thing, depth = pending.popleft()
        for key, part in _look_at(label, thing, found):
            if depth < _MAX_DEPTH and not issubclass(type(part), str | bytes | int | float | None):
                pending.append((label + key, part, depth + 1))
    return found


def file_of(kind: type) -> str | None:
    """The project's file or cell that defines a class."""
    for member in list(vars(kind).values()):
        is_own = type(member) is FunctionType and member.__globals__.get("__name__") == kind.__module__
        if is_own and is_project_code(member.__code__.co_filename):
            return str(member.__code__.co_filename)
    module = sys.modules.get(kind.__module__)
    filename = namespace_of(module).get("__file__") if module else None
    return filename if isinstance(filename, str) and is_project_code(filename) else None


def _look_at(label: str, thing: Any, found: Findings) -> list[tuple[str, object]]:
    """Gives the parts that are worth a look, each with how it is reached."""
    kind = type(thing)
    if kind is FunctionType and is_project_code(thing.__code__.co_filename):
        found.code.append(thing)
        return []
    if kind is MethodType:
        return [("", thing.__self__)]
    if kind is functools.partial:
        return [("", part) for part in (thing.func, *thing.args, *thing.keywords.values())]
    if issubclass(kind, ModuleType):
        filename = namespace_of(thing).get("__file__")
        if isinstance(filename, str) and is_project_code(filename):
            found.modules.append(filename)
        return []
    if issubclass(kind, list | tuple | deque):
        return [(f"[{index}]", item) for index, item in enumerate(list(thing))] if _is_small(thing) else []
    if issubclass(kind, dict):
        items = list(dict.items(thing)) if _is_small(thing) else []
        _note_models(label, items, found)
        return [(f"[{key!r}]", item) for key, item in items if type(key) is str]

    attributes = _attributes(thing)
    own_class = thing if issubclass(kind, type) else kind
    _note_models(label, attributes, found)
    if file_of(own_class):
        found.code.append(own_class)
        return [(f".{name}", part) for name, part in attributes if not name.startswith("__")]
    return [("", part) for name, part in attributes if name == "__wrapped__"]


def _note_models(label: str, settings: list[tuple[Any, Any]], found: Findings) -> None:
    for name, value in settings:
        if type(name) is not str or not _NAMES_A_MODEL.search(name):
            continue
        # pydantic-ai keeps an override in a context variable, wrapped so that None can be a value.
        if type(value) is ContextVar and (override := value.get(None)):
            found.is_overridden = True
            found.models.append((f"the model of {label}", f"overridden by {_model_id(override.value)}"))
        elif model := _model_id(value):
            found.models.append((f"the model of {label}", model))


def _model_id(value: object) -> str | None:
    if issubclass(type(value), str):
        return str(value)
    if isinstance(getattr(type(value), "model_id", None), property) and not file_of(type(value)):
        with suppress(Exception):
            return str(getattr(value, "model_id", ""))
    return None


def _attributes(thing: object) -> list[tuple[str, object]]:
    try:
        return list((vars(thing) if issubclass(type(thing), type) else namespace_of(thing)).items())
    except AttributeError:
        return []


def _is_small(container: Any) -> bool:
    return len(container) <= _MAX_OBJECTS
