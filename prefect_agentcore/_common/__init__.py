"""What every package needs: errors, stored documents, text, secrets, settings and users' callbacks."""

from prefect_agentcore._common._borrowing import (
    Loans as Loans,
    borrowing as borrowing,
    current_borrower as current_borrower,
)
from prefect_agentcore._common._callbacks import (
    call_off_loop as call_off_loop,
    from_setting as from_setting,
    loop_is_running as loop_is_running,
    settled as settled,
)
from prefect_agentcore._common._connections import share_connections as share_connections
from prefect_agentcore._common._documents import (
    ROOT as ROOT,
    Document as Document,
    decode as decode,
    digest as digest,
    digest_text as digest_text,
    encode as encode,
    is_newer_format as is_newer_format,
    stored_fields as stored_fields,
)
from prefect_agentcore._common._errors import (
    AgentcoreError as AgentcoreError,
    ArtifactIntegrityError as ArtifactIntegrityError,
    BadBlockError as BadBlockError,
    DeclarationError as DeclarationError,
    FileConflictError as FileConflictError,
    InvalidArtifactError as InvalidArtifactError,
    InvalidInputError as InvalidInputError,
    InvalidLogError as InvalidLogError,
    InvalidPolicyError as InvalidPolicyError,
    MissingExtraError as MissingExtraError,
    RecordError as RecordError,
    ReplayError as ReplayError,
    RunNotFoundError as RunNotFoundError,
    RunRefusedError as RunRefusedError,
    StateConflictError as StateConflictError,
    StateError as StateError,
    StepFailedError as StepFailedError,
    StorageError as StorageError,
    UnknownParentRefError as UnknownParentRefError,
    UnknownVerbError as UnknownVerbError,
)
from prefect_agentcore._common._loops import (
    BackgroundLoop as BackgroundLoop,
    CrossLoopLock as CrossLoopLock,
    call_on as call_on,
    keep_awake as keep_awake,
    run_on as run_on,
    running_loop as running_loop,
    wait_until_done as wait_until_done,
)
from prefect_agentcore._common._mappings import without_repeats as without_repeats
from prefect_agentcore._common._per_process import PerProcess as PerProcess
from prefect_agentcore._common._prices import price as price
from prefect_agentcore._common._same_data import is_same_data as is_same_data
from prefect_agentcore._common._secret_files import (
    SECRET_FILES as SECRET_FILES,
    SECRET_FOLDERS as SECRET_FOLDERS,
    any_of as any_of,
)
from prefect_agentcore._common._secrets import MASK as MASK, Secrets as Secrets, holds_secret as holds_secret
from prefect_agentcore._common._settings import (
    may_be_in_a_file as may_be_in_a_file,
    variable_of as variable_of,
)
from prefect_agentcore._common._text import (
    backtick_fence as backtick_fence,
    decode_text as decode_text,
    first_chars as first_chars,
    first_names as first_names,
    near_names as near_names,
    one_line as one_line,
    printable as printable,
    read_bytes as read_bytes,
    read_text as read_text,
    shorten as shorten,
)
