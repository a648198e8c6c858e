"""The call under review, and the answer to it."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic_core import to_jsonable_python

from prefect_agentcore._common import InvalidInputError

Decision = Literal["allow", "deny", "ask"]
Source = Literal[
    "read_deny",
    "deny_rule",
    "approval",
    "ask_rule",
    "allow_rule",
    "too_large",
    "escalation",
    "no_model",
    "model",
    "failure",
]
Failure = Literal["setup", "outage", "timeout", "cut_off", "malformed"]


@dataclass(frozen=True)
class ToolCall:
    """A call that an agent wants to make.

    Attributes:
        tool: The tool's name.
        arguments: Its arguments, copied as JSON values, so that what was judged cannot change afterwards.
        aliases: Other names by which rules may know the tool, such as `mcp__tracker__close_issue`.
    """

    tool: str
    arguments: Mapping[str, Any] = field(default_factory=dict)
    aliases: tuple[str, ...] = field(default=(), kw_only=True, compare=False, repr=False)

    def __post_init__(self) -> None:
        if not (isinstance(self.tool, str) and self.tool and isinstance(self.arguments, Mapping)):
            raise InvalidInputError("A tool call needs `tool`, a name, and `arguments`, a mapping.")
        if not (isinstance(self.aliases, tuple | list) and all(isinstance(a, str) for a in self.aliases)):
            raise InvalidInputError(f"The aliases of {self.tool!r} must be a list of names.")
        object.__setattr__(self, "aliases", tuple(self.aliases))
        try:
            copy = json.loads(json.dumps(dict(self.arguments), default=_jsonable))
        except (TypeError, ValueError, RecursionError):
            copy = None
        if copy is None or _nests_too_deeply(copy):
            raise InvalidInputError(
                f"The arguments of {self.tool!r} must be JSON values, at most {_MAX_DEPTH} levels deep."
            )
        object.__setattr__(self, "arguments", copy)

    @property
    def fingerprint(self) -> str:
        """The same for two calls exactly when their tool and arguments are the same."""
        return hashlib.sha256(json.dumps([self.tool, self.arguments], sort_keys=True).encode()).hexdigest()


@dataclass(frozen=True)
class Verdict:
    """The gate's answer. Run the call only when `decision` is "allow".

    Attributes:
        decision: "allow", "deny", or "ask" when a person must decide.
        source: The part of the gate that decided.
        reason: Why, in words for the agent and for people.
        rule: The pattern that decided, if one did.
        failure: What went wrong with the model, when `source` is "failure".
    """

    decision: Decision
    source: Source
    reason: str
    rule: str | None = None
    failure: Failure | None = None


def as_call(call: ToolCall | Mapping[str, Any]) -> ToolCall:
    """A call, from itself or from its JSON form."""
    if isinstance(call, ToolCall):
        return call
    if not isinstance(call, Mapping) or not call.keys() <= {"tool", "arguments", "aliases"}:
        raise InvalidInputError('Write a tool call as {"tool": "Bash", "arguments": {"command": "ls"}}.')
    return ToolCall(call.get("tool", ""), call.get("arguments", {}), aliases=call.get("aliases", ()))


_MAX_DEPTH = 100


def _jsonable(value: object) -> object:
    return to_jsonable_python(value, fallback=repr, bytes_mode="utf8")


def _nests_too_deeply(value: object) -> bool:
    level = [value]
    for _ in range(_MAX_DEPTH + 1):
        containers = [v.values() if isinstance(v, dict) else v for v in level if isinstance(v, dict | list)]
        if not containers:
            return False
        level = [item for container in containers for item in container]
    return True
