"""Cumulative results: what each step produced, and what later steps are told of it."""

from prefect_agentcore.results._facts import ExtractInput, Extractor, Fact

__all__ = ["ExtractInput", "Extractor", "Fact"]
