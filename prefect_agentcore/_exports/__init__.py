"""A run as one file, and the playing back of its calls in a test."""

from prefect_agentcore._exports._artifacts import restore_artifacts as restore_artifacts
from prefect_agentcore._exports._comparing import difference as difference, fits as fits
from prefect_agentcore._exports._documents import (
    Export as Export,
    ExportedStep as ExportedStep,
    StepResult as StepResult,
    read_export as read_export,
)
from prefect_agentcore._exports._exporting import export_of as export_of
from prefect_agentcore._exports._files import copy_project as copy_project, write_files as write_files
from prefect_agentcore._exports._network import without_network as without_network
from prefect_agentcore._exports._paths import moved as moved
from prefect_agentcore._exports._playback import RunPlayback as RunPlayback
