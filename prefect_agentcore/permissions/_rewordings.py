"""Commands that a deny or ask rule misses only because their options are arranged another way."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self


@dataclass(frozen=True)
class CommandShape:
    """The words of a rule such as `Bash(git push -f *)`, with the options in no order."""

    program: str
    operands: tuple[str, ...]
    options: frozenset[str]

    @classmethod
    def of(cls, pattern: str) -> Self | None:
        """None for a pattern that names one exact command, or has a wildcard inside a word."""
        words = re.sub(r":?\*$", " *", pattern).split()
        literal = [word for word in words if word != "*"]
        if words[0] == "*" or literal == words or any("*" in word for word in literal):
            return None
        operands = tuple(word for word in literal[1:] if not word.startswith("-"))
        return cls(os.path.basename(literal[0]), operands, _options(literal[1:]))

    def fits(self, arguments: Sequence[str]) -> bool:
        """Whether these arguments of the program may mean the same: `-n prod delete` is `delete`."""
        wanted, may_be_a_value = list(self.operands), False
        for word in arguments:
            if not wanted:
                break
            if word == wanted[0]:
                wanted.pop(0)
            elif not (word.startswith("-") or may_be_a_value):
                return False
            may_be_a_value = word.startswith("-") and "=" not in word
        return not wanted and self.options <= _options(arguments)


def _options(words: Iterable[str]) -> frozenset[str]:
    """Each option alone: `-rf` is `-r` and `-f`."""
    found: set[str] = set()
    for word in words:
        if re.fullmatch("-[A-Za-z]+", word):
            found.update(f"-{letter}" for letter in word[1:])
        elif word.startswith("-"):
            found.update([word, word.partition("=")[0]])
    return frozenset(found)
