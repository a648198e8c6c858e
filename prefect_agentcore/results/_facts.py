"""Facts, and the extractors that read them from files."""

from __future__ import annotations

import logging
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass(frozen=True, kw_only=True)
class Fact:
    """One thing that a step produced."""

    kind: str
    name: str
    path: str | None = None
    specifier: str | None = None
    signature: str | None = None
    members: Sequence[str] = ()
    ref: str | None = None
    attrs: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class ExtractInput:
    workdir: Path
    files: Sequence[str] = ()
    changed: Sequence[str] = ()
    state: Mapping[str, Any] = field(default_factory=dict)
    step: str = ""
    warn: Callable[[str], None] = logging.getLogger("prefect_agentcore").warning


@dataclass(frozen=True)
class Extractor:
    extract: Callable[[ExtractInput], Iterable[Fact] | Awaitable[Iterable[Fact]]]
    scope: str | Sequence[str] | Callable[[ExtractInput], Iterable[str]] = ()
