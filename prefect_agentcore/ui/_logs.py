"""What we write to a run's log, and what we keep out of it."""

import logging

from prefect.exceptions import MissingContextError
from prefect.logging import get_logger, get_run_logger

from prefect_agentcore._common import printable

HOOK_PREFIX = "agentcore_"
"""Our hooks' names start with this. Prefect logs two lines for each call of a hook, which nobody wants."""


def log(message: str, level: int = logging.INFO) -> None:
    try:
        get_run_logger().log(level, "%s", printable(message))
    except MissingContextError:
        get_logger("agentcore").log(level, "%s", printable(message))


def warn(message: str) -> None:
    log(message, logging.WARNING)


def _without_chatter(record: logging.LogRecord) -> bool:
    message = str(record.msg)
    if message.startswith(("Finished in state Waiting(", "Finished in state Stopped(")):
        record.levelno, record.levelname = logging.INFO, "INFO"
    return not message.startswith((f"Running hook '{HOOK_PREFIX}", f"Hook '{HOOK_PREFIX}"))


for _name in ("prefect.task_runs", "prefect.flow_runs"):
    logging.getLogger(_name).addFilter(_without_chatter)
