"""What we show in the Prefect UI. Nothing here is public."""

__all__: list[str] = []
