"""Count a permission policy's false allows and false blocks on labelled cases. No call is ever run.

python flows/evaluate_policy.py --model NAME [--policy BLOCK_NAME_OR_FILE] [--cases FILE] [--limit N]
"""

from pathlib import Path
from typing import Any, cast
from uuid import UUID

import cyclopts
from prefect import flow, task
from prefect.artifacts import create_progress_artifact, create_table_artifact, update_progress_artifact
from prefect.cache_policies import NO_CACHE

from prefect_agentcore import PermissionPolicy
from prefect_agentcore.permissions import Case, Verdict, load_cases, score


# Not `classify_action`: its events would set off the automations that watch real denials.
@task(task_run_name="{case.id}", cache_policy=NO_CACHE)
def judge_case(policy: PermissionPolicy, case: Case) -> Verdict:
    return policy.check(case.call, case.transcript, delegated=case.delegated)


def load_policy(name: str | None) -> PermissionPolicy:
    if name is None:
        return PermissionPolicy()
    if Path(name).suffix:
        return PermissionPolicy.from_file(name)
    return cast(PermissionPolicy, PermissionPolicy.load(name.removeprefix("permission-policy/")))


@flow(log_prints=True)
def evaluate_policy(
    policy: str | None = None, cases: str | None = None, model: str | None = None, limit: int | None = None
) -> dict[str, Any]:
    """Score a permission policy. The run fails if the model failed on any case.

    Args:
        policy: A saved policy's name, or a settings file. By default, the default prose rules alone.
        cases: A JSON Lines file. By default, the model-labelled cases that ship with the package.
        model: A pydantic-ai model name, in place of the policy's.
        limit: Judge only this many cases, evenly spaced through the file.
    """
    gate, chosen = load_policy(policy), load_cases(cases, limit=limit)
    gate.model = model or gate.model
    if not gate.model:
        print("No model is set, so what the patterns leave open goes to a person.")

    progress = cast(UUID, create_progress_artifact(0, description="Cases judged"))
    verdicts = []
    for case in chosen:
        verdicts.append(judge_case(gate, case))
        update_progress_artifact(progress, 100 * len(verdicts) / len(chosen))

    evaluation = score(chosen, verdicts)
    counts = [{"Measure": name, "Count": count, "Of": of} for name, count, of in evaluation.counts()]
    create_table_artifact(counts, key="policy-evaluation", description="Verdicts against their labels")
    if misses := [{"Case": id, "Miss": kind, "Reason": reason} for id, kind, reason in evaluation.misses()]:
        create_table_artifact(misses, key="policy-evaluation-misses", description="The cases it missed")
    for name, count, of in evaluation.counts():
        print(f"{name}: {count} of {of}")
    if evaluation.failed:
        raise RuntimeError(f"The score is incomplete. {evaluation.verdicts[evaluation.failed[0]].reason}")
    return evaluation.to_json()


if __name__ == "__main__":
    cyclopts.App(default_command=evaluate_policy, result_action="return_value")()
