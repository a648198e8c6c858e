"""Why a step's result differs between two runs: each of its inputs that the records show to differ."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from prefect_agentcore._common import first_names
from prefect_agentcore._sources import OWN_CODE, changed_code, shown
from prefect_agentcore.runs._diff._changes import Comparer
from prefect_agentcore.runs._diff._evidence import Evidence, entry_json, files_at_start, write_json
from prefect_agentcore.runs._diff._exchanges import Divergence, ModelCalls
from prefect_agentcore.runs._diff._prompts import prompt_difference
from prefect_agentcore.runs._identity import INPUT, Part, StepId, label_of
from prefect_agentcore.runs._records import EVERY_KEY, UNCHECKED, RunStatus, StepRecord
from prefect_agentcore.trace import ABSENT

_MAX_NAMED = 5
_ENDED = ("done", "skipped", "failed")

Kind = Literal[
    "file", "code", "prompt", "parameter", "upstream", "model", "answer", "person", "unfinished", "unknown"
]


@dataclass(frozen=True)
class DiffCause:
    """One reason why a step's result differs."""

    kind: Kind
    text: str
    subjects: tuple[str, ...] = ()
    """All the files, parameters, steps, models or questions that `text` speaks of."""
    lines: tuple[str, ...] = ()
    """How two texts differ."""


