"""The agent that every writing step shares. Each run gives it a model, a gate and the step's context."""

from collections.abc import Sequence

from pydantic_ai import Agent, ModelRetry, RunContext

from prefect_agentcore import PermissionPolicy, StepContext
from prefect_agentcore.pydantic_ai import PermissionGate, StepSupport

_INSTRUCTIONS = """\
You are one of several programmers who build a small Python service together, with the standard library only.
Write your files whole with write_file. Use the exact names that earlier steps defined.
When your files are written, answer in one sentence."""


agent = Agent(instructions=_INSTRUCTIONS, deps_type=StepContext, capabilities=[StepSupport()], retries=3)


@agent.tool
def read_file(ctx: RunContext[StepContext], path: str) -> str:
    """Read a text file. The path is relative to the work folder."""
    try:
        return (ctx.deps.workdir / path).read_text(encoding="utf-8")
    except (OSError, ValueError) as error:
        raise ModelRetry(f"Cannot read {path}: {error}") from None


@agent.tool
def write_file(ctx: RunContext[StepContext], path: str, content: str) -> str:
    """Create or replace a text file. The path is relative to the work folder."""
    try:
        (ctx.deps.workdir / path).write_bytes(content.encode())
    except (OSError, ValueError) as error:
        raise ModelRetry(f"Cannot write {path}: {error}") from None
    return f"Wrote {path}."


def gate_for(files: Sequence[str]) -> PermissionGate:
    """The agent may read the work folder and write `files`. A person decides all else."""
    policy = PermissionPolicy(
        read_deny=[".env", ".env.*", ".git", ".ssh"],
        allow=["Read(./**)", *(f"Edit(./{file})" for file in files)],
    )
    return PermissionGate(policy)
