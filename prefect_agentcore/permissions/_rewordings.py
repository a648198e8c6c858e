"""Commands that a deny or ask rule misses only because their options are arranged or spelt another way."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

_Synonyms = Mapping[str, Sequence[str]]


def _synonyms(text: str) -> _Synonyms:
    """`D=delete+force` says that `-D` stands for `--delete --force`."""
    pairs = (entry.split("=") for entry in text.split())
    return {f"-{letter}": [f"--{name}" for name in names.split("+")] for letter, names in pairs}


# What a letter is taken to mean, unless its program is listed below with another meaning.
_CONVENTIONAL = _synonyms("r=recursive R=recursive f=force a=all y=yes g=global")
_OWN = {
    command: _synonyms(text)
    for commands, text in {
        "rm": "d=dir",
        "cp, rsync": "a=archive",
        "ln": "s=symbolic",
        "sed": "i=in-place",
        "tar": "x=extract c=create f=file P=absolute-names",
        "curl": "k=insecure d=data F=form T=upload-file X=request o=output O=remote-name u=user L=location",
        "wget": "O=output-document",
        "git add": "A=all",
        "git branch": "d=delete D=delete+force m=move M=move+force r=remotes",
        "git commit": "n=no-verify",
        "git push, git tag": "d=delete",
        "git rebase": "i=interactive x=exec",
        "git stash": "u=include-untracked",
        "docker, podman": "v=volume p=publish u=user e=env d=detach",
        "docker compose, docker-compose, docker rm": "v=volumes",
        "kubectl, helm": "n=namespace A=all-namespaces f=filename",
        "pip, pip3, uv": "U=upgrade e=editable i=index-url r=requirement",
    }.items()
    for command in commands.split(", ")
}
_REFSPEC_OPTIONS = {"+": "--force", ":": "--delete"}


@dataclass(frozen=True)
class CommandShape:
    """The words of a rule such as `Bash(git push -f *)`, with the options in no order and by long name."""

    program: str
    operands: tuple[str, ...]
    options: frozenset[str]
    synonyms: _Synonyms
    exact: bool

    @classmethod
    def of(cls, pattern: str, home: str) -> Self | None:
        """None for a pattern that has a wildcard inside a word."""
        words = re.sub(r"(: *)?\*$", " *", pattern).split()
        literal = [word for word in words if word != "*"]
        if words[0] == "*" or any("*" in word for word in literal):
            return None
        program = os.path.basename(literal[0])
        operands = tuple(with_home(word, home) for word in _operands(literal[1:]))
        subcommand = " ".join([program, *operands[:1]])
        synonyms = {**_CONVENTIONAL, **_OWN.get(program, {}), **_OWN.get(subcommand, {})}
        return cls(program, operands, _options(literal[1:], synonyms), synonyms, exact=literal == words)

    def fits(self, arguments: Sequence[str]) -> bool:
        """Whether these arguments of the program may mean the same: `-n prod delete` is `delete`."""
        if self.exact:
            return _operands(arguments) == self.operands and self._given(arguments) == self.options
        wanted, may_be_a_value = list(self.operands), False
        for word in arguments:
            if not wanted:
                break
            if word == wanted[0]:
                wanted.pop(0)
            elif not (word.startswith("-") or may_be_a_value):
                return False
            may_be_a_value = word.startswith("-") and "=" not in word
        return not wanted and self.options <= self._given(arguments)

    def _given(self, arguments: Sequence[str]) -> frozenset[str]:
        if (self.program, *self.operands[:1]) == ("git", "push"):
            arguments = [_REFSPEC_OPTIONS.get(word[:1], word) for word in arguments]
        whole = self.options.union(*self.synonyms.values())
        found: set[str] = set()
        for option in _options(arguments, self.synonyms):
            # Many programs take any start of a long option for all of it.
            may_be_cut = re.match(r"--\w", option) and option not in whole
            found.update(
                [name for name in self.options if may_be_cut and name.startswith(option)] or [option]
            )
        return frozenset(found)


def with_home(word: str, home: str) -> str:
    """A word of a rule, as the shell would expand it."""
    return re.sub(r"^(~|\$HOME|\$\{HOME\})(?=/|$)", lambda _: home, word)


def _operands(words: Iterable[str]) -> tuple[str, ...]:
    return tuple(word for word in words if not word.startswith("-"))


def _options(words: Iterable[str], synonyms: _Synonyms) -> frozenset[str]:
    """Each option alone: `-rf` is `--recursive` and `--force`."""
    found: set[str] = set()
    for word in words:
        if re.fullmatch("-[A-Za-z]+", word):
            found.update(f"-{letter}" for letter in word[1:])
        elif re.match("-[A-Za-z]", word):  # Its value is attached, as in `-i.bak`.
            found.update([word, word.partition("=")[0], word[:2]])
        elif word.startswith("-"):
            found.update([word, word.partition("=")[0]])
    return frozenset(name for option in found for name in synonyms.get(option, [option]))
