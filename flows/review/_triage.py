"""An agent's opinion of each finding. It can read the reviewed files, and nothing else."""

import json
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from prefect_agentcore.permissions import untrusted
from review._git import Comparison
from review._sources import new_code, new_docs

if TYPE_CHECKING:
    from review._agent import Opinion

_MAX_FINDINGS = 50


def triage(model: str, comparison: Comparison, findings: Sequence[Mapping[str, Any]]) -> "list[Opinion]":
    """One opinion for each of the first findings, which are numbered from 1."""
    # Without a model, the review does not need the `ai` extra.
    from review._agent import Review, agent

    if not (numbered := dict(enumerate(findings[:_MAX_FINDINGS], 1))):
        return []
    review = Review(texts=new_code(comparison) | new_docs(comparison), findings=len(numbered))
    listing = "\n".join(f"{number}. {json.dumps(finding)}" for number, finding in numbered.items())
    # The findings quote the repository, which anyone may have written to.
    prompt = f"Triage these findings:\n{untrusted(listing, source='the repository')}"
    return agent.run_sync(prompt, model=model, deps=review).output
