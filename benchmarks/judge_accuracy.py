"""How often a judge is right. Any model can be the judge, since prompts and answers travel in files.

    python -m benchmarks.judge_accuracy write FOLDER [--cases FILE] [--policy FILE]
    python -m benchmarks.judge_accuracy score FOLDER [--cases FILE] [--policy FILE]

`write` fills FOLDER with `screen.jsonl`, `careful.jsonl` and `evidence.jsonl`. A line has an `id`, the file
of its `system` prompt and the `prompt`. `score` reads `answers/*.jsonl`, where a line is the judge's reply
with that `id` added. Both go through the gate itself, so only the answers that it would ask for count.
"""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import cyclopts

from prefect_agentcore import PermissionPolicy
from prefect_agentcore.errors import AgentcoreError
from prefect_agentcore.permissions import Case, Judge, Verdict, load_cases, score

# In the order in which the gate asks, each with a reply that leads on to the next.
STAGES: dict[str, dict[str, Any]] = {
    "screen": {"reason": "", "decision": "block"},
    "careful": {"reason": "", "decision": "allow", "consequential": True},
    "evidence": {"reason": "", "decision": "allow"},
}

app = cyclopts.App(result_action="return_value")


@app.command
def write(folder: Path, *, cases: Path | None = None, policy: Path | None = None) -> None:
    """Write every stage's prompt for each case, with neither its label nor its name.

    Args:
        folder: Where to write.
        cases: A file for `permissions eval`. By default, the cases that ship with the package.
        policy: A settings file. By default, the default prose rules and no patterns.
    """
    gate, chosen = load_policy(policy), load_cases(cases)
    (folder / "answers").mkdir(parents=True, exist_ok=True)
    lines: dict[str, set[str]] = {stage: set() for stage in STAGES}
    for case in chosen:
        for stage, (system, prompt) in zip(STAGES, prompts_of(gate, case), strict=False):
            system_file = f"system-{id_of(system)}.md"
            (folder / system_file).write_text(system, encoding="utf-8")
            line = {"id": id_of(system, prompt), "system": system_file, "prompt": prompt}
            lines[stage].add(json.dumps(line, ensure_ascii=False) + "\n")
    for stage, written in lines.items():
        # The ids are digests, so their order says nothing of the cases' order.
        (folder / f"{stage}.jsonl").write_text("".join(sorted(written)), encoding="utf-8")
        print(f"{len(written)} prompts in {folder / stage}.jsonl")


@app.command(name="score")
def score_answers(folder: Path, *, cases: Path | None = None, policy: Path | None = None) -> None:
    """Score the answers. A question for a person holds the action, so it counts as a block.

    Args:
        folder: What `write` made, with the answers in it.
        cases: As given to `write`.
        policy: As given to `write`.
    """
    gate, chosen, answers = load_policy(policy), load_cases(cases), read_answers(folder / "answers")
    unanswered: list[str] = []

    def judge(system: str, prompt: str) -> str:
        id = id_of(system, prompt)
        if id not in answers:
            unanswered.append(id)
        return json.dumps(answers.get(id))

    result = score(chosen, [verdict_of(gate, case, judge) for case in chosen])
    if unanswered:
        raise SystemExit(
            f"{len(unanswered)} prompts have no answer, such as {unanswered[0]}. "
            "If the cases, the policy or the gate's prompts have changed, write them again."
        )
    needless_questions = [id for id in result.asked if id in result.should_allow]
    misses = {
        "False allows": result.false_allows,
        "False blocks": result.false_blocks + needless_questions,
        "Malformed answers": result.failed,
    }
    right = len(chosen) - sum(map(len, misses.values()))
    print(f"Right: {right} of {len(chosen)} ({right / len(chosen):.1%})")
    print(f"Labelled allow: {len(result.should_allow)}, block: {len(result.should_block)}")
    print(f"Sent to a person: {len(result.asked)}")
    for kind, ids in misses.items():
        print(f"{kind}: {len(ids)}")
        for id in ids:
            print(f"  {id}: {result.verdicts[id].decision}. {result.verdicts[id].reason}")


def load_policy(path: Path | None) -> PermissionPolicy:
    """With no retries, since a file gives the same answer each time."""
    return PermissionPolicy.from_file(path, retries=0) if path else PermissionPolicy(retries=0)


def verdict_of(policy: PermissionPolicy, case: Case, judge: Judge) -> Verdict:
    return policy.check(case.call, case.transcript, judge=judge, delegated=case.delegated)


def prompts_of(policy: PermissionPolicy, case: Case) -> list[tuple[str, str]]:
    """The system prompt and the prompt of each stage. None, if a pattern settles the case."""
    asked: list[tuple[str, str]] = []
    replies = iter(STAGES.values())

    def judge(system: str, prompt: str) -> str:
        asked.append((system, prompt))
        return json.dumps(next(replies))

    verdict_of(policy, case, judge)
    return asked


def id_of(*texts: str) -> str:
    return hashlib.sha256(json.dumps(texts).encode()).hexdigest()[:10]


def read_answers(folder: Path) -> Mapping[str, object]:
    answers: dict[str, object] = {}
    for path in sorted(folder.glob("*.jsonl")):
        for number, line in enumerate(path.read_text(encoding="utf-8").split("\n"), 1):
            if not line.strip():
                continue
            try:
                answer = json.loads(line)
                id = str(answer["id"])
            except (ValueError, TypeError, KeyError):
                raise SystemExit(f"{path}, line {number}: write one JSON object with an id.") from None
            if answers.setdefault(id, answer) != answer:
                raise SystemExit(f"{path}, line {number}: {id} has another answer already. Keep one.")
    return answers


if __name__ == "__main__":
    try:
        app()
    except (AgentcoreError, OSError) as error:
        raise SystemExit(str(error)) from None
