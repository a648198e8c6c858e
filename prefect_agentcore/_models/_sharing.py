"""One pydantic-ai model for steps that run on different event loops."""

import threading
from typing import Any
from weakref import ref

from pydantic_ai.models import Model
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.providers import Provider

from prefect_agentcore._common import CrossLoopLock, current_borrower, share_connections

_FIRST_STEP = "_agentcore_first_step"

_lock = threading.Lock()


def share_model(model: Model) -> None:
    """Let steps on any loop use the model. Its own code goes on running on each caller's loop."""
    if isinstance(model, WrapperModel):
        share_model(model.wrapped)
    elif isinstance(model, FallbackModel):
        share_enter_lock(model)
        for candidate in model.models:
            share_model(candidate)
    elif isinstance(model.provider, Provider):
        share_enter_lock(model.provider)
        _keep_client(model.provider)
        share_connections(model.provider)


def share_enter_lock(owner: object) -> None:
    """Replace the lock that pydantic-ai takes in `async with owner`, which serves only one thread."""
    with _lock:
        if not isinstance(vars(owner).get("_enter_lock"), CrossLoopLock):
            vars(owner)["_enter_lock"] = CrossLoopLock()


def _keep_client(provider: Provider[Any]) -> None:
    """Once a second step uses a provider, it treats its HTTP client like one that it was given.

    Otherwise it would build a new one for each event loop, and one step's `async with agent` would
    close the client under the others.
    """
    if (step := current_borrower.get()) is None:
        return
    with _lock:
        client, factory = provider._own_http_client, provider._http_client_factory
        if client is None or factory is None:
            return
        first_step = vars(provider).setdefault(_FIRST_STEP, ref(step))
        if first_step() is step:
            return
        provider._own_http_client = None
        if client.is_closed:
            provider._set_http_client(factory())
