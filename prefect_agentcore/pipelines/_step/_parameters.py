"""The parameters of a step's body after the context: state keys, and the item."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import PydanticUserError, ValidationError

from prefect_agentcore._common import StateError, one_line
from prefect_agentcore.pipelines._state import ValueType, first_problems, parameter_type
from prefect_agentcore.pipelines._step._points import Slot

_ITEM = "item"


@dataclass(frozen=True)
class BodyParameters:
    """The types of the required ones, by name. One that has a default is the function's own business."""

    types: dict[str, ValueType] = field(default_factory=dict)
    positional_only: tuple[str, ...] = ()

    @classmethod
    def of(cls, body: Callable[..., Any], faults: list[str], *, has_item: bool) -> BodyParameters:
        """Whatever is wrong with them is added to `faults`."""
        required = _required(body)
        types = {}
        for parameter in required:
            name = parameter.name
            if name == _ITEM and not has_item:
                faults.append(
                    "its parameter 'item' needs for_each. For the state key, use ctx.state['item']."
                )
            try:
                types[name] = parameter_type(body, parameter)
            except NameError as error:
                faults.append(
                    f"the annotation of {name!r} uses {error.name!r}, which is not defined yet. "
                    "Define or import it at the top level of the file, above the step."
                )
            except (PydanticUserError, TypeError, AttributeError, SyntaxError) as error:
                cause = one_line(str(error)).partition(". ")[0]
                faults.append(
                    f"the annotation of {name!r} is no type that JSON can be read into: {cause}. "
                    "Use plain data, a dataclass or a pydantic model, and take clients from ctx.deps."
                )
        return cls(types, tuple(each.name for each in required if each.kind is each.POSITIONAL_ONLY))

    def outline(self) -> list[str]:
        """The names of the types, for the fingerprint. The source lacks them if a function made the step."""
        return [f"{name}: {_spelled(each.annotation)}" for name, each in self.types.items()]

    def classes(self) -> list[tuple[str, object]]:
        """Those whose code is the step's too, each with its parameter."""
        return [(name, found) for name, each in self.types.items() for found in each.classes]

    def bind(self, body: Callable[..., Any], slot: Slot, state: Mapping[str, Any]) -> Callable[[Any], Any]:
        """The body as a function of the context alone. It gets copies, and each key counts as read."""
        values = {name: self._value(name, slot, state) for name in self.types}
        positional = [values.pop(name) for name in self.positional_only]
        return lambda context: body(context, *positional, **values)

    def _value(self, name: str, slot: Slot, state: Mapping[str, Any]) -> Any:
        if name == _ITEM:
            stored, place = slot.item, _ITEM
        elif name in state:
            stored, place = state[name], f"state[{name!r}]"
        else:
            raise StateError(
                f"Step {slot.label!r} takes {name!r}, but state[{name!r}] is not set. "
                "Return it from the pipeline's function, or from a step that this one comes after."
            )
        try:
            return self.types[name].read(stored)
        except ValidationError as error:
            problems = first_problems(error, place)
            raise StateError(f"Step {slot.label!r} takes {name!r}, which is not valid. {problems}.") from None


def _required(body: Callable[..., Any]) -> list[inspect.Parameter]:
    try:
        _context, *others = inspect.signature(body).parameters.values()
    except ValueError:  # A built-in without a signature.
        return []
    named = (each for each in others if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD))
    return [each for each in named if each.default is each.empty]


def _spelled(annotation: Any) -> str:
    """The same in any module, and in any version of Python."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _spelled(arguments[0])
    if origin is Literal:
        return " | ".join(sorted(map(ascii, arguments)))
    if origin in (Union, UnionType):
        return " | ".join(sorted(map(_spelled, arguments)))
    name = getattr(origin or annotation, "__name__", type(annotation).__name__)
    if not arguments:
        return name
    return f"{name}[{', '.join(map(_spelled, arguments))}]"
