"""The run record: the only source of a run's progress."""

from prefect_agentcore.runs._announcements import (
    read_announced as read_announced,
    store_announced as store_announced,
)
from prefect_agentcore.runs._answers import (
    MAX_ANSWER_CHARS as MAX_ANSWER_CHARS,
    MAX_PROMPT_CHARS as MAX_PROMPT_CHARS,
    Answers as Answers,
    checked_answer as checked_answer,
    match_questions as match_questions,
    names_of as names_of,
)
from prefect_agentcore.runs._bill import (
    Totals as Totals,
    bill_of as bill_of,
    complete_totals as complete_totals,
    read_bill as read_bill,
    totals_of as totals_of,
)
from prefect_agentcore.runs._calls import (
    Batch as Batch,
    Call as Call,
    Exchange as Exchange,
    StepCalls as StepCalls,
    VerdictNote as VerdictNote,
    batch_name as batch_name,
    copy_name as copy_name,
)
from prefect_agentcore.runs._catalog import find_run as find_run, mark as mark, run_folders as run_folders
from prefect_agentcore.runs._checkpoints import (
    Asked as Asked,
    Checkpoint as Checkpoint,
    CheckpointEncoder as CheckpointEncoder,
    Rounds as Rounds,
)
from prefect_agentcore.runs._conversations import calls_behind as calls_behind
from prefect_agentcore.runs._dialects import Dialect as Dialect, DialectReader as DialectReader
from prefect_agentcore.runs._diff import (
    Change as Change,
    FactChange as FactChange,
    RunDiff as RunDiff,
    StepChange as StepChange,
    diff_runs as diff_runs,
    fact_json as fact_json,
    is_ticket as is_ticket,
    listed as listed,
)
from prefect_agentcore.runs._exact_text import exact_line as exact_line
from prefect_agentcore.runs._file_history import (
    FileHistory as FileHistory,
    FolderStart as FolderStart,
    FolderState as FolderState,
    Saved as Saved,
    StoredFiles as StoredFiles,
)
from prefect_agentcore.runs._file_versions import (
    FileVersions as FileVersions,
    scratch_repository as scratch_repository,
    tracks_files as tracks_files,
)
from prefect_agentcore.runs._folder import (
    Folder as Folder,
    TurnRecord as TurnRecord,
    execution_name as execution_name,
    record_name as record_name,
    turn_name as turn_name,
)
from prefect_agentcore.runs._gaps import (
    LOST_EXECUTION as LOST_EXECUTION,
    count_records as count_records,
    find_gap as find_gap,
    lost_marker as lost_marker,
)
from prefect_agentcore.runs._identity import (
    INPUT as INPUT,
    Part as Part,
    StepId as StepId,
    groups_around as groups_around,
    is_bookkeeping as is_bookkeeping,
    label_of as label_of,
    lies_in as lies_in,
    namespace_of as namespace_of,
    nested_owner as nested_owner,
    outermost_item as outermost_item,
    path_of as path_of,
    storage_name as storage_name,
)
from prefect_agentcore.runs._idle_runs import (
    IdleRun as IdleRun,
    idle_runs as idle_runs,
    named_run as named_run,
)
from prefect_agentcore.runs._journal import Journal as Journal
from prefect_agentcore.runs._lease import (
    last_sign_of_life as last_sign_of_life,
    owning as owning,
    refuse_if_alive as refuse_if_alive,
    turn_to_follow as turn_to_follow,
)
from prefect_agentcore.runs._log import edit_of as edit_of, standing_records as standing_records
from prefect_agentcore.runs._offers import OFFERS as OFFERS, Offer as Offer
from prefect_agentcore.runs._outages import Outages as Outages
from prefect_agentcore.runs._progress import Progress as Progress, Publish as Publish
from prefect_agentcore.runs._pruning import Deletion as Deletion, Pruner as Pruner
from prefect_agentcore.runs._records import (
    EVERY_KEY as EVERY_KEY,
    UNCHECKED as UNCHECKED,
    UNFINISHED_EDIT as UNFINISHED_EDIT,
    Answer as Answer,
    AskedCall,
    CallTotals as CallTotals,
    Claim as Claim,
    Edits as Edits,
    Ending as Ending,
    Manifest as Manifest,
    Parameter as Parameter,
    Question,
    RaisedCall as RaisedCall,
    Rerun as Rerun,
    RunStatus,
    Status as Status,
    StepRecord as StepRecord,
    Told,
    TurnBill as TurnBill,
    Write as Write,
    question_key as question_key,
)
from prefect_agentcore.runs._requests import (
    Piece as Piece,
    Request as Request,
    RequestPacker as RequestPacker,
)
from prefect_agentcore.runs._run import (
    ListedRun as ListedRun,
    Run,
    StepReport,
    StepStatus,
    has_failures as has_failures,
    matched_answers as matched_answers,
    overview_of as overview_of,
    questions_named as questions_named,
    record_of as record_of,
    result_keys as result_keys,
    written_keys as written_keys,
)
from prefect_agentcore.runs._run_record import (
    Overview as Overview,
    RunRecord as RunRecord,
    RunStore as RunStore,
)
from prefect_agentcore.runs._running import (
    RUNNING as RUNNING,
    Running as Running,
    read_running as read_running,
)
from prefect_agentcore.runs._shared_values import Packer as Packer
from prefect_agentcore.runs._shown_questions import (
    ShownQuestion as ShownQuestion,
    describe_questions as describe_questions,
    show_questions as show_questions,
)
from prefect_agentcore.runs._spending import paid_since as paid_since, turn_bill as turn_bill
from prefect_agentcore.runs._store_clock import store_time as store_time
from prefect_agentcore.runs._trails import ExecutionRecords as ExecutionRecords, Trail as Trail
from prefect_agentcore.runs._usage import (
    Bill,
    Cap as Cap,
    Meter as Meter,
    Usage,
    bill_rows as bill_rows,
    by_group as by_group,
    one_call as one_call,
    price_text as price_text,
    total as total,
)

__all__ = ["AskedCall", "Bill", "Question", "Run", "RunStatus", "StepReport", "StepStatus", "Told", "Usage"]
