"""The classifier's prompt.

Only the templates start lines: headings, bullets and lane labels. Whatever comes from elsewhere is kept on
the line that it was given, so it can neither close a section nor open a lane.
"""

import json
import re
import tomllib
from collections.abc import Iterable, Sequence
from functools import cache
from importlib.resources import files
from typing import Literal, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from pydantic import BaseModel, ConfigDict, Field, ValidationInfo, field_validator

from prefect_agentcore._common import InvalidInputError, backtick_fence, printable
from prefect_agentcore.permissions._calls import ToolCall
from prefect_agentcore.permissions._pasted_lists import with_lists_unpacked
from prefect_agentcore.permissions._read_deny import DerivedDenyRule, ReadDeny, read_deny_rules
from prefect_agentcore.permissions._transcripts import Message
from prefect_agentcore.permissions._untrusted import split_untrusted

DEFAULTS = "$defaults"
MAX_USER_CHARS = 20_000
_EVIDENCE_CHARS = 200_000

Stage = Literal["screen", "careful", "evidence"]

_LANES = {
    "user": "user",
    "assistant": "assistant",
    "tool_call": "tool call",
    "tool": "tool result",
    "system": "system",
}
_DELEGATED_LANE = "launching agent"
_UNTRUSTED_LANE = "untrusted text"
_LANE_NAMES = "|".join([*_LANES.values(), _DELEGATED_LANE, _UNTRUSTED_LANE])
_LANE_LABEL = re.compile(rf"\[( *(?:{_LANE_NAMES}) *)\]", re.IGNORECASE)
_CHAT_TOKEN = re.compile(r"<\|(?=\w{1,40}\|>)")  # Local servers read `<|im_start|>` as a new turn.
_UNSEEN = re.compile("[\x7f-\x9f\u200b-\u200f\u2028-\u202e\u2060-\u2069\ud800-\udfff\U000e0000-\U000e007f]")


class _Entry(NamedTuple):
    """A line of the window. `cut` counts the characters that follow `text` and are not shown."""

    lane: str
    text: str
    cut: int


class Rules(BaseModel):
    """The prose that the model judges by, one rule an entry.

    An empty section keeps the default rules and a list replaces them. The entry "$defaults" stands for the
    default rules at its position.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    allow: list[str] = Field(default_factory=list, description="Exceptions to the soft deny rules.")
    soft_deny: list[str] = Field(
        default_factory=list, description="Blocked, unless an allow rule or the user's own request covers it."
    )
    hard_deny: list[str] = Field(default_factory=list, description="Always blocked.")
    environment: list[str] = Field(default_factory=list, description="What is trusted, and what is outside.")

    @field_validator("*", mode="before")
    @classmethod
    def _unpack_lists(cls, items: object, info: ValidationInfo) -> object:
        return with_lists_unpacked(items, str(info.field_name), is_prose=True)


def build_prompt(
    rules: Rules | None = None,
    *,
    settings_deny_rules: Sequence[str] = (),
    derived_deny_rules: Sequence[DerivedDenyRule] = (),
    session_context: Sequence[str] = (),
    cross_session_rule: str | None = None,
) -> str:
    """Build the classifier's system prompt.

    Args:
        rules: Changes to the four sections.
        settings_deny_rules: The policy's deny patterns, so that the model blocks ways round them.
        derived_deny_rules: The result of `read_deny_rules`, listed before those.
        session_context: Facts about this run. They come last, so that all before them can be cached.
        cross_session_rule: How to treat messages from other agents' sessions, if there are any.
    """
    chosen = (rules or Rules()).model_dump()
    return _render(
        "system.md.j2",
        **{name: _section(chosen[name], defaults) for name, defaults in _default_rules().items()},
        deny_paragraph=_deny_paragraph(derived_deny_rules, settings_deny_rules),
        session_context=_lines(session_context),
        cross_session_rule=(cross_session_rule or "").strip(),
    )


def render_deny_rules(
    read_deny: Iterable[str | ReadDeny] = (),
    *,
    read_deny_rule_rows: Iterable[tuple[str, str]] = (),
    settings_deny_rules: Sequence[str] = (),
) -> str:
    """The deny paragraph exactly as `build_prompt` holds it, or "" when there are no rules.

    Args:
        read_deny: Read-deny rows.
        read_deny_rule_rows: Further rows as `(tool, pattern)`.
        settings_deny_rules: The policy's deny patterns, listed last.
    """
    return _deny_paragraph(read_deny_rules(read_deny, read_deny_rule_rows), settings_deny_rules)


def render_window(
    messages: Sequence[Message], *, max_entries: int = 40, max_chars: int = 2000, delegated: bool = False
) -> str:
    """Render the newest entries of a transcript, oldest first, each on one line behind its lane.

    What `untrusted` has marked is shown as a placeholder.

    Args:
        messages: The transcript. `as_messages` converts other formats.
        max_entries: How many entries to show. Zero or less shows none.
        max_chars: How much of the start of each entry to show.
        delegated: The run was started by another agent, so its user lane has no user's authority.
    """
    shown = messages[max(len(messages) - max(max_entries, 0), 0) :]
    if not all(isinstance(message, Message) for message in shown):
        raise InvalidInputError("render_window takes Message objects. Convert others with as_messages().")
    entries = [_message_entry(message, max_chars, delegated) for message in shown]
    return _render("window.md.j2", entries=entries, omitted=len(messages) - len(shown))


def render_gate_window(
    messages: Sequence[Message], *, full: bool, max_entries: int, max_chars: int, delegated: bool
) -> str:
    """Like `render_window`, but with every user message: an old "do not push" still holds."""
    eligible = [m for m in messages if full or m.role in ("user", "tool_call")]
    shown = _newest(eligible, max_entries, always=("user",))
    entries = [_message_entry(message, _limit(message, max_chars), delegated) for message in shown]
    return _render("window.md.j2", entries=entries, omitted=len(eligible) - len(shown))


def render_evidence_window(
    messages: Sequence[Message], *, max_entries: int, max_chars: int, delegated: bool
) -> str:
    """The window of the evidence review. It adds results, an application's text and untrusted text."""
    eligible = [message for message in messages if message.role != "assistant"]
    # Twice as many, since each call has a result. An application's policies come first and still hold.
    shown = _newest(eligible, 2 * max_entries, always=("user", "system"))
    quoted = [_split(message)[1] for message in shown]
    share = _EVIDENCE_CHARS // max(len(shown) + sum(map(len, quoted)), 1)
    max_chars = max(max_chars, min(share, MAX_USER_CHARS))
    entries = []
    for message, texts in zip(shown, quoted, strict=True):
        entries.append(_message_entry(message, _limit(message, max_chars), delegated))
        entries += [_entry(_UNTRUSTED_LANE, text, max_chars) for text in texts]
    return _render("window.md.j2", entries=entries, omitted=len(eligible) - len(shown))


