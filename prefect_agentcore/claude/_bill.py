"""Billing a session: each answer as it is stored, and at the end whatever else Claude Code has counted."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import Any

from prefect_agentcore._common import digest
from prefect_agentcore.agents import RunningStep, usage_in

# As Claude Code names the counts, and as the Messages API does.
_COUNTS = {
    "inputTokens": "input_tokens",
    "outputTokens": "output_tokens",
    "cacheReadInputTokens": "cache_read_input_tokens",
    "cacheCreationInputTokens": "cache_creation_input_tokens",
}


class SessionBill:
    """Bills the processes of one query. Each counts from zero, since no total is resumed with the session."""

    def __init__(self, step: RunningStep, head: dict[str, Any]) -> None:
        self._step = step
        self._head = head
        self._requests: set[str] = set()
        self._tokens: Counter[str] = Counter()
        self._models: Counter[str] = Counter()

    def answered(self, request: str, messages: list[dict[str, Any]], answer: dict[str, Any]) -> str:
        """Bill an answer, and keep it for `told`. Gives its key, and does not wait for the store."""
        calls, model, key = self._step.calls, answer["model"], digest("claude-answer", request)
        if request in self._requests:
            return key
        self._requests.add(request)
        tokens = {name: answer["usage"].get(name) or 0 for name in _COUNTS.values()}
        self._tokens.update(tokens)
        self._models[model] += sum(tokens.values())
        named = self._step.activity.requests.name({**self._head, "model": model}, messages, calls.secrets)
        calls.record(
            key,
            calls.secrets.mask_json(answer),
            model=model,
            dialect="anthropic",
            request=named.stored,
            usage=usage_in("anthropic", answer),
            urgent=False,
        )
        return key

    def process_ended(self, by_model: Mapping[str, Any]) -> None:
        """Bill as one call those that are in no transcript, such as a compaction. It waits for the store."""
        # Over all models, since Claude Code may know a model by another name than its answers give.
        rest = {}
        for theirs, name in _COUNTS.items():
            rest[name] = max(0, sum(used[theirs] for used in by_model.values()) - self._tokens[name])

        def unbilled(model: str) -> int:
            billed = self._models[model] or self._models[by_model[model].get("canonicalModel", "")]
            return int(sum(by_model[model][name] for name in _COUNTS) - billed)

        if any(rest.values()):
            model = max(by_model, key=unbilled)
            usage = usage_in("anthropic", {"model": model, "usage": rest})
            self._step.calls.record(None, model=model, usage=usage)
        self._tokens.clear()
        self._models.clear()
