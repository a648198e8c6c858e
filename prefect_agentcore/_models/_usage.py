"""What pydantic-ai says that a call used."""

from collections.abc import Iterable

from pydantic_ai.messages import ModelRequestAttempt, ModelResponse

from prefect_agentcore.runs import Usage, one_call


def usage_of(response: ModelResponse) -> Usage:
    """That of the answer, and of those that a fallback rejected before it."""
    used = response.usage
    try:
        cost = float(response.cost().total_price if used.cost is None else used.cost)
    except (LookupError, ValueError):
        cost = None
    if not used.total_tokens:  # No real call is free: the service did not say, or its stream was cut short.
        cost = None
    return one_call(used.input_tokens, used.output_tokens, cost) + usage_of_tries(
        response.failed_attempts or ()
    )


def usage_of_tries(tries: Iterable[ModelRequestAttempt]) -> Usage:
    usage = Usage()
    for used in filter(None, (each.usage for each in tries)):
        usage += one_call(
            used.input_tokens, used.output_tokens, None if used.cost is None else float(used.cost)
        )
    return usage
