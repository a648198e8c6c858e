"""Commands that are given a folder, or none, and choose for themselves which files in it to change."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from prefect_agentcore.permissions._effects import Sweep, located
from prefect_agentcore.permissions._paths import aliases

_PYTHON = (".py", ".pyi", ".ipynb")
_SCRIPTS = (".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx", ".mts", ".cts", ".vue", ".svelte")
_WEB = (*_SCRIPTS, ".json", ".jsonc", ".css", ".scss", ".less", ".html", ".md", ".mdx", ".yml", ".yaml")
_GIT = frozenset({".git"})
_INSTALLED = _GIT | {".venv", "node_modules"}
_REWRITES = "--(fix|write|in-place)"
_ONLY_REPORTS = "--(check|check-only|diff|help|version)"
_TAKES_NO_VALUE = re.compile(f"{_REWRITES}|-[dfiqrvwx]+|--(force|hard|quiet|verbose|unsafe-fixes|[^=]*=.*)?")


@dataclass(frozen=True)
class _Formatter:
    """`writes` and `reports` are regular expressions for an argument. With no `writes`, it always does."""

    suffixes: tuple[str, ...]
    writes: str = ""
    reports: str = _ONLY_REPORTS
    whole_project: bool = False


_FORMATTERS = {
    "ruff format": _Formatter((*_PYTHON, ".md")),
    "ruff check": _Formatter(_PYTHON, "--(fix|fix-only|add-noqa(=.*)?)"),
    "black": _Formatter(_PYTHON),
    "isort": _Formatter(_PYTHON, reports=f"{_ONLY_REPORTS}|-c"),
    **dict.fromkeys(["autoflake", "autopep8", "yapf"], _Formatter(_PYTHON, "--in-place|-[a-hj-z]*i[a-z]*")),
    "prettier": _Formatter(_WEB, "--write|-w", reports="--help"),
    "eslint": _Formatter(_SCRIPTS, "--fix"),
    **dict.fromkeys(["gofmt", "goimports"], _Formatter((".go",), "-w")),
    **dict.fromkeys(["go fmt", "go fix"], _Formatter((".go",))),
    **dict.fromkeys(["cargo fmt", "cargo fix"], _Formatter((".rs",), whole_project=True)),
    "cargo clippy": _Formatter((".rs",), "--fix", whole_project=True),
    "terraform fmt": _Formatter((".tf", ".tfvars", ".hcl"), reports="-check|-write=false"),
}


def formatter_sweeps(program: str, arguments: Sequence[str], folders: Collection[str]) -> list[Sweep]:
    """What a formatter or a fixer may rewrite. One that we do not know is told by its arguments."""
    program = program.partition("@")[0]  # As in `uvx ruff@latest`.
    subcommand = next((word for word in arguments if f"{program} {word}" in _FORMATTERS), None)
    formatter = _FORMATTERS.get(f"{program} {subcommand}" if subcommand else program)
    if formatter is None:
        rewrites = _has(_REWRITES, arguments) or _has("fmt|format|fix", arguments[:1])
        return [Sweep(path, _INSTALLED) for path in located(arguments, folders)] if rewrites else []
    if _has(formatter.reports, arguments) or (formatter.writes and not _has(formatter.writes, arguments)):
        return []
    rest = list(arguments)
    if subcommand:
        rest.remove(subcommand)
    targets = checkouts(folders) if formatter.whole_project else _targets(rest, folders)
    return [Sweep(path, _INSTALLED, formatter.suffixes) for path in targets]


def git_sweeps(command: Sequence[str], folders: Collection[str]) -> list[Sweep]:
    """Where a subcommand discards or moves files. Which of them git tracks or ignores is not looked up."""
    subcommand, *arguments = command or [""]
    options = arguments[: arguments.index("--")] if "--" in arguments else arguments
    # What follows `-e` is a pattern, whatever it looks like.
    dry = _has("-[dfqrxX]*n[dfqrxX]*|--dry-run", options) and not _has(r"-\w*e|--(e[a-z]*|no-d.*)", options)
    targets: list[str] = []
    match subcommand:
        case "clean" | "rm" | "mv" if not (dry or _has("--cached", options)):
            targets = _targets(arguments, folders)
        case "restore" if _has(r"-[Sq]*W\w*|--w.*", options) or not _has("-S|--staged", options):
            targets = _targets(arguments, folders)
        case "checkout" | "switch" if _has("-q*f[fq]*|--(force|discard-changes)", options):
            targets = _targets(arguments, folders) if "--" in arguments else checkouts(folders)
        case "checkout" if not _has("-[bB]|--orphan", options):
            targets = _named(arguments, folders)
        case "reset" if _has("--(ha|har|hard|merge)", options):
            targets = checkouts(folders)
        case "stash" if _has(r"-[kq]*[ua]\w*|--(all|inc.*)", options) and "show" not in options[:1]:
            targets = checkouts(folders)
    return [Sweep(path, _GIT) for path in targets]


def _has(pattern: str, arguments: Sequence[str]) -> bool:
    return any(re.fullmatch(pattern, word) for word in arguments)


def _targets(arguments: Sequence[str], folders: Collection[str]) -> list[str]:
    """The paths that are named, and the working folder unless one of them is surely no option's value."""
    names_a_path = any(
        not word.startswith("-") and (not before.startswith("-") or _TAKES_NO_VALUE.fullmatch(before))
        for before, word in zip(["", *arguments], arguments, strict=False)
    )
    return [*_named(arguments, folders), *([] if names_a_path else folders)]


def _named(arguments: Sequence[str], folders: Collection[str]) -> list[str]:
    return [path for word in arguments if not word.startswith("-") for path in _roots(word, folders)]


def _roots(word: str, folders: Collection[str]) -> Iterator[str]:
    """Where an operand starts that the program may expand itself: `src/**/*.ts`, `./...`, git's `:/`."""
    if word.startswith(":"):
        yield from checkouts(folders)
    elif wildcard := re.search(r"[*?\[{]|\.\.\.$", word):
        yield from located([os.path.dirname(word[: wildcard.start()]) or "."], folders)
    else:
        yield from located([word], folders)


def checkouts(folders: Collection[str]) -> list[str]:
    """The top of the git checkout that each folder is in, or else the folder."""
    return [next((top for top in _upwards(f) if os.path.lexists(f"{top}/.git")), f) for f in folders]


def _upwards(folder: str) -> Iterator[str]:
    folder = aliases(folder)[-1]
    while folder != "/":
        yield folder
        folder = os.path.dirname(folder)
