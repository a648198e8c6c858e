"""Cumulative results: what each step produced, and what later steps are told of it."""

from prefect_agentcore.results._budget import Cut as Cut, cut as cut
from prefect_agentcore.results._entries import Contribution as Contribution, Entry, own_files as own_files
from prefect_agentcore.results._extensions import with_any_case as with_any_case
from prefect_agentcore.results._extraction import Extraction as Extraction, Producer as Producer
from prefect_agentcore.results._facts import (
    ExtractInput,
    Extractor,
    Extractors as Extractors,
    Fact,
    FactKey as FactKey,
    as_extractors as as_extractors,
    key_of as key_of,
)
from prefect_agentcore.results._file_digests import MISSING as MISSING, file_digest as file_digest
from prefect_agentcore.results._globs import (
    check_globs as check_globs,
    find_files as find_files,
    is_file as is_file,
    matches as matches,
)
from prefect_agentcore.results._history import History as History, Reach as Reach
from prefect_agentcore.results._ledger import Ledger as Ledger, Posting as Posting
from prefect_agentcore.results._options import (
    MIN_ENTRY_CHARS as MIN_ENTRY_CHARS,
    Display as Display,
    EntryOptions,
    Settings as Settings,
    SummaryOptions,
    step_names as step_names,
)
from prefect_agentcore.results._render import render_fact as render_fact
from prefect_agentcore.results._run_info import LazyDeps as LazyDeps, RunInfo as RunInfo
from prefect_agentcore.results._stored_entries import stored_entries as stored_entries
from prefect_agentcore.results._summaries import Summarizer as Summarizer, SummaryRequest
from prefect_agentcore.results._task_ledger import TaskLedger as TaskLedger
from prefect_agentcore.results._view import Recorded as Recorded, Recorder as Recorder, ResultsView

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
