"""Rules that load, but do not do what their author is likely to think."""

import re
from functools import lru_cache

from prefect_agentcore.permissions._effects import CallEffects
from prefect_agentcore.permissions._patterns import Rule, unescaped, without_stray_spaces
from prefect_agentcore.permissions._shell import read_shell


@lru_cache(maxsize=1024)
def warning_about(rule: Rule, *, forbids: bool) -> str | None:
    """The rest of a sentence that starts with the rule's name, or None if the rule is sound."""
    if not forbids and rule.runs_anything:
        return (
            "lets almost any command run without the model, so the prose rules will not apply. "
            "List the commands that you trust instead."
        )
    reason = _why_it_never_matches(rule, forbids=forbids)
    return reason and f"can never match: {reason}."


def _why_it_never_matches(rule: Rule, *, forbids: bool) -> str | None:
    if not forbids and rule.spans_servers:
        return "an allow rule must name the server, as in `mcp__tracker__*`"
    if rule.pattern is None or rule.kind is None:
        return None
    if rule.kind == "fetch":
        has_empty_label = "" in rule.pattern.removeprefix("domain:").rstrip(".").split(".")
        return "write a host's subdomains as `*.example.com`" if has_empty_label else None
    if rule.kind == "shell":
        return None if forbids else _command_fault(unescaped(rule.pattern))
    if re.search(r"[\w*], +[\w.~/*]*[./*]", rule.pattern):
        return "it is read as one path; give each its own entry in the list"
    if not forbids and without_stray_spaces(rule.pattern) != rule.pattern:
        return "the spaces beside its slashes are read as part of a name"
    return None


def _command_fault(pattern: str) -> str | None:
    """Why no command can be allowed by `pattern`. It is read as a line, with a word for each wildcard."""
    if re.match(r"\w+:(?!\*$)", pattern):
        return "`:*` works only at the end, and only deny and ask rules can be about a parameter"
    effects = CallEffects()
    read_shell(re.sub(r":\*$", " *", pattern).replace("*", "x"), [], effects)
    if effects.doubts:
        return f"{effects.doubts[0]}, so such a call goes to the model"
    if "*" in pattern and (len(effects.commands) > 1 or effects.has_redirects):
        return "a rule with a wildcard covers one command; give each its own, and a redirect an `Edit` rule"
    return None
