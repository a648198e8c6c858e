"""Small logs, written as a test would tell them."""

import json

from prefect_agentcore.trace import ABSENT, CommitLog

SEPARATOR = "\x1f"


def row(verb, key, payload=ABSENT, reads=None):
    """One write. Slashes in `key` separate segments."""
    return verb, key.split("/"), payload, reads


def commit(name, *rows, **fields):
    bundle = {
        "stage": name,
        "stageId": name,
        "runtimeStageId": name,
        "trace": [],
        "overwrite": {},
        "updates": {},
    }
    for verb, segments, payload, reads in rows:
        read_keys = {} if reads is None else {"readKeys": [key.replace("/", SEPARATOR) for key in reads]}
        bundle["trace"].append({"path": SEPARATOR.join(segments), "verb": verb, **read_keys})
        if payload is not ABSENT:
            tree = bundle["updates" if verb == "merge" else "overwrite"]
            for segment in segments[:-1]:
                tree = tree.setdefault(segment, {})
            tree[segments[-1]] = payload
    return bundle | fields


def log_of(*bundles, initial_state=None):
    """A log whose executions read what their rows say."""
    reads = {}
    for bundle in bundles:
        keys = [key for entry in bundle["trace"] for key in entry.get("readKeys", ())]
        reads.setdefault(bundle["runtimeStageId"], []).extend(keys)
    return CommitLog(bundles, initial_state, reads)


def diamond():
    """Both branches read `findings` and append to it."""
    return log_of(
        commit(
            "(input)", row("set", "topic", "orders", []), row("set", "findings", ["seed"], []), parents=[]
        ),
        commit("left", row("append", "findings", ["l"], ["findings", "topic"]), parents=[0]),
        commit("right", row("append", "findings", ["r1", "r2"], ["findings"]), parents=[0]),
        commit("join", row("set", "report", "4 findings", ["findings"]), parents=[1, 2]),
    )


def links(backward):
    """The edges of a backward slice, as (reader, writer, key)."""
    return {
        (node.runtime_stage_id, edge.parent.runtime_stage_id, edge.key.replace(SEPARATOR, "/"))
        for node in backward.nodes
        for edge in node.parent_edges
    }


def feeds(forward):
    """The edges of a forward slice, as (writer, reader)."""
    return {
        (life.runtime_stage_id, e.child.runtime_stage_id) for life in forward.nodes for e in life.fed_edges
    }


def canonical(value):
    """Text that is the same for equal JSON values: `true` is not `1`, and `1.0` is."""

    def number(text):
        return int(float(text)) if float(text).is_integer() else float(text)

    return (
        "ABSENT"
        if value is ABSENT
        else json.dumps(json.loads(json.dumps(value), parse_float=number), sort_keys=True)
    )
