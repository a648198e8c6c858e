"""Keeping a run's report, cards and events up to date, on a thread of their own.

Steps send nothing, wherever they run. Every few seconds the thread looks at the turn's records, and sends
what the server lacks. So whatever fails to be sent is simply still due at the next look.
"""

from __future__ import annotations

import contextvars
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from uuid import UUID

import httpx
from prefect.client.orchestration import get_client

from prefect_agentcore._common import AgentcoreError
from prefect_agentcore.runs import (
    Progress,
    Publish,
    read_announced,
    record_of,
    store_announced,
)
from prefect_agentcore.ui._board import Board
from prefect_agentcore.ui._budget import budget_of
from prefect_agentcore.ui._cards import Card, card_markdown, due_cards
from prefect_agentcore.ui._client_settings import without_retries
from prefect_agentcore.ui._events import emit_run_event, new_events
from prefect_agentcore.ui._logs import warn
from prefect_agentcore.ui._report import report_markdown
from prefect_agentcore.ui._server_faults import is_server_fault
from prefect_agentcore.ui._stored import Stored
from prefect_agentcore.ui._story import Story, TaskRuns

_PAUSE_SECONDS = 3.0
_MAX_PAUSE_SECONDS = 60.0
_REST_PER_WORK = 30
"""The steps share the interpreter, so a large run is looked at less often."""
_CLOSING_SECONDS = 25.0
"""Prefect kills a cancelled flow run after 30."""
_CARDS_SECONDS = 10.0
_FEW_CARDS = 5
_RETRY_SECONDS = (0.25, 0.25, 0.5, 0.5, 1.0, 2.0, 3.0)
_QUIET_FAILURES = 2
_TRUST_SECONDS = 15
"""A live turn loses its run only after a longer silence than this."""


@contextmanager
def showing_run(progress: Callable[[], Progress], tasks: TaskRuns, level: Publish) -> Iterator[None]:
    """Publish a run while the block lasts. Leaving it waits, for a bounded time, for the last update."""
    publisher = Publisher(progress, tasks, level)
    # The context has the settings, and the flow run that events are related to.
    thread = threading.Thread(
        target=contextvars.copy_context().run, args=(publisher.run,), name="agentcore-report", daemon=True
    )
    thread.start()
    try:
        yield
    finally:
        publisher.closing.set()
        thread.join(_CLOSING_SECONDS)
        if thread.is_alive():
            warn("Could not publish to the Prefect UI in time, so the run's report may be out of date.")


