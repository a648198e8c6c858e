"""What the examples need to be run as scripts: a Prefect server, a quiet terminal and a usable model."""

import logging
import shlex
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from prefect.settings import get_current_settings, temporary_settings

from prefect_agentcore.errors import (
    AgentcoreError,
    InvalidInputError,
    MissingExtraError,
    RunStopped,
    RunWaiting,
)

_HOW_TO_NAME_A_MODEL = (
    "Pass --model PROVIDER:NAME and set that provider's key, such as OPENAI_API_KEY or ANTHROPIC_API_KEY. "
    "For a local server, pass --model openai-chat:NAME and set OPENAI_BASE_URL."
)
# Prefect's temporary server must first create its database, which can take longer than the default allows.
_TEMPORARY_SERVER: dict[Any, Any] = {
    "server.ephemeral.enabled": True,
    "server.ephemeral.startup_timeout_seconds": 300,
}


def usable_model(name: str | None) -> str:
    """The name, if pydantic-ai knows its provider and has a key for it. No request is made."""
    if not name:
        raise InvalidInputError(f"No model is set. {_HOW_TO_NAME_A_MODEL}")
    try:
        from pydantic_ai.models import infer_model
    except ImportError:
        raise MissingExtraError("Using a model", "ai") from None
    if name == "test":
        raise InvalidInputError(f"pydantic-ai's test model makes its answers up. {_HOW_TO_NAME_A_MODEL}")
    try:
        infer_model(name)
    except Exception as error:  # An unknown name, a missing key or SDK: each provider has its own class.
        raise InvalidInputError(f"Cannot use the model {name!r}: {error}\n{_HOW_TO_NAME_A_MODEL}") from None
    return name


@contextmanager
def errors_as_messages(*expected: type[Exception]) -> Iterator[None]:
    """Exit as `prefect-agentcore` does: with 3 for a run that can go on, and with 1 for a failure."""
    failures: tuple[type[Exception], ...] = (AgentcoreError, *expected)
    try:
        yield
    except (RunWaiting, RunStopped) as unfinished:
        print(unfinished, file=sys.stderr)
        sys.exit(3)
    except failures as error:
        sys.exit("\n".join([str(error), *getattr(error, "__notes__", ())]))


@contextmanager
def quiet_prefect() -> Iterator[None]:
    """Use the configured server or a temporary one. Progress and tracebacks are logged only to the UI."""
    for handler in logging.getLogger().handlers:
        handler.addFilter(lambda record: record.levelno >= logging.WARNING and not record.exc_info)
    if get_current_settings().api.url:
        yield
        return
    print("Starting a temporary Prefect server. The first time takes a while.", file=sys.stderr)
    with temporary_settings(set_defaults=_TEMPORARY_SERVER):
        yield


def how_to_see(run_id: str) -> str:
    settings, page = get_current_settings(), f"runs/flow-run/{run_id}"
    if settings.api.url:
        return f"See this run in the Prefect UI: {settings.ui_url}/{page}"
    prefect = shutil.which("prefect", path=Path(sys.executable).parent) or "prefect"
    return (
        f"To see this run in the Prefect UI, start a server:\n    {shlex.quote(prefect)} server start\n"
        f"and open http://{settings.server.api.host}:{settings.server.api.port}/{page}"
    )
