"""What every package needs: errors, stored documents, text, secrets and users' callbacks."""

from prefect_agentcore._common._borrowing import (
    Loans as Loans,
    borrowing as borrowing,
    current_borrower as current_borrower,
)
from prefect_agentcore._common._callbacks import call_off_loop as call_off_loop, settled as settled
from prefect_agentcore._common._connections import share_connections as share_connections
from prefect_agentcore._common._documents import (
    ROOT as ROOT,
    Document as Document,
    decode as decode,
    digest as digest,
    digest_text as digest_text,
    encode as encode,
)
from prefect_agentcore._common._errors import (
    AgentcoreError as AgentcoreError,
    ArtifactIntegrityError as ArtifactIntegrityError,
    DeclarationError as DeclarationError,
    InvalidArtifactError as InvalidArtifactError,
    InvalidInputError as InvalidInputError,
    InvalidLogError as InvalidLogError,
    InvalidPolicyError as InvalidPolicyError,
    MissingExtraError as MissingExtraError,
    RecordError as RecordError,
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
from prefect_agentcore._common._prices import price as price
from prefect_agentcore._common._secrets import MASK as MASK, Secrets as Secrets, holds_secret as holds_secret
from prefect_agentcore._common._text import (
    decode_text as decode_text,
    one_line as one_line,
    printable as printable,
    read_text as read_text,
)
