"""The operations of OpenAPI 3 and Swagger 2 documents."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from prefect_agentcore._common import decode_text
from prefect_agentcore.extractors._json_or_yaml import load_document
from prefect_agentcore.extractors._per_file import FileType, read_source, short_line
from prefect_agentcore.results import Extractor, Fact

_DEFAULT_GLOB = "**/{,*.}{openapi,swagger}*.{json,yaml,yml}"
_METHODS = ("get", "put", "post", "delete", "options", "head", "patch", "trace", "query")
_MAX_REFERENCE_HOPS = 20
_MAX_SCHEMA_DEPTH = 3
_MAX_SCHEMA_CHARS = 300
_MAX_SCHEMA_PARTS = 30

_Object = dict[str, Any]


def openapi_endpoints(*globs: str) -> Extractor:
    """Extract one `endpoint` fact, named like "GET /orders/{id}", for each operation of OpenAPI files.

    Reads OpenAPI 3 and Swagger 2, as JSON or YAML. Other JSON and YAML files give no facts.

    Args:
        *globs: The files to read, relative to the work folder. By default, those named like
            `openapi.yaml`, `shop.openapi.json` or `swagger-v1.yml`.
    """
    documents = FileType("openapi_endpoints", _DEFAULT_GLOB, (".json", ".yaml", ".yml"), _read)
    return documents.extractor_for(globs)


def _read(workdir: Path, path: str) -> Iterator[Fact]:
    text = decode_text(read_source(workdir, path), path)
    # Steps record all kinds of JSON and YAML, and faults in those are no concern of ours.
    if "openapi" not in text and "swagger" not in text:
        return
    document = _object(load_document(text, path))
    if "openapi" not in document and "swagger" not in document:
        return
    for route, item in _object(document.get("paths")).items():
        item = _resolve(document, item) if str(route).startswith("/") else {}
        for method in filter(item.__contains__, _METHODS):
            operation = _object(item[method])
            attrs = {
                "summary": short_line(str(operation.get("summary") or "")),
                "deprecated": "true" if _is_true(operation.get("deprecated")) else "",
            }
            yield Fact(
                kind="endpoint",
                name=f"{method.upper()} {route}",
                path=path,
                signature=f"({_inputs(document, item, operation)}){_outputs(document, operation)}",
                ref=str(operation.get("operationId") or "") or None,
                attrs={key: value for key, value in attrs.items() if value},
            )


def _inputs(document: _Object, item: _Object, operation: _Object) -> str:
    inputs = {}
    for parameter in [*_list(item.get("parameters")), *_list(operation.get("parameters"))]:
        parameter = _resolve(document, parameter)
        name, place = str(parameter.get("name") or _referred_name(parameter)), str(parameter.get("in"))
        label = {"body": "body", "header": f"header {name}", "cookie": f"cookie {name}"}.get(place, name)
        inputs[name, place] = _field(label, parameter)
    if body := _resolve(document, operation.get("requestBody")):
        inputs["body", "body"] = _field("body", body)
    return ", ".join(inputs.values())


def _field(label: str, parameter: _Object) -> str:
    # Swagger 2 gives a parameter's type in the parameter itself.
    optional = "" if _is_true(parameter.get("required")) or "$ref" in parameter else "?"
    return f"{label}{optional}: {_describe(_schema_of(parameter) or parameter)}"


def _outputs(document: _Object, operation: _Object) -> str:
    outputs = []
    for status, response in _object(operation.get("responses")).items():
        if not str(status).startswith("x-"):
            schema = _schema_of(_resolve(document, response))
            outputs.append(f"{status}: {_describe(schema)}" if schema else str(status))
    return f" -> {', '.join(outputs)}" if outputs else ""


def _schema_of(holder: _Object) -> _Object:
    content = _object(holder.get("content"))
    media = content.get("application/json") or next(iter(content.values()), holder)
    return _object(_object(media).get("schema"))


def _describe(schema: Any, depth: int = 0) -> str:
    """A schema, written as a TypeScript type. A named schema is given by its name."""
    schema = _object(schema)
    if "$ref" in schema:
        return _referred_name(schema)
    text = _describe_parts(schema, depth + 1) if depth < _MAX_SCHEMA_DEPTH else ""
    types = schema.get("type") or "any"
    return short_line(text or " | ".join(map(str, _list(types) or [types])), _MAX_SCHEMA_CHARS)


def _describe_parts(schema: _Object, depth: int) -> str:
    for keyword, separator in (("oneOf", " | "), ("anyOf", " | "), ("allOf", " & ")):
        if parts := _list(schema.get(keyword)):
            return separator.join(_first_few(parts, lambda part: _describe(part, depth)))
    if values := _list(schema.get("enum")):
        return " | ".join(_first_few(values, _literal))
    if "items" in schema:
        item = _describe(schema["items"], depth)
        return f"({item})[]" if " | " in item or " & " in item else f"{item}[]"
    if properties := _object(schema.get("properties")):
        required = _list(schema.get("required"))

        def field(name: str) -> str:
            return f"{name}{'' if name in required else '?'}: {_describe(properties[name], depth)}"

        return f"{{{', '.join(_first_few([*properties], field))}}}"
    return ""


def _first_few(parts: list[Any], describe: Callable[[Any], str]) -> list[str]:
    return [*map(describe, parts[:_MAX_SCHEMA_PARTS]), *(["…"] if len(parts) > _MAX_SCHEMA_PARTS else [])]


def _literal(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, default=str)


def _resolve(document: _Object, value: Any) -> _Object:
    """Follow references within the document. One to another file or an address is never fetched."""
    for _ in range(_MAX_REFERENCE_HOPS):
        reference = str(_object(value).get("$ref"))
        if not reference.startswith("#/"):
            break
        value = document
        for key in unquote(reference).split("/")[1:]:
            value = _object(value).get(key.replace("~1", "/").replace("~0", "~"))
    return _object(value)


def _referred_name(value: _Object) -> str:
    return str(value.get("$ref", "")).rpartition("/")[2]


def _is_true(value: Any) -> bool:
    return str(value).lower() == "true"


def _object(value: Any) -> _Object:
    return value if isinstance(value, dict) else {}


def _list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []
