"""What a model's tokens cost, from the table that ships with genai-prices. Nothing is fetched."""


def price(model: str, input_tokens: int, output_tokens: int) -> float | None:
    """US dollars for `model` or `provider:model`. None if it is unknown, or the `ai` extra is missing."""
    try:
        from genai_prices import Usage, calc_price
    except ImportError:
        return None
    usage = Usage(input_tokens=input_tokens, output_tokens=output_tokens)
    provider, _, name = model.partition(":")
    # A model's own name may hold a colon, so the whole is tried as well.
    readings: list[tuple[str, str | None]] = [(model, None)]
    if name:
        readings.insert(0, (name, provider))
    for reference, provider_id in readings:
        try:
            return float(calc_price(usage, reference, provider_id=provider_id).total_price)
        except LookupError:
            continue
    return None
