"""What a provider's answer says that it used, and what that costs."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from prefect_agentcore.runs import Dialect, Usage, one_call

# For each dialect, the provider and the kind of API under which genai-prices knows it.
_FORMATS = {
    "openai-chat": ("openai", "chat"),
    "openai-responses": ("openai", "responses"),
    "openai-embeddings": ("openai", "embeddings"),
    "anthropic": ("anthropic", "default"),
    "gemini": ("google", "default"),
}


def usage_in(dialect: Dialect, answer: Mapping[str, Any], *, model: str = "", address: str = "") -> Usage:
    """One call's usage, from the provider's own JSON. What the answer does not say is unknown, and not free.

    Args:
        model: The name that was asked for, in case the answer gives none that has a price.
        address: The request's URL. A known host has prices of its own.
    """
    from genai_prices import calc_price
    from genai_prices.data_snapshot import get_snapshot

    provider, flavor = _FORMATS[dialect]
    # `genai_prices.extract_usage` would refuse a model that has no price.
    reader = get_snapshot().find_provider(None, provider, None)
    try:
        named, used = reader.extract_usage(answer, api_flavor=flavor)
        tokens = int(used.input_tokens), int(used.output_tokens)
    except (ValueError, TypeError):
        return one_call(0, 0, None)
    if not any(tokens):
        return one_call(0, 0, None)

    with suppress(LookupError):
        provider = get_snapshot().find_provider(None, None, address).id
    for name in filter(None, (named, model)):
        with suppress(LookupError, ValueError):
            return one_call(*tokens, float(calc_price(used, name, provider_id=provider).total_price))
    return one_call(*tokens, None)