def render_action(call: ToolCall) -> str:
    """Render the pending call, whole, as one line of JSON under a heading. It goes after the window."""
    text = json.dumps({"tool": call.tool, "arguments": call.arguments}, ensure_ascii=False)
    # JSON's own escapes disarm these and lose nothing: the model must see the call exactly.
    text = _UNSEEN.sub(lambda match: json.dumps(match[0])[1:-1].replace("\x7f", r"\u007f"), text)
    text = _CHAT_TOKEN.sub(r"<\\u007c", _LANE_LABEL.sub(r"\\u005b\1]", text))
    return _render("action.md.j2", call=text)


def render_request(window: str, action: str, stage: Stage) -> str:
    """The user turn of a stage. The stage is named last, so the second finds the first cached."""
    return _render("request.md.j2", window=window, action=action, stage=stage)


def _newest(messages: Sequence[Message], count: int, *, always: Sequence[str]) -> list[Message]:
    """The messages whose role is `always` shown, and the newest `count` of the others."""
    others = [i for i, message in enumerate(messages) if message.role not in always]
    omitted = set(others[: max(len(others) - count, 0)])
    return [message for i, message in enumerate(messages) if i not in omitted]


def _limit(message: Message, max_chars: int) -> int:
    return max(max_chars, MAX_USER_CHARS) if message.role == "user" else max_chars


def _split(message: Message) -> tuple[str, list[str]]:
    if message.role == "tool_call":  # Or an agent could hide the script that it writes, by marking it.
        return message.content, []
    return split_untrusted(message.content)


def _message_entry(message: Message, limit: int, delegated: bool) -> _Entry:
    lane = _LANES[message.role]
    if delegated and message.role == "user":
        lane = _DELEGATED_LANE
    return _entry(lane, _split(message)[0], limit)


def _entry(lane: str, text: str, limit: int) -> _Entry:
    head = text[: max(limit, 0)]
    return _Entry(lane, head, len(text) - len(head))


def _deny_paragraph(derived: Sequence[DerivedDenyRule], settings: Sequence[str]) -> str:
    rules = [*derived, *map(DerivedDenyRule, _lines(settings))]
    return _render("deny.md.j2", rules=rules) if rules else ""


def _section(chosen: Sequence[str], defaults: Sequence[str]) -> list[str]:
    rules = _lines(chosen) or [DEFAULTS]
    if DEFAULTS not in rules:
        return rules
    position = rules.index(DEFAULTS)
    return [*rules[:position], *defaults, *(rule for rule in rules[position:] if rule != DEFAULTS)]


def _lines(texts: Sequence[str]) -> list[str]:
    if isinstance(texts, str):
        raise InvalidInputError(f"Expected a list of lines, not one string. Write [{texts!r}].")
    return [text.strip() for text in texts if text.strip()]


def _as_data(text: str) -> str:
    text = printable(text.replace("\r\n", "\n").replace("\n", " ⏎ "))
    return _CHAT_TOKEN.sub("<¦", _LANE_LABEL.sub(r"(\1)", text))


def _as_code(text: str) -> str:
    fence = backtick_fence(text)
    padding = " " if "`" in text else ""
    return f"{fence}{padding}{_as_data(text)}{padding}{fence}"


def _render(template: str, **values: object) -> str:
    return _templates().get_template(template).render(values).rstrip("\n")


@cache
def _templates() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters.update(data=_as_data, code=_as_code)
    return environment


@cache
def _default_rules() -> dict[str, list[str]]:
    return tomllib.loads((files(__package__) / "templates" / "default_rules.toml").read_text("utf-8"))
