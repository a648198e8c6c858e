"""Extractors that read facts from files. They are deterministic, and never run what they read."""

from prefect_agentcore.extractors._files import files
from prefect_agentcore.extractors._markdown import markdown_sections
from prefect_agentcore.extractors._openapi import openapi_endpoints
from prefect_agentcore.extractors._python import python_symbols
from prefect_agentcore.extractors._typescript import typescript_symbols

__all__ = ["files", "markdown_sections", "openapi_endpoints", "python_symbols", "typescript_symbols"]
