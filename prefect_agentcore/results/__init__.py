"""Cumulative results: what each step produced, and what later steps are told of it."""

from prefect_agentcore.results._entries import Entry
from prefect_agentcore.results._facts import ExtractInput, Extractor, Fact
from prefect_agentcore.results._options import EntryOptions, SummaryOptions
from prefect_agentcore.results._summaries import SummaryRequest
from prefect_agentcore.results._view import ResultsView

__all__ = [
    "Entry",
    "EntryOptions",
    "ExtractInput",
    "Extractor",
    "Fact",
    "ResultsView",
    "SummaryOptions",
    "SummaryRequest",
]
