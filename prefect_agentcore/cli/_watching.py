"""How every command that runs steps looks: progress, short failures, and where the run is in the UI."""

import os
import shlex
import shutil
import sys
import sysconfig
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout

from prefect.settings import get_current_settings, temporary_settings

import prefect_agentcore
from prefect_agentcore._common import AgentcoreError, StepFailedError
from prefect_agentcore.cli._output import note
from prefect_agentcore.cli._progress import showing_progress, without_chatter
from prefect_agentcore.runs import Run, record_of

_NOT_THE_USERS = (
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")),
    os.path.dirname(prefect_agentcore.__file__) + os.sep,
    "<",
)


@contextmanager
def quiet_prefect() -> Iterator[None]:
    """Use the configured server or a temporary one, and keep Prefect's log off the terminal."""
    with without_chatter(), temporary_settings(set_defaults={"server.ephemeral.enabled": True}):
        yield


def watched(take_turn: Callable[[], Run]) -> Run:
    """Take a turn with its progress shown. Whatever a step raises becomes an error of ours."""
    try:
        with showing_progress(), redirect_stdout(sys.stderr):  # What steps print is no part of our result.
            return take_turn()
    except AgentcoreError:
        raise
    except Exception as error:
        raise StepFailedError(_described(error)) from error


def _described(error: Exception) -> str:
    """An error, with the lines of the user's own code that led to it."""
    frames = traceback.extract_tb(error.__traceback__)
    own = traceback.format_list([frame for frame in frames if not frame.filename.startswith(_NOT_THE_USERS)])
    return "".join([*own, *traceback.format_exception_only(error)]).rstrip()


def say_how_to_see(run: Run) -> None:
    """Link to the flow run of the run's last turn, which has its log and leads to the report."""
    sys.stdout.flush()  # So that this comes last where both streams go to one file.
    settings = get_current_settings()
    page = f"runs/flow-run/{record_of(run).overview.turn.claim.flow_run_id}"
    if settings.api.url:
        note(f"\nSee it in the Prefect UI: {settings.ui_url}/{page}")
        return
    address = f"http://{settings.server.api.host}:{settings.server.api.port}"
    note(f"\nTo see it in the Prefect UI, run `{_prefect_command()} server start`, and open {address}/{page}")


def _prefect_command() -> str:
    """This environment's `prefect`, by its whole path if the environment is not activated."""
    ours = shutil.which("prefect", path=sysconfig.get_path("scripts"))
    if ours is None or ours == shutil.which("prefect"):
        return "prefect"
    return shlex.quote(ours)
