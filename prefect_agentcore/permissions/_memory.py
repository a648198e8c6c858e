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


class _State(BaseModel):
    version: int = _VERSION
    blocks_in_a_row: NonNegativeInt = 0
    blocks: NonNegativeInt = 0
    last_block: str = ""
    approved: list[str] = []


class GateMemory:
    """One run's count of blocks, and the calls that a person has approved. Pass it to every `check`."""

    def __init__(self) -> None:
        self._state = _State()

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
        with _lock:
            self._state.approved.append(call.fingerprint)
        end_escalation(self)

    def to_json(self) -> dict[str, Any]:
        """A JSON value to store, for a run that continues in another process. It holds no arguments."""
        with _lock:
            return self._state.model_dump()

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        """Restore what `to_json` gave."""
        memory = cls()
        try:
            memory._state = _State.model_validate(stored)
        except ValidationError:
            raise RecordError("The stored gate memory is corrupt.") from None
        if memory._state.version != _VERSION:
            raise RecordError("The stored gate memory has another format. Upgrade prefect-agentcore.")
        return memory


def use_approval(memory: GateMemory, call: ToolCall) -> bool:
    """Spend a person's approval of this call, if there is one."""
    with _lock:
        approved = memory._state.approved
        if not approved or call.fingerprint not in approved:
            return False
        approved.remove(call.fingerprint)
        return True


def end_escalation(memory: GateMemory) -> None:
    """A person has approved a call."""
    with _lock:
        memory._state.blocks_in_a_row = 0
        if memory._state.blocks >= MAX_BLOCKS:
            memory._state.blocks = 0


def count(memory: GateMemory, verdict: Verdict) -> None:
    with _lock:
        state = memory._state
        if verdict.decision == "allow":
            state.blocks_in_a_row = 0
        elif verdict.decision == "deny":
            state.blocks_in_a_row += 1
            state.blocks += 1
            state.last_block = mask_secrets(verdict.reason)


def escalation(memory: GateMemory) -> Verdict | None:
    """The question for a person, once the run has been blocked too often."""
    state = memory._state
    if state.blocks_in_a_row >= MAX_BLOCKS_IN_A_ROW:
        tally = f"{state.blocks_in_a_row} calls in a row"
    elif state.blocks >= MAX_BLOCKS:
        tally = f"{state.blocks} calls in this run"
    else:
        return None
    reason = f"{tally} were blocked, so a person must decide. The last block: {state.last_block}"
    return Verdict("ask", "escalation", reason)
