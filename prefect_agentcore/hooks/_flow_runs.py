"""Which ledger a task belongs to: that of the current attempt of its outermost flow run."""

from __future__ import annotations

import threading
from dataclasses import dataclass, field
from itertools import pairwise
from uuid import UUID

from prefect.client.orchestration import get_client
from prefect.client.schemas.objects import FlowRun

from prefect_agentcore._locations import Store, resolve_ledger
from prefect_agentcore.blocks import ResultsLedger
from prefect_agentcore.results import Ledger, TaskLedger
from prefect_agentcore.ui import warn

_MAX_REMEMBERED = 64


@dataclass
class RootAttempt:
    """One call of an outermost flow's function. A retry, or a resume after a suspension, is another."""

    flow_run_id: UUID
    name: str
    _by_slug: dict[str | None, tuple[Ledger, str]] = field(default_factory=dict)
    _by_place: dict[tuple[str, str | None], TaskLedger] = field(default_factory=dict)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def open(self, results: ResultsLedger | Store) -> tuple[Ledger, TaskLedger]:
        """A task's own settings, and the postings that it shares with the tasks that use the same place."""
        with self._lock:
            if isinstance(results, str | None):
                if results not in self._by_slug:
                    self._by_slug[results] = resolve_ledger(results, None, str(self.flow_run_id))
                ledger, location = self._by_slug[results]
            else:
                ledger, location = resolve_ledger(results, None, str(self.flow_run_id))
            if (place := (location, ledger.name)) not in self._by_place:
                self._by_place[place] = TaskLedger(ledger, self.name)
                self._by_place[place].enter(warn)
            return ledger, self._by_place[place]


_lock = threading.Lock()
_by_attempt: dict[str, RootAttempt] = {}


def attempt_of(flow_run: FlowRun) -> str:
    """Each call of a flow's function starts from a Running state of its own. The run count is not enough."""
    return flow_run.state.id.hex if flow_run.state else "first"


def root_attempt(flow_run: FlowRun) -> RootAttempt:
    with _lock:
        own = attempt_of(flow_run)
        if (root := _by_attempt.get(own)) is None:
            root_id, name = _find_root(flow_run) if flow_run.parent_task_run_id else (flow_run.id, own)
            root = _by_attempt.get(name) or RootAttempt(root_id, name)
        for name in (own, root.name):
            _by_attempt.pop(name, None)
            _by_attempt[name] = root
        for name in list(_by_attempt)[:-_MAX_REMEMBERED]:
            del _by_attempt[name]
        return root


def _find_root(flow_run: FlowRun) -> tuple[UUID, str]:
    with get_client(sync_client=True) as client:
        # A deployment that another flow started runs elsewhere, with other files: it is a root of its own.
        while flow_run.parent_task_run_id and not flow_run.deployment_id:
            if (parent := client.read_task_run(flow_run.parent_task_run_id).flow_run_id) is None:
                break
            flow_run = client.read_flow_run(parent)
        states = sorted(client.read_flow_run_states(flow_run.id), key=lambda state: state.timestamp)
    starts = [state for before, state in pairwise(states) if state.is_running() and not before.is_paused()]
    return flow_run.id, starts[-1].id.hex if starts else attempt_of(flow_run)
