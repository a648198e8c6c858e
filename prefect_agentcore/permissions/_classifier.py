"""Asking a judge, in up to three stages. Whatever goes wrong, the answer is never "allow"."""

import asyncio
import contextvars
import inspect
import json
import re
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, TypeVar

from prefect_agentcore._common import one_line, without_repeats
from prefect_agentcore.permissions._calls import Decision, Failure, Verdict
from prefect_agentcore.permissions._prompt import Stage, render_request

Judge = Callable[[str, str], str | Awaitable[str]]
T = TypeVar("T")

# The reason comes first, so that a model reasons before it commits itself.
REPLY_SCHEMA: dict[str, Any] = {
    "type": "object",
    "properties": {
        "reason": {"type": "string"},
        "decision": {"type": "string", "enum": ["allow", "ask", "block"]},
        "consequential": {"type": "boolean"},
    },
    "required": ["reason", "decision", "consequential"],
    "additionalProperties": False,
}

_DECISIONS: dict[str, Decision] = {"allow": "allow", "ask": "ask", "block": "deny"}
_STRICTNESS: dict[Decision, int] = {"allow": 0, "ask": 1, "deny": 2}
_FIRST_PAUSE_SECONDS = 0.25
_MAX_REASON_CHARS = 2000
_FAILURES: dict[Failure, str] = {
    "setup": "The model is not set up",
    "outage": "The model is unavailable",
    "timeout": "The model timed out",
    "cut_off": "The model's reply was cut off",
    "malformed": "The model's reply was malformed",
}


class JudgeFailed(Exception):
    """No verdict came. `detail` is shown to people, so it holds nothing that the service sent."""

    def __init__(self, failure: Failure, detail: str) -> None:
        super().__init__(failure, detail)
        self.failure = failure
        self.detail = detail

    def verdict(self) -> Verdict:
        reason = f"{_FAILURES[self.failure]} ({self.detail}), so the call was not judged and must not run."
        return Verdict("deny", "failure", reason, failure=self.failure)


@dataclass(frozen=True)
class _Reply:
    """What a judge said at one stage."""

    verdict: Verdict
    is_consequential: bool


@dataclass(frozen=True)
class Hearing:
    """One call, ready to be put to a judge. Few calls need the evidence, so its window is made on demand."""

    judge: Judge
    system: str
    window: str
    evidence_window: Callable[[], str]
    action: str
    timeout_seconds: float
    retries: int

    async def verdict(self) -> Verdict:
        try:
            return await self._through_the_stages()
        except JudgeFailed as failed:
            return failed.verdict()

    async def _through_the_stages(self) -> Verdict:
        screened = ruled = await self._stage("screen", self.window)
        if screened.verdict.decision != "allow":
            ruled = await self._stage("careful", self.window)
        verdict = ruled.verdict
        if verdict.decision == "deny" or not (screened.is_consequential or ruled.is_consequential):
            return verdict

        # Anyone may have written the evidence, so what it leads to counts only if it is stricter.
        reviewed = await self._stage("evidence", await asyncio.to_thread(self.evidence_window))
        if _STRICTNESS[reviewed.verdict.decision] > _STRICTNESS[verdict.decision]:
            return reviewed.verdict
        return verdict

    async def _stage(self, stage: Stage, window: str) -> _Reply:
        request = render_request(window, self.action, stage)
        for attempt in range(self.retries):
            try:
                return await self._attempt(request)
            except JudgeFailed as failed:
                if failed.failure == "setup":
                    raise
            await asyncio.sleep(_FIRST_PAUSE_SECONDS * 2 ** min(attempt, 4))
        return await self._attempt(request)

    async def _attempt(self, request: str) -> _Reply:
        try:
            async with asyncio.timeout(self.timeout_seconds):
                reply = await asyncio.wrap_future(in_thread(lambda: self.judge(self.system, request)))
                if inspect.isawaitable(reply):
                    reply = await reply
        except JudgeFailed:
            raise
        except TimeoutError:
            raise JudgeFailed("timeout", f"no reply in {self.timeout_seconds:g} s") from None
        except Exception as error:
            raise JudgeFailed("outage", type(error).__name__) from None
        return _parse(reply)


def in_thread(work: Callable[[], T]) -> Future[T]:
    """Run `work` on a daemon thread: a judge that hangs must hold up neither a pool nor the exit."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except StopIteration as error:  # asyncio cannot carry it, and would wait until the time-out.
            future.set_exception(RuntimeError(error))
        except BaseException as error:
            future.set_exception(error)

    context = contextvars.copy_context()
    threading.Thread(target=context.run, args=(run,), name="agentcore-judge", daemon=True).start()
    return future


def _parse(reply: object) -> _Reply:
    """Accept one JSON object and nothing else: prose around it might be quoting the call under review."""
    if not isinstance(reply, str):
        raise JudgeFailed("malformed", f"{type(reply).__name__} in place of text")
    text = re.sub(r"\A```(?:json)?|```\Z", "", reply.strip()).strip()
    try:
        fields = json.loads(text, object_pairs_hook=without_repeats)
    except (ValueError, RecursionError):
        if text.startswith("{") and "}" not in text:
            raise JudgeFailed("cut_off", "its JSON stops short") from None
        raise JudgeFailed("malformed", "not one JSON object") from None
    match fields:
        case {"decision": str(decision), "reason": str(reason)} if decision in _DECISIONS:
            consequential = fields.get("consequential")
            if not isinstance(consequential, bool | None):
                raise JudgeFailed("malformed", '"consequential" must be true or false')
            reason = one_line(reason)[:_MAX_REASON_CHARS] or "The model gave no reason."
            return _Reply(Verdict(_DECISIONS[decision], "model", reason), bool(consequential))
    raise JudgeFailed("malformed", 'it needs a "reason", and a "decision" of "allow", "ask" or "block"')
