"""State values that refuse to be changed in place, so that steps can share them without copies."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any, NoReturn

import yaml

from prefect_agentcore._common import StateError


def _refusal(advice: str) -> Callable[..., NoReturn]:
    def refuse(self: FrozenList | FrozenDict, *args: Any, **kwargs: Any) -> NoReturn:
        key = repr(getattr(self, "_key", "…"))
        raise StateError(
            f"The value of state[{key}] cannot be changed in place. "
            f"Use {advice.format(key=key)}; copy.deepcopy() gives a copy that you can change."
        )

    return refuse


_APPEND = _refusal("state.append({key}, item), or set the key anew with state[{key}] = value")
_MERGE = _refusal("state.merge({key}, delta), or set the key anew with state[{key}] = value")
_SET = _refusal("state[{key}] = value")


class FrozenList(list[Any]):
    __slots__ = ("_key",)
    _key: str

    append = extend = __iadd__ = _APPEND
    insert = remove = pop = clear = sort = reverse = __setitem__ = __delitem__ = __imul__ = _SET

    def __copy__(self) -> list[Any]:
        return list(self)

    def __deepcopy__(self, memo: object) -> Any:
        return thaw(self)

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return _tagged, (FrozenList, list(self), getattr(self, "_key", ""))


class FrozenDict(dict[str, Any]):
    __slots__ = ("_key",)
    _key: str

    update = setdefault = __setitem__ = __ior__ = _MERGE
    pop = popitem = clear = __delitem__ = _SET

    def __copy__(self) -> dict[str, Any]:
        return dict(self)

    def __deepcopy__(self, memo: object) -> Any:
        return thaw(self)

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return _tagged, (FrozenDict, dict(self), getattr(self, "_key", ""))


for _dumper in (yaml.SafeDumper, yaml.Dumper):  # YAML goes by the exact type.
    _dumper.add_representer(FrozenList, yaml.SafeDumper.represent_list)
    _dumper.add_representer(FrozenDict, yaml.SafeDumper.represent_dict)


def freeze(value: Any, key: str) -> Any:
    """A JSON value as it lives under `key`. Parts that already live there are shared."""
    if not isinstance(value, list | dict) or getattr(value, "_key", None) == key:
        return value
    if isinstance(value, list):
        return _tagged(FrozenList, [item if type(item) is str else freeze(item, key) for item in value], key)
    return _tagged(FrozenDict, {name: freeze(item, key) for name, item in value.items()}, key)


def thaw(value: Any) -> Any:
    if isinstance(value, list):
        return [thaw(item) for item in value]
    return {name: thaw(item) for name, item in value.items()} if isinstance(value, dict) else value


def unfrozen(container: Any) -> Any:
    """A shallow copy of a frozen container. Any other is a copy already."""
    return copy.copy(container) if isinstance(container, FrozenList | FrozenDict) else container


def _tagged(kind: type[FrozenList | FrozenDict], content: Any, key: str) -> FrozenList | FrozenDict:
    frozen = kind(content)
    frozen._key = key  # noqa: SLF001  (A public attribute would show on the user's values.)
    return frozen
