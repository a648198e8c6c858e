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


def list_findings(base: Mapping[str, str | None], facts: Iterable[Fact]) -> list[dict[str, Any]]:
    """The findings among the facts, in the report's order."""
    findings = [fact for fact in facts if fact.kind in _SECTIONS]
    findings.sort(
        key=lambda fact: (list(_SECTIONS).index(fact.kind), fact.path, int(fact.attrs["line"]), fact.name)
    )
    return [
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
    ]


def build_report(
    root: Path,
    base: Mapping[str, str | None],
    facts: Iterable[Fact],
    model: str | None = None,
    opinions: Iterable[Mapping[str, Any]] = (),
) -> dict[str, Any]:
    """Gather what the earlier steps recorded."""
    facts = list(facts)
    changes = [fact for fact in facts if fact.kind == "change"]
    findings = list_findings(base, facts)
    for opinion in opinions:
        findings[opinion["finding"] - 1]["triage"] = {name: opinion[name] for name in ("verdict", "reason")}
    return {
        "version": 1,
        "repo": str(root),
        "since": base["since"],
        "commit": base["commit"],
        "model": model,
        "changed_files": len(changes),
        "findings": findings,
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
    if report.get("model") and report["findings"]:
        triaged = sum("triage" in finding for finding in report["findings"])
        blocks.append(f"{_code(report['model'])} triaged {triaged} of them. Its opinions are not verified.")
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
    bullet = f"- {place}, {_code(finding['subject'])}: {message}"
    if opinion := finding.get("triage"):
        bullet += f"\n  - Triage: **{opinion['verdict']}**, {_code(opinion['reason'] or 'no reason given')}"
    return bullet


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
