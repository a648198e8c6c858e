"""The commands that question a commit log: `state`, `why` and `impact`."""

import json
from collections.abc import Callable, Sequence
from functools import partial
from typing import Annotated

from cyclopts import Parameter, validators

from prefect_agentcore._common import InvalidInputError, one_line
from prefect_agentcore._locations import open_run
from prefect_agentcore.cli._commit_sources import CommitSources, sources_of
from prefect_agentcore.cli._item_keys import item_note, with_item_as_position
from prefect_agentcore.cli._options import JsonFlag, StoreOption
from prefect_agentcore.cli._output import note, print_json, print_text
from prefect_agentcore.cli._trace_json import explanation_json, impact_json, state_json
from prefect_agentcore.cli._trace_trees import explanation_text, impact_text
from prefect_agentcore.runs import Run
from prefect_agentcore.trace import (
    DEFAULT_MAX_DEPTH,
    DEFAULT_MAX_NODES,
    Budget,
    CommitLog,
    Inquiry,
    format_key,
    names_a_file,
)

_MAX_WARNINGS = 5

_Source = Annotated[str, Parameter(help="A run's id, id prefix or name, `last`, or a log file.")]
_Key = Annotated[str, Parameter(help='A key, such as `findings[5]`, `config.db.host` or `review["a.py"]`.')]
_At = Annotated[
    str | None,
    Parameter(
        help="A step, or a commit's number: take the state that it left, without parallel steps' writes."
    ),
]
_Subflow = Annotated[str | None, Parameter(help="In a footprintjs snapshot, the subflow whose log to read.")]
_MaxDepth = Annotated[int, Parameter(help="How many links to follow.", validator=validators.Number(gte=0))]
_MaxNodes = Annotated[int, Parameter(help="How many nodes to list.", validator=validators.Number(gte=1))]


def state(
    run: _Source,
    /,
    *,
    at: _At = None,
    subflow: _Subflow = None,
    store: StoreOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Show the state of a run or a log."""
    folded = _Subject(run, at, subflow, store).log_so_far.state_at()
    if as_json:
        print_json(state_json(folded))
        return
    if folded.redacted:
        note(f"Redacted before recording: {', '.join(map(format_key, folded.redacted_paths))}.")
    print_text(json.dumps(folded.state, indent=2, ensure_ascii=False))


def why(
    run: _Source,
    key: _Key,
    /,
    *,
    at: _At = None,
    max_depth: _MaxDepth = DEFAULT_MAX_DEPTH,
    max_nodes: _MaxNodes = DEFAULT_MAX_NODES,
    subflow: _Subflow = None,
    store: StoreOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Say which step wrote a value, and from what."""
    subject = _Subject(run, at, subflow, store)
    inquiry = Inquiry(subject.log_so_far)
    explanation = inquiry.explain(
        inquiry.known_path(subject.as_position(key, inquiry)), Budget(max_depth, max_nodes)
    )
    if as_json:
        print_json(explanation_json(explanation, subject.nested_in, subject.sources))
    else:
        print_text(explanation_text(explanation, subject.nested_in, subject.sources))
        if subject.run and (which := item_note(subject.run, key, explanation)):
            print_text(f"\n{one_line(which)}")


def impact(
    run: _Source,
    key: _Key,
    /,
    *,
    at: _At = None,
    max_depth: _MaxDepth = DEFAULT_MAX_DEPTH,
    max_nodes: _MaxNodes = DEFAULT_MAX_NODES,
    subflow: _Subflow = None,
    store: StoreOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Say which steps read a value, and what it fed."""
    subject = _Subject(run, at, subflow, store)
    inquiry = Inquiry(subject.log)
    fed = inquiry.impact(
        inquiry.known_path(subject.as_position(key, inquiry), subject.commit),
        subject.commit,
        Budget(max_depth, max_nodes),
    )
    if as_json:
        print_json(impact_json(fed, subject.nested_in))
    else:
        print_text(impact_text(fed, subject.nested_in))


class _Subject:
    """The log that a command was asked about, and the commit that `--at` names in it."""

    def __init__(self, name: str, at: str | None, subflow: str | None, store: str | None) -> None:
        self.run: Run | None = None
        self.commit: int | None = None
        self.nested_in: Callable[[int], Sequence[str]] = lambda commit: ()
        self.sources: Callable[[int], CommitSources] = lambda commit: CommitSources()
        if names_a_file(name):
            self.log = CommitLog.load(name, subflow=subflow)
        elif subflow is not None:
            raise InvalidInputError(
                "--subflow is for snapshot files. A run's log includes its nested pipelines."
            )
        else:
            self.run = run = open_run(name, store)
            self.log, self.nested_in = run.log, run.nested_in
            self.sources = partial(sources_of, run)
            if at is not None and at in run.steps:
                self.commit = run.steps[at].commit
                if self.commit is None:
                    raise InvalidInputError(
                        f"Step {at!r} has no commit: its status is {run.steps[at].status}."
                    )
        inquiry = Inquiry(self.log)
        if at is not None and self.commit is None:
            self.commit = inquiry.commit_named(at)
        for entry in inquiry.skipped[:_MAX_WARNINGS]:
            note(f"{name}: commit {entry.index} was skipped, because {entry.reason}.")
        if len(inquiry.skipped) > _MAX_WARNINGS:
            note(f"{name}: {len(inquiry.skipped) - _MAX_WARNINGS:,} more commits were skipped.")

    def as_position(self, key: str, inquiry: Inquiry) -> str:
        return with_item_as_position(self.run, inquiry, key) if self.run else key

    @property
    def log_so_far(self) -> CommitLog:
        return self.log if self.commit is None else self.log.seen_from(self.commit)
