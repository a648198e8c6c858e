"""The report, as JSON and as Markdown."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from prefect_agentcore.results import Fact

_SECTIONS = {
    "use": "Code and docs that still use the old API",
    "risk": "New risks",
    "api": "Public API removed or changed",
}
_MAX_SHOWN = 200


def build_report(root: Path, base: Mapping[str, str | None], facts: Iterable[Fact]) -> dict[str, Any]:
    """Gather what the earlier steps recorded."""
    facts = list(facts)
    changes = [fact for fact in facts if fact.kind == "change"]
    findings = [fact for fact in facts if fact.kind in _SECTIONS]
    findings.sort(
        key=lambda fact: (list(_SECTIONS).index(fact.kind), fact.path, int(fact.attrs["line"]), fact.name)
    )
    return {
        "version": 1,
        "repo": str(root),
        "since": base["since"],
        "commit": base["commit"],
        "changed_files": len(changes),
        "findings": [
            {
                "kind": fact.kind,
                "subject": fact.attrs["subject"],
                "message": fact.attrs["message"],
                "file": fact.path,
                "line": int(fact.attrs["line"]),
                # What was removed has a line only in the old version.
                "at": base["since"] if fact.attrs.get("change") == "removed" else None,
            }
            for fact in findings
        ],
        "skipped": [
            {"file": fact.path, "problem": fact.attrs["problem"]}
            for fact in changes
            if "problem" in fact.attrs
        ],
    }


def to_markdown(report: Mapping[str, Any]) -> str:
    """Markdown that reads well in a terminal too. The repository's text appears only as literal text."""
    files = _count(report["changed_files"], "Python file")
    scope = f"{files} changed since {_code(report['since'])}."
    if report["since"] is None:
        scope = f"There is no earlier commit to compare with, so everything counts as new: {files}."
    blocks = [
        f"# Review of {_code(Path(report['repo']).name)}",
        f"{scope} {_count(len(report['findings']), 'finding')}.",
    ]
    for kind, title in _SECTIONS.items():
        bullets = [_bullet(finding) for finding in report["findings"] if finding["kind"] == kind]
        blocks += _section(title, bullets)
    if skipped := [f"- {_code(each['file'])}: {_code(each['problem'])}" for each in report["skipped"]]:
        blocks += _section("Files that could not be parsed, and were not reviewed", skipped)
    return "\n\n".join(blocks)


def _section(title: str, bullets: list[str]) -> list[str]:
    rest = [f"- And {len(bullets) - _MAX_SHOWN} more, which `--json` lists."] if bullets[_MAX_SHOWN:] else []
    return [f"## {title}", "\n".join([*bullets[:_MAX_SHOWN], *rest]) or "None."]


def _bullet(finding: Mapping[str, Any]) -> str:
    place = _code(f"{finding['file']}:{finding['line']}") + (
        f" at {_code(finding['at'])}" if finding["at"] else ""
    )
    words = re.findall(r"(`[^`]+`|\S+?)([.,;]?)(?: |$)", finding["message"])
    message = " ".join(_word(word) + punctuation for word, punctuation in words)
    return f"- {place}, {_code(finding['subject'])}: {message}"


def _word(word: str) -> str:
    """A message quotes the repository between backticks, but what it quotes may hold backticks too."""
    return word if re.fullmatch(r"[A-Za-z-]+", word) else _code(word.strip("`") or word)


def _code(text: object) -> str:
    """A code span that nothing inside it can close, without characters that could drive a terminal."""
    shown = "".join(each if each.isprintable() else ascii(each)[1:-1] for each in str(text))
    fence = "`" * max([1, *(len(run) + 1 for run in re.findall("`+", shown))])
    return f"{fence} {shown} {fence}" if "`" in shown else f"{fence}{shown}{fence}"


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
