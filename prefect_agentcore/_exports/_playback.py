"""Playing an export's calls back to today's code."""

from __future__ import annotations

import json
import threading
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from prefect_agentcore._exports._comparing import difference, distance, fits
from prefect_agentcore._exports._documents import Export, ExportedStep, whole_requests
from prefect_agentcore._exports._files import write_files
from prefect_agentcore.results import Contribution
from prefect_agentcore.runs import Call, Request, StepId, label_of


class RunPlayback:
    """One replay of an export, through all its turns.

    Attributes:
        mismatches: Each way in which today's code has departed from the recording, by label.
        renamed: For each name that is new in this replay, such as its folder's, the recorded one.
    """

    def __init__(self, export: Export, *, is_offline: bool) -> None:
        self.is_offline = is_offline
        self.mismatches: dict[str, str] = {}
        self.renamed: dict[str, str] = {}
        self.steps: Mapping[StepId, ExportedStep] = {each.step: each for each in export.steps}
        self._playbacks: dict[StepId, StepPlayback] = {}

    def of_step(self, step: StepId) -> StepPlayback:
        if step not in self._playbacks:
            self._playbacks[step] = StepPlayback(self, self.steps.get(step) or ExportedStep(step=step))
        return self._playbacks[step]

    def as_recorded(self, text: str) -> str:
        for today, recorded in self.renamed.items():
            text = text.replace(today, recorded).replace(json.dumps(today)[1:-1], json.dumps(recorded)[1:-1])
        return text

    def json_as_recorded(self, value: Any) -> Any:
        if isinstance(value, Mapping):
            return {self.as_recorded(name): self.json_as_recorded(item) for name, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.json_as_recorded(item) for item in value]
        return self.as_recorded(value) if isinstance(value, str) else value

    def note_mismatch(self, label: str, what: str, diff: str = "") -> None:
        """`what` goes on from the step's name. The first of a step is the cause of the others."""
        self.mismatches.setdefault(label, f"Step {label!r} {what}.\n{diff}".rstrip())


class StepPlayback:
    """The recorded calls of one step. It is the `Playback` of that step's call log."""

    def __init__(self, run: RunPlayback, recorded: ExportedStep) -> None:
        self.is_offline = run.is_offline
        self.as_recorded = run.as_recorded
        self._run = run
        self._recorded = recorded
        self._calls = {call.key: call for call in recorded.calls}
        self._unclaimed = dict(whole_requests(recorded.calls))
        self._claimed: dict[str, str] = {}
        self._lock = threading.Lock()

    @property
    def results(self) -> Contribution | None:
        return self._recorded.results

    def find(self, key: str) -> Call | None:
        call = self._calls.get(key)
        if call is None:
            return None
        return Call(
            step=self._recorded.step,
            execution="",
            key=key,
            answer=call.answer,
            model=call.model,
            usage=call.usage,
            inner=call.inner,
        )

    def recorded_key(self, key: str, request: Request | None) -> str | None:
        """A key covers the provider's address, which a test need not share. So the requests are compared."""
        with self._lock:
            if key in self._claimed:
                return self._claimed[key]
            if request is None:
                return key if key in self._calls else None
            today = self._run.json_as_recorded(
                {**request.head.value, "messages": [message.value for message in request.messages]}
            )
            found = key if key in self._unclaimed else _first_fitting(self._unclaimed, today)
            if found is None:
                self._note_other_request(today)
                return None
            del self._unclaimed[found]
            self._claimed[key] = found
            return found

    def repeat_edit(self, key: str, workdir: Path) -> None:
        if key in self._calls:
            write_files(workdir, self._calls[key].files)

    def note_mismatch(self, what: str) -> None:
        self._run.note_mismatch(label_of(self._recorded.step), what)

    def _note_other_request(self, today: dict[str, Any]) -> None:
        closest = _closest(self._unclaimed.values(), today)
        if closest is None:
            what, diff = "sends a request more than the recorded run did", difference({}, today)
        else:
            what, diff = "sends a request that differs from the recorded one", difference(closest, today)
        self._run.note_mismatch(label_of(self._recorded.step), what, diff)


def _first_fitting(requests: Mapping[str, dict[str, Any]], today: dict[str, Any]) -> str | None:
    return next((key for key, request in requests.items() if fits(request, today)), None)


def _closest(requests: Iterable[dict[str, Any]], today: dict[str, Any]) -> dict[str, Any] | None:
    """Of those at the same turn of a conversation, if there are any."""
    by_gap: dict[int, list[dict[str, Any]]] = {}
    for request in requests:
        by_gap.setdefault(abs(len(request["messages"]) - len(today["messages"])), []).append(request)
    if not by_gap:
        return None
    return min(by_gap[min(by_gap)], key=lambda request: distance(request, today))
