"""The settings of the agent run that is under way.

The SDK hands them to neither an agent nor a model. Yet a model's name must be looked up by the run's own
provider, or its requests would go to another service. So they are read from the runner's frame.
"""

from __future__ import annotations

import sys
import traceback
from contextvars import ContextVar

from agents import RunConfig

_run_config: ContextVar[RunConfig | None] = ContextVar("agentcore_run_config", default=None)


def note_run_config() -> RunConfig:
    """Call this from what the runner awaits before each request."""
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if "run_config" in frame.f_code.co_varnames:
            config = frame.f_locals.get("run_config")
            if isinstance(config, RunConfig):
                _run_config.set(config)
                break
    return run_config()


def run_config() -> RunConfig:
    return _run_config.get() or RunConfig()
