"""Which repeat of a question is meant. The same question twice in one step needs two answers."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace

from prefect_agentcore.agents import KeyUse
from prefect_agentcore.pipelines._step._call_sites import CallSite
from prefect_agentcore.runs import Answers, Asked, Checkpoint, Question, question_key

_notes: ContextVar[tuple[dict[str, int], ...]] = ContextVar("agentcore_question_notes", default=())


class QuestionRepeats:
    """Numbers the questions of one attempt.

    An attempt that starts from a checkpoint may go through the questions that it holds again, and must then
    get the same answers. Or it skips them, as a loop does, and must count on. `_counts_on` decides.
    """

    def __init__(self, start: Checkpoint, answers: Answers, keys: KeyUse) -> None:
        self._before = start.asked
        self._can_skip = bool(start.writes or start.touched or start.files)
        self._answers = answers
        self._keys = keys
        self._taken: Counter[str] = Counter()
        self._answered = dict(start.asked.counts)
        self._last = ""
        self._has_counted_on = False
        self._lock = threading.Lock()

    def take(self, question: Question, site: CallSite) -> Question:
        """The question with its number."""
        key = question_key(question)
        with self._lock:
            count = self._before.counts.get(key, 0)
            if count and not self._taken[key] and self._counts_on(question, count, site):
                self._has_counted_on = True
                self._taken[key] = count
            self._taken[key] += 1
            _note({key: self._taken[key]})
            return replace(question, number=self._taken[key], site=site.name)

    def note_answered(self, question: Question) -> None:
        key = question_key(replace(question, number=1, revision=1))
        with self._lock:
            if question.number > self._answered.get(key, 0):
                self._answered[key] = question.number
                self._last = key
                self._keys.written_since_answer.clear()

    @contextmanager
    def noting(self, numbers: dict[str, int]) -> Iterator[None]:
        """Fill `numbers` with the questions that are asked from within the block, and no other task's."""
        token = _notes.set((*_notes.get(), numbers))
        try:
            yield
        finally:
            _notes.reset(token)

    def skip(self, numbers: Mapping[str, int]) -> None:
        """Count the questions of a tool call that has been replayed, and so did not ask them."""
        with self._lock:
            self._taken |= Counter(numbers)
            _note(numbers)  # An enclosing tool call counts these among its own.

    def for_checkpoint(self) -> Asked:
        with self._lock:
            written = self._keys.written_since_answer.copy()
            if not self._last:
                written.update(self._before.written_since)
            last = self._last or self._before.last
            if not last:
                return Asked()
            return Asked(counts=dict(self._answered), last=last, written_since=tuple(sorted(written)))

    def _counts_on(self, question: Question, count: int, site: CallSite) -> bool:
        """Whether a question that the checkpoint holds `count` times is now asked once more."""
        if not self._can_skip:
            return False
        if self._has_counted_on:
            return True
        first = self._answers.latest(question)
        if following := self._answers.latest(replace(question, number=count + 1)):
            # The step has waited for it. Only a body that asks in two places may not be there yet.
            first_site = first.question.site if first else ""
            return site.name == following.question.site or site.name != first_site
        is_last = question_key(question) == self._before.last
        if is_last and not self._keys.read_restored.isdisjoint(self._before.written_since):
            return True  # The body has looked at what came of the last answer, and still asks.
        # After a crash or a failure, nothing shows what the loop would have asked next. So ask.
        return site.is_in_loop and (is_last or count > 1) and not self._has_waited_since(question)

    def _has_waited_since(self, question: Question) -> bool:
        """Whether the step has gone on from the checkpoint to some other question."""
        for answer in self._answers.of_step(question.step, question.series):
            key = question_key(replace(answer.question, number=1, revision=1))
            if answer.question.number > self._before.counts.get(key, 0):
                return True
        return False


def _note(numbers: Mapping[str, int]) -> None:
    for note in _notes.get():
        note.update(numbers)
