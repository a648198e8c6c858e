"""The Prefect blocks. They hold configuration only."""

__all__: list[str] = []