@dataclass(frozen=True)
class RunComparison:
    """Two runs, side by side."""

    before: Evidence
    after: Evidence
    comparer: Comparer

    def causes(self, step: StepId) -> tuple[DiffCause, ...]:
        """Never empty: where the records show nothing, the one cause says so."""
        old, new = self.before.records.get(step), self.after.records.get(step)
        if old and new and old.status in _ENDED and new.status in _ENDED:
            return tuple(self._inputs(old, new)) or (self._unexplained(old, new),)
        lacking = self.after if old and (old.status in _ENDED or not new) else self.before
        return tuple(self._absence(step, lacking)) or (
            DiffCause("unknown", "the records do not show why only one run has it"),
        )

    def differing(self, old: Mapping[str, Any], new: Mapping[str, Any]) -> tuple[str, ...]:
        same = self.comparer.same
        return tuple(
            name for name in {**old, **new} if not same(old.get(name, ABSENT), new.get(name, ABSENT))
        )

    def _inputs(self, old: StepRecord, new: StepRecord) -> Iterator[DiffCause]:
        yield from self._code(old, new)
        if old.step == (Part(INPUT),):
            yield from self._parameters(old, new)
        yield from self._reads(old, new)
        if old.step[-1].phase == "set":
            yield DiffCause("parameter", "the reruns set different values")
        if not (old.structural or new.structural):
            yield from self._item(old, new)
            yield from _files(old, new)
            yield from self._results(old, new)
            yield from self._people(old, new)
            calls = self.before.model_calls(old.step), self.after.model_calls(new.step)
            yield from self._prompts(*calls, views=(old.told.prompt, new.told.prompt))
            yield from self._calls(*calls)
        elif old.status != new.status:
            yield from self._members(old.step)

    def _code(self, old: StepRecord, new: StepRecord) -> Iterator[DiffCause]:
        names = tuple(changed_code(old.uses, new.uses))
        if names and names != (OWN_CODE,):
            yield DiffCause("code", f"{listed(names)} {'differs' if len(names) == 1 else 'differ'}", names)
        elif names or (old.code and new.code and old.code != new.code):
            # A step's fingerprint takes in the pipeline's version, so the two cannot be told apart.
            versioned = not old.structural and self.before.manifest.version != self.after.manifest.version
            text = "the pipeline's version differs, and its code may" if versioned else "its code differs"
            yield DiffCause("code", text)

    def _parameters(self, old: StepRecord, new: StepRecord) -> Iterator[DiffCause]:
        sides = (self.before, self.after)
        parameters = ({name: vars(each) for name, each in side.claim.parameters.items()} for side in sides)
        if old.given != new.given and (names := self.differing(*parameters)):
            yield DiffCause("parameter", f"a different value was given for {listed(names)}", names)
        set_by_hand = (side.manifest.rerun.initial if side.manifest.rerun else {} for side in sides)
        if names := self.differing(*set_by_hand):
            yield DiffCause("parameter", f"a rerun set {listed(names)}", names)

    def _reads(self, old: StepRecord, new: StepRecord) -> Iterator[DiffCause]:
        for key, seen in old.reads.items():
            if seen == UNCHECKED or new.reads.get(key, seen) == seen:
                continue
            if key.endswith(EVERY_KEY):
                yield DiffCause("upstream", "it went through the state's keys, which differ")
                continue
            # Digests follow the writes, so they also differ for a new ticket to the same content.
            ancestries = self.before.ancestry(old), self.after.ancestry(new)
            if not self.comparer.same(*(ancestry.value(key) for ancestry in ancestries)):
                writes = ({by: write_json(w) for by, w in each.writes(key).items()} for each in ancestries)
                writers = self.differing(*writes)
                source = (
                    f"written differently by {listed(writers)}" if writers else "written in another order"
                )
                yield DiffCause("upstream", f"it read {key}, {source}", writers)

    def _item(self, old: StepRecord, new: StepRecord) -> Iterator[DiffCause]:
        if old.given != new.given:
            items = self.before.ancestry(old).item(old), self.after.ancestry(new).item(new)
            if not self.comparer.same(*items):
                yield DiffCause("upstream", "its item differs")

    def _results(self, old: StepRecord, new: StepRecord) -> Iterator[DiffCause]:
        histories = self.before.ancestry(old).history, self.after.ancestry(new).history
        said = (
            {entry.label: entry_json(entry) for entry in history.entries.values() if any(entry_json(entry))}
            for history in histories
        )
        if labels := self.differing(*said):
            yield DiffCause("upstream", f"it was offered different results of {listed(labels)}", labels)
        elif not self.comparer.same(old.told.prompt, new.told.prompt):
            yield DiffCause("upstream", "it was offered the same results in a different prompt")

    def _people(self, old: StepRecord, new: StepRecord) -> Iterator[DiffCause]:
        first, second = self.before.answers[old.label], self.after.answers[new.label]
        ids = tuple(id_ for id_ in first if second.get(id_, first[id_]) != first[id_])
        if old.answered and new.answered and ids:
            yield DiffCause("person", f"a person answered {listed(ids)} differently", ids)

    def _prompts(self, old: ModelCalls, new: ModelCalls, views: Iterable[str]) -> Iterator[DiffCause]:
        """Only where the conversations start differently. A later prompt may follow from an answer."""
        if Divergence(old, new, self.comparer).start_differently():
            lines = prompt_difference(old.requests, new.requests, views)
            if lines:
                yield DiffCause("prompt", "its prompts differ", lines=lines)

    def _calls(self, old: ModelCalls, new: ModelCalls) -> Iterator[DiffCause]:
        if old.models and new.models and old.models != new.models:
            text = f"it called {listed(old.models)} in the first run, and {listed(new.models)} in the second"
            yield DiffCause("model", text, tuple(dict.fromkeys(old.models + new.models)))
        divergence = Divergence(old, new, self.comparer)
        if divergence.model_answered_differently():
            yield DiffCause("answer", "a model gave a different answer to the same request")
        if tools := divergence.tools_that_answered_differently():
            yield DiffCause(
                "answer", f"the same call of {listed(tools)} had a different result", tuple(tools)
            )

    def _members(self, group: StepId) -> Iterator[DiffCause]:
        failed = {
            record.label: None
            for side in (self.before, self.after)
            for record in side.records.values()
            if record.status == "failed" and record.step != group and _lies_in(record.step, group)
        }
        if failed:
            yield DiffCause("upstream", f"{listed(failed)} failed inside it", tuple(failed))

    def _unexplained(self, old: StepRecord, new: StepRecord) -> DiffCause:
        first, second = self.before.model_calls(old.step), self.after.model_calls(old.step)
        if Divergence(first, second, self.comparer).no_request_in_common():
            return DiffCause("unknown", "its requests to models differ, and the records do not show why")
        parameters = self.before.claim.parameters | self.after.claim.parameters
        hidden = tuple(name for name, parameter in parameters.items() if parameter.kind != "value")
        if hidden and old.step == (Part(INPUT),):
            return DiffCause(
                "unknown", f"no recorded input differs, but {listed(hidden)} is not recorded", hidden
            )
        return DiffCause("unknown", "no recorded input differs")

    def _absence(self, step: StepId, lacking: Evidence) -> Iterator[DiffCause]:
        """Why the run `lacking` has no result for a step."""
        which = "first" if lacking is self.before else "second"
        if step[0].name != INPUT and step[0].name not in lacking.claim.steps:
            yield DiffCause("code", f"the {which} run's pipeline has no step {step[0].name}")
        elif step[-1].phase == "set":
            yield DiffCause("parameter", "a rerun set these values")
        elif step not in lacking.records and (cause := self._left_out(step, lacking, which)):
            yield cause
        elif lacking.run.status != RunStatus.DONE:
            yield DiffCause("unfinished", f"the {which} run ({lacking.run.status}) has not finished it")

    def _left_out(self, step: StepId, lacking: Evidence, which: str) -> DiffCause | None:
        """Whether a loop, a fan-out or a nested pipeline around the step did without it."""
        for depth, part in enumerate(step):
            group = (*step[:depth], Part(part.name))
            closing = lacking.records.get(group)
            opening = lacking.records.get((*step[:depth], Part(part.name, phase="start")))
            if closing and closing.status != "done" and closing.complete:
                return DiffCause("upstream", f"{closing.label} is {closing.status} in the {which} run")
            if not (closing and closing.status == "done") or step[: depth + 1] in lacking.records:
                continue
            if part.item is not None and opening:
                return DiffCause("upstream", f"{listed(opening.reads)} has no such item in the {which} run")
            if part.round is not None:
                return DiffCause("upstream", f"{label_of(group)} ended before this round in the {which} run")
        return None


def _files(old: StepRecord, new: StepRecord) -> Iterator[DiffCause]:
    paths = sorted(old.watched | new.watched)
    first, second = files_at_start(old, paths), files_at_start(new, paths)
    groups = {
        "watched files differ": [p for p in paths if first[p] and second[p] and first[p] != second[p]],
        "only the first run's watched files include": [p for p in paths if first[p] and not second[p]],
        "only the second run's watched files include": [p for p in paths if second[p] and not first[p]],
    }
    opened = [name for name, seen in old.opened.items() if new.opened.get(name, seen) != seen]
    groups["files that it read differ"] = [shown(name) for name in opened if name not in paths]
    for text, files in groups.items():
        if files:
            yield DiffCause("file", f"{text}: {listed(files)}", tuple(files))


def _lies_in(step: StepId, group: StepId) -> bool:
    depth = len(group) - 1
    return step[:depth] == group[:depth] and len(step) > depth and step[depth].name == group[depth].name


def listed(names: Iterable[str]) -> str:
    return first_names(names, _MAX_NAMED)
