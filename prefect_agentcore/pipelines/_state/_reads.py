"""Whether what a step read is still so."""

from collections.abc import Mapping, Sequence

from prefect_agentcore._common import first_names
from prefect_agentcore.pipelines._state._snapshots import Snapshot
from prefect_agentcore.runs import EVERY_KEY, UNCHECKED

_MAX_NAMED = 3


def changed_reads(reads: Mapping[str, str], state: Snapshot) -> str | None:
    """Names the keys whose digests in `state` are not those of `reads`, if there are any."""
    names = []
    for key, seen in reads.items():
        if seen not in (UNCHECKED, state.digest(key)):
            names.append("the state's keys" if key.endswith(EVERY_KEY) else f"state[{key!r}]")
    return name_changes(names) if names else None


def name_changes(names: Sequence[str]) -> str:
    return f"{first_names(names, _MAX_NAMED)} changed"
