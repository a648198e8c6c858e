"""The list of commands, and how their outcomes become exit codes."""

import io
import os
import sys
from collections.abc import Sequence
from importlib.metadata import version

from cyclopts import App, CycloptsError

from prefect_agentcore._common import AgentcoreError
from prefect_agentcore.cli._output import note
from prefect_agentcore.errors import RunStopped, RunWaiting

# Each is imported only when it is called: most commands never need Prefect.
_COMMANDS = {
    "init": ("_init:init", "Write a small project to start from."),
    "run": ("_run:run", "Run a pipeline, and show its progress."),
    "runs": ("_inspect:runs", "List runs, the most recently active first."),
    "show": ("_inspect:show", "Show a run and its steps."),
    "told": ("_told:told", "Show what a step was told of earlier steps."),
    "state": ("_trace:state", "Show the state of a run or a log."),
    "why": ("_trace:why", "Say which step wrote a value, and from what."),
    "impact": ("_trace:impact", "Say what a value fed."),
    "diff": ("_diff:diff", "Say what differs between two runs, and why."),
    "files": ("_files:files", "List, export or print as a patch the files that a run changed."),
    "blame": ("_files:blame", "Say which step and tool call wrote a line of a file."),
    "resume": ("_execute:resume", "Continue an unfinished run."),
    "answer": ("_execute:answer", "Answer a run's question, and continue it."),
    "rerun": ("_execute:rerun", "Make a new run that repeats a step and what follows it."),
    "export": ("_export:export", "Write a run to a file that a test can replay."),
    "cost": ("_cost:cost", "Say what model calls have cost, by pipeline and model."),
    "prune": ("_prune:prune", "Delete one run, or the old ones."),
    "artifacts": ("_artifacts:app", "List, get, put and remove artifacts."),
    "permissions": ("_permissions:app", "Print, try and evaluate a permission policy."),
}


def build_app() -> App:
    app = App(
        name="prefect-agentcore",
        help="Run, inspect and continue agent pipelines.",
        version=lambda: version("prefect-agentcore"),
        result_action="return_value",
    )
    for name, (target, summary) in _COMMANDS.items():
        app.command(f"{__package__}.{target}", name=name, help=summary)
    return app


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. Exit with 0, 1 (it failed), 2 (bad usage) or 3 (the run is waiting or stopped)."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A character that the terminal lacks is spelled out, as Python does on stderr.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return int(build_app()(arguments, exit_on_error=False) or 0)
    except CycloptsError:
        return 2
    except (RunWaiting, RunStopped) as unfinished:
        note(str(unfinished))
        return 3
    except AgentcoreError as error:
        note("\n".join([str(error), *getattr(error, "__notes__", ())]))
        return 1
    except BrokenPipeError:
        # The reader left, as `head` does. Without this, Python complains when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
