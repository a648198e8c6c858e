"""Tokens and cost: what calls used, and the caps on a run's total."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class Usage:
    """What some model calls used. Two of them can be added.

    Attributes:
        calls: How many calls.
        input_tokens: The tokens sent, cached ones included.
        output_tokens: The tokens received.
        known_cost: US dollars, for the calls whose price is known.
        unpriced_calls: How many calls have no known price.
    """

    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    known_cost: float = 0
    unpriced_calls: int = 0

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    @property
    def cost(self) -> float | None:
        """US dollars, or None if any call's price is unknown."""
        return None if self.unpriced_calls else self.known_cost

    def __add__(self, other: Usage) -> Usage:
        return Usage(**{name: mine + getattr(other, name) for name, mine in vars(self).items()})

    def __str__(self) -> str:
        tokens = f"{self.input_tokens:,} in, {self.output_tokens:,} out"
        return f"{self.calls} call(s), {tokens}, {price_text(self)}"


def _dollars(amount: float) -> str:
    """To four decimals, or for less than they can show, as far as its first two digits."""
    if 0 < amount < 0.0001:
        decimals = 1 - math.floor(math.log10(amount))
        return f"${amount:.{decimals}f}".rstrip("0")
    return f"${amount:.4f}"


def price_text(usage: Usage) -> str:
    known = _dollars(usage.known_cost)
    if not usage.unpriced_calls:
        return known
    return f"{known} + unknown" if usage.known_cost else "cost unknown"


def one_call(input_tokens: int, output_tokens: int, cost: float | None) -> Usage:
    return Usage(
        calls=1,
        input_tokens=input_tokens,
        output_tokens=output_tokens,
        known_cost=cost or 0,
        unpriced_calls=int(cost is None),
    )


def total(usages: Iterable[Usage]) -> Usage:
    return sum(usages, Usage())


@dataclass(frozen=True, kw_only=True)
class Bill:
    """What a run, or one of its steps, has used in all its attempts.

    Attributes:
        paid: The calls that were made.
        reused: The calls that were spared, by replaying an answer or by reusing another run's step.
        steps: For a run, the bill of each step that has one, by label.
        models: For a run, the bill of each model, by the name that its answers give.
    """

    paid: Usage = field(default_factory=Usage)
    reused: Usage = field(default_factory=Usage)
    steps: Mapping[str, Bill] = field(default_factory=dict)
    models: Mapping[str, Bill] = field(default_factory=dict)


def by_group(bill: Bill, groups: Mapping[str, str]) -> Bill:
    """The bill with the steps that `groups` names summed under their group's label."""
    steps: dict[str, Bill] = {}
    for label, own in bill.steps.items():
        so_far = steps.get(groups.get(label, label), Bill())
        steps[groups.get(label, label)] = Bill(paid=so_far.paid + own.paid, reused=so_far.reused + own.reused)
    return replace(bill, steps=steps)


def bill_rows(bill: Bill) -> list[tuple[str, str, str]]:
    """The whole run and then each step, with what it paid and what it reused."""
    parts = {"(all steps)": bill, **bill.steps}
    return [(label, _shown(part.paid), _shown(part.reused)) for label, part in parts.items()]


def _shown(usage: Usage) -> str:
    return str(usage) if usage.calls else "-"


@dataclass(frozen=True)
class Cap:
    """A limit that a run has reached."""

    name: Literal["max_tokens", "max_cost", "max_seconds"]
    limit: float
    used: float

    def __str__(self) -> str:
        if self.name == "max_tokens":
            used = f"It has used {self.used:,} tokens of its max_tokens, {self.limit:,}."
            return f"{used} Raise that with `resume --max-tokens`."
        if self.name == "max_cost":
            used = f"It has cost {_dollars(self.used)}, and max_cost is {self.limit:g}."
            return f"{used} Raise that with `resume --max-cost`."
        return f"It used up its max_seconds of {self.limit:g}."


@dataclass
class Meter:
    """A run's spending against its caps. A step in another process knows only what was spent when it left."""

    max_tokens: int | None = None
    max_cost: float | None = None
    by_execution: dict[str, Usage] = field(default_factory=dict)

    def exceeded(self) -> Cap | None:
        if self.max_tokens is None and self.max_cost is None:
            return None
        spent = total(self.by_execution.copy().values())
        if self.max_tokens is not None and spent.tokens >= self.max_tokens:
            return Cap("max_tokens", self.max_tokens, spent.tokens)
        if self.max_cost is not None and spent.known_cost >= self.max_cost:
            return Cap("max_cost", self.max_cost, spent.known_cost)
        return None

    def __reduce__(self) -> tuple[object, ...]:
        return Meter, (self.max_tokens, self.max_cost, self.by_execution.copy())
