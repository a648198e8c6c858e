"""What the gate remembers during one run. It belongs to the run, since many runs share a policy."""

import threading
from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, NonNegativeInt, ValidationError

from prefect_agentcore._common import RecordError
from prefect_agentcore.permissions._calls import ToolCall, Verdict
from prefect_agentcore.permissions._masking import mask_secrets

MAX_BLOCKS_IN_A_ROW = 3
MAX_BLOCKS = 20
_VERSION = 1

# Shared, because a lock of its own would keep a memory from being pickled.
_lock = threading.Lock()


class GateState(BaseModel):
    """A run's blocks and approvals, as stored. `GateMemory` is its public form."""

    version: int = _VERSION
    blocks_in_a_row: NonNegativeInt = 0
    blocks: NonNegativeInt = 0
    last_block: str = ""
    approved: list[str] = []

    def approve(self, call: ToolCall) -> None:
        with _lock:
            self.approved.append(call.fingerprint)
        self.end_escalation()

    def use_approval(self, call: ToolCall) -> bool:
        """Spend a person's approval of this call, if there is one."""
        with _lock:
            if not self.approved or call.fingerprint not in self.approved:
                return False
            self.approved.remove(call.fingerprint)
            return True

    def count(self, verdict: Verdict) -> None:
        with _lock:
            if verdict.decision == "allow":
                self.blocks_in_a_row = 0
            elif verdict.decision == "deny":
                self.blocks_in_a_row += 1
                self.blocks += 1
                self.last_block = mask_secrets(verdict.reason)

    def escalation(self) -> Verdict | None:
        """The question for a person, once the run has been blocked too often."""
        if self.blocks_in_a_row >= MAX_BLOCKS_IN_A_ROW:
            tally = f"{self.blocks_in_a_row} calls in a row"
        elif self.blocks >= MAX_BLOCKS:
            tally = f"{self.blocks} calls in this run"
        else:
            return None
        reason = f"{tally} were blocked, so a person must decide. The last block: {self.last_block}"
        return Verdict("ask", "escalation", reason)

    def end_escalation(self) -> None:
        with _lock:
            self.blocks_in_a_row = 0
            if self.blocks >= MAX_BLOCKS:
                self.blocks = 0


class GateMemory:
    """One run's count of blocks, and the calls that a person has approved. Pass it to every `check`."""

    def __init__(self) -> None:
        self._state = GateState()

    @property
    def blocks_in_a_row(self) -> int:
        """Denials since a call was last allowed or approved."""
        return self._state.blocks_in_a_row

    @property
    def blocks(self) -> int:
        """Denials in the run. An approval at the limit starts the count again."""
        return self._state.blocks

    def approve(self, call: ToolCall) -> None:
        """Record that a person approved exactly this call, to run once. Deny patterns still apply."""
        self._state.approve(call)

    def to_json(self) -> dict[str, Any]:
        """A JSON value to store, for a run that continues in another process. It holds no arguments."""
        with _lock:
            return self._state.model_dump()

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        """Restore what `to_json` gave."""
        try:
            state = GateState.model_validate(stored)
        except ValidationError:
            raise RecordError("The stored gate memory is corrupt.") from None
        if state.version != _VERSION:
            raise RecordError("The stored gate memory has another format. Upgrade prefect-agentcore.")
        memory = cls()
        memory._state = state
        return memory


def count(memory: GateMemory, verdict: Verdict) -> None:
    """Count a verdict towards the run's limits on blocks."""
    state_of(memory).count(verdict)


def end_escalation(memory: GateMemory) -> None:
    """Let the gate decide by itself again, since a person has approved a call."""
    state_of(memory).end_escalation()


def state_of(memory: GateMemory) -> GateState:
    return memory._state  # noqa: SLF001  (A public attribute would be a promise.)
