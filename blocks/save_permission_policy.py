"""Save a permission policy as a block, which can then be edited in the Prefect UI.

python blocks/save_permission_policy.py [--name coding] [--settings FILE] [--model NAME] [--overwrite]
"""

from pathlib import Path

import cyclopts

from prefect_agentcore import PermissionPolicy
from prefect_agentcore.errors import AgentcoreError


def save(
    *, name: str = "coding", settings: Path | None = None, model: str | None = None, overwrite: bool = False
) -> None:
    """Save a permission policy.

    Args:
        name: The block's name.
        settings: A JSON, TOML or YAML settings file. By default, `PermissionPolicy.coding()`.
        model: A pydantic-ai model name, for the calls that no pattern settles.
        overwrite: Replace a block of that name, and any edits made to it in the UI.
    """
    try:
        policy = PermissionPolicy.from_file(settings) if settings else PermissionPolicy.coding()
        policy.model = model or policy.model
        policy.save(name, overwrite=overwrite)
    except (AgentcoreError, ValueError) as error:
        raise SystemExit(str(error)) from None
    print(f"Saved permission-policy/{name}")


if __name__ == "__main__":
    cyclopts.App(default_command=save, result_action="return_value")()
