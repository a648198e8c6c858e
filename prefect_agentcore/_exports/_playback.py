"""Playing an export's calls back to today's code."""

from __future__ import annotations

import json
import threading
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any
from uuid import uuid4

from prefect_agentcore._exports._comparing import difference, distance, fits, shown
from prefect_agentcore._exports._documents import Export, ExportedStep, effects_of, whole_requests
from prefect_agentcore._exports._files import write_files
from prefect_agentcore._exports._paths import moved, with_texts
from prefect_agentcore._settings import work_home
from prefect_agentcore.results import Contribution
from prefect_agentcore.runs import Call, RaisedCall, Request, StepId, label_of


class RunPlayback:
    """One replay of an export, through all its turns.

    Attributes:
        run_id: The replay's own.
        workdir: The folder that it works in, once there is one.
        mismatches: Each way in which today's code has departed from the recording, by label.
        used: The labels of the steps whose results have stood in, and each label and id that was asked.
    """

    def __init__(self, export: Export) -> None:
        self.export = export
        self.run_id = str(uuid4())
        self.workdir = Path(export.workdir)
        self.mismatches: dict[str, str] = {}
        self.used: set[str | tuple[str, str]] = set()
        self.steps: Mapping[StepId, ExportedStep] = {each.step: each for each in export.steps}
        self._work_home = str(work_home())
        self._playbacks: dict[StepId, StepPlayback] = {}

    def of_step(self, step: StepId) -> StepPlayback:
        if step not in self._playbacks:
            self._playbacks[step] = StepPlayback(self, self.steps.get(step) or ExportedStep(step=step))
        return self._playbacks[step]

    def as_recorded(self, text: str) -> str:
        """With the recorded run's folders and id in place of the replay's. The text may be JSON."""
        export = self.export
        renamed = {
            str(self.workdir): export.workdir,
            self._work_home: export.work_home or self._work_home,
            self.run_id: export.run_id,
        }
        for today, recorded in renamed.items():
            text = text.replace(today, recorded).replace(json.dumps(today)[1:-1], json.dumps(recorded)[1:-1])
        return text

    def json_as_recorded(self, value: Any) -> Any:
        return with_texts(value, self.as_recorded)

    def json_as_today(self, value: Any) -> Any:
        """So that a step which follows a recorded path stays in the copy."""
        return moved(value, self.export.workdir, str(self.workdir))

    def note_what_was_left_out(self) -> None:
        """After a replay that ran to its end: each thing that the recorded run did, and this one did not."""
        for recorded in self.steps.values():
            label = label_of(recorded.step)
            if recorded.result and label not in self.used:
                self.note_mismatch(label, "no longer runs")
            for id in recorded.asked:
                if (label, id) not in self.used:
                    self.note_mismatch(label, f"no longer asks {id!r}")
            self.of_step(recorded.step).note_unused_call()

    def note_mismatch(self, label: str, what: str, diff: str = "") -> None:
        """`what` goes on from the step's name. The first of a step is the cause of the others."""
        self.mismatches.setdefault(label, f"Step {label!r} {what}.\n{diff}".rstrip())


class StepPlayback:
    """The recorded calls of one step. It is the `Playback` of that step's call log."""

    def __init__(self, run: RunPlayback, recorded: ExportedStep) -> None:
        self.as_recorded = run.as_recorded
        self._run = run
        self._recorded = recorded
        self._calls = {call.key: call for call in recorded.calls}
        self._unclaimed = dict(whole_requests(recorded.calls))
        self._raised: dict[str, list[RaisedCall]] = {}
        for raised in (*recorded.raised_earlier, *recorded.raised):
            self._raised.setdefault(raised.key, []).append(raised)
        self._claimed: dict[str, str] = {}
        self._found: set[str] = set()
        self._has_raised: set[str] = set()
        self._lock = threading.Lock()

    @property
    def results(self) -> Contribution | None:
        return self._recorded.results

    def find(self, key: str) -> Call | None:
        call = self._calls.get(key)
        if call is None:
            return None
        self._found.add(key)
        is_a_tools = effects_of(call.answer) is not None
        return Call(
            step=self._recorded.step,
            execution="",
            key=key,
            answer=self._run.json_as_today(call.answer) if is_a_tools else call.answer,
            model=call.model,
            usage=call.usage,
            inner=call.inner,
        )

    def raised(self, key: str, earlier_tries: int) -> RaisedCall | None:
        tries = self._raised.get(key, ())
        if earlier_tries >= len(tries):
            return None
        self._has_raised.add(key)
        raised = tries[earlier_tries]
        return replace(raised, data=self._run.json_as_today(raised.data))

    def answer_id(self, key: str) -> str:
        return self._calls[key].answer_id if key in self._calls else ""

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
            if self._calls[found].answer is None:
                self.note_mismatch("needs a streamed answer that the export left out, since it held a secret")
            del self._unclaimed[found]
            self._claimed[key] = found
            return found

    def repeat_edit(self, key: str, workdir: Path) -> None:
        if key in self._calls:
            write_files(workdir, self._calls[key].files)

    def note_mismatch(self, what: str) -> None:
        self._run.note_mismatch(label_of(self._recorded.step), what)

    def note_unused_call(self) -> None:
        label = label_of(self._recorded.step)
        for key, call in self._calls.items():
            if not call.is_needed or key in self._found:
                continue
            if key in self._unclaimed:
                self._run.note_mismatch(label, "no longer sends this request", shown(self._unclaimed[key]))
            else:
                self._run.note_mismatch(
                    label, "no longer makes the call that gave", shown(call.answer.get("value"))
                )
        for raised in self._recorded.raised:
            if self._run.export.is_done and raised.key not in self._has_raised:
                self.note_mismatch(
                    f"no longer makes the call of {raised.function}() that raised {raised.error}"
                )

    def _note_other_request(self, today: dict[str, Any]) -> None:
        closest = _closest(self._unclaimed.values(), today)
        if closest is None:
            what, diff = "sends a request more than the recorded run did", shown(today)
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
