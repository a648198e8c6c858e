"""Answers recorded from footprintjs, in the folder that $AGENTCORE_VECTORS names."""

import json
import os
from pathlib import Path

import pytest

from prefect_agentcore.trace import ABSENT, CommitLog, CommitRangeIndex
from tests.trace.logs import canonical

FOLDER = Path(os.environ.get("AGENTCORE_VECTORS", "")) / "trace"
OPTIONS = {
    "before": "before",
    "maxDepth": "max_depth",
    "maxNodes": "max_nodes",
    "edgeAttribution": "edge_attribution",
}

pytestmark = pytest.mark.skipif(
    not os.environ.get("AGENTCORE_VECTORS"), reason="AGENTCORE_VECTORS is not set"
)


def cases(question):
    if not os.environ.get("AGENTCORE_VECTORS"):
        return []
    lines = (FOLDER / f"{question}.jsonl").read_text(encoding="utf-8").split("\n")
    return [pytest.param(question, case, id=case["id"]) for case in map(json.loads, filter(None, lines))]


def fold(log, ask):
    folded = log.state_at(ask.get("at"))
    return {
        "state": folded.state,
        "throughCommitIdx": folded.through_commit_idx,
        "basis": folded.basis,
        "redactedPaths": folded.redacted_paths,
        "skipped": [entry.index for entry in folded.skipped],
    }


def value(log, ask):
    found = log.value_at(ask["key"], ask.get("at"))
    return {"absent": True} if found is ABSENT else {"value": found}


def provenance(log, ask):
    found = log.provenance(ask["key"], ask.get("at"))
    if found.missing:
        return {"missing": found.missing}
    births = [
        {
            "index": birth.index,
            "commitIdx": birth.commit_idx,
            "runtimeStageId": birth.runtime_stage_id,
            "stageId": birth.stage_id,
            "stageName": birth.stage_name,
            "verb": birth.verb,
            "basis": birth.basis,
            "value": birth.value,
        }
        for birth in found.births
    ]
    return {"atIdx": found.at_idx, "length": found.length, "births": births}


def options(ask):
    return {OPTIONS[name]: option for name, option in ask.items() if name != "key"}


def cuts(root):
    cut = root.truncated
    return (
        [name for name, hit in (("byDepth", cut.by_depth), ("byNodes", cut.by_nodes)) if hit] if cut else []
    )


def sources(node):
    return {"incompleteSources": sorted(node.incomplete_sources)} if node.incomplete_sources else {}


def forward(log, ask):
    found = log.slice_forward(ask["key"], **options(ask))
    notes = sorted(note.code for note in found.notes)
    if found.missing:
        return {"missing": found.missing, "notes": notes}
    commits = {life: -1 if life.commit_idx is None else life.commit_idx for life in found.nodes}
    lives = sorted(found.nodes, key=lambda life: (commits[life], life.key))
    nodes = [
        {
            "commit": commits[life],
            "key": life.key,
            "verb": life.verb,
            "next": life.next_write_idx,
            "depth": life.depth,
            "reads": [read.commit_idx for read in life.reads],
            **sources(life),
        }
        for life in lives
    ]
    edges = [[lives.index(life), lives.index(e.child), e.basis] for life in lives for e in life.fed_edges]
    return {
        "writer": found.writer and found.writer["position"],
        "nodes": nodes,
        "edges": sorted(edges),
        "notes": notes,
        "truncated": cuts(found.root),
    }


def backward(log, ask):
    found = log.slice_backward(ask["key"], **options(ask))
    if found.missing:
        return {"missing": found.missing}
    edges = [[node.commit_idx, e.parent.commit_idx, e.key] for node in found.nodes for e in node.parent_edges]
    return {
        "writer": found.writer["position"],
        "nodes": [{"commit": node.commit_idx, "depth": node.depth, **sources(node)} for node in found.nodes],
        "edges": sorted(edges),
        "truncated": cuts(found.root),
    }


QUESTIONS = {answer.__name__: answer for answer in (fold, value, provenance, forward, backward)}


@pytest.mark.parametrize(("question", "case"), [case for question in QUESTIONS for case in cases(question)])
def test_a_log_answers_as_footprintjs_does(question, case):
    given = case["given"]
    # A slice gives its writer as a copy of the bundle, so each bundle carries its position.
    entries = [{**e, "position": i} if isinstance(e, dict) else e for i, e in enumerate(given["log"])]
    log = CommitLog(entries, given.get("base"), given.get("reads"))
    for check in case["checks"]:
        assert canonical(QUESTIONS[question](log, check["ask"])) == canonical(check["want"]), check["ask"]


@pytest.mark.parametrize(("question", "case"), cases("ranges"))
def test_a_range_index_answers_as_footprintjs_does(question, case):
    index, tokens = CommitRangeIndex(), {}

    def listed(ranges):
        return [[found.label, found.start_idx, found.end_idx] for found in ranges]

    operations = {
        "open": lambda label, start: tokens.update({label: index.open(label, start)}),
        "openElsewhere": lambda label, start: tokens.update({label: CommitRangeIndex().open(label, start)}),
        "close": lambda label, end: index.close(tokens[label], end),
        "clear": index.clear,
        "size": lambda: len(index),
        "enclosing": lambda at: listed(index.enclosing(at)),
        "overlapping": lambda start, end: listed(index.overlapping(start, end)),
    }
    for check in case["checks"]:
        arguments = dict(check["ask"])
        assert operations[arguments.pop("op")](**arguments) == check["want"], check["ask"]


def test_a_footprintjs_snapshot_loads_with_its_state_and_reads():
    want = json.loads((FOLDER / "snapshot.expected.json").read_text(encoding="utf-8"))
    log = CommitLog.load(FOLDER / "snapshot.json")
    steps = log.to_snapshot()["executionTree"]["children"]
    coverage = log.slice_forward("any").reads_coverage

    assert canonical(log.state_at().state) == canonical(want["finalState"])
    assert {s["runtimeStageId"]: list(s["stageReads"]) for s in steps if s["stageReads"]} == want["reads"]
    assert {"steps": coverage.steps, "stepsWithReads": coverage.steps_with_reads} == want["readsCoverage"]
