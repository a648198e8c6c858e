"""Which tools run commands or open files, and in which of their arguments."""

import os
import re
import shlex
from collections.abc import Iterator, Mapping
from typing import Literal
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict, Field

from prefect_agentcore.permissions._calls import ToolCall
from prefect_agentcore.permissions._effects import CallEffects, located
from prefect_agentcore.permissions._shell import read_shell

Kind = Literal["shell", "read", "search", "edit", "fetch"]

# A rule that names one of these applies to every tool of the kind.
FAMILIES: dict[Kind, str] = {
    "shell": "Bash",
    "read": "Read",
    "search": "Read",
    "edit": "Edit",
    "fetch": "WebFetch",
}
_FOLDER_ARGUMENTS = ("cwd", "workdir", "working_dir", "working_directory", "directory")
_SHELL_EXTRAS = ("args", "argv", "arguments", "env", "environment", "stdin")
_LEAVES_ITS_FOLDER = re.compile(r"(^|[{,])[/~]|(^|[/{,])\.\.($|[/},])")
_PATH_ARGUMENT = re.compile(r"(\w+_)?(path|file|filename|dir|directory|folder)s?", re.IGNORECASE)
_MAX_PATH_CHARS = 4096


class ToolSpec(BaseModel):
    """What a tool does, so that patterns can apply to it."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    kind: Kind = Field(description="A `search` tool reads everything beneath its path; `read` only the path.")
    arguments: tuple[str, ...] = Field(
        min_length=1, description="The arguments that hold its command, paths or URL."
    )


def _specs(names: str, kind: Kind, *arguments: str) -> dict[str, ToolSpec]:
    return dict.fromkeys(names.split(), ToolSpec(kind=kind, arguments=arguments))


DEFAULT_TOOLS: Mapping[str, ToolSpec] = {
    **_specs("Bash bash shell run_command", "shell", "command"),
    **_specs("Read read_file LS", "read", "file_path", "path"),
    **_specs("Grep Glob", "search", "path"),
    **_specs("Edit Write MultiEdit edit_file write_file", "edit", "file_path", "path"),
    **_specs("NotebookEdit", "edit", "notebook_path"),
    **_specs("WebFetch", "fetch", "url"),
}


def effects_of(call: ToolCall, spec: ToolSpec | None, cwd: str, *, max_command_chars: int) -> CallEffects:
    """What `call` would run and touch."""
    effects = CallEffects(arguments=call.arguments)
    others = {name: value for name, value in call.arguments.items() if not (spec and name in spec.arguments)}
    moved = [value for name in _FOLDER_ARGUMENTS if isinstance(value := others.get(name), str)]
    folders = [cwd, *located(moved, [cwd])]
    if spec is None:
        _undeclared(call.arguments, folders, effects)
        return effects
    values = [value for name in spec.arguments if (value := call.arguments.get(name)) not in (None, "", [])]
    if not values and spec.kind == "search":
        values = ["."]
    if not values:
        effects.doubts.append(f"the call has no {' or '.join(spec.arguments)}")
    if spec.kind == "shell":
        effects.doubts += [f"the call's {name} is not analysed" for name in _SHELL_EXTRAS if others.get(name)]
    elif spec.kind == "search":
        wildcards = others.get("pattern" if call.tool == "Glob" else "glob")
        if any(_LEAVES_ITS_FOLDER.search(text) for _, text in _texts("", wildcards)):
            effects.doubts.append("its wildcard leads out of the folder that is searched")
    for value in values:
        texts = value if isinstance(value, list) else [value]
        if not all(isinstance(text, str) and "\0" not in text for text in texts):
            effects.doubts.append("an argument is not plain text")
        elif spec.kind == "shell":
            line = value if isinstance(value, str) else shlex.join(value)
            if len(line) > max_command_chars:
                effects.doubts.append("the command is too long to analyse")
            else:
                effects.lines.append(line.strip())
                effects.runs.append(line.strip())
                read_shell(line, folders, effects)
        elif spec.kind == "fetch":
            _urls(texts, effects)
        else:
            paths = located(texts, folders)
            effects.reads += paths
            effects.may_read += located((text.strip() for text in texts if text != text.strip()), folders)
            effects.writes += paths if spec.kind == "edit" else []
            effects.read_trees += paths if spec.kind == "search" else []
    return effects


def _urls(urls: list[str], effects: CallEffects) -> None:
    for url in urls:
        try:
            parts = urlsplit(url)
        except ValueError:
            parts = urlsplit("")
        effects.hosts.append((parts.hostname or "").rstrip("."))
        # Clients disagree about the host when the address holds a backslash, an escape or a user.
        if parts.scheme not in ("http", "https") or not re.fullmatch(r"[A-Za-z0-9.:\[\]-]+", parts.netloc):
            effects.doubts.append("the address is not a plain web address")


def _undeclared(arguments: Mapping[str, object], folders: list[str], effects: CallEffects) -> None:
    """Nobody said what this tool does, so any short text may be a path."""
    for name, text in _texts("", arguments):
        if len(text) > _MAX_PATH_CHARS:
            continue
        effects.mention(text, folders)
        paths = located([text], folders)
        if _PATH_ARGUMENT.fullmatch(name):
            effects.reads += paths
            effects.may_write += paths
            effects.read_trees += filter(os.path.isdir, paths)
        else:
            effects.may_read += paths


def _texts(name: str, value: object) -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield name, value
    elif isinstance(value, Mapping):
        for key, item in value.items():
            yield from _texts(key, item)
    elif isinstance(value, list):
        for item in value:
            yield from _texts(name, item)
