"""Pickling a pipeline, as Prefect's `serve` does for the process of each run.

A pickled step takes along what it uses from the top of its module, and a client or an agent cannot be
pickled. That process imports the script anyway, so it is told where to find them.
"""

from __future__ import annotations

import ast
import importlib
import inspect
import io
import pickle
import sys
from functools import cache
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle
from prefect import Flow
from prefect.context import FlowRunContext
from prefect.utilities.importtools import load_script_as_module

from prefect_agentcore._common import InvalidInputError
from prefect_agentcore.pipelines._declare import DEFINITION_ATTRIBUTE

_LOADED_BY_PATH = "__prefect_loader_"
_ADVICE = "Make it at the top of a module, outside the `__main__` guard, or in the pipeline's deps=."


def make_servable(flow_class: type[Flow[..., Any]]) -> None:
    """Tell cloudpickle how to pickle the pipelines of this class. A pipeline thus stays a plain `Flow`."""
    cloudpickle.Pickler.dispatch_table[flow_class] = _reduced


def _reduced(flow: Flow[..., Any]) -> str | tuple[Any, ...]:
    is_a_pipeline = hasattr(flow.fn, DEFINITION_ATTRIBUTE)
    # In a run it is a task runner that pickles the flow, for processes that may lack the script.
    is_being_served = is_a_pipeline and FlowRunContext.get() is None
    # A whole copy is preferred, since it has the settings that the script made under its guard.
    if not is_being_served or _can_be_copied(flow):
        return flow.__reduce_ex__(pickle.HIGHEST_PROTOCOL)
    pickler = _ImportingPickler()
    pickler.note_names(vars(sys.modules["__main__"]))
    pickler.note_names(getattr(inspect.unwrap(flow.fn), "__globals__", {}))
    try:
        return pickle.loads, (pickler.dumps(flow),)
    except Exception as error:
        raise InvalidInputError(
            f"Pipeline {flow.name!r} uses something that cannot be sent to a run's process: {error}.\n"
            f"{_ADVICE}"
        ) from error


class _CopyingPickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Pickles as Prefect would."""

    def __init__(self) -> None:
        self._file = io.BytesIO()
        super().__init__(self._file)

    def dumps(self, value: object) -> bytes:
        self.dump(value)
        return self._file.getvalue()

    def reducer_override(self, value: object) -> Any:
        if isinstance(value, Flow):
            return value.__reduce_ex__(pickle.HIGHEST_PROTOCOL)
        return super().reducer_override(value)


class _ImportingPickler(_CopyingPickler):
    """Pickles by name whatever cannot be copied, if it stands at the top of a module."""

    def __init__(self) -> None:
        super().__init__()
        self._names: dict[int, tuple[str, str, str]] = {}
        self._modules: set[str] = set()

    def note_names(self, namespace: dict[str, Any]) -> None:
        module, file = namespace.get("__name__", ""), namespace.get("__file__")
        if module in self._modules or module not in sys.modules or not (file and Path(file).is_file()):
            return
        self._modules.add(module)
        guarded = _guarded_names(file) if module == "__main__" else set()
        for name, value in list(namespace.items()):
            if name not in guarded and not isinstance(value, ModuleType):
                self._names.setdefault(id(value), (module, file, name))

    def reducer_override(self, value: object) -> Any:
        if place := self._names.get(id(value)):
            # A copy of a script's class would not be the class that an imported agent gives.
            is_a_scripts_class = isinstance(value, type) and value.__module__ == "__main__"
            if is_a_scripts_class or not _can_be_copied(value):
                return _imported, place
        reduced = super().reducer_override(value)
        if isinstance(value, FunctionType) and reduced is not NotImplemented:  # Its globals come next.
            self.note_names(value.__globals__)
        return reduced


def _can_be_copied(value: object) -> bool:
    try:
        _CopyingPickler().dumps(value)
    except Exception:
        return False
    return True


def _guarded_names(file: str) -> set[str]:
    """Those that a script binds under its `__main__` guard, which an import does not run."""
    names = set()
    for statement in ast.parse(Path(file).read_bytes()).body:
        if not (isinstance(statement, ast.If) and "__main__" in ast.unparse(statement.test)):
            continue
        for node in ast.walk(statement):
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                names.add(node.id)
            elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
                names.add(node.name)
            elif isinstance(node, ast.alias):
                names.add(node.asname or node.name)
    return names


def _imported(module: str, file: str, name: str) -> object:
    """In a run's process, where `multiprocessing` has imported the script as `__main__`."""
    try:
        return getattr(_module(module, file), name)
    except AttributeError:
        raise InvalidInputError(
            f"A run needs {name!r}, which an import of {file} does not make.\n{_ADVICE}"
        ) from None


@cache
def _module(name: str, file: str) -> ModuleType:
    if name.startswith(_LOADED_BY_PATH):
        return load_script_as_module(file)
    return importlib.import_module(name)
