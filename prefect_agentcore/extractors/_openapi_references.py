"""Following the `$ref`s of an OpenAPI document, within it and to other files of the work folder."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from prefect_agentcore._common import InvalidInputError, decode_text
from prefect_agentcore.extractors._json_or_yaml import load_document
from prefect_agentcore.extractors._per_file import Reading, read_source, short_line
from prefect_agentcore.results import is_file

_MAX_HOPS = 40
_ADDRESS = re.compile(r"([a-z][a-z0-9+.-]+:|//)", re.IGNORECASE)
_ABSOLUTE = re.compile(r"/|[a-z]:", re.IGNORECASE)


@dataclass(frozen=True)
class Part:
    """A value in a document, with the file that its references are relative to. What it lacks is empty."""

    value: Any
    path: str

    def __contains__(self, key: str) -> bool:
        return isinstance(self.value, dict) and key in self.value

    def __getitem__(self, key: str) -> Part:
        return Part(self.value[key] if key in self else None, self.path)

    def fields(self) -> dict[str, Part]:
        items = self.value.items() if isinstance(self.value, dict) else ()
        return {str(key): Part(value, self.path) for key, value in items}

    def elements(self) -> list[Part]:
        return [Part(value, self.path) for value in self.value] if isinstance(self.value, list) else []

    @property
    def text(self) -> str:
        return str(self.value or "")

    @property
    def is_true(self) -> bool:
        return self.text.lower() == "true"

    @property
    def reference(self) -> str | None:
        return self["$ref"].text if "$ref" in self else None


class Documents:
    """The JSON and YAML files of a work folder. Each is parsed once."""

    def __init__(self, reading: Reading) -> None:
        self._workdir = reading.workdir
        self._values: dict[str, Any] = {}
        self._errors: dict[str, str] = {}

    def text(self, path: str) -> str:
        return decode_text(read_source(self._workdir, path), path)

    def value(self, path: str) -> Any:
        if path not in self._values and path not in self._errors:
            try:
                if not is_file(self._workdir, path):
                    raise InvalidInputError(f"there is no file {path}")
                self._values[path] = load_document(self.text(path), path)
            except InvalidInputError as error:
                self._errors[path] = str(error)
            except RecursionError:
                self._errors[path] = f"{path} is nested too deeply to read."
        if path in self._errors:
            raise InvalidInputError(self._errors[path])
        return self._values[path]

    def is_inside(self, path: str) -> bool:
        """Whether a normalised path stays in the work folder, also through links. It need not exist."""
        if path.partition("/")[0] == ".." or _ABSOLUTE.match(path) or "\0" in path:
            return False
        return Path(os.path.realpath(self._workdir / path)).is_relative_to(os.path.realpath(self._workdir))


class References:
    """Follows the references that start from one document, and notes those that lead nowhere."""

    def __init__(self, root: Part, documents: Documents, depends_on: Callable[[str, str], None]) -> None:
        self.root = root
        self.problems: list[str] = []
        """One for each time that a reference could not be followed."""
        self._documents = documents
        self._depends_on = depends_on
        self._files = {root.path: root}
        self._hops_left = _MAX_HOPS

    def follow(self, part: Part) -> Part | None:
        """What a part stands for, which is itself if it is no reference. None if that cannot be known."""
        chain, complete = self._chain(part)
        return chain[-1] if complete else None

    def fields(self, part: Part) -> dict[str, Part]:
        """The fields of what a part stands for, and those that are written beside its `$ref`."""
        chain, _ = self._chain(part)
        fields = {key: value for link in reversed(chain) for key, value in link.fields().items()}
        fields.pop("$ref", None)
        return fields

    def _chain(self, part: Part) -> tuple[list[Part], bool]:
        chain = [part]
        self._hops_left = _MAX_HOPS
        try:
            while chain[-1].reference is not None:
                chain.append(self._target(chain[-1]))
        except InvalidInputError as error:
            self.problems.append(f"{_shown(chain[-1].reference or '')} ({str(error).removesuffix('.')})")
            return chain, False
        return chain, True

    def _target(self, part: Part) -> Part:
        self._hops_left -= 1
        if self._hops_left < 0:
            raise InvalidInputError(f"it loops, or takes over {_MAX_HOPS} hops")
        target = self._file(file_of(part))
        for key in pointer_of(part):
            # A split document may hold a whole section, such as its components, by reference.
            while key not in target and target.reference is not None:
                target = self._target(target)
            target = _child(target, key)
        if target.value is None:
            raise InvalidInputError("nothing is there")
        return target

    def _file(self, path: str | None) -> Part:
        if path is None:
            raise InvalidInputError("a URL is never fetched")
        if path not in self._files:
            if not self._documents.is_inside(path):
                raise InvalidInputError("it leads out of the work folder")
            self._depends_on(self.root.path, path)
            self._files[path] = Part(self._documents.value(path), path)
        return self._files[path]


def file_of(part: Part) -> str | None:
    """The path that a reference names, from the work folder. None for a URL."""
    location = (part.reference or "").partition("#")[0].strip()
    if not location:
        return part.path
    if _ADDRESS.match(location):
        return None
    location = unquote(location).replace("\\", "/")
    if _ABSOLUTE.match(location):
        return location
    return posixpath.normpath(posixpath.join(posixpath.dirname(part.path), location))


def pointer_of(part: Part) -> list[str]:
    """The keys that a reference names within its file."""
    fragment = unquote((part.reference or "").partition("#")[2]).removeprefix("/")
    keys = fragment.split("/") if fragment else []
    return [key.replace("~1", "/").replace("~0", "~") for key in keys]


def _child(part: Part, key: str) -> Part:
    if isinstance(part.value, list) and re.fullmatch("[0-9]{1,9}", key) and int(key) < len(part.value):
        return Part(part.value[int(key)], part.path)
    return part[key]


def _shown(reference: str) -> str:
    """Without the password or the query that a URL may hold."""
    return short_line(re.sub(r"(?<=//)[^/]*@|\?[^#]*", "", reference), 200)
