"""Two examples as scripts, with plain arguments and only their result on stdout. Both call `run`.

A pipeline of your own needs nothing like this.
"""

import io
import json
import os
import sys
from argparse import ArgumentParser
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from service import FILES

from prefect_agentcore.cli import main
from prefect_agentcore.runs import Usage


def review_repo() -> None:
    parser = ArgumentParser(description="Review a git repository's working tree.")
    parser.add_argument("repo", metavar="REPO", help="the path of a git checkout")
    parser.add_argument("--since", metavar="REF", help="default: the latest tag, else an earlier commit")
    parser.add_argument("--model", metavar="NAME", help="a pydantic-ai model that triages the findings")
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    given = parser.parse_args()
    if given.model == "":
        sys.exit("No model is set. Pass --model PROVIDER:NAME, or leave --model out.")

    run = _run("review_repo", repo=given.repo, since=given.since, model=given.model)
    _print(json.dumps(run["state"]["report"], indent=2) if given.json else run["state"]["review"])
    [triage] = (step for step in run["steps"] if step["label"] == "triage")
    if triage["status"] == "failed":
        sys.exit(f"The triage failed, so the report is without it. {triage['reason']}")


def build_service() -> None:
    parser = ArgumentParser(description="Have agents write a small Python service.")
    parser.add_argument("topic", metavar="TOPIC", help="what the service is for")
    parser.add_argument("folder", metavar="FOLDER", help="where to write it")
    parser.add_argument("--model", metavar="NAME", help="a pydantic-ai model")

    run = _run("build_service", **vars(parser.parse_args()))
    paths = [str(Path(run["state"]["folder"], file)) for file in FILES]
    _print("\n".join([*paths, f"Paid for {Usage(**run['bill']['paid'])}"]))


def _run(example: str, **parameters: str | None) -> Any:
    """What `prefect-agentcore run --json` prints. Unless the run gets done, exit as that does."""
    arguments = ["run", f"{Path(__file__).with_name(example)}.py:{example}", "--json"]
    for name, value in parameters.items():
        if value is not None:
            escape = "@" if value.startswith("@") else ""  # `--since @~3` names a commit, and no file.
            arguments += ["--param", f"{name}={escape}{value}"]
    with redirect_stdout(io.StringIO()) as printed:
        if exit_code := main(arguments):
            sys.exit(exit_code)
    return json.loads(printed.getvalue())


def _print(text: str) -> None:
    try:
        print(text, flush=True)
    except BrokenPipeError:
        # A reader such as `head` has seen enough. Python would try to flush again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
