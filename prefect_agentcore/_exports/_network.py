"""Keeping a replayed step from reaching anything, also through a client that we know nothing of."""

import socket
import sys
from functools import cache
from typing import Any

from prefect_agentcore._exports._playback import StepPlayback
from prefect_agentcore.agents import current_step


@cache
def refuse_connections() -> None:
    """From now on, in steps whose playback is offline. Python has no way to take an audit hook back."""
    sys.addaudithook(_on_event)


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event != "socket.connect" or arguments[0].family not in (socket.AF_INET, socket.AF_INET6):
        return
    step = current_step.get()
    if step and isinstance(step.calls.playback, StepPlayback) and step.calls.playback.is_offline:
        host, port, *_ = arguments[1]
        step.calls.refuse_in_a_replay(
            f"connects to {host}, port {port}, and a replay reaches nothing. Give its client http_client(), "
            "or put the call in a @durable function. Or pass allow_network=True"
        )
