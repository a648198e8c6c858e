"""Review a git repository: broken public API, code and docs that still use it, and new risks.

    prefect-agentcore run flows/review_repo.py:review_repo --param repo=REPO

The analysis is in the `review` package beside this file. Steps hand facts to later steps through
`ctx.results`. `watch` names the files that a step reads, so a resumed run does not trust stale work.
"""

from pathlib import Path
from typing import Any

import review
from model_names import usable_model
from prefect.artifacts import create_markdown_artifact

from prefect_agentcore import StepContext, pipeline, step


def comparison(ctx: StepContext) -> review.Comparison:
    return review.Comparison(ctx.workdir, ctx.state["base"]["commit"])


@step(watch=review.CODE)
def survey(ctx: StepContext) -> None:
    ctx.state["base"] = review.find_base(ctx.workdir, ctx.state["since"])
    ctx.results.record(facts=review.changed_files(comparison(ctx)))


@step(after=[survey], watch=review.CODE)
def api(ctx: StepContext) -> None:
    ctx.results.record(facts=review.api_changes(comparison(ctx), ctx.results.facts(kind="change")))


@step(after=[api], watch=review.CODE_AND_DOCS)
def uses(ctx: StepContext) -> None:
    ctx.results.record(facts=review.stale_uses(comparison(ctx), ctx.results.facts(kind="api")))


@step(after=[survey], watch=review.CODE)
def risks(ctx: StepContext) -> None:
    ctx.results.record(facts=review.new_risks(comparison(ctx), ctx.results.facts(kind="change")))


@step(
    after=[uses, risks],
    skip_when=lambda state: state["model"] is None,
    watch=review.CODE_AND_DOCS,
    reuse=True,  # A later review of the same files pays for no model call.
    optional=True,
)
def triage(ctx: StepContext) -> dict[str, Any]:
    findings = review.list_findings(ctx.state["base"], ctx.results.facts())
    return {"opinions": review.triage(ctx.state["model"], comparison(ctx), findings)}


@step(after=[triage])
def report(ctx: StepContext) -> dict[str, Any]:
    model, opinions = ctx.state["model"], ctx.state.get("opinions", [])
    result = review.build_report(ctx.workdir, ctx.state["base"], ctx.results.facts(), model, opinions)
    return {"report": result}


@step(after=[report])
def publish(ctx: StepContext) -> dict[str, Any]:
    markdown = review.to_markdown(ctx.state["report"])
    create_markdown_artifact(markdown, key="repository-review")
    return {"review": markdown}  # `run` prints what the last step wrote.


@pipeline(steps=[survey, api, uses, risks, triage, report, publish], workdir=lambda state: state["repo"])
def review_repo(repo: str = ".", since: str | None = None, model: str | None = None) -> dict[str, Any]:
    """Review a repository's working tree against an earlier commit.

    Args:
        repo: The path of a git checkout.
        since: A tag, branch or commit. By default the latest tag before HEAD, else an earlier commit.
        model: A pydantic-ai model that triages the findings. By default, none does.
    """
    root = review.find_root(repo)
    review.find_base(Path(root), since)  # A mistyped name starts no run.
    return {"repo": root, "since": since, "model": usable_model(model) if model else None}


if __name__ == "__main__":
    import scripts

    scripts.review_repo()
