"""The `prefect-agentcore` command."""

from prefect_agentcore.cli._app import main

__all__ = ["main"]
