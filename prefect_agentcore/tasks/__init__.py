"""Tasks for any flow. Each takes JSON-able input and publishes its answer to the Prefect UI."""

__all__: list[str] = []
