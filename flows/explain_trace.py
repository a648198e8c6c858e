"""Explain one key of a run or a log file in the Prefect UI: its value, its causes and what it fed.

python flows/explain_trace.py last 'findings[0]'
"""

import argparse
import json
from typing import Any

from prefect import flow

from prefect_agentcore.tasks import fold_trace, slice_backward, slice_forward, trace_provenance, trace_value
from prefect_agentcore.trace import ABSENT


@flow(name="explain-trace")
def explain_trace(log: str, key: str, store: str | None = None) -> dict[str, Any]:
    """Publish a log's state, and where one key's value came from and went.

    Args:
        log: A run's id or name, `last`, or the path of a log file.
        key: A key, such as `findings[5]` or `config.db.host`.
        store: Where the run is kept, if not in the default store.
    """
    fold_trace(log, store=store)
    value = trace_value(log, key, store=store)
    causes = slice_backward(log, key, store=store)
    fed = slice_forward(log, key, store=store)
    summary: dict[str, Any] = {
        "written_by": [root.runtime_stage_id for root in causes.roots],
        "came_from": [cause.runtime_stage_id for cause in causes.nodes if cause not in causes.roots],
        "read_by": sorted({reader.runtime_stage_id for root in fed.roots for reader in root.reads}),
    }
    if value is not ABSENT:
        summary["value"] = value
    if isinstance(value, list):
        summary["elements"] = [
            birth.runtime_stage_id for birth in trace_provenance(log, key, store=store).births
        ]
    return summary


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log")
    parser.add_argument("key")
    parser.add_argument("--store")
    print(json.dumps(explain_trace(**vars(parser.parse_args())), indent=2))
