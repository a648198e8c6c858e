"""What stored documents and printed JSON must keep, as plain values to compare with those of a release."""

import dataclasses
import json
from typing import get_args, get_type_hints

from prefect_agentcore._common._documents import encode
from prefect_agentcore._exports._documents import Export
from prefect_agentcore.agents._tool_calls import ToolOutcome
from prefect_agentcore.files._changes import OutsideEdit
from prefect_agentcore.files._private_folders import Loan
from prefect_agentcore.results._ledger import Posting
from prefect_agentcore.runs._announcements import Announcement
from prefect_agentcore.runs._calls import AllCalls, Batch, Call, Format1Request
from prefect_agentcore.runs._checkpoints import Checkpoint, Patch
from prefect_agentcore.runs._file_history import FolderStart, FolderState, Saved
from prefect_agentcore.runs._offers import Offer
from prefect_agentcore.runs._records import Answer, Claim, Edits, Ending, Manifest, StepRecord
from prefect_agentcore.runs._running import Running
from prefect_agentcore.runs._tables import TablePart
from prefect_agentcore.runs._views import ViewPart

DOCUMENTS = (
    *(AllCalls, Announcement, Answer, Batch, Call, Checkpoint, Claim, Edits, Ending, Export, FolderStart),
    *(FolderState, Format1Request, Loan, Manifest, Offer, OutsideEdit, Patch, Posting, Running, Saved),
    *(StepRecord, TablePart, ToolOutcome, ViewPart),
)


def stored_defaults():
    """The default of each field, of the documents and all that they hold, as `Class.field`."""
    defaults, pending, seen = {}, list(DOCUMENTS), set()
    while pending:
        kind = pending.pop()
        pending += get_args(kind)
        if not dataclasses.is_dataclass(kind) or kind in seen:
            continue
        seen.add(kind)
        pending += get_type_hints(kind).values()
        for field in dataclasses.fields(kind):
            default = field.default_factory() if callable(field.default_factory) else field.default
            if default is not dataclasses.MISSING:
                defaults[f"{kind.__name__}.{field.name}"] = default
    return json.loads(encode({"defaults": defaults}))["defaults"]


def json_fields(value, path=""):
    """The path of every field, as in `.steps[].label`."""
    if isinstance(value, list):
        return {field for item in value for field in json_fields(item, f"{path}[]")}
    if isinstance(value, dict):
        return {path}.union(*(json_fields(item, f"{path}.{name}") for name, item in value.items())) - {""}
    return {path}
