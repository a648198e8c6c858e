"""What a call would run and touch, as far as can be told without running it."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from prefect_agentcore.permissions._paths import home_expanded

_PATH_LIKE = re.compile(r"[\w.~/+-]+")


@dataclass(frozen=True)
class Sweep:
    """A folder in which a program chooses what to change.

    Attributes:
        folder: Where it starts.
        skipped: The names of folders beneath it that the program leaves alone.
        suffixes: How the names of the files that it changes end.
    """

    folder: str
    skipped: frozenset[str]
    suffixes: tuple[str, ...] = ("",)


@dataclass(frozen=True)
class FileUse:
    """All the paths that a routine command reads, and those that it changes."""

    reads: Sequence[str] = ()
    writes: Sequence[str] = ()


@dataclass(frozen=True)
class Command:
    """A command that needs an allow rule.

    Attributes:
        spellings: What a rule about commands may match.
        file_use: What rules about paths would have to cover instead, if the command is a routine one.
    """

    spellings: tuple[str, ...]
    file_use: FileUse | None


@dataclass
class CallEffects:
    """What one tool call would run and touch.

    Paths are absolute, but not normalised: `link/..` is not `.`.

    Attributes:
        arguments: The call's own, for rules about a parameter.
        lines: The shell lines, as they were written.
        commands: Each command that needs an allow rule.
        runs: Every spelling of everything that runs, for deny and ask rules.
        argvs: The words of everything that runs.
        reads: Paths that are opened or named as operands.
        writes: Paths that are changed.
        redirects: Where output is sent, by the shell or by an option. No rule about a command covers it.
        inputs: The files that the shell opens for a command to read.
        has_redirects: Whether there is any redirect, also between streams.
        has_globs: Whether any wildcard was expanded against the disk.
        may_read: Paths that are only mentioned, as in inline code or a message.
        may_write: Operands of programs that we know nothing about.
        read_trees: Folders whose whole contents may be read.
        write_trees: Folders whose whole contents may be changed.
        sweeps: Folders in which some of the files may be changed.
        executed: Files that are run as programs or scripts.
        hosts: Hosts that are fetched from.
        doubts: Why we cannot tell what runs. No allow rule matches such a call.
        blind_spots: Why we cannot tell what a known program will do. They matter if anything is forbidden.
    """

    arguments: Mapping[str, object] = field(default_factory=dict)
    lines: list[str] = field(default_factory=list)
    commands: list[Command] = field(default_factory=list)
    runs: list[str] = field(default_factory=list)
    argvs: list[Sequence[str]] = field(default_factory=list)
    reads: list[str] = field(default_factory=list)
    writes: list[str] = field(default_factory=list)
    redirects: list[str] = field(default_factory=list)
    inputs: list[str] = field(default_factory=list)
    has_redirects: bool = False
    has_globs: bool = False
    may_read: list[str] = field(default_factory=list)
    may_write: list[str] = field(default_factory=list)
    read_trees: list[str] = field(default_factory=list)
    write_trees: list[str] = field(default_factory=list)
    sweeps: list[Sweep] = field(default_factory=list)
    executed: list[str] = field(default_factory=list)
    hosts: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    blind_spots: list[str] = field(default_factory=list)

    def mention(self, text: str, folders: Iterable[str]) -> None:
        """Note everything in `text` that could be a path."""
        words = _PATH_LIKE.findall(text)
        self.may_read += located(dict.fromkeys([*words, *(word.rstrip(".") for word in words)]), folders)


def located(names: Iterable[str], folders: Iterable[str]) -> list[str]:
    """Each name as it would be found from each of `folders`."""
    return [os.path.join(folder, home_expanded(name)) for name in names if name for folder in folders]
