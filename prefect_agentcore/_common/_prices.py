"""What a model's tokens cost, from the table that ships with genai-prices. Nothing is fetched."""


def price(model: str, **tokens: int) -> float | None:
    """US dollars for `model` or `provider:model`, or None. `tokens` are named as in genai-prices."""
    from genai_prices import Usage, calc_price

    usage = Usage(**tokens)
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
