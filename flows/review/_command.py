"""The review's command line: the report on stdout, and all else on stderr."""

import argparse
import json
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from launching import errors_as_messages, how_to_see, quiet_prefect, usable_model

from review._git import find_base, find_root
from review._report import to_markdown


def run_from_command_line(review_repo: Callable[..., Any]) -> None:
    parser = argparse.ArgumentParser(description="Review a git repository's working tree.")
    parser.add_argument("repo", metavar="REPO", help="the path of a git checkout")
    parser.add_argument(
        "--since", metavar="REF", help="default: the latest tag before HEAD, else an earlier commit"
    )
    parser.add_argument("--model", metavar="NAME", help="a pydantic-ai model that triages the findings")
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    arguments = parser.parse_args()

    with errors_as_messages():
        # A mistyped argument is reported before the wait for a server.
        root = find_root(arguments.repo)
        find_base(Path(root), arguments.since)
        if arguments.model is not None:
            usable_model(arguments.model)
        with quiet_prefect():
            run = review_repo(root, arguments.since, arguments.model)

    report = run.state["report"]
    try:
        print(json.dumps(report, indent=2) if arguments.json else to_markdown(report), flush=True)
    except BrokenPipeError:
        # A reader such as `head` has seen enough. Python would try to flush again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    print(f"\n{how_to_see(run.id)}", file=sys.stderr)
    if run.steps["triage"].status == "failed":
        sys.exit(f"The triage failed, so the report is without it. {run.steps['triage'].reason}")
