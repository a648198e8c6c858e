"""Keeping secrets out of an export, which is made to be committed.

A run's record holds no secret parameter. But a tool may have read a key, and its result is stored as it is.
"""

import json
from collections.abc import Callable
from typing import Any

from prefect_agentcore._common import Secrets
from prefect_agentcore._exports._paths import with_texts
from prefect_agentcore._exports._streams import StoredStream
from prefect_agentcore.agents import STREAM, answer_id_of, approval_id, with_environment
from prefect_agentcore.permissions import ToolCall, find_credentials


def without_secrets(export: dict[str, Any], warn: Callable[[str], None]) -> Any:
    """The export's JSON, without the secrets of the environment or anything that is plainly a credential."""
    calls = [call for step in export.get("steps", ()) for call in step.get("calls", ())]
    found = _secrets_in([export, *(stream.contents() for stream in map(_stream_of, calls) if stream)])
    if not found:
        return export
    warn(f"{len(found)} secret(s) are masked. One that does not look like a secret is not.")
    spellings = {spelling for secret in found for spelling in _spellings(secret)}
    secrets = Secrets(tuple(sorted(spellings, key=lambda value: (-len(value), value))))
    for call in calls:
        _mask_answer(call, secrets, warn)
    return secrets.mask_json(_with_masked_approvals(export, secrets))


def _secrets_in(contents: list[Any]) -> list[str]:
    known = with_environment(Secrets(tuple(find_credentials(contents))))
    text = json.dumps(contents)
    return [secret for secret in known.values if Secrets(_spellings(secret)).occur_in_json(text)]


def _spellings(secret: str) -> tuple[str, ...]:
    """A tool's arguments are often JSON within a text, where quotes and line breaks are escaped."""
    return secret, json.dumps(secret)[1:-1], json.dumps(secret, ensure_ascii=False)[1:-1]


def _stream_of(call: dict[str, Any]) -> StoredStream | None:
    answer = call["answer"]
    if "request" in call and isinstance(answer, dict) and STREAM in answer:
        return StoredStream(answer)
    return None


def _mask_answer(call: dict[str, Any], secrets: Secrets, warn: Callable[[str], None]) -> None:
    """Do for a model's answer what a mask over the export's texts would not."""
    stream = _stream_of(call)
    if "request" not in call or not secrets.occur_in([call["answer"], stream and stream.contents()]):
        return
    call["answer_id"] = answer_id_of(call["key"], call["answer"])
    if stream and stream.has_tokens():
        warn("A streamed answer with logprobs holds a secret, so it is left out, and its replay will fail.")
        call["answer"] = None
    elif stream:
        call["answer"] = stream.masked(secrets)


def _with_masked_approvals(export: dict[str, Any], secrets: Secrets) -> Any:
    """An approval's id is made of the call's arguments, which a replay will have with their masks."""
    renamed = {}
    for answer in export.get("answers", ()):
        asked = answer["question"].get("call")
        if asked and secrets.occur_in(asked.get("arguments")):
            recorded = ToolCall(asked["tool"], asked["arguments"])
            masked = ToolCall(asked["tool"], secrets.mask_json(asked["arguments"]))
            renamed[approval_id(recorded, 1)] = approval_id(masked, 1)

    def rename(text: str) -> str:
        for old, new in renamed.items():
            text = text.replace(old, new)
        return text

    # Calls that differ only in their secrets must not be given each other's answers.
    if len(set(renamed.values())) < len(renamed):
        return export
    return with_texts(export, rename)
