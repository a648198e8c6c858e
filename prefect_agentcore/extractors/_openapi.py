"""The operations of OpenAPI 3 and Swagger 2 documents."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from prefect_agentcore.extractors._openapi_references import Documents, Part, References
from prefect_agentcore.extractors._openapi_schemas import UNKNOWN, Schemas
from prefect_agentcore.extractors._per_file import FileType, NoFactsError, Reading, first_few, short_line
from prefect_agentcore.results import Extractor, Fact

_DEFAULT_GLOB = "**/{,*.}{openapi,swagger}*.{json,yaml,yml}"
_METHODS = ("get", "put", "post", "delete", "options", "head", "patch", "trace", "query")
_MENTION = re.compile("openapi|swagger", re.IGNORECASE)


def openapi_endpoints(*globs: str) -> Extractor:
    """Extract one `endpoint` fact, named like "GET /orders/{id}", for each operation of OpenAPI files.

    Reads OpenAPI 3 and Swagger 2, as JSON or YAML. Other JSON and YAML files give no facts. A `$ref`
    is followed to any file inside the work folder, and never to a URL.

    Args:
        *globs: The files to read, relative to the work folder. By default, those named like
            `openapi.yaml`, `shop.openapi.json` or `swagger-v1.yml`.
    """
    documents = FileType("openapi_endpoints", _DEFAULT_GLOB, (".json", ".yaml", ".yml"), _read)
    return documents.extractor_for(globs)


def _read(reading: Reading, path: str) -> Iterator[Fact]:
    documents = reading.shared(Documents)
    named_like_one = _MENTION.search(PurePosixPath(path).name) is not None
    # Steps record all kinds of JSON and YAML, and faults in those are no concern of ours.
    if not named_like_one and not re.search("openapi|swagger", documents.text(path)):
        return
    root = Part(documents.value(path), path)
    if "openapi" not in root and "swagger" not in root:
        if named_like_one and root["paths"].value:
            raise NoFactsError("a document needs an `openapi` or `swagger` version beside its `paths`.")
        return

    references = References(root, documents, reading.depends_on)
    facts = list(_Endpoints(references).of(root))
    yield from facts
    if problems := list(dict.fromkeys(references.problems)):
        reading.warn(f"{path}: left out what cannot be followed: {first_few(problems)}.")
    elif not facts and root["webhooks"].value and not root["paths"].value:
        raise NoFactsError("webhooks are not read.")
    elif not facts and root["paths"].value:
        raise NoFactsError("an endpoint is a lower-case method, under a key of `paths` that starts with /.")


class _Endpoints:
    """Describes the operations of one document."""

    def __init__(self, references: References) -> None:
        self._references = references
        self._schemas = Schemas(references)

    def of(self, root: Part) -> Iterator[Fact]:
        for route, item in self._references.fields(root["paths"]).items():
            if route.startswith("/"):
                fields = self._references.fields(item)
                for method in filter(fields.__contains__, _METHODS):
                    yield self._fact(f"{method.upper()} {route}", root.path, fields, fields[method])

    def _fact(self, name: str, path: str, item: dict[str, Part], declared: Part) -> Fact:
        incomplete = {"incomplete": "a $ref could not be followed"}
        problems_before = len(self._references.problems)
        operation = self._references.follow(declared)
        if operation is None:
            return Fact(kind="endpoint", name=name, path=path, attrs=incomplete)
        signature = f"({self._inputs(item, operation)}){self._outputs(operation)}"
        attrs = {}
        if summary := short_line(operation["summary"].text):
            attrs["summary"] = summary
        if operation["deprecated"].is_true:
            attrs["deprecated"] = "true"
        if len(self._references.problems) > problems_before:
            attrs |= incomplete
        ref = operation["operationId"].text or None
        return Fact(kind="endpoint", name=name, path=path, signature=signature, ref=ref, attrs=attrs)

    def _inputs(self, item: dict[str, Part], operation: Part) -> str:
        inputs: dict[tuple[str, str] | None, str] = {}
        for parameter in [
            *self._parameters(item.get("parameters")),
            *self._parameters(operation["parameters"]),
        ]:
            if parameter is None or not parameter["name"].text:
                inputs[None] = UNKNOWN
                continue
            name, place = parameter["name"].text, parameter["in"].text
            label = {"body": "body", "header": f"header {name}", "cookie": f"cookie {name}"}.get(place, name)
            inputs[name, place] = self._field(label, parameter)
        body = self._references.follow(operation["requestBody"])
        if body is None:
            inputs[None] = UNKNOWN
        elif body.fields():
            inputs["body", "body"] = self._field("body", body)
        return ", ".join(inputs.values())

    def _parameters(self, declared: Part | None) -> list[Part | None]:
        """None stands for what could not be followed."""
        if declared is None:
            return []
        listed = self._references.follow(declared)
        if listed is None:
            return [None]
        return [self._references.follow(parameter) for parameter in listed.elements()]

    def _field(self, label: str, parameter: Part) -> str:
        optional = "" if parameter["required"].is_true else "?"
        # Swagger 2 gives a parameter's type in the parameter itself.
        return f"{label}{optional}: {self._type_in(parameter) or self._schemas.describe(parameter)}"

    def _outputs(self, operation: Part) -> str:
        outputs = []
        for status, declared in self._references.fields(operation["responses"]).items():
            if not status.startswith("x-"):
                response = self._references.follow(declared)
                described = UNKNOWN if response is None else self._type_in(response)
                outputs.append(f"{status}: {described}" if described else status)
        return f" -> {', '.join(outputs)}" if outputs else ""

    def _type_in(self, holder: Part) -> str:
        """The type of a parameter, a body or a response. It is empty if there is no schema."""
        content = self._references.fields(holder["content"])
        media = self._references.follow(
            content.get("application/json") or next(iter(content.values()), holder)
        )
        if media is None or (holder["content"].reference is not None and not content):
            return UNKNOWN
        return self._schemas.describe(media["schema"]) if media["schema"].fields() else ""
