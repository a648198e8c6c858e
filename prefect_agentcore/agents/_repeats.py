"""Which repeat of a request a call is. The same request twice in one attempt is two calls."""

from __future__ import annotations

import threading
from collections import Counter, defaultdict
from dataclasses import dataclass

from prefect_agentcore.agents._key_use import KeyUse
from prefect_agentcore.runs import Checkpoint, Rounds


@dataclass(frozen=True)
class Repeat:
    """A request's digest, and which repeat of it is meant, from 1."""

    request: str
    number: int

    @property
    def key(self) -> str:
        return f"{self.request}.{self.number}"


class Repeats:
    """Numbers the requests of one attempt.

    An attempt that starts from a checkpoint may skip the work that it holds, or go through it again. A
    loop that skips must go on counting, or its next round would be given the first round's answer. A
    body that goes through it again must count from 1, or it would pay twice. `_is_next_round` decides.

    Args:
        checkpoint: What the attempt starts from.
    """

    def __init__(self, checkpoint: Checkpoint | None = None, keys: KeyUse | None = None) -> None:
        self._checkpoint = checkpoint
        self._keys = keys or KeyUse()
        self._rounds = dict(checkpoint.requests) if checkpoint else {}
        self._last_request = checkpoint.last_request if checkpoint else ""
        self._new_rounds: set[str] = set()
        self._has_opening = False
        self._highest: Counter[str] = Counter()
        self._given_back: defaultdict[str, list[int]] = defaultdict(list)
        self._skipped: set[str] = set()
        self._lock = threading.Lock()

    def take(self, request: str) -> Repeat:
        with self._lock:
            if self._given_back.get(request):
                return Repeat(request, self._given_back[request].pop())
            if self._checkpoint and self._is_next_round(request, self._checkpoint):
                self._highest[request] = max(self._highest[request], self._checkpoint.requests[request].count)
            self._highest[request] += 1
            while Repeat(request, self._highest[request]).key in self._skipped:
                self._highest[request] += 1
            return Repeat(request, self._highest[request])

    def skip(self, key: str) -> None:
        """Give no call this key: it was made inside one that has been replayed."""
        self._skipped.add(key)

    def give_back(self, repeat: Repeat) -> None:
        """A try that got no answer does not count, since the next attempt may not fail there."""
        with self._lock:
            self._given_back[repeat.request].append(repeat.number)
            self._given_back[repeat.request].sort(reverse=True)

    def finished(self, repeat: Repeat, *, opens: bool = True) -> None:
        """Note that the work which began with this request is over, so that a checkpoint may hold it.

        Args:
            opens: False for a call that may be part of a conversation, as a tool's or a later turn's is.
                The request that opened the conversation then stays the last one.
        """
        with self._lock:
            rounds = self._rounds.get(repeat.request, Rounds())
            if repeat.number > rounds.count:
                is_new = repeat.request not in self._new_rounds
                self._rounds[repeat.request] = Rounds(
                    count=repeat.number, checkpoints=rounds.checkpoints + is_new
                )
                self._new_rounds.add(repeat.request)
                if opens or not self._has_opening:
                    self._has_opening = opens
                    self._last_request = repeat.request
                    self._keys.written.clear()

    def for_checkpoint(self) -> tuple[dict[str, Rounds], str]:
        """The finished requests, and the last of them."""
        with self._lock:
            self._new_rounds.clear()
            self._has_opening = False
            return dict(self._rounds), self._last_request

    def _is_next_round(self, request: str, checkpoint: Checkpoint) -> bool:
        """Whether a request that the checkpoint knows asks for something new."""
        if request not in checkpoint.requests:
            return False
        in_a_loop = checkpoint.requests[request].checkpoints > 1
        if read := self._keys.read_restored.copy():
            # After one round, a loop shows in that the body looks at what that round left, or counts on.
            goes_on = not read.isdisjoint([*checkpoint.written_last, *self._keys.changed_restored.copy()])
            # Any other request came before the loop, as one for a plan does, and is needed again.
            return in_a_loop or (goes_on and request == checkpoint.last_request)
        # A loop that appends cannot be meant to start over: it would add every item a second time.
        appends = not checkpoint.tool_writes and any(write.verb == "append" for write in checkpoint.writes)
        return in_a_loop and appends
