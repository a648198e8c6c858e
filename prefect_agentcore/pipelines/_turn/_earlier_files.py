"""Catching up with what earlier turns read and edited."""

from collections.abc import Collection
from dataclasses import replace

from prefect_agentcore.pipelines._step import Setup
from prefect_agentcore.runs import UNFINISHED_EDIT, Edits, Trail


def learn_earlier_files(setup: Setup, trails: Collection[Trail]) -> None:
    """An edit that a kill cut short is taken to have left the file as it is now, and is stored so."""
    files, journal = setup.files, setup.journal
    executions = [(name, each) for trail in trails for name, each in trail.executions.items()]
    files.learn(record for trail in trails for record in trail.records())
    files.learn(each.checkpoint for _, each in executions if each.checkpoint)
    if journal.turn == 1:
        return
    ended = {name for name, each in executions if each.finished}
    stored = journal.outages.hold(lambda: journal.folder.read_all(Edits, "edits"))
    finished_edits = {
        (edits.execution, name)
        for edits in stored
        for name, (_, after) in edits.touched.items()
        if after != UNFINISHED_EDIT
    }
    for edits in stored:
        touched = dict(edits.touched)
        for name, (before, after) in edits.touched.items():
            if after == UNFINISHED_EDIT:
                is_settled = edits.execution in ended or (edits.execution, name) in finished_edits
                touched[name] = before, before if is_settled else files.project.digest_of(name)
                if not is_settled:
                    journal.edits(replace(edits, touched=touched))
        files.own_edits.add(touched)
