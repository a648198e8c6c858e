"""The schemas of an OpenAPI document, written as TypeScript types."""

import json
from collections.abc import Iterable
from functools import cached_property
from itertools import islice
from pathlib import PurePosixPath

from prefect_agentcore.extractors._openapi_references import Part, References, file_of, pointer_of
from prefect_agentcore.extractors._per_file import short_line

UNKNOWN = "…"
_MAX_DEPTH = 3
_MAX_CHARS = 300
_MAX_PARTS = 30
_HOLD_NAMED_SCHEMAS = ("schemas", "definitions", "$defs")
_SAY_NOTHING = ("index", "_index", "schema")


class Schemas:
    """Describes the schemas of one document. A named schema is given by its name."""

    def __init__(self, references: References) -> None:
        self._references = references
        self._described: dict[tuple[int, int], tuple[str, list[str]]] = {}

    def describe(self, schema: Part, depth: int = 0) -> str:
        if schema.reference is None:
            return self._spelled_out(schema, depth)
        pointer = pointer_of(schema)
        if len(pointer) > 1 and pointer[-2] in _HOLD_NAMED_SCHEMAS:
            if file_of(schema) != schema.path:
                self._references.follow(schema)  # Only so that a broken one is reported.
            return pointer[-1]
        target = self._references.follow(schema)
        if name := self._component_names.get((file_of(schema), *pointer)):
            return name
        if len(pointer) == 1:
            return pointer[0]
        if target is None:
            return UNKNOWN
        stem = PurePosixPath(file_of(schema) or "").stem
        if not pointer and stem not in _SAY_NOTHING:
            return stem
        return self._spelled_out_once(target, depth)

    @cached_property
    def _component_names(self) -> dict[tuple[str | None, ...], str]:
        """What the document calls the schemas that it keeps in other files."""
        references, problems = self._references, len(self._references.problems)
        components = references.fields(references.root["components"])
        named = references.fields(components.get("schemas") or references.root["definitions"])
        del references.problems[problems:]  # They cost no endpoint anything.
        elsewhere = {name: part for name, part in named.items() if part.reference and file_of(part)}
        return {(file_of(part), *pointer_of(part)): name for name, part in reversed(elsewhere.items())}

    def _spelled_out_once(self, schema: Part, depth: int) -> str:
        """Otherwise a few lines that refer to each other would cost as much as thousands."""
        problems, key = self._references.problems, (id(schema.value), depth)
        if key in self._described:
            problems += self._described[key][1]
        else:
            before = len(problems)
            text = self._spelled_out(schema, depth)
            self._described[key] = text, problems[before : before + 1]
        return self._described[key][0]

    def _spelled_out(self, schema: Part, depth: int) -> str:
        text = self._parts(schema, depth + 1) if depth < _MAX_DEPTH else ""
        types = [each.text or "null" for each in schema["type"].elements()] or [schema["type"].text or "any"]
        return short_line(text or " | ".join(types), _MAX_CHARS)

    def _parts(self, schema: Part, depth: int) -> str:
        for keyword, separator in (("oneOf", " | "), ("anyOf", " | "), ("allOf", " & ")):
            if parts := schema[keyword].elements():
                return _joined(separator, (self.describe(part, depth) for part in parts))
        if values := schema["enum"].elements():
            return _joined(" | ", map(_literal, values))
        if "items" in schema:
            item = self.describe(schema["items"], depth)
            return f"({item})[]" if " | " in item or " & " in item else f"{item}[]"
        if properties := self._properties(schema["properties"]):
            required = {name.text for name in schema["required"].elements()}
            labels = {name: name if name in required else f"{name}?" for name in properties}
            fields = (f"{labels[name]}: {self.describe(part, depth)}" for name, part in properties.items())
            return f"{{{_joined(', ', fields)}}}"
        return ""

    def _properties(self, properties: Part) -> dict[str, Part]:
        if isinstance(properties["$ref"].value, str):
            return self._references.fields(properties)
        return properties.fields()  # One of which may be called "$ref".


def _joined(separator: str, texts: Iterable[str]) -> str:
    first = list(islice(texts, _MAX_PARTS + 1))
    if len(first) > _MAX_PARTS:
        first[-1] = "…"
    return separator.join(first)


def _literal(part: Part) -> str:
    return part.value if isinstance(part.value, str) else json.dumps(part.value, default=str)
