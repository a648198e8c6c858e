"""Where in a step's code a question is asked."""

from __future__ import annotations

import dis
import inspect
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import dropwhile, takewhile
from types import FrameType

from prefect_agentcore._common import digest

_OWN_PACKAGE = __name__.partition(".")[0]


@dataclass(frozen=True)
class CallSite:
    """The lines that led from the body, or from one of its tools or tasks, to the call."""

    name: str
    is_in_loop: bool

    @classmethod
    def here(cls) -> CallSite:
        callers = dropwhile(lambda frame: _package_of(frame) == _OWN_PACKAGE, _stack())
        frames = list(takewhile(_is_users, callers))
        lines = [(frame.f_code.co_name, frame.f_lineno - frame.f_code.co_firstlineno) for frame in frames]
        return cls(digest(lines), any(map(_is_in_loop, frames)))


def _stack() -> Iterator[FrameType]:
    frame = inspect.currentframe()
    while frame:
        yield frame
        frame = frame.f_back


def _package_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def _is_users(frame: FrameType) -> bool:
    package = _package_of(frame)
    return package != _OWN_PACKAGE and package not in sys.stdlib_module_names


def _is_in_loop(frame: FrameType) -> bool:
    """Whether a jump leads back over the frame's line. Not by offset: a `while` test is compiled twice."""
    instructions = list(dis.get_instructions(frame.f_code))
    on_line = [
        each.offset for each in instructions if each.positions and each.positions.lineno == frame.f_lineno
    ]
    # An `await` jumps back too, with an instruction of its own.
    jumps = (each for each in instructions if "BACKWARD" in each.opname and "NO_INTERRUPT" not in each.opname)
    return any(jump.argval <= offset <= jump.offset for jump in jumps for offset in on_line)
