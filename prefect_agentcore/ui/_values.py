"""State values and other long text as Markdown."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from prefect_agentcore._common import first_names, one_line, shorten
from prefect_agentcore.ui._excerpts import Excerpts
from prefect_agentcore.ui._markdown import code_block, escape, fold, quote

_MAX_KEYS = 30
_MAX_VALUE_CHARS = 4000
_MAX_KEY_CHARS = 100
_LINE_CHARS = 70
_UNFOLDED_CHARS = 1000
_UNFOLDED_LINES = 20


def values_markdown(values: Mapping[str, Any], excerpts: Excerpts) -> list[str]:
    """Each value under its name: a short one on the same line, text as a quote, and the rest as JSON."""
    parts = []
    names = list(values)
    for name in names[:_MAX_KEYS]:
        title = excerpts.exact(name, _MAX_KEY_CHARS)
        value = excerpts.value(name, values[name], _MAX_VALUE_CHARS)
        line = json.dumps(value, ensure_ascii=False)
        if len(line) <= _LINE_CHARS and not (isinstance(value, str) and "\n" in value.strip()):
            parts.append(f"{bold(title)}: {escape(line)}")
        elif isinstance(value, str):
            parts.append(titled(title, value, quote(value)))
        else:
            text = excerpts.exact(json.dumps(value, ensure_ascii=False, indent=2), 2 * _MAX_VALUE_CHARS)
            parts.append(titled(title, text, code_block(text, "json")))
    if rest := names[_MAX_KEYS:]:
        excerpts.has_cut = True
        parts.append(f"And {escape(excerpts.exact(first_names(rest, 10), 1000))}.")
    return parts


def titled(title: str, text: str, markdown: str) -> str:
    """`markdown` under a title, or folded behind it if the `text` that it shows is long."""
    if is_long(text):
        return fold(f"{title}: {shorten(one_line(text), _LINE_CHARS)}", markdown)
    return f"{bold(title)}\n\n{markdown}"


def is_long(text: str) -> bool:
    return len(text) > _UNFOLDED_CHARS or text.count("\n") >= _UNFOLDED_LINES


def bold(text: str) -> str:
    # Asterisks would not work around text that is empty, or that ends in punctuation.
    return f"<strong>{escape(text)}</strong>"
