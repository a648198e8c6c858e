"""Checks a model's name before a run starts, so that a mistake is one message and no failed run."""

from prefect_agentcore.errors import InvalidInputError, MissingExtraError

_ADVICE = (
    "Pass --param model=PROVIDER:NAME (to a script, --model PROVIDER:NAME) and set that provider's key, such "
    "as OPENAI_API_KEY or ANTHROPIC_API_KEY. For a local server, name openai-chat:NAME and set "
    "OPENAI_BASE_URL."
)


def usable_model(name: str | None) -> str:
    """The name, if pydantic-ai knows its provider and has a key for it. No request is made."""
    if not name:
        raise InvalidInputError(f"No model is set. {_ADVICE}")
    try:
        from pydantic_ai.models import infer_model
    except ImportError:
        raise MissingExtraError("Using a model", "ai") from None
    if name == "test":
        raise InvalidInputError(f"pydantic-ai's test model makes its answers up. {_ADVICE}")
    try:
        infer_model(name)
    except Exception as error:  # An unknown name, a missing key or SDK: each provider has its own class.
        raise InvalidInputError(f"Cannot use the model {name!r}: {error}\n{_ADVICE}") from None
    return name
