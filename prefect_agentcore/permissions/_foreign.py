"""What a shared settings file holds for another program. It is passed over, and a slip of ours is not."""

import re
import warnings
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from typing import Any

from prefect_agentcore._common import InvalidPolicyError, shorten
from prefect_agentcore.permissions._patterns import parse_rule
from prefect_agentcore.permissions._tools import DEFAULT_TOOLS

_RULE = re.compile(r"\s*(?P<tool>[\w.*-]+)\(.+\)\s*", re.DOTALL)
_OFTEN_MISSPELT = ("bash", "read", "edit", "write", "webfetch")
_MAX_SHOWN_CHARS = 200


def without_foreign_keys(section: Mapping[str, Any], name: str, ours: Sequence[str]) -> dict[str, Any]:
    """The section without another program's options. A list may hold rules, so it stays and is refused."""
    kept = {}
    for key, value in section.items():
        if isinstance(value, list) or _is_like(key, ours):
            kept[key] = value
        else:
            warnings.warn(f"{name}.{key} is not a setting of this gate, and is passed over.", stacklevel=2)
    return kept


def without_foreign_rules(rules: object, field: str, declared_tools: object) -> object:
    """A file's list of rules, without those that only another program can follow."""
    if not isinstance(rules, list):
        return rules
    declared = declared_tools if isinstance(declared_tools, Mapping) else {}
    kept = []
    for rule in rules:
        if isinstance(rule, str) and _is_foreign(rule, declared, forbids=field != "allow"):
            shown = shorten(rule, _MAX_SHOWN_CHARS)
            warnings.warn(
                f"The {field} rule {shown!r} is not one that this gate can follow, and is passed over.",
                stacklevel=2,
            )
        else:
            kept.append(rule)
    return kept


def _is_foreign(rule: str, declared: Mapping[str, object], *, forbids: bool) -> bool:
    match = _RULE.fullmatch(rule)
    if match is None or match["tool"] in declared or _parses(rule, forbids=forbids):
        return False
    if not forbids:  # Without it, the gate is only stricter.
        return True
    # Other programs' tools have capitals. Any other name may be a tool that its owner forgot to declare.
    tool = match["tool"]
    return tool[0].isupper() and tool not in DEFAULT_TOOLS and not _is_like(tool, _OFTEN_MISSPELT)


def _parses(rule: str, *, forbids: bool) -> bool:
    try:
        parse_rule(rule, DEFAULT_TOOLS, forbids=forbids)
    except InvalidPolicyError:
        return False
    return True


def _is_like(name: str, known: Sequence[str]) -> bool:
    return bool(get_close_matches(name.lower(), known, n=1, cutoff=0.75))
