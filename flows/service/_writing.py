"""Having the agent write files in the work folder, behind the gate."""

from collections.abc import Sequence
from pathlib import Path

from prefect_agentcore import StepContext
from prefect_agentcore.errors import InvalidInputError


def work_folder(folder: str) -> str:
    """The folder's absolute path. It is made if need be."""
    path = Path(folder).expanduser().absolute()
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InvalidInputError(f"Cannot make the folder {path}: {error.strerror}.") from None
    return str(path)


def refuse_to_overwrite(folder: Path, files: Sequence[str]) -> None:
    if taken := ", ".join(file for file in files if (folder / file).exists()):
        raise InvalidInputError(f"The agents would overwrite {taken} in {folder}. Name another folder.")


async def write(ctx: StepContext, files: Sequence[str], task: str) -> None:
    """Have the agent do `task`, in which it may write `files`."""
    # Imported here, so that without the `ai` extra the pipeline can still say what to install.
    from service._agent import agent, gate_for

    prompt = f"The service: {ctx.state['topic']}\nYour files: {', '.join(files)}\n{task}"
    await agent.run(prompt, model=ctx.state["model"], deps=ctx, capabilities=[gate_for(files)])
