"""The review's command line: the report on stdout, and all else on stderr."""

import argparse
import json
import logging
import os
import shlex
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from prefect.settings import get_current_settings, temporary_settings

from prefect_agentcore.errors import AgentcoreError
from review._git import find_base, find_root
from review._report import to_markdown

# Prefect's temporary server must first create its database, which can take longer than the default allows.
_TEMPORARY_SERVER: dict[Any, Any] = {
    "server.ephemeral.enabled": True,
    "server.ephemeral.startup_timeout_seconds": 300,
}


def run_from_command_line(review_repo: Callable[..., Any]) -> None:
    parser = argparse.ArgumentParser(description="Review a git repository's working tree.")
    parser.add_argument("repo", metavar="REPO", help="the path of a git checkout")
    parser.add_argument(
        "--since", metavar="REF", help="default: the latest tag before HEAD, else an earlier commit"
    )
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    arguments = parser.parse_args()

    _show_only_warnings()
    try:
        # A mistyped argument is reported before the wait for a server.
        root = find_root(arguments.repo)
        find_base(Path(root), arguments.since)
        if not get_current_settings().api.url:
            print("Starting a temporary Prefect server. The first time takes a while.", file=sys.stderr)
        with temporary_settings(set_defaults=_TEMPORARY_SERVER):
            run = review_repo(root, arguments.since)
    except AgentcoreError as error:
        sys.exit(str(error))

    report = run.state["report"]
    try:
        print(json.dumps(report, indent=2) if arguments.json else to_markdown(report), flush=True)
    except BrokenPipeError:
        # A reader such as `head` has seen enough. Python would try to flush again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    print(f"\n{_how_to_see(run.id)}", file=sys.stderr)


def _show_only_warnings() -> None:
    """In the terminal, that is. The run's log in the Prefect UI stays complete."""
    for handler in logging.getLogger().handlers:
        handler.addFilter(lambda record: record.levelno >= logging.WARNING)


def _how_to_see(run_id: str) -> str:
    settings, page = get_current_settings(), f"runs/flow-run/{run_id}"
    if settings.api.url:
        return f"See this run in the Prefect UI: {settings.ui_url}/{page}"
    prefect = shutil.which("prefect", path=Path(sys.executable).parent) or "prefect"
    return (
        f"To see this run in the Prefect UI, start a server:\n    {shlex.quote(prefect)} server start\n"
        f"and open http://{settings.server.api.host}:{settings.server.api.port}/{page}"
    )
