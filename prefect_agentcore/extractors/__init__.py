"""Extractors that read facts from files. They are deterministic, and never run what they read."""

from prefect_agentcore.extractors._files import files
from prefect_agentcore.extractors._python import python_symbols

__all__ = ["files", "python_symbols"]
