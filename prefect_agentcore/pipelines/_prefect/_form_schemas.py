"""A question's JSON Schema as part of a form's."""

from typing import Any

_DEFINITIONS = "#/$defs/"
_DATA = ("default", "const", "enum", "examples")


def self_contained(schema: dict[str, Any]) -> dict[str, Any]:
    """Without references, as two questions may give one name to different types.

    Where a type holds itself, the form takes any JSON. The answer is checked in full when it is stored.
    """
    definitions = schema.get("$defs", {})

    def expand(part: Any, within: tuple[str, ...]) -> Any:
        if isinstance(part, list):
            return [expand(each, within) for each in part]
        if not isinstance(part, dict):
            return part
        expanded: dict[str, Any] = {}
        for keyword, value in part.items():
            if keyword == "$ref":
                name = value.removeprefix(_DEFINITIONS)
                if name not in within:
                    expanded = {**expand(definitions.get(name, {}), (*within, name)), **expanded}
            elif keyword == "properties":
                expanded[keyword] = {name: expand(each, within) for name, each in value.items()}
            elif keyword in _DATA:
                expanded[keyword] = value
            elif keyword not in ("$defs", "discriminator"):
                # With a part that takes anything, more than one choice may fit.
                expanded["anyOf" if keyword == "oneOf" else keyword] = expand(value, within)
        return expanded

    return dict(expand(schema, ()))
