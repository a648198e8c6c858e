"""Agents write a small service: its models, then its API and docs in parallel, then fixes until it fits.

    prefect-agentcore run flows/build_service.py:build_service \\
        --param topic=TOPIC --param folder=FOLDER --param model=NAME

No prompt here names a class. Each agent is told what the steps before it really wrote.
"""

from collections.abc import Mapping
from typing import Any

import service
from model_names import usable_model
from service import API, DOCS, FILES, MODELS

from prefect_agentcore import StepContext, pipeline, step
from prefect_agentcore.extractors import markdown_sections, python_symbols
from prefect_agentcore.permissions import untrusted


@step
def prepare(ctx: StepContext) -> None:
    # In a step of its own, which a resume restores, it does not trip over the run's own files.
    service.refuse_to_overwrite(ctx.workdir, FILES)


@step(after=[prepare], extract=[python_symbols(MODELS)], retries=1)
async def models(ctx: StepContext) -> None:
    await service.write(ctx, [MODELS], "Write its data models, as dataclasses.")


@step(after=[models], extract=[python_symbols(API)], retries=1)
async def api(ctx: StepContext) -> None:
    await service.write(ctx, [API], "Write functions that create, list and delete the models, in memory.")


@step(after=[models], extract=[markdown_sections(DOCS)], retries=1)
async def docs(ctx: StepContext) -> None:
    await service.write(ctx, [DOCS], "Say what the service is for, and describe each model and its fields.")


@step(after=[api, docs], watch=FILES)
def check(ctx: StepContext) -> dict[str, Any]:
    return {"problems": service.find_problems(ctx.workdir)}


def sound(state: Mapping[str, Any]) -> bool:
    return not state["problems"]


@step(after=[check], skip_when=sound, until=sound, max_rounds=3, retries=1)
async def fix(ctx: StepContext) -> dict[str, Any]:
    # The problems quote what agents wrote, so they are not the user's words.
    problems = untrusted("\n".join(f"- {problem}" for problem in ctx.state["problems"]), source="the check")
    await service.write(ctx, FILES, f"Fix these problems:\n{problems}")
    return {"problems": service.find_problems(ctx.workdir)}


@pipeline(
    steps=[prepare, models, api, docs, check, fix],
    workdir=lambda state: state["folder"],
    track_files=True,
    max_tokens=500_000,
)
def build_service(topic: str, folder: str, model: str | None = None) -> dict[str, Any]:
    """Have agents write a small Python service.

    Args:
        topic: What the service is for.
        folder: Where to write it.
        model: A pydantic-ai model.
    """
    return {"topic": topic, "model": usable_model(model), "folder": service.work_folder(folder)}


if __name__ == "__main__":
    import scripts

    scripts.build_service()
