"""An orchestrator that needs no server."""

from __future__ import annotations

import asyncio
import contextvars
import logging
import uuid
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from typing import Any
from uuid import UUID

from prefect_agentcore._common import printable
from prefect_agentcore.pipelines._declare import NestedStep, TaskStep
from prefect_agentcore.pipelines._step import Execution, Slot
from prefect_agentcore.pipelines._turn._lost_record import EarlierAttempts
from prefect_agentcore.pipelines._turn._outcomes import Outcome
from prefect_agentcore.runs import Claim, Folder, Progress, StepRecord, TurnRecord

_logger = logging.getLogger("prefect_agentcore")


class LogReporter:
    """Reports to Python's log."""

    def log(self, message: str) -> None:
        _logger.info("%s", printable(message))

    def warn(self, message: str) -> None:
        _logger.warning("%s", printable(message))

    def is_server_fault(self, error: BaseException) -> bool:
        return False

    def wait_for_rate(self, limit: str) -> None:
        """Limits are kept by a server."""

    async def await_rate(self, limit: str) -> None:
        pass

    def verdict(self, name: str, fields: dict[str, Any]) -> None:
        self.log(f"{fields['tool']}: {fields['decision']}. {fields['reason']}")


class InProcess:
    """Runs each step once, on a thread, and shows nothing. Prefect's task options do not apply."""

    reporter = LogReporter()
    signals = ()

    async def run(self, step: TaskStep, execution: Execution) -> tuple[StepRecord | BaseException, UUID]:
        return await self.attempt(execution.run)

    async def attempt(self, run: Callable[[], StepRecord]) -> tuple[StepRecord | BaseException, UUID]:
        # A thread of its own: steps may wait for each other, and the loop's pool is small.
        thread = ThreadPoolExecutor(1, thread_name_prefix="agentcore-step")
        result = thread.submit(contextvars.copy_context().run, run)
        thread.shutdown(wait=False)
        try:
            return await asyncio.wrap_future(result), uuid.uuid4()
        except Exception as error:
            return error, uuid.uuid4()

    async def run_nested(
        self,
        step: NestedStep,
        slot: Slot,
        body: Callable[[], Awaitable[Outcome]],
        describe: Callable[[BaseException], str],
    ) -> tuple[Outcome, UUID]:
        return await body(), uuid.uuid4()

    def show(
        self, state: str, name: str, label: str, after: Sequence[UUID], message: str | None = None
    ) -> UUID:
        return uuid.uuid4()

    def take_over(self, folder: Folder, last: TurnRecord, claim: Claim) -> None:
        """It keeps nothing between turns."""

    def check_rate_limit(self, name: str, step: str) -> None:
        pass

    def earlier_attempts(self) -> EarlierAttempts | None:
        return None

    def note_not_begun(self) -> None:
        """No attempt follows."""

    def showing(self, progress: Callable[[], Progress]) -> AbstractContextManager[None]:
        return nullcontext()
