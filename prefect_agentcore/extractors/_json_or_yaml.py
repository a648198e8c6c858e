"""Reading a JSON or YAML document that nobody has vetted."""

import json
from typing import Any

import yaml

from prefect_agentcore._common import InvalidInputError

_MAX_DEPTH = 200
_MAX_VALUES = 2_000_000


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """Keeps plain values as written, since YAML 1.1 would make a boolean of a parameter named `on`."""

    yaml_implicit_resolvers = {"<": yaml.SafeLoader.yaml_implicit_resolvers["<"]}  # noqa: RUF012


def load_document(text: str, path: str) -> Any:
    """The file's value. In YAML, numbers and booleans stay strings, and the first document is taken."""
    try:
        if path.lower().endswith(".json"):
            return json.loads(text)
        _check_size(text, path)
        return next(yaml.load_all(text, _Loader), None)
    except json.JSONDecodeError as error:
        raise InvalidInputError(f"{path}, line {error.lineno}: {error.msg}.") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InvalidInputError(f"{path}, line {line}: {error.problem}.") from None
    except InvalidInputError:
        raise
    except Exception as error:  # An explicit tag on the wrong value raises all kinds of errors.
        raise InvalidInputError(f"{path} cannot be parsed: {error}.") from None


def _check_size(text: str, path: str) -> None:
    """Deep nesting crashes the C loader, and a few aliases can stand for billions of values."""
    values = 0
    sizes: dict[str | None, int] = {}
    open_collections: list[tuple[str | None, int]] = []
    for event in yaml.parse(text, _Loader):
        values += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if isinstance(event, yaml.CollectionStartEvent):
            open_collections.append((event.anchor, values))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = open_collections.pop()
            sizes[anchor] = values - start
        if len(open_collections) > _MAX_DEPTH or values > _MAX_VALUES:
            raise InvalidInputError(
                f"{path} is beyond the limit of {_MAX_DEPTH} levels or {_MAX_VALUES:,} values."
            )
