"""Answering a run's questions without running it."""

from __future__ import annotations

from collections.abc import Mapping
from uuid import UUID

from prefect_agentcore._common import InvalidInputError, RunRefusedError
from prefect_agentcore._locations import Store, locate_run, open_run
from prefect_agentcore.pipelines._prefect import store_submitted_if_reachable, wake_deployment
from prefect_agentcore.runs import Run, matched_answers, record_of


def answer(run_id: str | UUID, answers: Mapping[str, object], store: Store = None) -> Run:
    """Store answers to a run's questions, and give the run as it then stands.

    No step runs here, so the pipeline's code is not needed. If a deployment started the run, its worker
    continues it. Continue any other with `resume`.

    Args:
        run_id: As for `open_run`.
        answers: By question id, or by `step:id` where several steps ask under one id.
        store: As for `open_run`.

    Raises:
        InvalidInputError: The run asks no such question, or an answer does not fit it. Nothing is stored.
        RunRefusedError: Someone else has just answered otherwise. Or the answers are stored, and the run's
            deployment cannot be woken.
    """
    if not isinstance(answers, Mapping) or not answers:
        raise InvalidInputError('Give the answers by question id, as in `{"send": True}`.')
    folder, store = locate_run(str(run_id), store)
    store_answers(open_run(folder.run_id, store), answers)
    run = open_run(folder.run_id, store)  # It may have begun to wait since, without seeing the answers.
    try:
        wake_deployment(run)
    except RunRefusedError as refusal:
        refusal.add_note("The answers are stored.")
        raise
    return run


def store_answers(run: Run, answers: Mapping[str, object]) -> None:
    record = record_of(run)
    matched = matched_answers(run, answers)
    # The first answer stands, and that may be in a form which no worker has read yet.
    store_submitted_if_reachable(record.store.folder, record.overview.turn)
    record.store.folder.store_answers(matched)
