"""An agent that writes files in the work folder, behind the gate."""

from collections.abc import Sequence
from pathlib import Path

from prefect_agentcore import PermissionPolicy, StepContext
from prefect_agentcore.errors import InvalidInputError

_INSTRUCTIONS = """\
You are one of several programmers who build a small Python service together, with the standard library only.
Write your files whole with write_file. Use the exact names that earlier steps defined.
When your files are written, answer in one sentence."""


def work_folder(folder: str) -> str:
    """The folder's absolute path. It is made if need be."""
    path = Path(folder).expanduser().absolute()
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InvalidInputError(f"Cannot make the folder {path}: {error.strerror}.") from None
    return str(path)


async def write(ctx: StepContext, files: Sequence[str], task: str) -> None:
    """Have an agent do `task`. It may read the work folder and write `files`; a person decides all else."""
    # Imported here, so that without the `ai` extra the script can still say what to install.
    from pydantic_ai import Agent, ModelRetry

    from prefect_agentcore.pydantic_ai import PermissionGate, StepSupport

    def read_file(path: str) -> str:
        """Read a text file. The path is relative to the work folder."""
        try:
            return (ctx.workdir / path).read_text(encoding="utf-8")
        except (OSError, ValueError) as error:
            raise ModelRetry(f"Cannot read {path}: {error}") from None

    def write_file(path: str, content: str) -> str:
        """Create or replace a text file. The path is relative to the work folder."""
        try:
            (ctx.workdir / path).write_bytes(content.encode())
        except (OSError, ValueError) as error:
            raise ModelRetry(f"Cannot write {path}: {error}") from None
        return f"Wrote {path}."

    policy = PermissionPolicy(
        read_deny=[".env", ".env.*", ".git", ".ssh"],
        allow=["Read(./**)", *(f"Edit(./{file})" for file in files)],
    )
    agent = Agent(
        ctx.state["model"],
        instructions=_INSTRUCTIONS,
        tools=[read_file, write_file],
        capabilities=[StepSupport(), PermissionGate(policy)],
        retries=3,
    )
    await agent.run(f"The service: {ctx.state['topic']}\nYour files: {', '.join(files)}\n{task}")
