"""A run's progress on stderr, in place of Prefect's log."""

import atexit
import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from prefect.settings import get_current_settings
from rich.console import Console
from rich.live import Live
from rich.text import Text

from prefect_agentcore._common import one_line
from prefect_agentcore.cli._output import note, table_lines
from prefect_agentcore.cli._step_rows import step_rows
from prefect_agentcore.pipelines import watcher
from prefect_agentcore.runs import Progress, StepStatus, total

_TEMPORARY_SERVER = "Starting a temporary Prefect server. The first time takes a while."
_SECONDS = 0.25
_SHARE_OF_THE_TIME = 0.05
_PREFECTS_ENGINES = ("flow_engine", "task_engine", "flows")
_PREFECTS_SENDERS = ("EventsWorker", "APILogWorker")


@contextmanager
def without_chatter() -> Iterator[None]:
    """Only warnings reach the terminal, as plain lines. The Prefect UI still gets the whole log."""

    def as_note(record: logging.LogRecord) -> bool:
        if record.levelno >= logging.WARNING and record.module not in _PREFECTS_ENGINES:
            note(f"Warning: {record.getMessage()}")
        return False

    for name in _PREFECTS_SENDERS:
        logging.getLogger(name).addFilter(_is_no_countdown)
    handlers = [each for each in logging.getLogger().handlers if each.name == "console"]
    for handler in handlers:
        handler.addFilter(as_note)
    try:
        yield
    finally:
        for handler in handlers:
            handler.removeFilter(as_note)
            atexit.register(handler.addFilter, as_note)  # A temporary server logs that it stops, at exit.


def _is_no_countdown(record: logging.LogRecord) -> bool:
    """Prefect counts what it has still to send as the process ends, before any `atexit` function runs."""
    return not str(record.msg).startswith("Still processing items")


@contextmanager
def showing_progress() -> Iterator[None]:
    """Of the turns that begin inside it: a table in a terminal, and elsewhere a line for each change."""
    console = Console(stderr=True)
    is_local = not get_current_settings().api.url
    if is_local and not console.is_terminal:
        note(_TEMPORARY_SERVER)
    opening = Text(_TEMPORARY_SERVER if is_local else "Starting.")
    with Live(opening, console=console, transient=True, auto_refresh=False) as live:
        show = _table_in(live) if console.is_terminal else _ChangedLines()
        token = watcher.set(lambda progress: _following(progress, show))
        try:
            yield
        finally:
            watcher.reset(token)


@contextmanager
def _following(progress: Callable[[], Progress], show: Callable[[Progress], None]) -> Iterator[None]:
    ended = threading.Event()

    def follow() -> None:
        pause = _SECONDS
        while not ended.wait(pause):
            started = time.monotonic()
            show(progress())
            pause = max(_SECONDS, (time.monotonic() - started) / _SHARE_OF_THE_TIME)

    thread = threading.Thread(target=follow, name="agentcore-progress", daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
        show(progress())


def _table_in(live: Live) -> Callable[[Progress], None]:
    def show(progress: Progress) -> None:
        heading = one_line(f"{progress.run.name} ({progress.run.pipeline}){_paid(progress)}")
        rows = table_lines(["STEP", "STATUS", "SECONDS", "NOTE"], step_rows(progress.run, every_item=False))
        live.update(Text("\n".join([heading, *rows]), no_wrap=True, overflow="ellipsis"), refresh=True)

    return show


class _ChangedLines:
    """Prints a step when its status changes, and a large fan-out when its tally does."""

    def __init__(self) -> None:
        self._shown: dict[str, str] = {}

    def __call__(self, progress: Progress) -> None:
        for label, status, _, remark in step_rows(progress.run, every_item=False):
            line = one_line(f"{label}: {status}. {remark}")
            if status not in ("", StepStatus.PENDING) and self._shown.get(label) != line:
                self._shown[label] = line
                note(line + _paid(progress))


def _paid(progress: Progress) -> str:
    spent = total(progress.spent.values())
    return f"  [so far: {spent}]" if spent.calls else ""
