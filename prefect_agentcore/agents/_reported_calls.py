"""Calls that a step makes by itself and reports with `add_usage`. They are billed, and cannot be replayed."""

from prefect_agentcore.agents._call_log import CallLog
from prefect_agentcore.runs import one_call


class ReportedCalls:
    """Bills one attempt's reported calls, and chooses where it stops at a cap.

    By the time a call is reported it is paid for, and its answer lives only in the body. So a step that
    reports a call past the cap goes on until that answer is safe: to its end, or to its next checkpoint.
    Only a step that pays yet again is stopped with an answer in hand, since it might never end.
    """

    def __init__(self, calls: CallLog) -> None:
        self._calls = calls
        self._reported = 0
        self._past_the_cap = 0
        self._checkpoints = 0
        self._has_seen_the_cap = False

    def report(self, model: str, input_tokens: int, output_tokens: int, cost: float | None) -> None:
        self._reported += 1
        self._past_the_cap += self._calls.at_cap()
        self._calls.record(None, model=model, usage=one_call(input_tokens, output_tokens, cost))
        # A loop that takes a checkpoint before each report has stored this answer already.
        is_stored = self._has_seen_the_cap and self._checkpoints >= self._reported
        self._has_seen_the_cap = self._calls.at_cap()
        if is_stored or self._past_the_cap > 1:
            self._calls.check_budget()

    def checkpoint_stored(self) -> None:
        self._checkpoints += 1
        if self._past_the_cap:
            self._calls.check_budget()
