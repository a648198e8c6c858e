"""Steps that log through Prefect, where there is no flow run."""

from contextlib import AbstractContextManager

from prefect.logging import disable_run_logger


def without_run_logger() -> AbstractContextManager[None]:
    """While it lasts, `get_run_logger()` gives a logger that says nothing, and does not raise."""
    return disable_run_logger()
