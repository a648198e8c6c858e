"""The command line of `build_service.py`: the files and the bill on stdout, and all else on stderr."""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from launching import errors_as_messages, how_to_see, quiet_prefect, usable_model

from prefect_agentcore.errors import InvalidInputError
from service._check import FILES
from service._writing import work_folder


def run_from_command_line(build_service: Callable[..., Any]) -> None:
    parser = argparse.ArgumentParser(description="Have agents write a small Python service.")
    parser.add_argument("topic", metavar="TOPIC", help="what the service is for")
    parser.add_argument("folder", metavar="FOLDER", help="where to write it")
    parser.add_argument("--model", metavar="NAME", help="a pydantic-ai model")
    arguments = parser.parse_args()

    with errors_as_messages():
        model, folder = usable_model(arguments.model), work_folder(arguments.folder)
        if taken := ", ".join(file for file in FILES if Path(folder, file).exists()):
            raise InvalidInputError(f"The agents would overwrite {taken} in {folder}. Name another folder.")

    from pydantic_ai.exceptions import AgentRunError  # Only now is it known to be installed.

    with errors_as_messages(AgentRunError), quiet_prefect():
        run = build_service(arguments.topic, folder, model)
    print(*(Path(folder, file) for file in FILES), f"Paid for {run.bill.paid}", sep="\n")
    print(f"\n{how_to_see(run.id)}", file=sys.stderr)
