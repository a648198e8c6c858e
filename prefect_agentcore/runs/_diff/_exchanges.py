"""Where one step's exchanges with models and tools part between two runs."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from prefect_agentcore.runs._calls import Call
from prefect_agentcore.runs._diff._changes import Comparer

# Providers make these anew for each response, whatever it says.
_INCIDENTAL = ("id", "tool_call_id", "signature", "provider_details")


@dataclass(frozen=True)
class ModelCalls:
    """One step's model calls in one run, and the requests that were stored."""

    calls: Sequence[Call] = ()
    requests: Sequence[Any] = ()

    @property
    def models(self) -> list[str]:
        return sorted({call.model for call in self.calls if call.model})

    @property
    def answers(self) -> dict[str, Any]:
        """What the models said last, by the key of the request."""
        said = (call for call in self.calls if call.model and call.answer)
        return {call.key: _parts(call.answer) for call in said if call.key}


class Divergence:
    """Where two runs' calls part. A key names earlier answers too, so later calls go by their requests."""

    def __init__(self, before: ModelCalls, after: ModelCalls, comparer: Comparer) -> None:
        self._answers = before.answers, after.answers
        self._comparer = comparer
        self._numbers: dict[Hashable, int] = {}
        self._first, self._second = self._tree(before.requests), self._tree(after.requests)

    def no_request_in_common(self) -> bool:
        old, new = self._answers
        return bool(old and new) and old.keys().isdisjoint(new) and not self._first.sent & self._second.sent

    def start_differently(self) -> bool:
        """Whether either run opened a conversation with a request that the other did not send."""
        return self._first.openings != self._second.openings

    def model_answered_differently(self) -> bool:
        old, new = self._answers
        if any(not self._comparer.same(old[key], new[key]) for key in old.keys() & new.keys()):
            return True
        first, second = self._first, self._second
        for request in first.sent & second.sent:
            replies = first.next[request].keys(), second.next[request].keys()
            if all(replies) and replies[0] != replies[1]:
                return True
        # No later request holds the last answer.
        all_stored = len(first.sent) == len(old) == len(new)
        return all_stored and first.sent == second.sent and self._bag(old.values()) != self._bag(new.values())

    def tools_that_answered_differently(self) -> list[str]:
        first, second = self._first, self._second
        tools: set[str] = set()
        for request in first.sent & second.sent:
            for reply in first.next[request].keys() & second.next[request].keys():
                old, new = first.tool_results(reply), second.tool_results(reply)
                tools.update(t for t in old.keys() & new.keys() if self._bag(old[t]) != self._bag(new[t]))
        return sorted(tools)

    def _tree(self, requests: Iterable[Any]) -> _Tree:
        tree = _Tree(set(), set(), defaultdict(dict))
        for request in requests:
            node = self._number(None, {name: value for name, value in request.items() if name != "messages"})
            follows_another = False
            for message in request.get("messages", ()):
                follows_another |= node in tree.sent
                child = self._number(node, [message.get("instructions"), _parts(message)])
                tree.next[node][child], node = _parts(message), child
            tree.sent.add(node)
            if not follows_another:
                tree.openings.add(node)
        return tree

    def _number(self, parent: int | None, value: Any) -> int:
        return self._numbers.setdefault((parent, self._comparer.content(value)), len(self._numbers))

    def _bag(self, values: Iterable[Any]) -> Counter[Hashable]:
        return Counter(map(self._comparer.content, values))


@dataclass(frozen=True)
class _Tree:
    """Conversations, message by message. Equal beginnings have one number, in both runs."""

    sent: set[int]
    openings: set[int]
    next: defaultdict[int, dict[int, list[dict[str, Any]]]]

    def tool_results(self, reply: int) -> dict[str, list[Any]]:
        results: dict[str, list[Any]] = {}
        for parts in list(self.next[reply].values())[-1:]:  # The last attempt's.
            for part in parts:
                if part.get("tool_name"):
                    results.setdefault(part["tool_name"], []).append(part.get("content"))
        return results


def _parts(message: Any) -> list[dict[str, Any]]:
    parts = message.get("parts", ())
    return [{name: value for name, value in part.items() if name not in _INCIDENTAL} for part in parts]
