"""A pydantic-ai model name becomes a judge. pydantic-ai is imported only when a model is needed."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from prefect_agentcore._text import one_line
from prefect_agentcore.errors import MissingExtraError
from prefect_agentcore.permissions._classifier import REPLY_SCHEMA, Judge, JudgeFailed

if TYPE_CHECKING:
    from pydantic_ai.messages import ModelResponse
    from pydantic_ai.models import Model

_MAX_VERDICT_TOKENS = 4096  # A reasoning model's thoughts count too.
_SETUP_STATUSES = (401, 403, 404)

_listeners: ContextVar[tuple[Callable[[ModelResponse], None], ...]] = ContextVar("listeners", default=())


@contextmanager
def watching_responses(listener: Callable[[ModelResponse], None]) -> Iterator[None]:
    """Show `listener` every response paid for inside the block, usable or not. Each carries its usage."""
    token = _listeners.set((*_listeners.get(), listener))
    try:
        yield
    finally:
        _listeners.reset(token)


def model_judge(name: str) -> Judge:
    """A judge that makes one request a call. The gate owns the time-out and the retries."""
    try:
        from pydantic_ai import exceptions
        from pydantic_ai.models import infer_model
    except ImportError:
        raise MissingExtraError("Judging with a model", "ai") from None
    try:
        model = infer_model(name)
    except Exception as error:  # An unknown name, a missing key or SDK: each provider has its own class.
        raise JudgeFailed("setup", one_line(str(error)).rstrip(".")) from None

    async def judge(system: str, user: str) -> str:
        try:
            response = await _request(
                model, system, user, schema=REPLY_SCHEMA, max_tokens=_MAX_VERDICT_TOKENS
            )
        except exceptions.ModelHTTPError as error:
            status = error.status_code
            raise JudgeFailed("setup" if status in _SETUP_STATUSES else "outage", f"HTTP {status}") from None
        except Exception as error:
            # A body that is no completion fails wherever the client first trips over it.
            garbled = (exceptions.UnexpectedModelBehavior, ValueError, TypeError)
            answered = isinstance(error, garbled) or isinstance(error.__cause__, garbled)
            raise JudgeFailed("malformed" if answered else "outage", type(error).__name__) from None
        if response.finish_reason in ("length", "content_filter", "error"):
            raise JudgeFailed("cut_off", f"finish reason: {response.finish_reason}")
        return response.text or ""

    return judge


async def _request(
    model: Model, system: str, user: str, *, max_tokens: int, schema: dict[str, Any] | None = None
) -> ModelResponse:
    """Every request of ours goes through here, so that none is left off a bill."""
    from pydantic_ai.direct import model_request
    from pydantic_ai.messages import ModelRequest
    from pydantic_ai.models import ModelRequestParameters
    from pydantic_ai.output import OutputObjectDefinition

    parameters = ModelRequestParameters()
    if schema is not None:
        parameters = ModelRequestParameters(
            output_mode="native" if model.profile.get("supports_json_schema_output") else "prompted",
            output_object=OutputObjectDefinition(schema, name="reply", strict=True),
        )
    async with model:
        response = await model_request(
            model,
            [ModelRequest.user_text_prompt(user, instructions=system)],
            model_settings={"max_tokens": max_tokens, "max_retries": 0, "temperature": 0},
            model_request_parameters=parameters,
        )
    for listener in _listeners.get():
        listener(response)
    return response
