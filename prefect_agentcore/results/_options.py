"""How entries are shown: the settings of a ledger, and what one step changes of them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from prefect_agentcore._common import InvalidInputError

EVERY_STEP = "*"
MIN_ENTRY_CHARS = 80
"""Room for a heading and a count of what did not fit."""


@dataclass(frozen=True, kw_only=True)
class Settings:
    window: int = 2
    max_chars: int = 12_000
    max_entry_chars: int = 4_000
    max_compact_chars: int = 400
    refresh: bool = True


@dataclass(frozen=True, kw_only=True)
class SummaryOptions:
    """What to ask of a summariser.

    Attributes:
        instructions: What the summary should say.
        max_chars: A longer answer is cut.
        schema: The JSON Schema of the answer. By default, one string named `summary`.
    """

    instructions: str = "Say what was decided, and why."
    max_chars: int = 600
    schema: Mapping[str, Any] | None = None

    def __post_init__(self) -> None:
        _check_number("max_chars", self.max_chars, least=1)


@dataclass(frozen=True, kw_only=True)
class EntryOptions:
    """How later steps see one step's entry. What is left as None comes from the ledger's settings.

    Attributes:
        full_for: Steps that see it in full however far away they are, and lose it last to the
            budget; or `"*"`, to show it in full to every step.
        omit_for: Steps whose prompt leaves it out. Their queries still find its facts.
        window: Steps at most this many edges later see it in full, and the others by names only.
        max_chars: The most characters in its full form.
        max_compact_chars: The most characters in its names-only form.
        refresh: Whether to read its files again when a later step changes them.
        summary: Ask the run's summariser for a note: True, instructions, or `SummaryOptions`.
    """

    full_for: str | Sequence[str] = ()
    omit_for: str | Sequence[str] = ()
    window: int | None = None
    max_chars: int | None = None
    max_compact_chars: int | None = None
    refresh: bool | None = None
    summary: bool | str | SummaryOptions | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "full_for", step_names(self.full_for, "full_for"))
        object.__setattr__(self, "omit_for", step_names(self.omit_for, "omit_for"))
        _check_number("window", self.window, least=0)
        _check_number("max_chars", self.max_chars, least=MIN_ENTRY_CHARS)
        _check_number("max_compact_chars", self.max_compact_chars, least=MIN_ENTRY_CHARS)
        if not isinstance(self.summary, bool | str | SummaryOptions | None):
            raise InvalidInputError("summary must be True, a string of instructions, or SummaryOptions.")


@dataclass(frozen=True, kw_only=True)
class Display:
    """A step's options with the gaps filled in from the ledger's settings."""

    full_for: tuple[str, ...] = ()
    omit_for: tuple[str, ...] = ()
    window: int
    max_chars: int
    max_compact_chars: int
    refresh: bool

    @classmethod
    def of(cls, options: EntryOptions, settings: Settings) -> Display:
        return cls(
            full_for=tuple(options.full_for),
            omit_for=tuple(options.omit_for),
            window=settings.window if options.window is None else options.window,
            max_chars=options.max_chars or settings.max_entry_chars,
            max_compact_chars=options.max_compact_chars or settings.max_compact_chars,
            refresh=settings.refresh if options.refresh is None else options.refresh,
        )


def summary_options(options: EntryOptions) -> SummaryOptions | None:
    if isinstance(options.summary, SummaryOptions) or not options.summary:
        return options.summary or None
    return SummaryOptions() if options.summary is True else SummaryOptions(instructions=options.summary)


def step_names(steps: object, option: str) -> tuple[str, ...]:
    """Names, from one or several names, steps or tasks."""
    items = steps if isinstance(steps, Iterable) and not isinstance(steps, str) else [steps]
    names: list[Any] = [getattr(item, "name", item) for item in items]
    for name in names:
        if not isinstance(name, str):
            raise InvalidInputError(f"{option} takes steps, tasks or their names, not {name!r}.")
    return tuple(dict.fromkeys(names))


def _check_number(option: str, value: object, *, least: int) -> None:
    if value is not None and (type(value) is not int or value < least):
        raise InvalidInputError(f"{option} must be a whole number, at least {least}, not {value!r}.")
