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
    ended = {name: each.finished for name, each in executions if each.finished}
    # Newest first, since what is next known of a file says where a write to it ended.
    next_known: dict[tuple[str, str], str] = {}
    for edits in reversed(journal.outages.hold(lambda: journal.folder.read_all(Edits, "edits"))):
        touched = dict(edits.touched)
        for name, (before, after) in edits.touched.items():
            key = edits.execution, name
            if after != UNFINISHED_EDIT:
                next_known[key] = after
                continue
            if key in next_known:
                touched[name] = before, next_known[key]
            elif record := ended.get(edits.execution):
                touched[name] = before, record.touched.get(name, (before, before))[1]
            else:
                touched[name] = before, files.project.digest_of(name)
                journal.edits(replace(edits, touched=touched))
            next_known[key] = before
        files.own_edits.add(touched)
