"""Every error that prefect-agentcore raises on purpose."""

from prefect_agentcore._common import (
    AgentcoreError,
    ArtifactIntegrityError,
    BadBlockError,
    DeclarationError,
    FileConflictError,
    InvalidArtifactError,
    InvalidInputError,
    InvalidLogError,
    InvalidPolicyError,
    MissingExtraError,
    RecordError,
    ReplayError,
    RunNotFoundError,
    RunRefusedError,
    StateConflictError,
    StateError,
    StepFailedError,
    StorageError,
    UnknownParentRefError,
    UnknownVerbError,
)
from prefect_agentcore.runs import Run

__all__ = [
    "AgentcoreError",
    "ArtifactIntegrityError",
    "BadBlockError",
    "DeclarationError",
    "FileConflictError",
    "InvalidArtifactError",
    "InvalidInputError",
    "InvalidLogError",
    "InvalidPolicyError",
    "MissingExtraError",
    "RecordError",
    "ReplayError",
    "RunNotFoundError",
    "RunRefusedError",
    "RunStopped",
    "RunWaiting",
    "StateConflictError",
    "StateError",
    "StepFailedError",
    "StorageError",
    "UnknownParentRefError",
    "UnknownVerbError",
]


class _RunUnfinished(AgentcoreError):
    def __init__(self, message: str, *, run: Run) -> None:
        super().__init__(message)
        self.run = run


class RunWaiting(_RunUnfinished):
    """The run needs an answer from a person. `run.questions` lists what it asks."""


class RunStopped(_RunUnfinished):
    """The run stopped between steps, and can be resumed."""
