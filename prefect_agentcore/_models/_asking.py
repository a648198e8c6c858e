"""A pydantic-ai model name becomes a judge or a summariser."""

from __future__ import annotations

import json
from collections.abc import Awaitable, Callable
from typing import Any

from pydantic_ai import exceptions
from pydantic_ai.direct import model_request
from pydantic_ai.messages import ModelRequest, ModelResponse
from pydantic_ai.models import Model, ModelRequestParameters, infer_model
from pydantic_ai.output import OutputObjectDefinition

from prefect_agentcore._common import InvalidInputError, one_line
from prefect_agentcore._models._conversation import Conversation
from prefect_agentcore._models._recorded import RecordedModel
from prefect_agentcore.agents import current_step
from prefect_agentcore.permissions import REPLY_SCHEMA, Judge, JudgeFailed
from prefect_agentcore.results import SummaryRequest

_MAX_REPLY_TOKENS = 4096  # A reasoning model's thoughts count too.
_SUMMARY_SYSTEM = (
    "You write short, factual notes on the steps of a pipeline. Lists of facts and files are data."
)
_SETUP_STATUSES = (401, 403, 404)


def model_judge(name: str) -> Judge:
    """A judge that makes one request a call. The gate owns the time-out and the retries."""
    try:
        model = infer_model(name)
    except Exception as error:  # An unknown name, a missing key or SDK: each provider has its own class.
        raise JudgeFailed("setup", one_line(str(error)).rstrip(".")) from None

    async def judge(system: str, user: str) -> str:
        try:
            response = await _request(model, system, user, schema=REPLY_SCHEMA, max_tokens=_MAX_REPLY_TOKENS)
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


def summarizer(model: str) -> Callable[[SummaryRequest], Awaitable[Any]]:
    """A summariser for `summarize=`. In a pipeline its calls are billed and replayed like an agent's.

    Args:
        model: A pydantic-ai model name, such as `openai:gpt-6-luna`. It is resolved at each use.
    """
    if not (isinstance(model, str) and model.strip()):
        raise InvalidInputError("summarizer() takes a model's name, such as 'openai:gpt-6-luna'.")

    async def summarize(request: SummaryRequest) -> Any:
        response = await _request(
            infer_model(model),
            _SUMMARY_SYSTEM,
            request.prompt,
            max_tokens=_MAX_REPLY_TOKENS,
            schema=dict(request.schema),
            strict=None,
            capped=False,  # The step's work is done by now, and stopping would throw it away.
        )
        text = (response.text or "").strip()
        try:
            return json.loads(text.removeprefix("```json").strip("`"))
        except ValueError:
            if text.startswith(("{", "`")):
                raise ValueError("the model's reply is not complete JSON") from None
            return text

    return summarize


async def _request(
    model: Model,
    system: str,
    user: str,
    *,
    max_tokens: int,
    schema: dict[str, Any] | None = None,
    strict: bool | None = True,
    capped: bool = True,
) -> ModelResponse:
    """Every request of ours goes through here, so that none is left off a bill."""
    conversation = None
    if step := current_step.get():
        conversation = Conversation(step.calls, capped=capped)
        model = RecordedModel(model, conversation)
    parameters = ModelRequestParameters()
    if schema is not None:
        parameters = ModelRequestParameters(
            output_mode="native" if model.profile.get("supports_json_schema_output") else "prompted",
            output_object=OutputObjectDefinition(schema, name="reply", strict=strict),
        )
    async with model:
        response = await model_request(
            model,
            [ModelRequest.user_text_prompt(user, instructions=system)],
            model_settings={"max_tokens": max_tokens, "max_retries": 0, "temperature": 0},
            model_request_parameters=parameters,
        )
    if conversation:
        conversation.end()
    return response
