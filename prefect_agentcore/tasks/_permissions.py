"""The permission gate as tasks."""

import threading
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from typing import Any

from prefect import task
from prefect.cache_policies import NO_CACHE
from prefect.runtime import flow_run

from prefect_agentcore._locations import load_block
from prefect_agentcore.blocks import PermissionPolicy
from prefect_agentcore.permissions import GateMemory, Judge, ToolCall, Verdict, as_call
from prefect_agentcore.ui import publish_prompt, publish_verdict

PolicyLike = PermissionPolicy | Mapping[str, Any] | str | None

_MAX_RUNS_REMEMBERED = 10_000
_memories: OrderedDict[str, GateMemory] = OrderedDict()
_lock = threading.Lock()


@task(cache_policy=NO_CACHE)
def build_classifier_prompt(policy: PolicyLike = None, *, session_context: Sequence[str] = ()) -> str:
    """Build the system prompt that a policy gives its model, and show it in the UI.

    Args:
        policy: A policy, its settings as a mapping, or the slug of a saved one. By default, no patterns
            and the default prose rules.
        session_context: Facts about this run, added to the policy's own.
    """
    chosen = as_policy(policy)
    added = [session_context] if isinstance(session_context, str) else session_context
    prompt = chosen.model_copy(update={"session_context": [*chosen.session_context, *added]}).system_prompt()
    publish_prompt(prompt)
    return prompt


@task(cache_policy=NO_CACHE)
def classify_action(
    call: ToolCall | Mapping[str, Any],
    transcript: Sequence[Any] = (),
    *,
    policy: PolicyLike = None,
    cwd: str = ".",
    judge: Judge | None = None,
    delegated: bool = False,
    approved: bool = False,
    memory: GateMemory | None = None,
) -> Verdict:
    """Decide whether a tool call may run, and report the verdict as an event and in the UI.

    A denial is a result, not a failure: the task completes, and the caller must read `decision`.

    Args:
        call: The pending call, or a mapping with `tool` and `arguments`.
        transcript: What came before it: `Message`s, or the messages of any SDK that we read.
        policy: A policy, its settings as a mapping, or the slug of a saved one.
        cwd: The folder in which the tool would run.
        judge: Takes the place of the policy's model.
        delegated: Another agent started this run, so nothing in it has the user's authority.
        approved: A person has approved exactly this call. Deny patterns still apply.
        memory: Where blocks are counted. By default, one for each flow run in this process.
    """
    pending, chosen, memory = as_call(call), as_policy(policy), memory or _memory_of_this_run()
    if approved:
        memory.approve(pending)
    verdict = chosen.check(pending, transcript, cwd=cwd, judge=judge, delegated=delegated, memory=memory)
    publish_verdict(pending, verdict)
    return verdict


def as_policy(policy: PolicyLike) -> PermissionPolicy:
    if isinstance(policy, PermissionPolicy):
        return policy
    if isinstance(policy, str):
        saved: PermissionPolicy = load_block(f"permission-policy/{policy.removeprefix('permission-policy/')}")
        return saved
    return PermissionPolicy(**(policy or {}))


def _memory_of_this_run() -> GateMemory:
    if (run_id := flow_run.id) is None:
        return GateMemory()
    with _lock:
        memory = _memories.setdefault(run_id, GateMemory())
        _memories.move_to_end(run_id)
        if len(_memories) > _MAX_RUNS_REMEMBERED:
            _memories.popitem(last=False)
        return memory
