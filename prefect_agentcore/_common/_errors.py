"""Our errors. `prefect_agentcore.errors` is their public home, and adds the two that hold a run."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

_PUBLIC_MODULE = "prefect_agentcore.errors"


class AgentcoreError(Exception):
    """The parent of all our errors. The message says what happened and what to do."""

    __module__ = _PUBLIC_MODULE

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        # A traceback should name the module that a program imports the error from.
        if cls.__module__.startswith("prefect_agentcore."):
            cls.__module__ = _PUBLIC_MODULE

    def __reduce__(self) -> tuple[Any, ...]:
        # The default calls __init__ with `args`, which fails for errors that take fields.
        return _unpickle, (type(self), self.args), self.__dict__


def _unpickle(cls: type[AgentcoreError], args: tuple[Any, ...]) -> AgentcoreError:
    error = cls.__new__(cls)
    error.args = args
    return error


class MissingExtraError(AgentcoreError, ImportError):
    """A feature needs an optional dependency."""

    def __init__(self, feature: str, extra: str) -> None:
        super().__init__(f"{feature} needs the '{extra}' extra: pip install 'prefect-agentcore[{extra}]'")
        self.extra = extra


class BadBlockError(AgentcoreError, RuntimeError):
    """A saved block breaks a rule. It is no ValueError, by which Prefect means that a block is missing."""


class InvalidInputError(AgentcoreError, ValueError):
    """An argument, a setting or a file that the user named cannot be used."""


class StorageError(AgentcoreError):
    """A store could not be read or written. It holds no key, address or text from the service."""

    def __init__(
        self, message: str, *, operation: str, cause_name: str | None = None, status: int | None = None
    ) -> None:
        super().__init__(message)
        self.operation = operation
        self.cause_name = cause_name
        self.status = status


class InvalidArtifactError(InvalidInputError):
    """An artifact was refused, and nothing was stored."""


class UnknownParentRefError(InvalidArtifactError):
    """A put names parents that are not live in its scope."""

    def __init__(self, message: str, *, unresolved: Sequence[str]) -> None:
        super().__init__(message)
        self.unresolved = tuple(unresolved)


class ArtifactIntegrityError(AgentcoreError):
    """The bytes received are not the ones that the ticket describes."""

    def __init__(self, message: str, *, ref: str, expected: str, actual: str) -> None:
        super().__init__(message)
        self.ref = ref
        self.expected = expected
        self.actual = actual


class InvalidLogError(InvalidInputError):
    """A commit log is malformed or beyond a limit."""


class UnknownVerbError(InvalidLogError):
    """A row of a commit log has a verb other than set, append, merge or delete."""

    def __init__(self, message: str, *, verb: object, path: str, row: int, commit: int | None) -> None:
        super().__init__(message)
        self.verb = verb
        self.path = path
        self.row = row
        self.commit = commit


class InvalidPolicyError(InvalidInputError):
    """A permission rule or settings file is malformed."""


class DeclarationError(InvalidInputError):
    """A pipeline is declared wrongly. `faults` lists everything that is wrong with it."""

    def __init__(self, pipeline: str, faults: Sequence[str]) -> None:
        super().__init__("\n".join([f"Pipeline {pipeline!r} cannot run:", *(f"- {f}" for f in faults)]))
        self.faults = tuple(faults)


class StateError(AgentcoreError):
    """A write to a pipeline's state was refused."""


class StateConflictError(StateError):
    """Two parallel steps wrote one key in ways that depend on their order."""

    def __init__(self, message: str, *, steps: Sequence[str], key: str) -> None:
        super().__init__(message)
        self.steps = tuple(steps)
        self.key = key


class FileConflictError(AgentcoreError):
    """Two parallel steps changed one file in ways that cannot be merged."""

    def __init__(self, message: str, *, steps: Sequence[str], path: str) -> None:
        super().__init__(message)
        self.steps = tuple(steps)
        self.path = path


class StepFailedError(AgentcoreError):
    """A step failed without an exception of its own, as when a loop uses up its rounds."""


class RunNotFoundError(AgentcoreError, LookupError):
    """No run, or more than one, goes by this name; or the run has no such step."""


class RunRefusedError(AgentcoreError):
    """It is not safe to continue this run, so no step was started."""


class RecordError(AgentcoreError):
    """A stored record is corrupt, or was written in a newer format."""


class ReplayError(AgentcoreError, AssertionError):
    """Today's code asks or would do something else than the recorded run did."""