class Publisher:
    """Publishes one turn."""

    def __init__(self, progress: Callable[[], Progress], tasks: TaskRuns, level: Publish) -> None:
        self.closing = threading.Event()
        self._progress = progress
        self._tasks = tasks
        self._level: Publish = level
        record = record_of(progress().run)
        self._turn = record.overview.turn
        self._folder = record.store.folder
        self._stored = Stored(record.store)
        self._budget = budget_of(record.overview.manifest.id)
        self._announced: set[str] | None = set() if self._turn.number == 1 else None
        self._unrecorded: list[str] = []
        self._board: Board | None = None
        self._knows_the_board = self._turn.number == 1
        self._last_report = ""
        self._refused: set[Card] = set()
        self._has_warned = False
        self._closed_at = 0.0
        self._owned_at = time.time()  # A monotonic clock would stand still while the machine sleeps.
        self._exits = ExitStack()

    def run(self) -> None:
        with self._exits:
            # The client's own retries would be outside the budget.
            self._exits.enter_context(without_retries())
            self._keep_up()
            self._finish()

    def _keep_up(self) -> None:
        pause, failures = 0.0, 0
        while not self.closing.wait(pause):
            started = time.thread_time()
            try:
                self._update(is_last=False)
                failures = 0
            except Exception as error:
                failures += 1
                if failures > _QUIET_FAILURES:
                    self._warn(error)
            rest = (time.thread_time() - started) * _REST_PER_WORK if pause else 0
            pause = min(max(_PAUSE_SECONDS * 2 ** min(failures, 10), rest), _MAX_PAUSE_SECONDS)

    def _finish(self) -> None:
        self._closed_at = time.monotonic()
        for pause in (*_RETRY_SECONDS, None):
            try:
                self._update(is_last=True)
                return
            except Exception as error:
                if pause is None or not is_server_fault(error):
                    self._warn(error)
                    return
                time.sleep(pause)

    def _update(self, *, is_last: bool) -> None:
        self._stored.fault = None
        progress = self._progress()
        story = Story(progress, self._tasks.copy(), self._stored, self._level)
        self._announce(story)
        if self._level == "none" or not self._has_room_for_the_report(is_last=is_last):
            return
        try:
            board = self._open_board(story)
            story.cards |= board.cards_of(story.may_have_cards)
            due = deque(card for card in due_cards(story) if not (board.has(card) or card in self._refused))
            if is_last and len(due) > _FEW_CARDS:  # A slow server may not take them all in time.
                self._send_report(story, board, len(due), is_last=True)
            try:
                self._send_cards(story, board, due, is_last=is_last)
            finally:  # The report links to the cards, but must not depend on them.
                self._send_report(story, board, len(due), is_last=is_last)
            board.delete_replaced(lambda: self._budget.allows("failure"))
        except httpx.HTTPError:
            self._knows_the_board = False  # The request may have had its effect.
            raise

    def _has_room_for_the_report(self, *, is_last: bool) -> bool:
        while is_last and not self._budget.allows("ending"):
            time.sleep(_RETRY_SECONDS[0])
        return is_last or self._budget.allows("update")

    def _send_report(self, story: Story, board: Board, unsent_cards: int, *, is_last: bool) -> None:
        report = report_markdown(story, unsent_cards if is_last else 0)
        if report != self._last_report and not self._is_overtaken(trusting=not is_last):
            self._last_report = ""  # If this fails, the server may have either.
            board.put_report(report)
            self._last_report = report

    def _open_board(self, story: Story) -> Board:
        if self._board is None:
            settings = {"event_hooks": {"request": [lambda request: self._budget.spend()]}}
            client = self._exits.enter_context(get_client(httpx_settings=settings, sync_client=True))
            self._board = Board(client, story.run, UUID(self._turn.claim.flow_run_id))
        if not self._knows_the_board:
            self._board.load([story.run.id, *(claim.flow_run_id for claim in story.flow_runs())])
            self._knows_the_board = True
        return self._board

    def _send_cards(self, story: Story, board: Board, due: deque[Card], *, is_last: bool) -> None:
        """Send those that the budget and the time allow. The others stay in `due`."""
        deadline = (self._closed_at if is_last else time.monotonic()) + _CARDS_SECONDS
        while due and self._budget.allows("card" if due[0].kind == "step" else "failure"):
            card = due[0]
            is_late = time.monotonic() > deadline and card.kind == "step"
            if is_late or (self.closing.is_set() and not is_last):
                return
            try:
                markdown = card_markdown(story, card)
                if is_last or not self._stored.fault:  # Otherwise the store may be back for the next look.
                    story.cards[card.label] = board.put_card(card, markdown, story.tasks.ids.get(card.label))
            except Exception as error:
                if is_server_fault(error):
                    raise
                self._refused.add(card)  # One card must not keep back the others.
                self._warn(error)
            due.popleft()

    def _announce(self, story: Story) -> None:
        """Send the new events, and record that. Without the store, it is not known which are new."""
        with suppress(AgentcoreError):
            if self._announced is None:
                self._announced = read_announced(self._folder)
            events = list(new_events(story, self._announced))
            if not (events or self._unrecorded) or self._is_overtaken():
                return
            for event in events:
                emit_run_event(story, event, self._level)
                self._announced.add(event.name)
                self._unrecorded.append(event.name)
            store_announced(self._folder, self._unrecorded)
            self._unrecorded.clear()

    def _is_overtaken(self, *, trusting: bool = False) -> bool:
        """Whether a later turn, or a prune, has the run. What this one knows is then out of date."""
        asked_at = time.time()
        if self._stored.fault or (trusting and asked_at - self._owned_at < _TRUST_SECONDS):
            return False
        try:
            newest = self._folder.last_turn()
        except AgentcoreError:
            return False
        if newest is None or newest.number != self._turn.number:
            return True
        self._owned_at = asked_at
        return False

    def _warn(self, error: Exception) -> None:
        if not self._has_warned:
            self._has_warned = True
            warn(f"Could not publish to the Prefect UI: {type(error).__name__}.")
